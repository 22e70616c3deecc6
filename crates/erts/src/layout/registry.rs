//! The hash table of registered names.

use beamprof_process::Memory;
use beamprof_unwind::term;

use super::processes::FIRST_PID;
use super::{Image, Layout, only};

/// The variable that holds the table's size, as a shift, lies this far before that of its buckets.
const SHIFT_BEFORE: u64 = 24;
/// From 2^32 buckets down to 4.
const SHIFTS: std::ops::RangeInclusive<u32> = 32..=62;
/// The VM spreads hashes with 2^64 divided by the golden ratio.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
/// The table grows long before a bucket has this many.
const MAX_IN_BUCKET: usize = 64;

/// The address of the variable that points to the buckets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Registry(u64);

impl Registry {
    /// It is the one table that leads from the name of `init` to that process.
    pub(super) fn find(image: &Image, layout: &Layout) -> Option<Self> {
        let memory = image.memory;
        let init = layout.process_with(memory, FIRST_PID)?;
        let record = memory.word(init + 8 * u64::from(layout.process.registration))?;
        let [.., name]: [u64; 5] = memory.value(record)?;
        let tables = image.variables().filter_map(|(address, words)| {
            let &[shift, _, _, buckets] = words.first_chunk()?;
            (SHIFTS.contains(&(shift as u32)) && image.is_heap(buckets))
                .then_some(Self(address + SHIFT_BEFORE))
        });
        only(tables.filter(|it| it.process(memory, name) == Some(init)))
    }

    pub(super) fn process(self, memory: &dyn Memory, name: u64) -> Option<u64> {
        let [shift, _, _, buckets]: [u64; 4] = memory.value(self.0 - SHIFT_BEFORE)?;
        let shift = Some(shift as u32).filter(|it| SHIFTS.contains(it))?;
        let hash = u64::from(term::atom_index(name)?);
        let bucket = SPREAD.wrapping_mul(hash ^ hash >> shift) >> shift;
        let mut record = memory.word(buckets.wrapping_add(8 * bucket))?;
        for _ in 0..MAX_IN_BUCKET {
            let [next, _, process, _, found]: [u64; 5] = memory.value(record)?;
            if found == name {
                // A port can have a name too.
                return Some(process).filter(|&it| it != 0);
            }
            record = next;
        }
        None
    }
}
