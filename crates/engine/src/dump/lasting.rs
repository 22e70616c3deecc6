//! What lasts. A healthy VM has queues and waits at any instant, so whatever looks wrong in a dump
//! is looked at again for a moment. That ends as soon as nothing does.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use beamprof_erts::Activity;
use beamprof_erts::census::{QueueLengths, Reading, RunQueues, SchedulerKind};
use beamprof_process::AddressSpace;

use super::Dump;
use super::vm_memory::known;
use crate::inspect::parties::Outlets;
use crate::inspect::waits::{Suspects, WaitGraph, by_pid, inspect_pids, still_waits};
use crate::vm::Vm;

/// Before each look, in milliseconds.
const PAUSES: [u64; 6] = [0, 5, 20, 50, 50, 75];
/// Shorter queues are not watched. No finding is made of one.
const LEAST_REQUESTS: u64 = 3;
const LEAST_CALLERS: usize = 10;
const LEAST_RUNNABLE: u32 = 20;

/// The requests in the mailbox of a [`super::waits::ChainEnd`]'s most crowded process.
#[derive(Clone)]
pub struct Backlog {
    /// At the look that had the fewest.
    pub requests: u64,
    /// Those of its first callers that stayed in one call.
    pub stuck: Vec<Reading>,
}

impl Backlog {
    fn is_long(&self) -> bool {
        self.requests >= LEAST_REQUESTS || self.stuck.len() >= LEAST_CALLERS
    }
}

#[derive(Default)]
pub struct Lasting {
    /// Zero for a core and a stopped VM, of which all that was seen counts as lasting.
    pub watched: Duration,
    pub deadlocks: Vec<Vec<Reading>>,
    /// For each end of a chain.
    pub backlogs: Vec<Backlog>,
    /// The nodes that had suspended senders at every look.
    pub full_nodes: Vec<Arc<str>>,
    pub run_queues: Option<QueueLengths>,
    /// The fewest that waited for a scheduler of each kind.
    pub runnable: [u32; 3],
    /// The indices of the schedulers that one process kept throughout, in native code.
    pub held: Vec<usize>,
}

pub struct Watch {
    lasting: Lasting,
    suspects: Suspects,
    run_queues: Option<RunQueues>,
    /// The pid and the reductions of each held scheduler's process, which change when it yields.
    runs: Vec<(usize, [u64; 2])>,
}

impl Watch {
    pub fn new<P: AddressSpace>(
        vm: &Vm<P>,
        dump: &Dump,
        graph: &WaitGraph,
        warnings: &mut BTreeSet<String>,
    ) -> Self {
        let queues = RunQueues::find(&vm.process, &dump.layout);
        let run_queues = known(queues, "the run queues", warnings);
        let lengths = (run_queues.as_ref()).and_then(|it| it.lengths(&vm.process).ok());
        let backlogs = dump.waits.ends.iter().map(|it| Backlog {
            requests: it.crowded.mailbox.unwrap_or(0).min(it.callers.0.into()),
            stuck: it.callers.1.clone(),
        });
        let nodes = dump.waits.nodes.iter().flatten();
        let runs = (dump.schedulers.iter().enumerate()).filter_map(|(index, scheduler)| {
            let work = scheduler.work.as_ref()?;
            let is_native = matches!(work.activity, Activity::Nif | Activity::Bif);
            let run = dump.census.run_on(&vm.process, &dump.layout, index)?;
            let is_the_same = work.process.as_deref() == Some(&dump.pid_text(run[0]));
            (is_native && is_the_same).then_some((index, run))
        });
        Self {
            lasting: Lasting {
                backlogs: backlogs.collect(),
                full_nodes: (nodes.filter(|it| !it.senders.is_empty()))
                    .map(|it| it.name.clone())
                    .collect(),
                runnable: lengths.as_ref().map(totals).unwrap_or_default(),
                run_queues: lengths,
                ..Lasting::default()
            },
            suspects: Suspects::new(graph, &dump.processes),
            run_queues,
            runs: runs.collect(),
        }
    }

    pub fn run<P: AddressSpace>(
        mut self,
        vm: &mut Vm<P>,
        dump: &Dump,
        outlets: &Outlets,
        can_change: bool,
    ) -> Lasting {
        let started = Instant::now();
        for &pause in &PAUSES[..if can_change { PAUSES.len() } else { 1 }] {
            if !self.has_suspects(dump) {
                break;
            }
            std::thread::sleep(Duration::from_millis(pause));
            self.look(vm, dump, outlets);
        }
        Lasting {
            watched: if can_change {
                started.elapsed()
            } else {
                Duration::ZERO
            },
            deadlocks: self.suspects.confirmed(),
            held: self.runs.iter().map(|it| it.0).collect(),
            ..self.lasting
        }
    }

    fn has_suspects(&self, dump: &Dump) -> bool {
        let [normal, dirty_cpu, dirty_io] = self.lasting.runnable;
        // Long work is what dirty schedulers are for, as long as one is left.
        let is_trouble = |&(index, _): &(usize, _)| {
            let kind = dump.schedulers[index].kind;
            let mut alike =
                (0..dump.schedulers.len()).filter(|&it| dump.schedulers[it].kind == kind);
            kind == SchedulerKind::Normal || alike.all(|it| self.runs.iter().any(|run| run.0 == it))
        };
        !self.suspects.is_empty()
            || (self.lasting.backlogs.iter()).any(Backlog::is_long)
            || !self.lasting.full_nodes.is_empty()
            || normal >= LEAST_RUNNABLE
            || dirty_cpu + dirty_io > 0
            || self.runs.iter().any(is_trouble)
    }

    fn look<P: AddressSpace>(&mut self, vm: &mut Vm<P>, dump: &Dump, outlets: &Outlets) {
        let (census, layout, lasting) = (dump.census, &dump.layout, &mut self.lasting);
        self.suspects.look_again(vm, census);
        for (backlog, end) in lasting.backlogs.iter_mut().zip(&dump.waits.ends) {
            if !backlog.is_long() {
                continue;
            }
            let watched = backlog.stuck.iter().chain([&end.crowded]);
            let pids: Vec<u64> = watched.map(|it| it.id).collect();
            let later = by_pid(inspect_pids(vm, census, &pids));
            (backlog.stuck).retain(|it| still_waits(it, later.get(&it.id)) == Some(true));
            let mailbox = later
                .get(&end.crowded.id)
                .map_or(Some(0), |it| it.reading.mailbox);
            backlog.requests = backlog.requests.min(mailbox.unwrap_or(u64::MAX));
        }
        if !lasting.full_nodes.is_empty() {
            let nodes = outlets.nodes(&vm.process, layout).unwrap_or_default();
            (lasting.full_nodes).retain(|name| {
                nodes
                    .iter()
                    .any(|it| it.name == *name && !it.senders.is_empty())
            });
        }
        let lengths = (self.run_queues.as_ref()).and_then(|it| it.lengths(&vm.process).ok());
        let now = lengths.as_ref().map(totals).unwrap_or_default();
        lasting.runnable = [0, 1, 2].map(|kind| lasting.runnable[kind].min(now[kind]));
        (self.runs).retain(|it| census.run_on(&vm.process, layout, it.0) == Some(it.1));
    }
}

fn totals(lengths: &QueueLengths) -> [u32; 3] {
    let normal = (lengths.normal.iter()).fold(0, |sum: u32, it| sum.saturating_add(*it));
    [normal, lengths.dirty_cpu, lengths.dirty_io]
}
