//! All modules of a VM, kept in step with loading and purging.
//!
//! Samples are named in batches, a moment after they were taken, and a purged module's address
//! goes to the very next module. So each batch compares the modules with those of the batch
//! before, and names nothing at an address that changed hands in between.

use std::ops::Range;
use std::sync::Arc;

use beamprof_process::Memory;

use super::module::Module;
use super::{Function, ModuleHeader, RangeTable};
use crate::Release;
use crate::atoms::Atoms;

pub enum Lookup {
    Function(Arc<Function>),
    /// In a module, but in none of its functions.
    Trampoline,
    /// In a module that is gone, or that cannot be told from its successor.
    Unknown,
    NoModule,
}

struct Slot {
    range: Range<u64>,
    module: Option<Module>,
    /// The batch in which `module` was last seen to be the one in memory.
    checked_in: u64,
    /// The batch in which it was seen to have taken another module's place.
    replaced_in: Option<u64>,
}

pub struct CodeIndex {
    release: Release,
    table: RangeTable,
    batch: u64,
    slots: Vec<Slot>,
    /// Modules that were purged since the previous batch.
    purged: Vec<Slot>,
}

impl CodeIndex {
    pub fn new(release: Release, table: RangeTable) -> Self {
        Self {
            release,
            table,
            batch: 0,
            slots: Vec::new(),
            purged: Vec::new(),
        }
    }

    /// To be called after the samples of a batch were taken, and before they are named.
    pub fn begin_batch(&mut self, memory: &dyn Memory) {
        // Once the VM has exited, what we know is all there is, and still holds.
        let Some(ranges) = self.table.read(memory) else {
            return;
        };
        self.batch += 1;
        self.purged.clear();
        if ranges.iter().eq(self.slots.iter().map(|slot| &slot.range)) {
            return;
        }

        let mut old = std::mem::take(&mut self.slots).into_iter().peekable();
        for range in ranges {
            let is_passed = |slot: &Slot| slot.range.start < range.end && slot.range != range;
            self.purged
                .extend(std::iter::from_fn(|| old.next_if(is_passed)));
            let slot = old.next_if(|slot| slot.range == range).unwrap_or_else(|| {
                let overlaps = self
                    .purged
                    .last()
                    .is_some_and(|last| last.range.end > range.start);
                Slot {
                    range,
                    module: None,
                    checked_in: 0,
                    replaced_in: overlaps.then_some(self.batch),
                }
            });
            self.slots.push(slot);
        }
        self.purged.extend(old);
    }

    pub fn lookup(&mut self, memory: &dyn Memory, atoms: &mut Atoms, address: u64) -> Lookup {
        let (slot, is_loaded) = match (
            find(&mut self.slots, address),
            find(&mut self.purged, address),
        ) {
            (Some(slot), _) => (slot, true),
            (None, Some(slot)) => (slot, false),
            (None, None) => return Lookup::NoModule,
        };
        if is_loaded && slot.checked_in != self.batch {
            slot.check(memory, self.release, self.batch);
        }
        let Some(module) = slot
            .module
            .as_mut()
            .filter(|_| slot.replaced_in != Some(self.batch))
        else {
            return Lookup::Unknown;
        };
        let Some(index) = module.function_index(address) else {
            return Lookup::Trampoline;
        };
        let function = match module.known_function(index) {
            None if is_loaded => module.read_function(memory, atoms, index),
            known => known,
        };
        function.map_or(Lookup::Unknown, Lookup::Function)
    }
}

impl Slot {
    /// A module of the same size can have taken this one's place, leaving the list as it was.
    fn check(&mut self, memory: &dyn Memory, release: Release, batch: u64) {
        self.checked_in = batch;
        if let Some(module) = &self.module {
            match ModuleHeader::read(memory, release, &self.range) {
                Some(header) if header != module.header => self.replaced_in = Some(batch),
                _ => return,
            }
        }
        self.module = Module::read(memory, release, &self.range);
    }
}

fn find(slots: &mut [Slot], address: u64) -> Option<&mut Slot> {
    let after = slots.partition_point(|slot| slot.range.start <= address);
    slots[..after]
        .last_mut()
        .filter(|slot| slot.range.contains(&address))
}
