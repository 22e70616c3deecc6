use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use beamprof_elf::{Binary, UnwindTable};
use beamprof_process::LiveProcess;
use beamprof_unwind::{Mapping, Row, Rule, Tables};
use bytemuck::Pod;
use serde::{Deserialize, Serialize};

/// The entries of a table that were looked at, as bytes.
#[derive(Default, Serialize, Deserialize)]
struct Entries(BTreeMap<u32, Vec<u8>>);

impl Entries {
    fn get<T: Pod>(&self, index: u32) -> Option<T> {
        bytemuck::try_pod_read_unaligned(self.0.get(&index)?).ok()
    }

    fn copy<T: Pod>(&mut self, table: &[T], index: u32) -> Option<T> {
        let entry = table.get(index as usize)?;
        self.0.insert(index, bytemuck::bytes_of(entry).to_vec());
        Some(*entry)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct RecordedTables {
    mapping_count: u32,
    mappings: Entries,
    rows: Entries,
    rules: Entries,
}

impl Tables for RecordedTables {
    fn mapping_count(&self) -> u32 {
        self.mapping_count
    }
    fn mapping(&self, index: u32) -> Option<Mapping> {
        self.mappings.get(index)
    }
    fn row(&self, index: u32) -> Option<Row> {
        self.rows.get(index)
    }
    fn rule(&self, index: u32) -> Option<Rule> {
        self.rules.get(index)
    }
}

/// Whole tables, which keep what is looked up in them.
#[derive(Default)]
pub struct RecordingTables {
    mappings: Vec<Mapping>,
    rows: Vec<Row>,
    rules: Vec<Rule>,
    recorded: RefCell<RecordedTables>,
}

impl RecordingTables {
    /// Those of its executable and its libraries.
    pub fn of(process: &LiveProcess) -> Result<Self> {
        let mut tables = Self::default();
        let regions = process.regions()?.into_iter();
        for region in regions.filter(|it| it.is_native_code() && !it.is_vdso()) {
            // With +JPperf the VM maps its jitdump file as code, for perf to notice.
            let Some(binary) = Binary::from_file(process.open_mapped(&region)?) else {
                continue;
            };
            let bias = binary
                .bias(region.range.start, region.offset)
                .context("a library has no such segment")?;
            tables.add(region.range, bias, UnwindTable::of(&binary));
        }
        Ok(tables)
    }

    /// In the order of their addresses.
    fn add(&mut self, addresses: std::ops::Range<u64>, bias: u64, table: UnwindTable) {
        let (first_row, first_rule) = (self.rows.len() as u32, self.rules.len() as u32);
        let row_count = table.rows.len() as u32;
        self.mappings.push(Mapping {
            start: addresses.start,
            end: addresses.end,
            bias,
            first_row,
            row_count,
        });
        self.rows.extend(table.rows.iter().map(|row| Row {
            rule: first_rule + row.rule,
            ..*row
        }));
        self.rules.extend(table.rules);
    }

    pub fn finish(self) -> RecordedTables {
        RecordedTables {
            mapping_count: self.mapping_count(),
            ..self.recorded.into_inner()
        }
    }
}

impl Tables for RecordingTables {
    fn mapping_count(&self) -> u32 {
        self.mappings.len() as u32
    }
    fn mapping(&self, index: u32) -> Option<Mapping> {
        self.recorded
            .borrow_mut()
            .mappings
            .copy(&self.mappings, index)
    }
    fn row(&self, index: u32) -> Option<Row> {
        self.recorded.borrow_mut().rows.copy(&self.rows, index)
    }
    fn rule(&self, index: u32) -> Option<Rule> {
        self.recorded.borrow_mut().rules.copy(&self.rules, index)
    }
}
