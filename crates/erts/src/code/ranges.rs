use std::ops::Range;

use beamprof_process::Memory;
use beamprof_unwind::CodeVersion;

use super::CODE_INDICES;

const RECORD_BYTES: u64 = 32;
const ATTEMPTS: usize = 4;

/// The VM's sorted list of the addresses of all modules, old versions included.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RangeTable {
    pub records: u64,
    pub active_index: u64,
}

impl RangeTable {
    /// The active copy. The others can be half built, or still list purged modules.
    pub fn read(&self, memory: &dyn Memory) -> Option<(CodeVersion, Vec<Range<u64>>)> {
        let active = || {
            memory
                .value::<u32>(self.active_index)
                .filter(|&index| index < CODE_INDICES)
        };
        (0..ATTEMPTS).find_map(|_| {
            let index = active()?;
            let (modules, ranges) =
                Self::read_copy(memory, self.records + RECORD_BYTES * u64::from(index))?;
            (active()? == index).then_some((CodeVersion { index, modules }, ranges))
        })
    }

    /// The list's length, and its modules without the purged ones, which stay in it for a while.
    pub fn read_copy(memory: &dyn Memory, record: u64) -> Option<(u32, Vec<Range<u64>>)> {
        let [array, count]: [u64; 2] = memory.value(record)?;
        let pairs: Vec<[u64; 2]> = memory.array(array, count)?;
        let ranges: Vec<_> = pairs
            .into_iter()
            .map(|[start, end]| start..end)
            .filter(|it| !it.is_empty())
            .collect();
        ranges
            .is_sorted_by(|first, second| first.end <= second.start)
            .then_some((count as u32, ranges))
    }
}
