//! Names, lines and inlined calls for addresses in one file.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use lzma_rust2::XzReader;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::debug_info::DebugInfo;
use crate::{Binary, DebugFiles};

/// Room for the symbols of any library.
const MAX_EMBEDDED_BYTES: u64 = 64 << 20;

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
    size: u32,
    /// Within [`Symbolizer::names`].
    name: Range<u32>,
}

/// Holds a file's symbols, and the part of its debug information that was needed so far.
pub struct Symbolizer {
    symbols: Vec<Symbol>,
    names: String,
    debug_info: Option<DebugInfo>,
}

impl Symbolizer {
    pub fn new(binary: &Binary, debug_files: &DebugFiles) -> Self {
        let mut symbolizer = Self {
            symbols: Vec::new(),
            names: String::new(),
            debug_info: with_debug_info(binary, debug_files).map(DebugInfo::new),
        };
        let embedded = embedded_symbols(binary);
        let files = [
            Some(binary),
            debug_files.separate.as_ref(),
            embedded.as_ref(),
        ];
        (files.into_iter().flatten()).for_each(|it| symbolizer.add_functions(it));

        let Self { symbols, names, .. } = &mut symbolizer;
        // Of several names for one function, the plainest is the one that people call.
        symbols.sort_by_key(|symbol| {
            let name = names[symbol.name.start as usize..symbol.name.end as usize].bytes();
            let underscores = name.take_while(|&byte| byte == b'_').count();
            (
                symbol.start,
                symbol.size == 0,
                underscores,
                symbol.name.len(),
            )
        });
        symbols.dedup_by_key(|symbol| symbol.start);
        symbols.shrink_to_fit();
        names.shrink_to_fit();
        symbolizer
    }

    fn add_functions(&mut self, binary: &Binary) {
        binary.parse(|elf| {
            let symbols = elf.symbols().chain(elf.dynamic_symbols());
            for symbol in symbols.filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined()) {
                let start = u32::try_from(self.names.len()).ok()?;
                self.names += &String::from_utf8_lossy(symbol.name_bytes().ok()?);
                self.symbols.push(Symbol {
                    start: symbol.address(),
                    size: symbol.size().try_into().unwrap_or(u32::MAX),
                    name: start..self.names.len().try_into().ok()?,
                });
            }
            Some(())
        });
    }

    /// The frames of each address, innermost first and never empty. It comes with the start of its
    /// function, which names code whose symbol has no size. The files are those of [`Self::new`].
    pub fn frames(
        &mut self,
        binary: &Binary,
        debug_files: &DebugFiles,
        addresses: &[(u64, Option<u64>)],
    ) -> Vec<Vec<SourceFrame>> {
        let symbols: Vec<_> = addresses.iter().map(|it| self.symbol(it.0, it.1)).collect();
        let mut debug_info = (self.debug_info.as_mut())
            .and_then(|it| Some((it, with_debug_info(binary, debug_files)?)));
        if let Some((info, _)) = &mut debug_info {
            (addresses.iter().zip(&symbols))
                .for_each(|(it, symbol)| info.expect(it.0, symbol.is_some()));
        }
        let frames = addresses
            .iter()
            .zip(symbols)
            .map(|(&(address, _), symbol)| {
                let found = (debug_info.as_mut())
                    .map(|(info, file)| info.frames(file, debug_files.shared.as_ref(), address));
                let mut frames = found.unwrap_or_default();
                let mut outermost = frames.pop().unwrap_or_default();
                // The symbol is the name that callers know; glibc's debug information has `__GI_` aliases.
                outermost.function = symbol.or(outermost.function);
                frames.push(outermost);
                frames
            });
        frames.collect()
    }

    fn symbol(&self, address: u64, function_start: Option<u64>) -> Option<String> {
        let after = self
            .symbols
            .partition_point(|symbol| symbol.start <= address);
        let symbol = self.symbols[..after].last()?;
        let covers =
            address - symbol.start < symbol.size.into() || Some(symbol.start) == function_start;
        let name = &self.names[symbol.name.start as usize..symbol.name.end as usize];
        let ends = DECORATIONS.iter().filter_map(|it| name.find(it));
        let name = &name[..ends.min().unwrap_or(name.len())];
        covers.then(|| addr2line::demangle_auto(Cow::Borrowed(name), None).into_owned())
    }
}

fn with_debug_info<'a>(binary: &'a Binary, debug_files: &'a DebugFiles) -> Option<&'a Binary> {
    let mut files = [Some(binary), debug_files.separate.as_ref()]
        .into_iter()
        .flatten();
    files.find(|it| it.has_section(".debug_info"))
}

/// Fedora and RHEL keep the symbols of a stripped file in a compressed ELF file within it.
fn embedded_symbols(binary: &Binary) -> Option<Binary> {
    let compressed = binary.open_section(".gnu_debugdata")?.contents;
    let mut bytes = Vec::new();
    (XzReader::new(compressed, false)
        .take(MAX_EMBEDDED_BYTES)
        .read_to_end(&mut bytes))
    .ok()?;
    Binary::from_bytes(bytes)
}
