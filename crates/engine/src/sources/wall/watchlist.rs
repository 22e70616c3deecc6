//! Which processes a tick reads, if only some are chosen.
//!
//! A process gets its names after it has started, and can change them. So besides the chosen ones,
//! each tick reads the young ones and, in turn, a few of all the others.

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
    /// With the ticks that are left of their youth.
    young: Vec<(Entry, u8)>,
    chosen: Vec<u64>,
    next_other: usize,
}

impl Watchlist {
    pub fn new(table: ProcessTable, listing: Listing) -> Self {
        Self {
            table,
            young: listing.entries.iter().map(|&it| (it, 1)).collect(),
            listing,
            chosen: Vec::new(),
            next_other: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.listing.entries.len()
    }

    /// Sorted.
    pub fn all(&mut self, memory: &dyn Memory) -> Vec<u64> {
        self.update(memory);
        self.young.clear();
        sorted(self.listing.entries.iter().map(|it| it.address).collect())
    }

    /// Sorted. [`Self::choose`] must be told again of each that is still chosen.
    pub fn some(&mut self, memory: &dyn Memory) -> Vec<u64> {
        self.update(memory);
        let mut addresses = std::mem::take(&mut self.chosen);
        self.young.retain_mut(|(entry, ticks_left)| {
            addresses.push(entry.address);
            *ticks_left -= 1;
            *ticks_left > 0
        });
        let entries = &self.listing.entries;
        let count = (entries.len().div_ceil(TICKS_PER_TURN)).min(MAX_OTHERS_PER_TICK);
        let others = entries.iter().skip(self.next_other).take(count);
        addresses.extend(others.map(|it| it.address));
        self.next_other = Some(self.next_other + count)
            .filter(|&next| next < entries.len())
            .unwrap_or(0);
        sorted(addresses)
    }

    pub fn choose(&mut self, address: u64) {
        self.chosen.push(address);
    }

    fn update(&mut self, memory: &dyn Memory) {
        if self.table.is_still(memory, &self.listing) {
            return;
        }
        let old = std::mem::replace(&mut self.listing, self.table.read(memory));
        let entries = &self.listing.entries;
        (self.young).retain(|(entry, _)| entries.binary_search(entry).is_ok());
        let mut old = old.entries.iter().peekable();
        let new = entries.iter().filter(|entry| {
            while old.next_if(|it| it < entry).is_some() {}
            old.peek() != Some(entry)
        });
        self.young.extend(new.map(|&it| (it, YOUTH)));
    }
}

fn sorted(mut addresses: Vec<u64>) -> Vec<u64> {
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}
