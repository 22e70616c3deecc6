//! From pprof's mappings, functions and locations to frames.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::budget::{self, Budget};
use super::message::{Facts, Message};
use super::wire::{self, Fields};
use super::{Refusal, Result};
use crate::{BinaryInfo, Frame, FrameKind, Stacks};

/// The frames of each location.
pub struct LocationFrames {
    /// Nearly every file numbers its locations from 1, and they are looked up millions of times.
    in_order: Vec<Range<u32>>,
    by_other_id: HashMap<u64, Range<u32>>,
    frames: Vec<u32>,
}

/// What the frames of a mapping have in common.
struct Mapping {
    kind: FrameKind,
    binary: Option<Arc<BinaryInfo>>,
    text_bytes: usize,
}

impl LocationFrames {
    pub fn read(
        message: &Message,
        facts: &Facts,
        stacks: &mut Stacks,
        budget: &mut Budget,
    ) -> Result<Self> {
        let mappings = mappings(message, facts, budget)?;
        let mut functions = HashMap::with_capacity(message.functions.len());
        for function in &message.functions {
            let [id, name, _, file] = wire::numbers(function)?;
            functions.insert(id, (message.name(name)?, message.name(file)?));
        }
        stacks.reserve(message.locations.len(), message.samples.len());

        let (mut in_order, mut by_other_id) = (Vec::new(), HashMap::new());
        let (mut frames, mut lines) = (Vec::new(), Vec::new());
        let unnamed = message.string(0)?;
        for location in &message.locations {
            let (mut fields, [mut id, mut mapping, mut address]) = (Fields(location), [0; 3]);
            while let Some((number, field)) = fields.read()? {
                match number {
                    1 => id = field.number()?,
                    2 => mapping = field.number()?,
                    3 => address = field.number()?,
                    4 => {
                        budget.store(budget::FRAME, 1)?;
                        let [function, line] = wire::numbers(field.bytes()?)?;
                        lines.push((*functions.get(&function).ok_or(Refusal::Damaged)?, line));
                    }
                    _ => {}
                }
            }
            if lines.is_empty() {
                budget.store(budget::FRAME, 1)?;
                lines.push(((unnamed, unnamed), 0));
            }
            let mapping = mappings.get(&mapping).ok_or(Refusal::Damaged)?;
            let has_file = (mapping.binary.as_ref()).is_some_and(|it| !it.path.is_empty());
            let (start, outermost) = (frames.len() as u32, lines.len() - 1);
            for (position, ((name, file), line)) in lines.drain(..).enumerate() {
                budget.handle(
                    budget::TEXT_BYTE,
                    name.len() + file.len() + mapping.text_bytes,
                )?;
                frames.push(stacks.add_new_frame(Frame {
                    kind: mapping.kind,
                    function: match name.is_empty() {
                        true => format!("{address:#x}").into(),
                        false => name.clone(),
                    },
                    file: (!file.is_empty()).then(|| file.clone()),
                    line: line.try_into().ok().filter(|it| *it > 0),
                    binary: mapping.binary.clone(),
                    address: (has_file || address != 0).then_some(address),
                    inlined: position < outermost,
                }));
            }
            let range = start..frames.len() as u32;
            match id == in_order.len() as u64 + 1 {
                true => in_order.push(range),
                false => _ = by_other_id.insert(id, range),
            }
        }
        Ok(Self {
            in_order,
            by_other_id,
            frames,
        })
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&[u32]> {
        let in_order = self.in_order.get((id as usize).wrapping_sub(1));
        let range = in_order.or_else(|| self.by_other_id.get(&id))?;
        Some(&self.frames[range.start as usize..range.end as usize])
    }
}

fn mappings(
    message: &Message,
    facts: &Facts,
    budget: &mut Budget,
) -> Result<HashMap<u64, Mapping>> {
    let none = Mapping {
        kind: FrameKind::Native,
        binary: None,
        text_bytes: 0,
    };
    let mut mappings = HashMap::from_iter([(0, none)]);
    for mapping in &message.mappings {
        let [id, _, _, _, name, build_id] = wire::numbers(mapping)?;
        let (name, build_id) = (&**message.name(name)?, &**message.name(build_id)?);
        // Frames without a file are in a mapping that names their kind.
        let (kind, path) = match name {
            "[beam]" => (FrameKind::Beam, ""),
            "[jit]" => (FrameKind::Native, ""),
            "[kernel]" => (FrameKind::Kernel, ""),
            "[marker]" => (FrameKind::Marker, ""),
            path => (FrameKind::Native, path),
        };
        let hash = facts.binaries.get(&id).map_or("", String::as_str);
        let text_bytes = path.len() + build_id.len() + hash.len();
        budget.store(budget::TEXT_BYTE, text_bytes)?;
        let known = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let binary = BinaryInfo {
            path: path.to_owned(),
            build_id: known(build_id),
            hash: known(hash),
        };
        let mapping = Mapping {
            kind,
            binary: binary.shared(),
            text_bytes,
        };
        mappings.insert(id, mapping);
    }
    Ok(mappings)
}
