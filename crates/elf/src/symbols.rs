//! Names, lines and inlined calls for addresses in one file.

use std::borrow::Cow;
use std::sync::Arc;

use gimli::{EndianArcSlice, LittleEndian};
use object::{Object, ObjectSymbol, SymbolKind};

use crate::Binary;

type Dwarf = addr2line::Context<EndianArcSlice<LittleEndian>>;

/// A symbol's version, and the marks of the pieces into which GCC splits one function.
const DECORATIONS: [&str; 6] = [
    "@",
    ".cold",
    ".constprop.",
    ".isra.",
    ".lto_priv.",
    ".part.",
];

/// One function at an address: the real one, or one inlined into it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

struct Symbol {
    start: u64,
    size: u64,
    name: String,
}

/// Holds a file's symbols and debug information.
pub struct Symbolizer {
    symbols: Vec<Symbol>,
    dwarf: Option<Dwarf>,
}

impl Symbolizer {
    pub fn new(binary: &Binary, debug_file: Option<&Binary>) -> Self {
        let files = || [Some(binary), debug_file].into_iter().flatten();
        let mut symbols: Vec<_> = files().filter_map(function_symbols).flatten().collect();
        // Of several names for one function, the plainest is the one that people call.
        symbols.sort_by_cached_key(|symbol| {
            let underscores = symbol.name.bytes().take_while(|&byte| byte == b'_').count();
            (
                symbol.start,
                symbol.size == 0,
                underscores,
                symbol.name.len(),
            )
        });
        symbols.dedup_by_key(|symbol| symbol.start);
        Self {
            symbols,
            dwarf: files().find_map(load_dwarf),
        }
    }

    /// Innermost first, and never empty. `function_start` names code whose symbol has no size.
    pub fn frames(&self, address: u64, function_start: Option<u64>) -> Vec<SourceFrame> {
        let mut frames = self.dwarf_frames(address).unwrap_or_default();
        let mut outermost = frames.pop().unwrap_or_default();
        // The symbol is the name that callers know; glibc's debug information has `__GI_` aliases.
        outermost.function = self.symbol(address, function_start).or(outermost.function);
        frames.push(outermost);
        frames
    }

    fn symbol(&self, address: u64, function_start: Option<u64>) -> Option<String> {
        let after = self
            .symbols
            .partition_point(|symbol| symbol.start <= address);
        let symbol = self.symbols[..after].last()?;
        let covers = address - symbol.start < symbol.size || Some(symbol.start) == function_start;
        let ends = DECORATIONS
            .iter()
            .filter_map(|decoration| symbol.name.find(decoration));
        let name = &symbol.name[..ends.min().unwrap_or(symbol.name.len())];
        covers.then(|| addr2line::demangle_auto(Cow::Borrowed(name), None).into_owned())
    }

    fn dwarf_frames(&self, address: u64) -> Option<Vec<SourceFrame>> {
        let mut found = self
            .dwarf
            .as_ref()?
            .find_frames(address)
            .skip_all_loads()
            .ok()?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let location = frame.location.as_ref();
            frames.push(SourceFrame {
                function: (frame.function.as_ref())
                    .and_then(|name| Some(name.demangle().ok()?.into_owned())),
                file: location.and_then(|it| it.file).map(str::to_owned),
                line: location.and_then(|it| it.line),
            });
        }
        Some(frames)
    }
}

fn function_symbols(binary: &Binary) -> Option<Vec<Symbol>> {
    binary.parse(|elf| {
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        let functions = symbols.filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined());
        let named = functions.filter_map(|symbol| {
            let name = String::from_utf8_lossy(symbol.name_bytes().ok()?).into_owned();
            Some(Symbol {
                start: symbol.address(),
                size: symbol.size(),
                name,
            })
        });
        Some(named.collect())
    })
}

fn load_dwarf(binary: &Binary) -> Option<Dwarf> {
    binary.parse(|elf| elf.has_debug_symbols().then_some(()))?;
    let sections = gimli::Dwarf::load(|id| {
        let is_needed = !matches!(
            id,
            gimli::SectionId::DebugLoc | gimli::SectionId::DebugLocLists
        );
        let section = is_needed.then(|| binary.section(id.name())).flatten();
        let bytes = section.map(|(_, bytes)| bytes).unwrap_or_default();
        Ok::<_, gimli::Error>(EndianArcSlice::new(Arc::from(bytes), LittleEndian))
    });
    Dwarf::from_dwarf(sections.ok()?).ok()
}
