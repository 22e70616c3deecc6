//! Finds the turns in which one process held a scheduler for long.
//!
//! A process's reductions are saved only when it is scheduled out. So the samples of one thread
//! that agree in the pid and the reductions are of one turn.

use beamprof_erts::census::SchedulerKind;
use beamprof_profile::labels::{ACTIVITY, PID, THREAD};
use beamprof_profile::{Labels, Text};
use foldhash::HashMap;

use crate::unwinding::RawFrame;

/// The longest are kept. Dirty schedulers are meant for long work, and must not crowd others out.
const MAX_ON_NORMAL_SCHEDULERS: usize = 1000;
const MAX_ON_DIRTY_SCHEDULERS: usize = 100;
const MAX_FRAMES: usize = 64;
const MAX_CAUSES: usize = 16;
/// A turn that is older than this at the end of a profile may never end, and is reported in parts.
const MAX_CARRIED_OVER_NS: u64 = 1_000_000_000;
/// After so many periods without a sample, a turn is taken to be over.
const SILENT_PERIODS: u64 = 10;

/// A thread's clocks at a sample, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Clocks {
    pub time: u64,
    pub cpu: u64,
    /// It stands still while the thread waits for a CPU, which is no fault of its process.
    pub held: u64,
}

/// What some of a turn's samples found it doing.
#[derive(Clone)]
struct Cause {
    stack: Vec<RawFrame>,
    labels: Labels,
    samples: u32,
}

impl Cause {
    fn is_like(&self, other: &Self) -> bool {
        let is_erlang = |it: &&RawFrame| {
            !matches!(it, RawFrame::Kernel(_) | RawFrame::Native { bif: None, .. })
        };
        self.labels.get(ACTIVITY) == other.labels.get(ACTIVITY)
            && (self.stack.iter().filter(is_erlang)).eq(other.stack.iter().filter(is_erlang))
    }
}

#[derive(Clone)]
struct Turn {
    reductions: u64,
    first: Clocks,
    last: Clocks,
    causes: Vec<Cause>,
}

#[derive(Clone)]
pub struct Stall {
    pub vm: u32,
    pub scheduler: SchedulerKind,
    /// On the samples' clock.
    pub start: u64,
    pub duration_ns: u64,
    pub cpu_ns: u64,
    pub labels: Labels,
    pub stack: Vec<RawFrame>,
}

#[derive(Clone)]
pub struct Stalls {
    threshold: u64,
    period: u64,
    /// By VM and thread.
    turns: HashMap<(u32, Text), Turn>,
    found: Vec<Stall>,
    left_out: u64,
}

impl Stalls {
    /// Both are in nanoseconds.
    pub fn new(threshold: u64, period: u64) -> Self {
        Self {
            threshold,
            period,
            turns: HashMap::default(),
            found: Vec::new(),
            left_out: 0,
        }
    }

    /// A thread's samples must come in the order of their times.
    pub fn add(
        &mut self,
        vm: u32,
        stack: Vec<RawFrame>,
        labels: Labels,
        reductions: u64,
        now: Clocks,
    ) {
        let Some(thread) = labels.get(THREAD).filter(|_| labels.has(PID)) else {
            return;
        };
        let key = (vm, thread.to_text());
        let cause = Cause {
            stack,
            labels,
            samples: 1,
        };
        let is_same = |turn: &&mut Turn| {
            turn.reductions == reductions && turn.causes[0].labels.get(PID) == cause.labels.get(PID)
        };
        if let Some(turn) = self.turns.get_mut(&key).filter(is_same) {
            turn.last = now;
            match turn.causes.iter_mut().find(|it| it.is_like(&cause)) {
                Some(known) => known.samples += 1,
                None => {
                    turn.causes.sort_by_key(|it| std::cmp::Reverse(it.samples));
                    turn.causes.truncate(MAX_CAUSES - 1);
                    turn.causes.push(cause);
                }
            }
            return;
        }
        let next = Turn {
            reductions,
            first: now,
            last: now,
            causes: vec![cause],
        };
        if let Some(ended) = self.turns.insert(key, next) {
            self.judge(vm, ended);
        }
    }

    /// An empty one, to which the turns move that may still go on.
    pub fn successor(&mut self, now: u64) -> Self {
        let goes_on = |turn: &Turn| {
            now.saturating_sub(turn.last.time) < SILENT_PERIODS * self.period
                && turn.last.time.saturating_sub(turn.first.time) < MAX_CARRIED_OVER_NS
        };
        Self {
            turns: self.turns.extract_if(|_, turn| goes_on(turn)).collect(),
            ..Self::new(self.threshold, self.period)
        }
    }

    /// In the order of their starts, as if all turns ended now. Also gives how many are left out.
    pub fn finish(mut self) -> (Vec<Stall>, u64) {
        for ((vm, _), turn) in std::mem::take(&mut self.turns) {
            self.judge(vm, turn);
        }
        self.found.sort_by_key(|it| it.start);
        (self.found, self.left_out)
    }

