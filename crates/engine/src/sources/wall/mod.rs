//! Wall-clock profiles: at each tick, every chosen process is a sample, whether it runs or waits.

mod pace;
mod shortfall;
mod waiting;
mod watch;
mod watchlist;

use std::collections::HashMap;
use std::time::Duration;

use beamprof_profile::labels::THREAD;
use beamprof_profile::{Mode, ValueType};
use beamprof_ptrace::{sample_clock, thread_cpu_time};

use self::pace::Pace;
use self::watch::{Sample, Tick, Watch};
use super::Source;
use crate::Error;
use crate::recording::raw_profile::RawProfile;
use crate::recording::stalls::{Clocks, Stalls};
use crate::vm::attached::AttachedVms;

/// The first tick also names all code. Unless it takes this long, later ones are the measure.
const COSTLY_TICK: u64 = 300_000_000;
/// Processes end all the time, so a few are always missed.
const MISSES_WORTH_A_WARNING: u64 = 5;

pub struct WallClock {
    pace: Pace,
    may_pause: bool,
    /// By the id of the VM.
    watches: HashMap<u32, Watch>,
    /// Not yet reported.
    lost: u64,
    /// The samples since the last reset whose process ended before it was read.
    missed: u64,
}

impl WallClock {
    /// `period` is in nanoseconds.
    pub fn new(period: u64, may_pause: bool) -> Self {
        Self {
            pace: Pace::new(period, 0),
            may_pause,
            watches: HashMap::new(),
            lost: 0,
            missed: 0,
        }
    }

    /// By the id of the VM. Also gives the CPU time that it took.
    fn tick(&mut self, vms: &mut AttachedVms) -> (Vec<(u32, Tick)>, u64) {
        let (mut ticks, mut cost) = (Vec::new(), 0);
        for vm in &mut vms.all {
            let watch =
                (self.watches.entry(vm.id)).or_insert_with(|| Watch::new(vm, self.may_pause));
            let started = thread_cpu_time();
            ticks.push((vm.id, watch.tick(vm, &mut vms.shared, &vms.filter)));
            cost += thread_cpu_time() - started + vms.shared.tracer.take_cpu_time();
        }
        (ticks, cost)
    }

    fn count_missed(&mut self, missed: u64) {
        self.lost += missed;
        self.missed += missed;
    }
}

/// Only normal schedulers count here: dirty ones are meant to sleep in NIFs.
fn add_to_stalls(stalls: &mut Stalls, vms: &AttachedVms, id: u32, sample: &Sample) -> Option<()> {
    let (address, reductions) = sample.in_native_code?;
    let vm = vms.all.iter().find(|vm| vm.id == id)?;
    let layout = vm.resolver.layout();
    let runs_it = |&index: &usize| {
        (layout.scheduler_state(&vm.process, index)).is_some_and(|it| it.process == address)
    };
    let thread = layout.scheduler_thread_name(layout.normal_schedulers().find(runs_it)?);
    let times = vm.cpu_times().of_thread(&thread)?;
    let time = sample_clock();
    let clocks = Clocks {
        time,
        cpu: times.running,
        held: time.saturating_sub(times.waiting),
    };
    stalls.add(
        id,
        sample.stack.to_vec(),
        sample.labels.clone().with(THREAD, thread),
        reductions,
        clocks,
    );
    Some(())
}

impl Source for WallClock {
    /// Sets the period by what a tick costs. Should that grow, later ticks stand for several.
    fn start(&mut self, vms: &mut AttachedVms) -> Result<ValueType, Error> {
        let mut cost = self.tick(vms).1;
        if cost < COSTLY_TICK || !vms.filter.keeps_all() {
            // The first process that is found running also costs the unwind tables.
            cost = self.tick(vms).1.min(self.tick(vms).1);
        }
        self.pace = Pace::new(self.pace.period, cost);
        Ok(ValueType {
            mode: Mode::Wall,
            period: self.pace.period,
        })
    }

    fn collect(&mut self, vms: &mut AttachedVms, profile: &mut RawProfile) -> bool {
        if !self.pace.time_to_next().is_zero() {
            return false;
        }
        let gone = (self.watches).extract_if(|id, _| !vms.all.iter().any(|vm| vm.id == *id));
        let missed = gone.map(|(_, mut it)| it.shortfall.take()).sum();
        self.count_missed(missed);
        // A running thread can be slow to pause. That time is this tick's: given to the next one, it
        // would be moved from running to waiting.
        let (ticks, cost) = self.tick(vms);
        let (counted, lost) = self.pace.count_periods();
        let started = thread_cpu_time();
        for (vm, tick) in &ticks {
            for sample in &tick.samples {
                profile.add(*vm, &sample.stack, &sample.labels, tick.time, counted);
                if let Some(stalls) = &mut profile.stalls {
                    add_to_stalls(stalls, vms, *vm, sample);
                }
            }
            self.lost += tick.samples.len() as u64 * lost;
            self.count_missed(tick.old_ones_missed * counted);
            if let Some(watch) = self.watches.get_mut(vm) {
                watch.shortfall.add(&tick.young, counted);
            }
        }
        self.pace.end_tick(cost + thread_cpu_time() - started);
        false
    }

    fn take_lost(&mut self) -> Result<u64, Error> {
        let missed = self.watches.values_mut().map(|it| it.shortfall.take());
        let missed = missed.sum();
        self.count_missed(missed);
        Ok(std::mem::take(&mut self.lost))
    }

    fn warnings(&self) -> Vec<String> {
        let processes = self.watches.values().map(Watch::process_count).sum();
        let missed = (self.missed >= MISSES_WORTH_A_WARNING).then(|| {
            format!(
                "short-lived processes have too little time: about {} of their samples are lost, \
                 because they ended before they could be read",
                self.missed
            )
        });
        (self.pace.notice(processes).into_iter().chain(missed)).collect()
    }

    fn reset(&mut self) {
        self.pace.reset();
        self.missed = 0;
    }

    fn time_to_next_tick(&self) -> Option<Duration> {
        Some(self.pace.time_to_next())
    }
}
