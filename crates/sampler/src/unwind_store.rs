//! The kernel's copy of the unwind rows and rules, which all VMs share.

use std::collections::BTreeMap;

use aya::maps::{Array, MapData};
use beamprof_elf::UnwindTable;
use beamprof_unwind::kernel::{MAX_ROWS, MAX_RULES, ROWS_PER_BLOCK, RowBlock};
use beamprof_unwind::{Row, Rule};
use bytemuck::Zeroable;
use indexmap::IndexSet;

use crate::Error;
use crate::plain::Plain;
use crate::program::SharedProgram;

/// Enough for a VM with its usual libraries, in 2 MB.
const FIRST_BLOCKS: u32 = 512;

/// Where one file's rows are. Empty if it has none, or if there was no room for them.
#[derive(Clone, Copy, Debug, Default)]
pub struct StoredRows {
    pub first: u32,
    pub count: u32,
}

pub struct UnwindStore {
    program: SharedProgram,
    rows: Array<MapData, Plain<RowBlock>>,
    rules: Array<MapData, Plain<Rule>>,
    stored_rules: IndexSet<Rule>,
    /// The first block of each file, and its number of blocks.
    used_blocks: BTreeMap<u32, u32>,
}

impl UnwindStore {
    pub(crate) fn new(program: SharedProgram) -> Result<Self, Error> {
        let rows = program.lock().make_map("ROWS", Some(FIRST_BLOCKS))?;
        let rules = program.lock().make_map("RULES", None)?;
        // The map starts zeroed, and so with this rule in its first place.
        Ok(Self {
            program,
            rows,
            rules,
            stored_rules: IndexSet::from([Rule::UNKNOWN]),
            used_blocks: BTreeMap::new(),
        })
    }

    /// `None` if there is no room.
    pub fn add(&mut self, table: &UnwindTable) -> Result<Option<StoredRows>, Error> {
        if table.rows.is_empty() {
            return Ok(Some(StoredRows::default()));
        }
        let blocks = table.rows.len().div_ceil(ROWS_PER_BLOCK as usize) as u32;
        let rules = self.stored_rules.len() + table.rules.difference(&self.stored_rules).count();
        let Some(first) =
            first_gap(&self.used_blocks, blocks).filter(|_| rules <= MAX_RULES as usize)
        else {
            return Ok(None);
        };

        if first + blocks > self.rows.len() {
            self.grow((first + blocks).next_power_of_two())?;
        }
        let numbers: Vec<u32> = table
            .rules
            .iter()
            .map(|&rule| self.add_rule(rule))
            .collect::<Result<_, _>>()?;
        for (index, rows) in (first..).zip(table.rows.chunks(ROWS_PER_BLOCK as usize)) {
            let mut block = RowBlock::zeroed();
            for (stored, row) in block.iter_mut().zip(rows) {
                *stored = Row {
                    rule: numbers[row.rule as usize],
                    ..*row
                };
            }
            self.rows.set(index, Plain(block), 0)?;
        }
        self.used_blocks.insert(first, blocks);
        Ok(Some(StoredRows {
            first: first * ROWS_PER_BLOCK,
            count: table.rows.len() as u32,
        }))
    }

    /// Gives back the room of rows that no VM uses any more.
    pub fn remove(&mut self, rows: StoredRows) {
        if rows.count > 0 {
            self.used_blocks.remove(&(rows.first / ROWS_PER_BLOCK));
        }
    }

    /// A map cannot grow, so the program is loaded again with a larger one.
    fn grow(&mut self, blocks: u32) -> Result<(), Error> {
        let mut program = self.program.lock();
        let mut larger: Array<_, _> = program.make_map("ROWS", Some(blocks))?;
        for (index, block) in (0..).zip(self.rows.iter()) {
            larger.set(index, block?, 0)?;
        }
        program.load()?;
        self.rows = larger;
        Ok(())
    }

    fn add_rule(&mut self, rule: Rule) -> Result<u32, Error> {
        let (number, is_new) = self.stored_rules.insert_full(rule);
        if is_new {
            self.rules.set(number as u32, Plain(rule), 0)?;
        }
        Ok(number as u32)
    }
}

fn first_gap(used: &BTreeMap<u32, u32>, blocks: u32) -> Option<u32> {
    let starts = std::iter::once(0).chain(used.iter().map(|(first, count)| first + count));
    let ends = used.keys().copied().chain([MAX_ROWS / ROWS_PER_BLOCK]);
    let mut gaps = starts.zip(ends);
    gaps.find(|(start, end)| end - start >= blocks)
        .map(|(start, _)| start)
}

#[test]
fn rows_go_into_the_first_gap_that_fits() {
    let all = MAX_ROWS / ROWS_PER_BLOCK;
    let used = BTreeMap::from([(2, 3), (9, all - 15)]);
    let found = [2, 3, 4, 5, 6, 7].map(|blocks| first_gap(&used, blocks));
    assert_eq!(
        found,
        [
            Some(0),
            Some(5),
            Some(5),
            Some(all - 6),
            Some(all - 6),
            None
        ]
    );
}
