use std::ops::Range;
use std::sync::Arc;

use beamprof_process::Memory;
use foldhash::HashMap;

use super::lines::LineTable;
use super::{FUNCTION_BODY, Function};
use crate::Release;
use crate::atoms::Atoms;

const FUNCTION_COUNT: usize = 0;
const LINE_TABLE: usize = 9;
/// Counted back from the function table.
const CHECKSUM_FROM_END: usize = 2;

/// The start of a module. Two modules that take one address in turn differ in it.
#[derive(Debug, PartialEq, Eq)]
pub struct ModuleHeader {
    function_count: u64,
    line_table: u64,
    pub checksum_address: u64,
    checksum: [u8; 16],
}

impl ModuleHeader {
    pub fn read(memory: &dyn Memory, release: Release, range: &Range<u64>) -> Option<Self> {
        let words: Vec<u64> = memory.array(range.start, release.function_table / 8)?;
        let checksum_address = words[words.len() - CHECKSUM_FROM_END];
        let header = Self {
            function_count: words[FUNCTION_COUNT],
            line_table: words[LINE_TABLE],
            checksum_address,
            checksum: memory.value(checksum_address)?,
        };
        (1..=(range.end - range.start) / FUNCTION_BODY)
            .contains(&header.function_count)
            .then_some(header)
    }

    /// The start of each function, and then the end of the last.
    pub fn function_starts(
        &self,
        memory: &dyn Memory,
        release: Release,
        range: &Range<u64>,
    ) -> Option<Vec<u64>> {
        let table = range.start.checked_add(release.function_table)?;
        let starts: Vec<u64> = memory.array(table, self.function_count + 1)?;
        let is_valid =
            starts[0] > table && starts.is_sorted_by(|a, b| a < b) && *starts.last()? <= range.end;
        is_valid.then_some(starts)
    }
}

/// One version of a module. Its functions are read when they are first needed.
pub struct Module {
    pub header: ModuleHeader,
    starts: Vec<u64>,
    lines: Option<LineTable>,
    functions: HashMap<usize, Arc<Function>>,
}

impl Module {
    pub fn read(memory: &dyn Memory, release: Release, range: &Range<u64>) -> Option<Self> {
        let header = ModuleHeader::read(memory, release, range)?;
        Some(Self {
            starts: header.function_starts(memory, release, range)?,
            lines: (header.line_table != 0)
                .then(|| LineTable::read(memory, header.line_table))
                .flatten(),
            header,
            functions: HashMap::default(),
        })
    }

    /// `None` for the code around the functions, which only jumps on to shared code.
    pub fn function_index(&self, address: u64) -> Option<usize> {
        let after = self.starts.partition_point(|&start| start <= address);
        after.checked_sub(1).filter(|_| after < self.starts.len())
    }

    pub fn known_function(&self, index: usize) -> Option<Arc<Function>> {
        self.functions.get(&index).cloned()
    }

    /// Makes it a known function, if it can be read.
    pub fn read_function(
        &mut self,
        memory: &dyn Memory,
        atoms: &mut Atoms,
        index: usize,
    ) -> Option<()> {
        let range = self.starts[index]..self.starts[index + 1];
        let [_, _, mfa @ ..]: [u64; 5] = memory.value(range.start)?;
        let lines = self
            .lines
            .as_mut()
            .and_then(|table| table.of_function(memory, index));
        let lines = lines.unwrap_or_default();
        let file = lines.iter().find_map(|line| line.file.as_deref());
        let function = Arc::new(Function::new(
            atoms.function_name(memory, mfa, file)?,
            range,
            self.starts[0]..*self.starts.last()?,
            lines,
        ));
        self.functions.insert(index, function);
        Some(())
    }
}
