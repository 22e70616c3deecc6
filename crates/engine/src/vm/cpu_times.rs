//! How long a VM's schedulers ran, and how long they were kept from a CPU.

use beamprof_erts::Layout;
use beamprof_process::{Cgroups, LiveProcess};
use beamprof_ptrace::Thread;

/// In nanoseconds, since the thread or the group was made.
#[derive(Clone, Copy)]
pub struct ThreadTimes {
    pub running: u64,
    /// It had work, but another thread had the CPU, or its quota was used up.
    pub waiting: u64,
}

pub struct CpuTimes {
    /// The normal ones, by name.
    schedulers: Vec<(String, Thread)>,
    cgroups: Option<Cgroups>,
}

impl CpuTimes {
    pub fn new(process: &LiveProcess, layout: &Layout) -> Self {
        let normal = layout.normal_schedulers();
        let mut wanted: Vec<_> = normal.map(|it| layout.scheduler_thread_name(it)).collect();
        let mut schedulers = Vec::new();
        // A thread that a NIF starts inherits its scheduler's name, but is younger.
        for thread in Thread::all_of(process.pid()).unwrap_or_default() {
            let name = thread.name().unwrap_or_default();
            if let Some(place) = wanted.iter().position(|it| *it == name) {
                schedulers.push((wanted.swap_remove(place), thread));
            }
            if wanted.is_empty() {
                break;
            }
        }
        let cgroups = Cgroups::of(process, "cpu").ok();
        Self {
            schedulers,
            cgroups,
        }
    }

    /// `None` unless it is a normal scheduler.
    pub fn of_thread(&self, name: &str) -> Option<ThreadTimes> {
        let (_, thread) = self.schedulers.iter().find(|it| it.0 == name)?;
        (thread.times()).map(|(running, waiting)| ThreadTimes { running, waiting })
    }

    /// Of the normal schedulers together.
    pub fn in_all(&self) -> Option<ThreadTimes> {
        let times: Option<Vec<_>> = self.schedulers.iter().map(|it| it.1.times()).collect();
        let (running, waiting) = (times?.into_iter()).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        Some(ThreadTimes { running, waiting })
    }

    pub fn throttled_ns(&self) -> Option<u64> {
        self.cgroups.as_ref()?.throttled_ns()
    }
}