    fn judge(
        &mut self,
        vm: u32,
        Turn {
            first,
            last,
            causes,
            ..
        }: Turn,
    ) {
        // On average, half a period lies before the first sample and half after the last. But a
        // short turn that is preempted can get two samples, so a part must have been measured.
        let measured = last.held.saturating_sub(first.held);
        if 2 * measured < self.threshold || measured + self.period < self.threshold {
            return;
        }
        let Some(Cause {
            mut stack, labels, ..
        }) = causes.into_iter().max_by_key(|it| it.samples)
        else {
            return;
        };
        stack.retain(|it| !matches!(it, RawFrame::Kernel(_)));
        if stack.len() > MAX_FRAMES {
            stack.splice(MAX_FRAMES.., [RawFrame::Truncated]);
        }
        let duration_ns = last.time.saturating_sub(first.time) + self.period;
        let on_cpu = last.cpu.saturating_sub(first.cpu).min(measured);
        let cpu_ns = on_cpu + (self.period as f64 * on_cpu as f64 / measured as f64) as u64;
        self.keep(Stall {
            vm,
            scheduler: SchedulerKind::of_thread(labels.text(THREAD).unwrap_or_default()),
            start: first.time.saturating_sub(self.period / 2),
            duration_ns,
            cpu_ns: cpu_ns.min(duration_ns),
            labels,
            stack,
        });
    }

    fn keep(&mut self, stall: Stall) {
        let is_normal = |it: &Stall| it.scheduler == SchedulerKind::Normal;
        let (kind, most) = match is_normal(&stall) {
            true => (true, MAX_ON_NORMAL_SCHEDULERS),
            false => (false, MAX_ON_DIRTY_SCHEDULERS),
        };
        self.found.push(stall);
        let alike = (self.found.iter().enumerate()).filter(|it| is_normal(it.1) == kind);
        if alike.clone().count() > most
            && let Some((shortest, _)) = alike.min_by_key(|it| it.1.duration_ns)
        {
            self.found.swap_remove(shortest);
            self.left_out += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Each sample has a function, the reductions, the time and the CPU time in milliseconds.
    fn add(stalls: &mut Stalls, thread: &str, samples: &[(&str, u64, u64, u64)]) {
        for &(function, reductions, time, cpu) in samples {
            let labels = Labels::default().with(THREAD, thread).with(PID, "<0.9.0>");
            let clocks = Clocks {
                time: time * MS,
                cpu: cpu * MS,
                held: cpu * MS,
            };
            let stack = vec![RawFrame::NativeFunction(function.into())];
            stalls.add(0, stack, labels, reductions, clocks);
        }
    }

    fn found(period: u64, samples: &[(&str, u64, u64, u64)]) -> Vec<Stall> {
        let mut stalls = Stalls::new(25 * MS, period * MS);
        add(&mut stalls, "erts_sched_1", samples);
        stalls.finish().0
    }

    #[test]
    fn a_long_turn_has_its_times_and_its_commonest_stack() {
        let samples = [
            ("a", 1, 100, 0),
            ("b", 1, 110, 10),
            ("b", 1, 150, 20),
            ("c", 2, 160, 30),
        ];
        let [stall] = &found(10, &samples)[..] else {
            panic!("not one stall");
        };
        let times = [stall.start, stall.duration_ns, stall.cpu_ns];
        assert_eq!(times, [95 * MS, 60 * MS, 30 * MS]);
        assert_eq!(stall.stack, [RawFrame::NativeFunction("b".into())]);
    }

    #[test]
    fn short_turns_are_no_stall_however_long_they_are_preempted() {
        assert!(found(10, &[("a", 1, 0, 0), ("a", 2, 10, 10), ("a", 3, 20, 20)]).is_empty());
        assert!(found(52, &[("a", 1, 0, 0), ("a", 1, 300, 4), ("a", 1, 900, 5)]).is_empty());
    }

    #[test]
    fn a_stall_across_two_profiles_is_in_the_second_only() {
        let mut first = Stalls::new(25 * MS, 10 * MS);
        add(
            &mut first,
            "1_scheduler",
            &[("a", 1, 10, 0), ("a", 1, 40, 30)],
        );
        let mut second = first.successor(45 * MS);
        add(&mut second, "1_scheduler", &[("a", 1, 50, 40)]);
        assert!(first.finish().0.is_empty());
        assert_eq!(second.finish().0[0].duration_ns, 50 * MS);
    }

    #[test]
    fn dirty_work_does_not_crowd_out_a_shorter_stall() {
        let mut stalls = Stalls::new(25 * MS, 10 * MS);
        add(
            &mut stalls,
            "erts_sched_1",
            &[("a", 1, 0, 0), ("a", 1, 20, 20)],
        );
        for turn in 0..150 {
            add(
                &mut stalls,
                "erts_dcpus_1",
                &[("a", turn, 0, 0), ("a", turn, 50 + turn, 50)],
            );
        }
        let (kept, left_out) = stalls.finish();
        assert_eq!((kept.len(), left_out), (101, 50));
        let dirty = kept
            .iter()
            .filter(|it| it.scheduler == SchedulerKind::DirtyCpu);
        assert_eq!(dirty.map(|it| it.duration_ns).min(), Some(110 * MS));
    }
}
