//! A running VM's state, read again and again for the agent.
//!
//! Each table is searched for once, and no thread is ever paused. Each part is a call of its own,
//! so that the caller can pace it by what it costs. Once the VM has gone, each gives `None`.

mod closeup;
mod deadlocks;
mod processes;
mod tables;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::SystemTime;

use beamprof_erts::census::{Census, ProcessTable, RunQueues, SchedulerKind};
use beamprof_erts::memory::{Allocators, AtomUse, Ets, PortTable};
use beamprof_erts::{Image, Layout};
use beamprof_process::{LiveProcess, Pages, Region};
use beamprof_profile::Labels;
use beamprof_ptrace::sample_clock;
use serde::Serialize;

use self::deadlocks::Deadlocks;
use self::processes::Processes;
use self::tables::TableSizes;
use super::vm_memory::{Split, known};
use super::{Dumper, Executable, VmMemory, live};
use crate::Error;

/// How many of the largest processes, tables and mailboxes are followed.
const LEADERS: usize = 5;
const NAMED_MODULES: usize = 8;

/// One reading of a gauge.
#[derive(Serialize)]
pub struct Figure {
    name: &'static str,
    labels: Labels,
    value: u64,
    /// For what has only now become one of the largest: when it was last seen, and its value then.
    earlier: Option<(u64, u64)>,
}

impl Figure {
    fn of_vm(name: &'static str, value: Option<u64>) -> Option<Self> {
        Some(Self {
            name,
            labels: Labels::default(),
            value: value?,
            earlier: None,
        })
    }

    fn of_schedulers(name: &'static str, kind: SchedulerKind, value: u64) -> Self {
        Self {
            name,
            labels: Labels::default().with("beam.scheduler.kind", kind.name()),
            value,
            earlier: None,
        }
    }
}

#[derive(Serialize)]
pub struct CodeLoad {
    count: usize,
    /// Of the first few.
    names: Vec<String>,
}

pub struct StateReader {
    dumper: Dumper<LiveProcess>,
    regions: Vec<Region>,
    census: Census,
    ports: Option<ProcessTable>,
    run_queues: Option<RunQueues>,
    allocators: Option<Allocators>,
    ets: Option<Ets>,
    modules: Vec<Range<u64>>,
    /// All of the VM's binaries, which no process can have more than.
    binary_bytes: u64,
    processes: Processes,
    tables: TableSizes,
    deadlocks: Deadlocks,
    /// What cannot be read in this VM, and why.
    pub warnings: BTreeSet<String>,
}

impl StateReader {
    pub fn of_vm(pid: u32) -> Result<Self, Error> {
        let dumper = live::open(pid)?;
        let (process, layout) = (&dumper.vm.process, dumper.vm.resolver.layout());
        let entries = ProcessTable::of(layout).read(process).entries;
        let mut warnings = BTreeSet::new();
        let (memory, ports) = dumper.with_image(|image| {
            let memory = VmMemory::read(image, layout, None, &mut warnings);
            let ports = known(
                PortTable::find(image, layout).map(|it| it.table()),
                "the ports",
                &mut warnings,
            );
            (memory, ports)
        });
        Ok(Self {
            regions: process.regions().map_err(Error::reading(pid))?,
            census: Census::new(process, layout, &entries, sample_clock),
            ports,
            run_queues: known(
                RunQueues::find(process, layout),
                "the run queues",
                &mut warnings,
            ),
            allocators: memory.allocators,
            ets: memory.ets,
            modules: layout.modules(process).unwrap_or_default(),
            binary_bytes: memory.split.binary.unwrap_or(u64::MAX),
            processes: Processes::default(),
            tables: TableSizes::default(),
            deadlocks: Deadlocks::default(),
            warnings,
            dumper,
        })
    }

    /// The figures that take a read or two each.
    pub fn counts(&self) -> Option<Vec<Figure>> {
        let (process, layout) = (self.process(), self.layout());
        let processes = ProcessTable::of(layout);
        let atoms = AtomUse::read(process, layout).ok();
        let counts = [
            (
                "memory.resident",
                process.resident().ok().map(|it| it.bytes),
            ),
            ("processes.count", processes.count(process)),
            ("ports.count", self.ports.and_then(|it| it.count(process))),
            ("atoms.count", atoms.map(|it| it.count.into())),
            ("atoms.limit", atoms.map(|it| it.limit.into())),
        ];
        let counts = (counts.into_iter()).filter_map(|(name, value)| Figure::of_vm(name, value));
        self.unless_gone(
            counts
                .chain(self.scheduler_use())
                .chain(self.queues().into_iter().flatten())
                .collect(),
        )
    }

