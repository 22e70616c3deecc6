//! What each scheduler has in hand.

use beamprof_process::Memory;
use beamprof_unwind::Scheduler;

use super::Census;
use super::process::Process;
use crate::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchedulerKind {
    Normal,
    DirtyCpu,
    DirtyIo,
}

impl SchedulerKind {
    /// From a name that [`Layout::scheduler_thread_name`] can give.
    pub fn of_thread(name: &str) -> Self {
        let has_any = |parts: [&str; 2]| parts.iter().any(|it| name.contains(it));
        if has_any(["dirty_cpu", "dcpus"]) {
            Self::DirtyCpu
        } else if has_any(["dirty_io", "dios"]) {
            Self::DirtyIo
        } else {
            Self::Normal
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::DirtyCpu => "dirty_cpu",
            Self::DirtyIo => "dirty_io",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SchedulerState {
    /// The address of its process, or 0.
    pub process: u64,
    /// An ETS match specification runs, so `process` is a stand-in for the real one.
    pub hides_process: bool,
    pub is_in_nif: bool,
    pub is_idle: bool,
}

impl Census {
    /// The pid term and the reductions of a scheduler's process. They last until it is scheduled out.
    pub fn run_on(&self, memory: &dyn Memory, layout: &Layout, index: usize) -> Option<[u64; 2]> {
        let state = layout.scheduler_state(memory, index)?;
        let process = Process::read(memory, state.process).filter(|_| !state.hides_process)?;
        Some([process.id(), process.word(self.reductions?)])
    }
}

impl Layout {
    /// The kind of `self.schedulers[index]`, and its number among those, from 1.
    pub fn scheduler_id(&self, index: usize) -> (SchedulerKind, u32) {
        use SchedulerKind::{DirtyCpu, DirtyIo, Normal};
        let kind = self.schedulers[index].kind;
        let first = self.schedulers.partition_point(|it| it.kind < kind);
        let number = (index - first + 1) as u32;
        ([Normal, DirtyCpu, DirtyIo][kind as usize], number)
    }

    /// Indices into `self.schedulers`.
    pub fn normal_schedulers(&self) -> std::ops::Range<usize> {
        0..self
            .schedulers
            .partition_point(|it| it.kind == SchedulerKind::Normal as u32)
    }

    /// As far as the kernel keeps it.
    pub fn scheduler_thread_name(&self, index: usize) -> String {
        let (kind, number) = self.scheduler_id(index);
        let (old, new) = match kind {
            SchedulerKind::Normal => ("scheduler", "sched"),
            SchedulerKind::DirtyCpu => ("dirty_cpu_scheduler", "dcpus"),
            SchedulerKind::DirtyIo => ("dirty_io_scheduler", "dios"),
        };
        let mut name = match self.release.otp {
            ..=25 => format!("{number}_{old}"),
            _ => format!("erts_{new}_{number}"),
        };
        name.truncate(15);
        name
    }

    pub fn scheduler_state(&self, memory: &dyn Memory, index: usize) -> Option<SchedulerState> {
        let scheduler = self.schedulers[index].for_unwinder();
        let words: [u64; Scheduler::CURRENT_PORT + 1] = memory.value(scheduler.data)?;
        let process = words[Scheduler::CURRENT_PROCESS];
        let is_working = scheduler.runtime_stack != 0 && words[Scheduler::PROGRESS] >> 32 != 0;
        let heap_end = 8 * u64::from(self.process.heap_start + 1);
        Some(SchedulerState {
            process,
            hides_process: process != 0 && memory.field(process, heap_end) == Some(0),
            is_in_nif: words[Scheduler::CURRENT_NIF] != 0,
            is_idle: process == 0 && words[Scheduler::CURRENT_PORT] == 0 && !is_working,
        })
    }
}
