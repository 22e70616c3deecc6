//! Looks for VMs that start while a recording runs.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use beamprof_process::{LiveProcess, discovery};
use beamprof_ptrace::thread_cpu_time;

/// A command's VM is expected at any moment, and its first work matters.
const EAGER_INTERVAL: Duration = Duration::from_millis(10);
const EAGER_FOR: Duration = Duration::from_secs(2);
const INTERVALS: RangeInclusive<Duration> = Duration::from_millis(200)..=Duration::from_secs(5);
/// On a host with many processes, searches for all VMs are this many times their own cost apart.
const PAUSE_PER_COST: u32 = 500;

pub struct Follower {
    /// Only its descendants are wanted. Without one, all VMs are.
    pub ancestor: Option<LiveProcess>,
    /// Processes that were attached or refused, and need no second try.
    settled: HashSet<u32>,
    eager_until: Instant,
    next_search: Instant,
    /// At the last search that left nothing to do.
    newest_pid: Option<u32>,
}

impl Follower {
    pub fn new(ancestor: Option<LiveProcess>) -> Self {
        let now = Instant::now();
        let eager_until = if ancestor.is_some() {
            now + EAGER_FOR
        } else {
            now
        };
        Self {
            ancestor,
            settled: HashSet::new(),
            eager_until,
            next_search: now,
            newest_pid: None,
        }
    }

    pub fn time_to_next_search(&self) -> Duration {
        self.next_search.saturating_duration_since(Instant::now())
    }

    /// Offers each new VM to `settle`, which says false if it wants to be asked again.
    pub fn search(&mut self, mut settle: impl FnMut(u32) -> bool) {
        // A VM starts threads as it boots, and each takes a pid.
        let newest_pid = discovery::newest_pid();
        if newest_pid.is_some() && newest_pid == self.newest_pid {
            self.next_search = Instant::now() + *INTERVALS.start();
            return;
        }
        let started = thread_cpu_time();
        let running = match &self.ancestor {
            Some(ancestor) => discovery::vms_under(ancestor.pid()),
            None => discovery::all_vms(),
        };
        let cost = Duration::from_nanos(thread_cpu_time() - started);
        self.settled.retain(|pid| running.contains(pid));
        for &pid in &running {
            if !self.settled.contains(&pid) && settle(pid) {
                self.settled.insert(pid);
                self.eager_until = Instant::now();
            }
        }
        let is_eager = self.settled.len() < running.len() || Instant::now() < self.eager_until;
        let interval = match self.ancestor {
            Some(_) => *INTERVALS.start(),
            None => (cost * PAUSE_PER_COST).clamp(*INTERVALS.start(), *INTERVALS.end()),
        };
        self.next_search = Instant::now() + if is_eager { EAGER_INTERVAL } else { interval };
        self.newest_pid = newest_pid.filter(|_| !is_eager);
    }

    /// Its pid can go to another VM before the next search.
    pub fn forget(&mut self, pid: u32) {
        self.settled.remove(&pid);
    }
}
