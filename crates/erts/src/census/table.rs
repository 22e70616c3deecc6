//! Where the processes are.

use beamprof_process::Memory;

use crate::{Layout, Release};

const SLOTS_PER_READ: usize = 8192;
/// What `+P` allows.
const MAX_SLOTS: u64 = 1 << 27;
/// The table's counters are in the cache line before its description.
const COUNTERS_BEFORE: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub slot: u32,
    pub address: u64,
}

pub struct Listing {
    /// Sorted.
    pub entries: Vec<Entry>,
    /// False if a part of the table could not be read.
    pub is_whole: bool,
    /// Set if they did not change during the read, and agree with it.
    counters: Option<[u32; 5]>,
}

pub(crate) struct TableSizes {
    pub table_bytes: u64,
    /// The size of a process's structure.
    pub element_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct ProcessTable(u64);

impl ProcessTable {
    pub fn of(layout: &Layout) -> Self {
        Self(layout.process_table)
    }

    /// The table of ports is built in the same way.
    pub(crate) fn at(variable: u64) -> Self {
        Self(variable)
    }

    pub(crate) fn sizes(self, memory: &dyn Memory, release: Release) -> Option<TableSizes> {
        let description: [u64; 14] = memory.value(self.0)?;
        let element_bytes = description[if release.shuffles_pids { 13 } else { 10 }];
        // Each slot has a pointer, and four bytes in the queue of free ones.
        let table_bytes = 12 * (description[2] & 0xffff_ffff);
        ((700..1024).contains(&element_bytes) && element_bytes.is_multiple_of(8)).then_some(
            TableSizes {
                table_bytes,
                element_bytes,
            },
        )
    }

    /// The address of the process or the port with this id, while it exists.
    pub(crate) fn element(self, memory: &dyn Memory, release: Release, id: u64) -> Option<u64> {
        let [array, _, slots]: [u64; 3] = memory.value(self.0)?;
        let slot = id >> if release.shuffles_pids { 4 } else { 32 };
        let address = memory.field(
            array,
            8 * (slot & u64::from((slots as u32).checked_sub(1)?)),
        )?;
        (memory.word(address)? == id).then_some(address)
    }

    pub fn read(self, memory: &dyn Memory) -> Listing {
        self.read_in_parts(memory, |_| {})
    }

    /// `on_part` gets the entries of each part as soon as that has been read.
    pub fn read_in_parts(self, memory: &dyn Memory, mut on_part: impl FnMut(&[Entry])) -> Listing {
        let before = self.counters(memory);
        let description: Option<[u64; 3]> = memory.value(self.0);
        let [array, _, slots] = description.unwrap_or_default();
        let slots = (slots & 0xffff_ffff).min(MAX_SLOTS) as usize;
        let (mut entries, mut is_whole) = (Vec::new(), description.is_some());
        let mut buffer = vec![0u64; SLOTS_PER_READ];
        for first in (0..slots).step_by(SLOTS_PER_READ) {
            let part = &mut buffer[..SLOTS_PER_READ.min(slots - first)];
            let address = array.wrapping_add(8 * first as u64);
            if memory
                .read(address, bytemuck::cast_slice_mut(part))
                .is_none()
            {
                is_whole = false;
                continue;
            }
            // Most of a table is empty, and testing many slots at once is far quicker.
            let lines = (first as u32..).step_by(16).zip(part.chunks(16));
            let used = lines.filter(|(_, line)| line.iter().fold(0, |all, it| all | it) != 0);
            let slots = used.flat_map(|(first, line)| (first..).zip(line));
            let start = entries.len();
            entries.extend(
                (slots.filter(|(_, address)| **address != 0))
                    .map(|(slot, &address)| Entry { slot, address }),
            );
            on_part(&entries[start..]);
        }
        let counters = (self.counters(memory)).filter(|it @ [_, _, count, ..]| {
            Some(*it) == before && *count as usize == entries.len()
        });
        Listing {
            entries,
            is_whole,
            counters,
        }
    }

    /// Whether no process has started or ended since. Far cheaper than reading the table.
    pub fn is_still(self, memory: &dyn Memory, listing: &Listing) -> bool {
        listing.counters.is_some() && listing.counters == self.counters(memory)
    }

    /// How many of its slots are taken.
    pub fn count(self, memory: &dyn Memory) -> Option<u64> {
        let [_, _, count, ..] = self.counters(memory)?;
        Some(count.into()).filter(|&it| it <= MAX_SLOTS)
    }

    /// The last pid, the number of processes, and how many slots were ever taken and freed.
    fn counters(self, memory: &dyn Memory) -> Option<[u32; 5]> {
        memory.value(self.0.wrapping_sub(COUNTERS_BEFORE))
    }
}
