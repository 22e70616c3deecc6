//! CPU time, sampled and unwound in the kernel.

use std::os::fd::{AsFd, BorrowedFd};

use beamprof_process::page_bytes;
use beamprof_profile::{Mode, ValueType};
use beamprof_sampler::{SampleQueue, Sampler, Trigger, kernel_rate_limit};

use super::{Source, queue};
use crate::Error;
use crate::recording::raw_profile::RawProfile;
use crate::vm::attached::AttachedVms;
use crate::vm::unwind_data::UnwindData;

const HUGE_PAGE_SETTING: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

pub struct Ebpf {
    sampler: Sampler,
    queue: SampleQueue,
    trigger: Trigger,
    lost_so_far: u64,
}

impl Ebpf {
    pub fn open(
        trigger: Trigger,
        reads_spans: bool,
    ) -> Result<(Self, UnwindData), beamprof_sampler::Error> {
        let (mut sampler, maps, queue) = Sampler::load(trigger, reads_spans)?;
        // A refusal must come before the caller starts a command.
        sampler.start()?;
        sampler.stop();
        let source = Self {
            sampler,
            queue,
            trigger,
            lost_so_far: 0,
        };
        Ok((source, UnwindData::InKernel(Box::new(maps))))
    }
}

impl Source for Ebpf {
    fn start(&mut self, _: &mut AttachedVms) -> Result<ValueType, Error> {
        self.sampler.start()?;
        let (mode, unit) = match self.trigger {
            Trigger::Clock { .. } => (Mode::Cpu, 1),
            Trigger::PageFaults => (Mode::Growth, page_bytes()),
        };
        let period = self.trigger.period() * unit;
        Ok(ValueType { mode, period })
    }

    fn stop(&mut self) {
        self.sampler.stop();
    }

    fn collect(&mut self, vms: &mut AttachedVms, profile: &mut RawProfile) -> bool {
        queue::drain(|| self.queue.pop(), vms, profile)
    }

    fn take_lost(&mut self) -> Result<u64, Error> {
        let lost = self.queue.lost()?;
        Ok(lost - std::mem::replace(&mut self.lost_so_far, lost))
    }

    /// The kernel lowers its limit by itself if samples take long, so it is read each time.
    fn warnings(&self) -> Vec<String> {
        let Trigger::Clock { rate } = self.trigger else {
            return huge_page_warning().into_iter().collect();
        };
        let warning = kernel_rate_limit().filter(|&it| it < rate).map(|limit| {
            format!(
                "the profile can show too little CPU time: the kernel drops samples above {limit} Hz \
                 without counting them, and the rate is {rate} Hz. Lower --rate, or raise \
                 kernel.perf_event_max_sample_rate"
            )
        });
        warning.into_iter().collect()
    }

    fn queue(&self) -> Option<BorrowedFd<'_>> {
        Some(self.queue.as_fd())
    }

    fn wake_on_samples(&mut self, wanted: bool) {
        self.queue.wake_on_samples(wanted);
    }

    fn urgent_events(&self) -> Vec<BorrowedFd<'_>> {
        let events = [Some(self.queue.urgent_events()), self.sampler.cpu_changes()];
        events.into_iter().flatten().collect()
    }

    fn handle_urgent_events(&mut self) -> Result<(), Error> {
        self.queue.clear_urgent_events();
        Ok(self.sampler.follow_cpus()?)
    }
}

fn huge_page_warning() -> Option<String> {
    let setting = std::fs::read_to_string(HUGE_PAGE_SETTING).ok()?;
    setting.contains("[always]").then(|| {
        format!(
            "large allocations can show far too little growth: this machine gives them huge \
             pages, and the fault that brings one counts as a small page. For true shares, \
             write madvise to {HUGE_PAGE_SETTING}"
        )
    })
}
