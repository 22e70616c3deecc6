//! Native unwind tables in our own memory.

use std::sync::Arc;

use beamprof_elf::UnwindTable;
use beamprof_unwind::kernel::MAX_ROWS;
use beamprof_unwind::{MAX_MAPPINGS, Mapping, Row, Rule, Tables};

/// The number of a row or a rule is that of its file times this, plus its place in the file.
const PER_FILE: u32 = MAX_ROWS;
const MAX_FILES: usize = (u32::MAX / PER_FILE) as usize;

struct FileTable {
    rows: Vec<Row>,
    rules: Vec<Rule>,
}

/// The tables of the files of all VMs. A clone shares them.
#[derive(Clone, Default)]
pub struct TableStore(Vec<Option<Arc<FileTable>>>);

impl TableStore {
    /// Gives the number of its first row, or `None` if there is no room.
    pub fn add(&mut self, table: &UnwindTable) -> Option<u32> {
        let place = (self.0.iter().position(Option::is_none)).unwrap_or(self.0.len());
        if place >= MAX_FILES || table.rows.len().max(table.rules.len()) > PER_FILE as usize {
            return None;
        }
        if place == self.0.len() {
            self.0.push(None);
        }
        self.0[place] = Some(Arc::new(FileTable {
            rows: table.rows.clone(),
            rules: table.rules.iter().copied().collect(),
        }));
        Some(place as u32 * PER_FILE)
    }

    pub fn remove(&mut self, first_row: u32) {
        self.0[(first_row / PER_FILE) as usize] = None;
    }

    /// `mappings` must be sorted.
    pub fn of_vm(&self, mappings: &[Mapping]) -> VmTables {
        VmTables {
            mappings: mappings.iter().copied().take(MAX_MAPPINGS).collect(),
            store: self.clone(),
        }
    }

    fn file_of(&self, number: u32) -> Option<(&FileTable, usize)> {
        let file = self.0.get((number / PER_FILE) as usize)?.as_ref()?;
        Some((file, (number % PER_FILE) as usize))
    }
}

#[derive(Default)]
pub struct VmTables {
    mappings: Vec<Mapping>,
    store: TableStore,
}

impl Tables for VmTables {
    fn mapping_count(&self) -> u32 {
        self.mappings.len() as u32
    }

    fn mapping(&self, index: u32) -> Option<Mapping> {
        self.mappings.get(index as usize).copied()
    }

    fn row(&self, index: u32) -> Option<Row> {
        let (file, place) = self.store.file_of(index)?;
        let row = file.rows.get(place)?;
        Some(Row {
            rule: index - place as u32 + row.rule,
            ..*row
        })
    }

    fn rule(&self, index: u32) -> Option<Rule> {
        let (file, place) = self.store.file_of(index)?;
        file.rules.get(place).copied()
    }
}
