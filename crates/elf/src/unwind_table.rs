//! The rows of one file, from its `.eh_frame`.

use std::ops::Range;

use beamprof_unwind::kernel::MAX_ROWS;
use beamprof_unwind::{Cpu, Row, Rule};
use gimli::{
    BaseAddresses, CieOrFde, EhFrame, FrameDescriptionEntry, LittleEndian, UnwindContext,
    UnwindSection, Vendor,
};
use indexmap::IndexSet;

use crate::rules::{Bytes, Converted, Converter, FRAMELESS};
use crate::{Binary, vdso};

const LINKAGE_ENTRY_BYTES: usize = 16;
/// The start of an aarch64 linkage table, which calls the dynamic linker.
const LINKAGE_HEADER_BYTES: u64 = 32;

/// Where the functions of a file are, whether or not they have symbols.
#[derive(Debug, Default)]
pub struct Functions(Vec<Range<u32>>);

impl Functions {
    pub fn start_of(&self, address: u64) -> Option<u64> {
        self.containing(address).map(|function| function.start)
    }

    pub fn containing(&self, address: u64) -> Option<Range<u64>> {
        let address = u32::try_from(address).ok()?;
        let after = self.0.partition_point(|function| function.start <= address);
        let function = self.0[..after].last().filter(|it| it.contains(&address))?;
        Some(function.start.into()..function.end.into())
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
        let mut table = section.map_or_else(Self::default, |(address, bytes)| {
            Self::from_eh_frame(binary.cpu, address, &bytes)
        });
        if binary.cpu != Cpu::Aarch64 {
            return table;
        }
        for (address, rule) in vdso::rules(binary).unwrap_or_default() {
            table.fill_gap(
                address..address.saturating_add(vdso::INSTRUCTION_BYTES),
                rule,
            );
        }
        // Linkers describe it only on x86-64.
        if let Some((start, bytes)) = binary.section(".plt") {
            let end = start.saturating_add(bytes.len() as u64);
            table.fill_gap(start.saturating_add(LINKAGE_HEADER_BYTES)..end, FRAMELESS);
        }
        table
    }

    /// Does nothing if any of `addresses` has a rule.
    fn fill_gap(&mut self, addresses: Range<u64>, rule: Rule) {
        let at = (self.rows).partition_point(|row| u64::from(row.address) < addresses.end);
        let is_free = self.rows[..at].last().is_none_or(|row| {
            u64::from(row.address) <= addresses.start
                && self.rules[row.rule as usize] == Rule::UNKNOWN
        });
        if is_free && !addresses.is_empty() && addresses.end <= u32::MAX.into() {
            let rest = self.rows.split_off(at);
            self.push(addresses.start, rule);
            if rest
                .first()
                .is_none_or(|row| u64::from(row.address) > addresses.end)
            {
                self.push(addresses.end, Rule::UNKNOWN);
            }
            self.rows.extend(rest);
        }
    }

    pub fn from_eh_frame(cpu: Cpu, address: u64, bytes: &[u8]) -> Self {
        let mut section = EhFrame::new(bytes, LittleEndian);
        if cpu == Cpu::Aarch64 {
            section.set_vendor(Vendor::AArch64);
        }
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
                table.add_function(cpu, &section, &bases, &mut context, description);
            }
        }
        table
    }

    fn add_function<'a>(
        &mut self,
        cpu: Cpu,
        section: &'a EhFrame<Bytes<'a>>,
        bases: &BaseAddresses,
        context: &mut UnwindContext<usize>,
        description: &FrameDescriptionEntry<Bytes<'a>>,
    ) {
        let converter = Converter {
            cpu,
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
        // A signal's trampoline ends with its system call, so a thread in that call is just past it.
        let is_whole_trampoline =
            description.is_signal_trampoline() && covered == description.end_address();
        self.push(
            covered + u64::from(is_whole_trampoline && covered < u32::MAX.into()),
            Rule::UNKNOWN,
        );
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
        while self
            .rows
            .pop_if(|last| last.address >= row.address)
            .is_some()
        {}
        if self.rows.last().is_none_or(|last| last.rule != row.rule) {
            self.rows.push(row);
        }
    }
}
