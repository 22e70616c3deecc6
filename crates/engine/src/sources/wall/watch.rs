//! One tick of one VM.

use std::sync::Arc;

use beamprof_erts::census::{Census, Party, ProcessTable, Reader, Status, Wanted};
use beamprof_erts::{Activity, Layout};
use beamprof_profile::Labels;
use beamprof_profile::labels::{ACTIVITY, STATUS, THREAD};
use beamprof_ptrace::sample_clock;

use super::shortfall::{Shortfall, YoungCounts};
use super::waiting::Waiting;
use super::watchlist::Watchlist;
use crate::inspect::filter::{self, ProcessFilter};
use crate::inspect::{self, BATCH, InspectedProcess, Inspector, Plan, Threads};
use crate::recording::labels;
use crate::unwinding::RawFrame;
use crate::vm::target::check_alive;
use crate::vm::{Shared, Vm};

const STACKS: Wanted = Wanted {
    stack: true,
    mailbox: false,
    heap: false,
};
const ROUNDS: usize = 6;

pub struct Watch {
    inspector: Inspector,
    watchlist: Watchlist,
    waiting: Waiting,
    may_pause: bool,
    pub shortfall: Shortfall,
}

pub struct Sample {
    pub stack: Arc<[RawFrame]>,
    pub labels: Labels,
    /// Its address and its reductions while it is in a NIF or a BIF, where it can hold a scheduler
    /// without using a CPU.
    pub in_native_code: Option<(u64, u64)>,
    pub awaited: Option<Party>,
    /// Its pid term, if it is suspended.
    pub suspended: Option<u64>,
}

#[derive(Default)]
pub struct Tick {
    pub time: u64,
    pub samples: Vec<Sample>,
    pub young: YoungCounts,
    /// They ended between the listing and their turn.
    pub old_ones_missed: u64,
    /// The addresses of the processes that the filter may keep.
    chosen: Vec<u64>,
}

impl Watch {
    pub fn new(vm: &mut Vm, may_pause: bool) -> Self {
        vm.resolver.find_dictionary_keys_now(&vm.process);
        let layout = vm.resolver.layout();
        let table = ProcessTable::of(layout);
        let listing = table.read(&vm.process);
        let mut census = Census::new(&vm.process, layout, &listing.entries, sample_clock);
        census.reads_waits = true;
        let plan = Plan {
            wanted: STACKS,
            // Trying again would only find a running process once it waits.
            rounds: if may_pause { ROUNDS } else { 0 },
            native_frames: true,
        };
        Self {
            inspector: Inspector::new(census, Threads::live(may_pause), plan),
            watchlist: Watchlist::new(table, listing),
            waiting: Waiting::default(),
            may_pause,
            shortfall: Shortfall::default(),
        }
    }

    pub fn process_count(&self) -> usize {
        self.watchlist.len()
    }

    pub fn tick(&mut self, vm: &mut Vm, shared: &mut Shared, filter: &ProcessFilter) -> Tick {
        vm.read_node_name();
        vm.resolver.find_dictionary_keys(&vm.process, false);
        let mut tick = Tick {
            time: sample_clock(),
            ..Tick::default()
        };
        self.read_young(vm, filter, &mut tick);
        if self.may_pause && self.shortfall.is_open(&tick.young) {
            self.catch_young(vm, shared, filter, &mut tick);
        }
        self.read_old(vm, shared, filter, &mut tick);
        (self.waiting).label(vm, self.inspector.census, &mut tick.samples);
        self.watchlist.choose(std::mem::take(&mut tick.chosen));
        tick
    }

    /// Each gets one try: a second one would find only those that live longer.
    fn read_young(&mut self, vm: &mut Vm, filter: &ProcessFilter, tick: &mut Tick) {
        let mut reader = Reader::new(self.inspector.census, &vm.process);
        let mut found = Vec::new();
        self.watchlist.update(&vm.process, |addresses| {
            tick.young.listed += addresses.len() as u64;
            for addresses in addresses.chunks(BATCH) {
                let batch = reader.read(&mut vm.resolver, addresses, STACKS);
                found.extend(inspect::processes_of(batch));
            }
        });
        let layout = vm.resolver.layout();
        for process in found {
            let reading = &process.reading;
            let may_keep = filter::may_keep(filter, layout, reading);
            tick.chosen.extend(may_keep.then_some(reading.address));
            if reading.names.is_some() {
                tick.young.named += 1;
                tick.young.chosen += u64::from(may_keep);
            }
            let is_on_scheduler = matches!(
                reading.status,
                Status::Running | Status::Collecting | Status::Exiting
            );
            let is_decided = reading.names.is_some() || filter.keeps_all();
            if is_decided && !(is_on_scheduler && self.may_pause) {
                tick.young.read += 1;
                let sample = sample_of(vm.process.pid(), layout, filter, process, self.may_pause);
                tick.samples.extend(sample);
            }
        }
        // Those that had no names left would have been kept too.
        if filter.keeps_all() {
            (tick.young.named, tick.young.chosen) = (tick.young.listed, tick.young.listed);
        }
    }