    /// The percentage of each kind that is at work at this instant.
    fn scheduler_use(&self) -> Vec<Figure> {
        let layout = self.layout();
        let states: Vec<_> = (0..layout.schedulers.len())
            .filter_map(|index| {
                let state = layout.scheduler_state(self.process(), index)?;
                Some((layout.scheduler_id(index).0, !state.is_idle))
            })
            .collect();
        let figures = states.chunk_by(|a, b| a.0 == b.0).map(|kind| {
            let percent = 100 * kind.iter().filter(|it| it.1).count() / kind.len();
            Figure::of_schedulers("schedulers.use", kind[0].0, percent as u64)
        });
        figures.collect()
    }

    fn queues(&self) -> Option<[Figure; 3]> {
        let lengths = self.run_queues.as_ref()?.lengths(self.process()).ok()?;
        let normal = lengths.normal.into_iter().map(u64::from).sum();
        let kinds = [
            (SchedulerKind::Normal, normal),
            (SchedulerKind::DirtyCpu, lengths.dirty_cpu.into()),
            (SchedulerKind::DirtyIo, lengths.dirty_io.into()),
        ];
        Some(kinds.map(|(kind, length)| Figure::of_schedulers("schedulers.queue", kind, length)))
    }

    /// The split of `erlang:memory()`.
    pub fn memory(&mut self) -> Option<Vec<Figure>> {
        let pages = Pages::new(self.process());
        let image = outline(&pages, &self.regions, &self.dumper.executable);
        let allocators =
            (self.allocators.as_ref()).and_then(|it| it.read_again(&image, self.layout()).ok());
        let code = self.modules.iter().map(|it| it.end - it.start).sum();
        let index_bytes = self.ets.as_ref().and_then(|it| it.index_bytes.ok());
        let split = Split::of(allocators.as_ref(), Some(code), index_bytes, None);
        self.binary_bytes = split.binary.unwrap_or(self.binary_bytes);
        let parts = [
            ("memory.total", split.total),
            ("memory.processes", split.processes),
            ("memory.binary", split.binary),
            ("memory.ets", split.ets),
            ("memory.code", split.code),
        ];
        let parts = (parts.into_iter()).filter_map(|(name, value)| Figure::of_vm(name, value));
        self.unless_gone(parts.collect())
    }

    /// The modules that are new since the last call, if there are any.
    pub fn code_load(&mut self) -> Option<CodeLoad> {
        let modules = self.layout().modules(self.process())?;
        if modules == self.modules {
            return None;
        }
        let old = std::mem::replace(&mut self.modules, modules);
        let new: Vec<_> = (self.modules.iter())
            .filter(|it| old.get(old.partition_point(|old| old.start < it.start)) != Some(it))
            .collect();
        let names = (new.iter().take(NAMED_MODULES))
            .filter_map(|it| self.layout().module_name(self.process(), it));
        (!new.is_empty()).then(|| CodeLoad {
            count: new.len(),
            names: names.collect(),
        })
    }

    fn process(&self) -> &LiveProcess {
        &self.dumper.vm.process
    }

    fn layout(&self) -> &Layout {
        self.dumper.vm.resolver.layout()
    }

    /// A VM that dies under a reading seems to have freed everything.
    fn unless_gone<T>(&self, reading: T) -> Option<T> {
        let count = ProcessTable::of(self.layout()).count(self.process());
        count.map(|_| reading)
    }
}

fn outline<'a>(
    memory: &'a dyn beamprof_process::Memory,
    regions: &'a [Region],
    executable: &Executable,
) -> Image<'a> {
    let bias = (executable.entry_point).wrapping_sub(executable.binary.entry_point);
    Image::outline(memory, regions, &executable.binary, bias)
}

fn now_ns() -> u64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_nanos() as u64
}
