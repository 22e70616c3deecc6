//! Which modules a VM has loaded.

use std::ops::Range;

use beamprof_process::Memory;
use beamprof_unwind::term;

use super::ModuleHeader;
use crate::{Layout, notation};

impl Layout {
    /// Their addresses in order, old versions included.
    pub fn modules(&self, memory: &dyn Memory) -> Option<Vec<Range<u64>>> {
        Some(self.ranges.read(memory)?.1)
    }

    pub fn module_name(&self, memory: &dyn Memory, module: &Range<u64>) -> Option<String> {
        let header = ModuleHeader::read(memory, self.release, module)?;
        let functions = header.function_starts(memory, self.release, module)?;
        let [_, _, name]: [u64; 3] = memory.value(functions[0])?;
        let name = self.atoms.text(memory, term::atom_index(name)?)?;
        Some(notation::process_name(&name).to_owned())
    }
}