    /// Takes whichever young process each scheduler runs when it is paused.
    fn catch_young(
        &mut self,
        vm: &mut Vm,
        shared: &mut Shared,
        filter: &ProcessFilter,
        tick: &mut Tick,
    ) {
        for index in 0..vm.resolver.layout().schedulers.len() {
            let state = vm.resolver.layout().scheduler_state(&vm.process, index);
            if state.is_none_or(|it| it.is_idle) {
                continue;
            }
            let Some((sample, state)) = self.inspector.catch_scheduler(vm, shared, index) else {
                continue;
            };
            let view = sample.view();
            let is_unknown = view.header.process_id == 0 || state.process == 0;
            if is_unknown || state.hides_process || self.watchlist.is_old(state.process) {
                continue;
            }
            tick.young.read += 1;
            let thread = inspect::inspect_thread(vm, shared, &sample);
            let labels = labels::of_sample(vm, &view)
                .with(STATUS, inspect::status_on_scheduler(&view).name())
                .with(ACTIVITY, thread.activity.name());
            if filter.keeps(&labels, filter::outermost_function(&thread.frames)) {
                let stack = thread.frames.into();
                tick.samples.push(Sample {
                    stack,
                    labels,
                    in_native_code: None,
                    awaited: None,
                    suspended: None,
                });
                tick.chosen.push(state.process);
            }
        }
    }

    fn read_old(
        &mut self,
        vm: &mut Vm,
        shared: &mut Shared,
        filter: &ProcessFilter,
        tick: &mut Tick,
    ) {
        let old = match filter.keeps_all() {
            true => self.watchlist.all_old_ones(),
            false => self.watchlist.chosen_old_ones(),
        };
        let (os_pid, may_pause, mut found) = (vm.process.pid(), self.may_pause, 0);
        let take = |layout: &Layout, process: InspectedProcess| {
            let address = process.reading.address;
            found += usize::from(old.expected.binary_search(&address).is_ok());
            if !filter.keeps_all() {
                tick.chosen.push(address);
            }
            (tick.samples).extend(sample_of(os_pid, layout, filter, process, may_pause));
        };
        self.inspector.sweep(vm, shared, &old.to_read, filter, take);
        // When the VM exits, its processes are not missed but gone.
        if found < old.expected.len() && check_alive(&vm.process).is_ok() {
            tick.old_ones_missed = (old.expected.len() - found) as u64;
        }
    }
}

/// `None` if the filter does not keep it.
fn sample_of(
    os_pid: u32,
    layout: &Layout,
    filter: &ProcessFilter,
    process: InspectedProcess,
    may_pause: bool,
) -> Option<Sample> {
    let reading = &process.reading;
    let why_no_stack = match reading.status {
        Status::Exiting => "process is exiting",
        Status::Running | Status::Collecting if !may_pause => "thread not paused",
        _ => "process kept changing",
    };
    filter::keeps(filter, layout, reading, process.stack.as_deref()).then(|| Sample {
        stack: (process.stack).unwrap_or_else(|| [RawFrame::Failed(why_no_stack)].into()),
        labels: labels::of_reading(os_pid, layout, reading)
            .with_optional(THREAD, process.thread_name)
            .with_optional(ACTIVITY, process.activity.map(Activity::name)),
        in_native_code: Some(reading.address)
            .zip(reading.reductions)
            .filter(|_| matches!(process.activity, Some(Activity::Nif | Activity::Bif))),
        awaited: reading.wait.as_ref().map(|it| it.party.clone()),
        suspended: (reading.status == Status::Suspended).then_some(reading.id),
    })
}
