//! How full the atom table is.

use beamprof_process::Memory;

use super::Gap;
use crate::Layout;
use crate::walk::OrGap;

/// What `+t` allows.
const LIMITS: std::ops::RangeInclusive<u32> = 8192..=i32::MAX as u32;

#[derive(Clone, Copy, Debug)]
pub struct AtomUse {
    pub count: u32,
    pub limit: u32,
}

impl AtomUse {
    pub fn read(memory: &dyn Memory, layout: &Layout) -> Result<Self, Gap> {
        let [limit, count]: [u32; 2] = memory.value(layout.atoms.count - 4).or_changing()?;
        // The VM rounds its limit up to a whole segment before it enforces it.
        let fits = LIMITS.contains(&limit) && count <= limit.next_multiple_of(1024);
        fits.then_some(Self { count, limit })
            .ok_or(Gap::FailedCheck)
    }

    /// The texts of the last `count` atoms. They can be the application's data.
    pub fn newest(self, memory: &dyn Memory, layout: &Layout, count: u32) -> Vec<String> {
        let indices = self.count.saturating_sub(count)..self.count;
        (indices.filter_map(|it| layout.atoms.text(memory, it))).collect()
    }
}
