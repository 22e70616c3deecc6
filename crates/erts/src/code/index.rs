//! All modules of a VM, kept in step with loading and purging.
//!
//! Samples are named in batches, a moment after they were taken, and a purged module's address
//! goes to the very next module. So a sample is named only if its address cannot have changed
//! hands since.

use std::ops::Range;
use std::sync::Arc;

use beamprof_process::{Memory, overlap};
use beamprof_unwind::Header;

use super::commits::Commits;
use super::module::Module;
use super::{Function, ModuleHeader, RangeTable};
use crate::Release;
use crate::atoms::Atoms;

/// An address that changed hands may do so again. After this many nanoseconds it has settled.
const SETTLING_TIME: u64 = 1_000_000_000;
/// Past this many, all are forgotten and read again as they are needed.
const MAX_FUNCTIONS: usize = 20_000;

pub enum Lookup {
    Function(Arc<Function>),
    /// In a module, but in none of its functions.
    Trampoline,
    /// In a module that is gone, or that cannot be told from its successor.
    Unknown,
    NoModule,
}

/// Times are those of batches.
struct Slot {
    range: Range<u64>,
    header: Option<ModuleHeader>,
    module: Option<Module>,
    /// When `header` was last seen to be the one in memory.
    checked: u64,
    /// When it was loaded or purged, or 0 if it was there from the start.
    changed: u64,
    /// Whether another module had its address just before.
    is_successor: bool,
    /// Whether `header` was read before anything could change after the batch's time.
    is_confirmed: bool,
}

pub struct CodeIndex {
    release: Release,
    table: RangeTable,
    /// Gives the time on the samples' clock.
    clock: fn() -> u64,
    commits: Commits,
    slots: Vec<Slot>,
    /// Those of `slots`. Searching these few bytes misses the CPU's caches far less.
    ranges: Vec<Range<u64>>,
    /// Modules that were purged within the settling time, oldest first.
    purged: Vec<Slot>,
    functions_read: usize,
    /// From this time on, samples saw modules that could no longer be read.
    blind_since: Option<u64>,
}

impl CodeIndex {
    pub fn new(release: Release, table: RangeTable, clock: fn() -> u64) -> Self {
        let (slots, ranges, purged) = Default::default();
        Self {
            release,
            table,
            clock,
            commits: Commits::default(),
            slots,
            ranges,
            purged,
            functions_read: 0,
            blind_since: None,
        }
    }

    /// Whether code was loaded a moment ago. Samples should then be named without delay.
    pub fn is_changing(&self) -> bool {
        self.commits
            .last_seen
            .is_some_and(|time| (self.clock)().saturating_sub(time) < SETTLING_TIME)
    }

