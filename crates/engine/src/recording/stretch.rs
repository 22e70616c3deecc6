//! All samples since the start of a recording or its last reset.

use std::collections::BTreeMap;

use beamprof_profile::{Aggregate, Counters, Labels, Limits, VmInfo};

use crate::unwinding::RawFrame;

#[derive(Clone, Default)]
pub struct Stretch {
    /// On the samples' clock.
    pub start: u64,
    pub samples: Aggregate<RawFrame>,
    pub counters: Counters,
    pub exited_vms: BTreeMap<u32, VmInfo>,
}

impl Stretch {
    pub fn add(&mut self, stack: &[RawFrame], labels: &Labels, time: u64, count: u64) {
        // One that was still on its way at a reset counts as the first after it.
        let time = time.saturating_sub(self.start);
        let limits = Limits::default();
        let is_whole =
            (self.samples).add_times(stack, labels, (time, count), RawFrame::Other, &limits);

        let counters = &mut self.counters;
        let count_if = |holds| if holds { count } else { 0 };
        counters.samples += count;
        counters.folded += count_if(!is_whole);
        counters.truncated += count_if(stack.contains(&RawFrame::Truncated));
        counters.unknown += count_if(stack.contains(&RawFrame::Unknown));
        let failure = stack.iter().find_map(|frame| match frame {
            RawFrame::Failed(reason) => Some(*reason),
            _ => None,
        });
        if let Some(reason) = failure {
            *counters.failed.entry(reason).or_default() += count;
        }
    }
}
