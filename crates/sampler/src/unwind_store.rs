//! The kernel's copy of the unwind rows and rules, which all VMs share.

use aya::maps::{Array, MapData};
use beamprof_elf::UnwindTable;
use beamprof_unwind::kernel::{MAX_ROWS, MAX_RULES, ROWS_PER_BLOCK, RowBlock};
use beamprof_unwind::{Row, Rule};
use bytemuck::Zeroable;
use indexmap::IndexSet;

use crate::Error;
use crate::plain::Plain;

/// Where one file's rows are. Empty if it has none, or if there was no room for them.
#[derive(Clone, Copy, Debug, Default)]
pub struct StoredRows {
    pub first: u32,
    pub count: u32,
}

pub struct UnwindStore {
    rows: Array<MapData, Plain<RowBlock>>,
    rules: Array<MapData, Plain<Rule>>,
    stored_rules: IndexSet<Rule>,
    used_blocks: u32,
}

impl UnwindStore {
    pub(crate) fn new(
        rows: Array<MapData, Plain<RowBlock>>,
        rules: Array<MapData, Plain<Rule>>,
    ) -> Self {
        // The map starts zeroed, and so with this rule in its first place.
        Self {
            rows,
            rules,
            stored_rules: IndexSet::from([Rule::UNKNOWN]),
            used_blocks: 0,
        }
    }

    /// `None` if there is no room.
    pub fn add(&mut self, table: &UnwindTable) -> Result<Option<StoredRows>, Error> {
        let first = self.used_blocks * ROWS_PER_BLOCK;
        let new_rules = table.rules.difference(&self.stored_rules).count();
        if table.rows.len() > (MAX_ROWS - first) as usize
            || self.stored_rules.len() + new_rules > MAX_RULES as usize
        {
            return Ok(None);
        }

        let numbers: Vec<u32> = table
            .rules
            .iter()
            .map(|&rule| self.add_rule(rule))
            .collect::<Result<_, _>>()?;
        for rows in table.rows.chunks(ROWS_PER_BLOCK as usize) {
            let mut block = RowBlock::zeroed();
            for (stored, row) in block.iter_mut().zip(rows) {
                *stored = Row {
                    rule: numbers[row.rule as usize],
                    ..*row
                };
            }
            self.rows.set(self.used_blocks, Plain(block), 0)?;
            self.used_blocks += 1;
        }
        Ok(Some(StoredRows {
            first,
            count: table.rows.len() as u32,
        }))
    }

    fn add_rule(&mut self, rule: Rule) -> Result<u32, Error> {
        let (number, is_new) = self.stored_rules.insert_full(rule);
        if is_new {
            self.rules.set(number as u32, Plain(rule), 0)?;
        }
        Ok(number as u32)
    }
}