    /// `samples` are in the order of their times.
    pub fn begin_batch<'a>(
        &mut self,
        memory: &dyn Memory,
        mut samples: impl Iterator<Item = &'a Header>,
    ) {
        // Once the VM has exited, what we know is all there is.
        let Some((version, ranges)) = self.table.read(memory) else {
            let first = samples.find(|it| {
                it.time > self.commits.now && self.commits.is_outdated_by(it.code_version)
            });
            self.blind_since = self.blind_since.or(first.map(|it| it.time));
            return;
        };
        self.blind_since = None;
        let now = (self.clock)();
        self.commits
            .advance(samples.map(|it| (it.time, it.code_version)), now, version);
        self.purged
            .retain(|slot| now - slot.changed < SETTLING_TIME);
        if self.functions_read > MAX_FUNCTIONS {
            self.slots.iter_mut().for_each(|slot| slot.module = None);
            self.functions_read = 0;
        }
        if ranges != self.ranges {
            self.update(memory, ranges);
        }
    }

    fn update(&mut self, memory: &dyn Memory, ranges: Vec<Range<u64>>) {
        let now = self.commits.now;
        let changed = if self.slots.is_empty() { 0 } else { now };
        let purged = |slot| Slot {
            changed: now,
            ..slot
        };
        let mut old = std::mem::take(&mut self.slots).into_iter().peekable();
        self.ranges.clone_from(&ranges);
        for range in ranges {
            let is_passed = |slot: &Slot| slot.range.start < range.end && slot.range != range;
            self.purged
                .extend(std::iter::from_fn(|| old.next_if(is_passed)).map(purged));
            let slot = old
                .next_if(|slot| slot.range == range)
                .unwrap_or_else(|| Slot {
                    header: ModuleHeader::read(memory, self.release, &range),
                    module: None,
                    checked: now,
                    is_confirmed: false,
                    changed,
                    is_successor: self.purged.iter().any(|it| overlap(&it.range, &range)),
                    range,
                });
            self.slots.push(slot);
        }
        self.purged.extend(old.map(purged));

        self.confirm_new_headers(memory);
    }

    /// A header that was read after its module's purge is that of the next one.
    fn confirm_new_headers(&mut self, memory: &dyn Memory) {
        let (version, ranges) = self.table.read(memory).unwrap_or_default();
        let is_unchanged = self.commits.none_until((self.clock)(), version);
        for slot in self
            .slots
            .iter_mut()
            .filter(|slot| slot.changed == self.commits.now && !slot.is_confirmed)
        {
            slot.is_confirmed = is_unchanged;
            if !ranges.contains(&slot.range) {
                slot.header = None;
            }
        }
    }

    pub fn lookup(
        &mut self,
        memory: &dyn Memory,
        atoms: &mut Atoms,
        sample: &Header,
        address: u64,
    ) -> Lookup {
        let after = self.ranges.partition_point(|it| it.start <= address);
        let Some(index) = after
            .checked_sub(1)
            .filter(|&index| self.ranges[index].contains(&address))
        else {
            return self.lookup_purged(address);
        };
        if self.blind_since.is_some_and(|time| time <= sample.time) {
            return Lookup::Unknown;
        }
        if self.slots[index].notice_replacement(memory, self.release, self.commits.now) {
            self.confirm_new_headers(memory);
        }
        let slot = &mut self.slots[index];
        if !slot.held_its_address(&self.commits, sample) {
            return Lookup::Unknown;
        }
        if let Some(known) = slot.known(address) {
            return known;
        }

        self.functions_read += 1;
        let module = slot
            .module
            .take()
            .or_else(|| Module::read(memory, self.release, &slot.range));
        let Some(mut module) = module else {
            return Lookup::Unknown;
        };
        if let Some(index) = module.function_index(address) {
            module.read_function(memory, atoms, index);
        }
        // It can have been replaced while we read. If the VM has exited, nothing more was read.
        let header = ModuleHeader::read(memory, self.release, &slot.range);
        if slot.header.as_ref() == Some(&module.header)
            && (header.is_none() || header == slot.header)
        {
            slot.module = Some(module);
        }
        slot.known(address).unwrap_or(Lookup::Unknown)
    }

    fn lookup_purged(&self, address: u64) -> Lookup {
        let Some(slot) = self
            .purged
            .iter()
            .rfind(|slot| slot.range.contains(&address))
        else {
            return Lookup::NoModule;
        };
        // Another module would have needed a commit to come and one to go.
        let was_last = slot.changed == self.commits.now
            && self.commits.replacing < 2
            && slot.checked >= self.commits.last_replacing_batch
            && !slot.is_successor;
        slot.known(address)
            .filter(|_| was_last)
            .unwrap_or(Lookup::Unknown)
    }
}

impl Slot {
    /// A module of the same size can have taken this one's place, leaving the list as it was.
    fn notice_replacement(&mut self, memory: &dyn Memory, release: Release, now: u64) -> bool {
        if std::mem::replace(&mut self.checked, now) == now {
            return false;
        }
        let header = ModuleHeader::read(memory, release, &self.range);
        let is_replaced = header.is_some() && header != self.header;
        if is_replaced {
            (self.is_successor, self.is_confirmed) = (true, false);
            (self.header, self.module, self.changed) = (header, None, now);
        }
        is_replaced
    }

    fn held_its_address(&self, commits: &Commits, sample: &Header) -> bool {
        let is_new = self.changed != 0 && sample.time <= self.changed;
        let is_settled = self.changed == 0 || commits.now - self.changed >= SETTLING_TIME;
        let is_doubtful = if is_new {
            self.is_successor || commits.replaced_since(sample.time)
        } else {
            // It can have gone and come back, with another module in between.
            !is_settled && commits.replacing >= 2 && commits.replaced_since(sample.time)
        };
        !is_doubtful
            || (self.is_confirmed || !is_new)
                && commits.none_since(sample.time, sample.code_version)
    }

    fn known(&self, address: u64) -> Option<Lookup> {
        let module = self.module.as_ref()?;
        match module.function_index(address) {
            Some(index) => module.known_function(index).map(Lookup::Function),
            None => Some(Lookup::Trampoline),
        }
    }
}
