//! Wall-clock profiles: at each tick, every chosen process is a sample, whether it runs or waits.

mod pace;
mod watchlist;

use std::collections::HashMap;
use std::sync::Arc;

use beamprof_erts::Activity;
use beamprof_erts::census::{Census, ProcessTable, Status, Wanted};
use beamprof_profile::Labels;
use beamprof_profile::labels::{ACTIVITY, THREAD};
use beamprof_ptrace::{sample_clock, thread_cpu_time};

use self::pace::Pace;
use self::watchlist::Watchlist;
use crate::inspect::filter::{self, ProcessFilter};
use crate::inspect::{Inspector, Plan, Seen, Threads};
use crate::recording::labels;
use crate::recording::raw_profile::RawProfile;
use crate::unwinding::RawFrame;
use crate::vm::{Shared, Vm};

const STACKS: Wanted = Wanted {
    stack: true,
    mailbox: false,
    heap: false,
};
const ROUNDS: usize = 6;
/// The first tick also names all code. Unless it takes this long, later ones are the measure.
const COSTLY_TICK: u64 = 300_000_000;

/// The id of a process's VM, its stack and labels, and when it was seen.
type Sighting = (u32, Arc<[RawFrame]>, Labels, u64);

pub struct WallClock {
    pub pace: Pace,
    may_pause: bool,
    /// By the id of the VM.
    watches: HashMap<u32, (Inspector, Watchlist)>,
}

/// The parts of a recording that a tick works on.
pub struct Scene<'a> {
    pub vms: &'a mut [Vm],
    pub shared: &'a mut Shared,
    pub filter: &'a ProcessFilter,
}

impl WallClock {
    pub fn new(period: u64, may_pause: bool) -> Self {
        Self {
            pace: Pace::new(period, 0),
            may_pause,
            watches: HashMap::new(),
        }
    }

    /// Sets the period by what a tick costs. Should that grow, later ticks stand for several.
    pub fn start(&mut self, scene: &mut Scene) {
        let mut cost = self.sample_all(scene).1;
        if cost < COSTLY_TICK || !scene.filter.keeps_all() {
            // The first process that is found running also costs the unwind tables.
            cost = self.sample_all(scene).1.min(self.sample_all(scene).1);
        }
        self.pace = Pace::new(self.pace.period, cost);
    }

    pub fn tick_if_due(&mut self, scene: &mut Scene, profile: &mut RawProfile) {
        if !self.pace.time_to_next().is_zero() {
            return;
        }
        // A running thread can be slow to pause. That time is this tick's: given to the next one, it
        // would be moved from running to waiting.
        let (sightings, cost) = self.sample_all(scene);
        let (counted, lost) = self.pace.count_periods();
        let started = thread_cpu_time();
        for (vm, stack, labels, time) in &sightings {
            profile.add(*vm, stack, labels, *time, counted);
        }
        profile.lost += sightings.len() as u64 * lost;
        self.pace.end_tick(cost + thread_cpu_time() - started);
    }

    pub fn notice(&self) -> Option<String> {
        (self.pace).notice(self.watches.values().map(|it| it.1.len()).sum())
    }

    /// Also gives the CPU time that it took.
    fn sample_all(&mut self, scene: &mut Scene) -> (Vec<Sighting>, u64) {
        let Scene {
            vms,
            shared,
            filter,
        } = scene;
        self.watches
            .retain(|id, _| vms.iter().any(|vm| vm.id == *id));
        let (mut sightings, mut cost) = (Vec::new(), 0);
        for vm in vms.iter_mut() {
            let (inspector, watchlist) =
                (self.watches.entry(vm.id)).or_insert_with(|| watch(vm, self.may_pause));
            let started = thread_cpu_time();
            vm.read_node_name();
            vm.resolver.find_dictionary_keys(&vm.process, false);
            let addresses = match filter.keeps_all() {
                true => watchlist.all(&vm.process),
                false => watchlist.some(&vm.process),
            };
            let (id, os_pid, time) = (vm.id, vm.process.pid(), sample_clock());
            inspector.sweep(vm, shared, &addresses, filter, |layout, seen| {
                if !filter.keeps_all() {
                    watchlist.choose(seen.reading.address);
                }
                if filter::keeps(filter, layout, &seen.reading, seen.stack.as_deref()) {
                    let missing = || [RawFrame::Failed(why_no_stack(&seen, self.may_pause))].into();
                    let stack = seen.stack.clone().unwrap_or_else(missing);
                    let labels = labels::of_reading(os_pid, layout, &seen.reading)
                        .with_optional(THREAD, seen.thread_name)
                        .with_optional(ACTIVITY, seen.activity.map(Activity::name));
                    sightings.push((id, stack, labels, time));
                }
            });
            cost += thread_cpu_time() - started + shared.tracer.take_cpu_time();
        }
        (sightings, cost)
    }
}

fn watch(vm: &mut Vm, may_pause: bool) -> (Inspector, Watchlist) {
    vm.resolver.find_dictionary_keys_now(&vm.process);
    let layout = vm.resolver.layout();
    let table = ProcessTable::of(layout);
    let listing = table.read(&vm.process);
    let census = Census::new(&vm.process, layout, &listing.entries, sample_clock);
    let plan = Plan {
        wanted: STACKS,
        // Trying again would only find a running process once it waits.
        rounds: if may_pause { ROUNDS } else { 0 },
        native_frames: true,
    };
    (
        Inspector::new(census, Threads::live(may_pause), plan),
        Watchlist::new(table, listing),
    )
}

fn why_no_stack(seen: &Seen, may_pause: bool) -> &'static str {
    match seen.reading.status {
        Status::Exiting => "process is exiting",
        Status::Running | Status::Collecting if !may_pause => "thread not paused",
        _ => "process kept changing",
    }
}
