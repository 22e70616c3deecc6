//! The rows of one file, from its `.eh_frame`.

use std::ops::Range;

use beamprof_unwind::kernel::MAX_ROWS;
use beamprof_unwind::{Row, Rule};
use gimli::{
    BaseAddresses, CieOrFde, EhFrame, FrameDescriptionEntry, LittleEndian, UnwindContext,
    UnwindSection,
};
use indexmap::IndexSet;

use crate::Binary;
use crate::rules::{Bytes, Converted, Converter};

const LINKAGE_ENTRY_BYTES: usize = 16;

/// Where the functions of a file are, whether or not they have symbols.
#[derive(Debug, Default)]
pub struct Functions(Vec<Range<u32>>);

impl Functions {
    pub fn start_of(&self, address: u64) -> Option<u64> {
        let address = u32::try_from(address).ok()?;
        let after = self.0.partition_point(|function| function.start <= address);
        let function = self.0[..after].last().filter(|it| it.contains(&address))?;
        Some(function.start.into())
    }
}

#[derive(Debug, Default)]
pub struct UnwindTable {
    /// Sorted. Their rule numbers are indices into `rules`.
    pub rows: Vec<Row>,
    pub rules: IndexSet<Rule, foldhash::fast::RandomState>,
    pub functions: Functions,
}

impl UnwindTable {
    /// Code whose information is missing or malformed gets [`Rule::UNKNOWN`].
    pub fn of(binary: &Binary) -> Self {
        let section = binary.section(".eh_frame");
        section.map_or_else(Self::default, |(address, bytes)| {
            Self::from_eh_frame(address, &bytes)
        })
    }

    pub fn from_eh_frame(address: u64, bytes: &[u8]) -> Self {
        let section = EhFrame::new(bytes, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut descriptions = Vec::new();
        let mut entries = section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry {
                descriptions.extend(partial.parse(EhFrame::cie_from_offset));
            }
        }
        descriptions.sort_by_key(FrameDescriptionEntry::initial_address);

        let mut table = Self::default();
        let mut context = UnwindContext::new();
        for description in &descriptions {
            let (Ok(start), Ok(end)) = (
                u32::try_from(description.initial_address()),
                u32::try_from(description.end_address()),
            ) else {
                continue;
            };
            let overlaps = table
                .functions
                .0
                .last()
                .is_some_and(|last| start < last.end);
            if start < end && !overlaps {
                table.functions.0.push(start..end);
                table.add_function(&section, &bases, &mut context, description);
            }
        }
        table
    }

    fn add_function<'a>(
        &mut self,
        section: &'a EhFrame<Bytes<'a>>,
        bases: &BaseAddresses,
        context: &mut UnwindContext<usize>,
        description: &FrameDescriptionEntry<Bytes<'a>>,
    ) {
        let converter = Converter {
            section,
            encoding: description.cie().encoding(),
            is_signal_frame: description.is_signal_trampoline(),
        };
        let mut covered = description.initial_address();
        if let Ok(mut rows) = description.rows(section, bases, context) {
            while let Ok(Some(row)) = rows.next_row() {
                let end = row.end_address().min(description.end_address());
                if row.start_address() != covered || end <= covered {
                    continue;
                }
                match converter.convert(row) {
                    Converted::Plain(rule) => self.push(covered, rule),
                    Converted::Linkage { rule, pushed_at } => {
                        self.push_linkage(covered..end, rule, pushed_at)
                    }
                }
                covered = end;
            }
        }
        self.push(covered, Rule::UNKNOWN);
    }

    fn push_linkage(&mut self, entries: Range<u64>, rule: Rule, pushed_at: u64) {
        let pushed = Rule {
            offset: rule.offset.wrapping_add(8),
            ..rule
        };
        for entry in entries.clone().step_by(LINKAGE_ENTRY_BYTES) {
            if self.is_full() {
                return;
            }
            self.push(entry, rule);
            if entry + pushed_at < entries.end {
                self.push(entry + pushed_at, pushed);
            }
        }
    }

    /// More rows than the kernel's map holds: the loader will refuse the table.
    fn is_full(&self) -> bool {
        self.rows.len() > MAX_ROWS as usize
    }

    fn push(&mut self, address: u64, rule: Rule) {
        if self.is_full() {
            return;
        }
        let row = Row {
            address: address as u32,
            rule: self.rules.insert_full(rule).0 as u32,
        };
        self.rows.pop_if(|last| last.address == row.address);
        if self.rows.last().is_none_or(|last| last.rule != row.rule) {
            self.rows.push(row);
        }
    }
}
