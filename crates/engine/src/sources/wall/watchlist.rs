//! Which processes a tick reads, and when.
//!
//! A young process can end at any moment, so it is read as soon as it is listed. The old ones are
//! read afterwards. If only some are chosen, a few of the others are read too, in turn, since a
//! process can change its names.

use beamprof_erts::census::{Entry, Listing, ProcessTable};
use beamprof_process::Memory;

/// The ticks for which a process counts as young.
const YOUTH: u8 = 3;
/// All others are read once in this many ticks, but no more than so many in one.
const TICKS_PER_TURN: usize = 16;
const MAX_OTHERS_PER_TICK: usize = 64;

pub struct Watchlist {
    table: ProcessTable,
    listing: Listing,
    /// Sorted, with the ticks that are left of their youth after this one.
    young: Vec<(Entry, u8)>,
    /// The addresses that the last tick chose, sorted. `None` before the first.
    chosen: Option<Vec<u64>>,
    next_other: usize,
}

/// The addresses of old processes, sorted.
pub struct OldOnes {
    pub to_read: Vec<u64>,
    /// Those among them that should give a sample.
    pub expected: Vec<u64>,
}

impl Watchlist {
    pub fn new(table: ProcessTable, listing: Listing) -> Self {
        Self {
            table,
            listing,
            young: Vec::new(),
            chosen: None,
            next_other: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.listing.entries.len()
    }

    /// Begins a tick. `read_young` gets the young ones' addresses, a sorted part at a time.
    pub fn update(&mut self, memory: &dyn Memory, mut read_young: impl FnMut(&[u64])) {
        let mut read = |young: &[(Entry, u8)]| {
            read_young(&sorted(young.iter().map(|it| it.0.address)));
        };
        (self.young).retain_mut(|(_, left)| left.checked_sub(1).map(|it| *left = it).is_some());
        if self.table.is_still(memory, &self.listing) {
            return read(&self.young);
        }
        let earlier_young = std::mem::take(&mut self.young);
        let mut earlier_young = earlier_young.iter().peekable();
        let mut earlier = self.listing.entries.iter().peekable();
        let listing = self.table.read_in_parts(memory, |part| {
            let start = self.young.len();
            for entry in part {
                while earlier.next_if(|it| *it < entry).is_some() {}
                while earlier_young.next_if(|it| it.0 < *entry).is_some() {}
                if earlier.peek() != Some(&entry) {
                    self.young.push((*entry, YOUTH - 1));
                } else {
                    self.young
                        .extend(earlier_young.next_if(|it| it.0 == *entry));
                }
            }
            read(&self.young[start..]);
        });
        self.listing = listing;
    }

    pub fn is_old(&self, address: u64) -> bool {
        self.old().any(|it| it == address)
    }

    fn old(&self) -> impl Iterator<Item = u64> {
        let mut young = self.young.iter().peekable();
        let entries = self.listing.entries.iter();
        let old = entries.filter(move |entry| young.next_if(|it| it.0 == **entry).is_none());
        old.map(|it| it.address)
    }

    pub fn all_old_ones(&self) -> OldOnes {
        let all = sorted(self.old());
        OldOnes {
            expected: all.clone(),
            to_read: all,
        }
    }

    pub fn chosen_old_ones(&mut self) -> OldOnes {
        let Some(chosen) = &self.chosen else {
            return OldOnes {
                to_read: sorted(self.old()),
                expected: Vec::new(),
            };
        };
        let expected = sorted(self.old().filter(|it| chosen.binary_search(it).is_ok()));
        let count = (self.len().div_ceil(TICKS_PER_TURN)).min(MAX_OTHERS_PER_TICK);
        let others = self.old().skip(self.next_other).take(count);
        let to_read = sorted(others.chain(expected.iter().copied()));
        self.next_other = Some(self.next_other + count)
            .filter(|&next| next < self.len())
            .unwrap_or(0);
        OldOnes { to_read, expected }
    }

    /// Ends a tick. These are read in the next one too.
    pub fn choose(&mut self, addresses: Vec<u64>) {
        self.chosen = Some(sorted(addresses.into_iter()));
    }
}

fn sorted(addresses: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut addresses: Vec<_> = addresses.collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}
