//! Frames and stacks in the form that pprof and OTLP share.

use foldhash::HashMap;

use crate::{BinaryInfo, Frame, FrameKind, IndexSet, Stacks, intern};

/// Where a location's code is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mapping<'a> {
    pub kind: FrameKind,
    pub binary: Option<&'a BinaryInfo>,
}

/// Its members are indices of strings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: u32,
    pub file: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line {
    /// Counted from 1.
    pub function: u32,
    pub line: u32,
}

/// A real function, after those that were inlined into it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Location {
    pub mapping: u32,
    pub address: u64,
    pub lines: Vec<Line>,
}

/// What is not known is 0, or the string 0, which is empty.
#[derive(Default)]
pub struct CodeTables<'a> {
    pub strings: IndexSet<&'a str>,
    pub mappings: IndexSet<Mapping<'a>>,
    pub functions: IndexSet<Function>,
    pub locations: IndexSet<Location>,
    /// Locations, counted from 1. The first stack is the empty one.
    pub stacks: IndexSet<Vec<u32>>,
    /// For each stack that was given, its index in `stacks`.
    pub given_stacks: Vec<u32>,
}

impl<'a> CodeTables<'a> {
    /// Without `has_markers`, a marker takes the kind of the frame before it.
    pub fn of(given: &'a Stacks, has_markers: bool) -> Self {
        let mut code = Self::default();
        code.strings.insert("");
        code.stacks.insert(Vec::new());
        let mut known = HashMap::default();
        for stack in given.stacks() {
            let (mut locations, mut kind) = (Vec::with_capacity(stack.len()), FrameKind::Beam);
            for frames in stack.split_inclusive(|&it| !given.frame(it).inlined) {
                let real = given.frame(frames[frames.len() - 1]);
                if has_markers || real.kind != FrameKind::Marker {
                    kind = real.kind;
                }
                locations.push(*known.entry((frames, kind)).or_insert_with(|| {
                    let lines = (frames.iter().map(|&it| code.line(given.frame(it)))).collect();
                    code.location(kind, real, lines)
                }));
            }
            (code.given_stacks).push(code.stacks.insert_full(locations).0 as u32);
        }
        code
    }

    fn line(&mut self, frame: &'a Frame) -> Line {
        let function = Function {
            name: intern(&mut self.strings, &&*frame.function),
            file: intern(&mut self.strings, &frame.file.as_deref().unwrap_or("")),
        };
        Line {
            function: intern(&mut self.functions, &function) + 1,
            line: frame.line.unwrap_or(0),
        }
    }

    fn location(&mut self, kind: FrameKind, real: &'a Frame, lines: Vec<Line>) -> u32 {
        let binary = real.binary.as_deref();
        let location = Location {
            mapping: intern(&mut self.mappings, &Mapping { kind, binary }),
            address: real.address.unwrap_or(0),
            lines,
        };
        self.locations.insert_full(location).0 as u32 + 1
    }
}
