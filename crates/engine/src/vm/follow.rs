//! Looks for VMs that start while a recording runs.

use std::collections::HashMap;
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
/// A VM whose boot hangs on a slow disk is refused. So each is offered again so long afterwards,
/// which costs nothing if it was attached. The last comes first.
const SECONDS_TO_NEXT_OFFERS: [u64; 4] = [120, 40, 15, 5];

pub struct Follower {
    /// Only its descendants are wanted. Without one, all VMs are.
    pub ancestor: Option<LiveProcess>,
    /// Processes that were attached or refused, with the times at which they are offered again.
    settled: HashMap<u32, Vec<Instant>>,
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
            settled: HashMap::new(),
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
        for (&pid, offers) in &mut self.settled {
            if offers.pop_if(|it| *it <= Instant::now()).is_some() {
                settle(pid);
            }
        }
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
        self.settled.retain(|pid, _| running.contains(pid));
        for &pid in &running {
            if !self.settled.contains_key(&pid) && settle(pid) {
                let offers =
                    SECONDS_TO_NEXT_OFFERS.map(|it| Instant::now() + Duration::from_secs(it));
                self.settled.insert(pid, offers.into());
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

#[test]
fn a_settled_vm_is_offered_again_when_that_is_due() {
    let own = LiveProcess::open(std::process::id()).unwrap();
    let (mut follower, now) = (Follower::new(Some(own)), Instant::now());
    let later = now + Duration::from_secs(3600);
    follower.settled = [(1, vec![later, now]), (2, vec![later]), (3, vec![])].into();
    let mut offered = Vec::new();
    follower.search(|pid| {
        offered.push(pid);
        true
    });
    assert_eq!(offered, [1]);
}
