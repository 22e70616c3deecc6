//! The registers of a VM's schedulers: from `/proc` if that is enough, else by a pause.

use std::io;
use std::time::Duration;

use beamprof_erts::Layout;
use beamprof_erts::census::SchedulerState;
use beamprof_process::{AddressSpace, ThreadRegisters, is_beyond_ptrace, survives_a_pause};
use beamprof_ptrace::{RawSample, Thread, Tracer, VmUnwinder};
use beamprof_unwind::{Outcome, Unwinder};

/// A thread that takes longer has gone to sleep where it cannot be stopped.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(1);
/// How often a thread that keeps waking is tried without a pause.
const TRIES_ASLEEP: usize = 4;

pub enum Threads {
    Live(LiveThreads),
    Core(Vec<ThreadRegisters>),
}

pub struct LiveThreads {
    may_pause: bool,
    /// With their names, once they are needed.
    threads: Vec<(Option<String>, Thread)>,
}

/// What is read while a scheduler holds still, which must not allocate.
struct Unwound {
    unwinder: Unwinder,
    state: SchedulerState,
}

impl Unwound {
    fn finish(&self) -> (RawSample, SchedulerState) {
        (RawSample::from(&self.unwinder), self.state)
    }
}

impl Threads {
    pub fn live(may_pause: bool) -> Self {
        Self::Live(LiveThreads {
            may_pause,
            threads: Vec::new(),
        })
    }

    /// [`io::ErrorKind::WouldBlock`] if it would take a pause, and none is allowed or possible.
    pub fn sample(
        &mut self,
        process: &dyn AddressSpace,
        layout: &Layout,
        unwinder: &VmUnwinder,
        tracer: &mut Tracer,
        index: usize,
    ) -> io::Result<(RawSample, SchedulerState)> {
        let (scheduler, name) = (
            &layout.schedulers[index],
            layout.scheduler_thread_name(index),
        );
        let unwind = |registers: &ThreadRegisters| Unwound {
            unwinder: unwinder.run(process, scheduler.for_unwinder(), registers, &name),
            state: layout.scheduler_state(process, index).unwrap_or_default(),
        };
        let is_its_own = |it: &ThreadRegisters| scheduler.has_thread_pointer(it.thread_pointer);
        let sample = match self {
            Self::Core(threads) => {
                (threads.iter().find(|it| is_its_own(it))).map(|it| unwind(it).finish())
            }
            Self::Live(live) => live.sample(tracer, process.pid(), &name, unwind, is_its_own)?,
        };
        sample.ok_or_else(|| io::Error::other("its thread was not found"))
    }
}

impl LiveThreads {
    fn sample(
        &mut self,
        tracer: &mut Tracer,
        pid: u32,
        name: &str,
        unwind: impl Fn(&ThreadRegisters) -> Unwound + Sync,
        is_its_own: impl Fn(&ThreadRegisters) -> bool + Sync,
    ) -> io::Result<Option<(RawSample, SchedulerState)>> {
        if self.threads.is_empty() {
            let threads = Thread::all_of(pid)?.into_iter();
            self.threads = threads.map(|it| (it.name(), it)).collect();
        }
        // A thread that a NIF starts inherits its scheduler's name, but is younger.
        let mut threads = self.threads.iter();
        let Some((_, thread)) = threads.find(|it| it.0.as_deref() == Some(name)) else {
            return Ok(None);
        };

        let asleep = sample_asleep(thread, &unwind);
        let pause_helps = asleep.as_ref().is_none_or(|((sample, _), system_call)| {
            let view = sample.view();
            [view.native_outcome, view.erlang_outcome] != [Outcome::Complete; 2]
                && survives_a_pause(*system_call)
        });
        let paused = if self.may_pause && pause_helps && !is_beyond_ptrace(pid) {
            let read_stack = |it: &ThreadRegisters| is_its_own(it).then(|| unwind(it));
            let finished = tracer.pause(thread.tid, PAUSE_TIMEOUT, read_stack);
            finished.map(|it| it.as_ref().map(Unwound::finish))
        } else {
            Err(io::ErrorKind::WouldBlock.into())
        };
        paused.or_else(|error| asleep.map(|(sample, _)| Some(sample)).ok_or(error))
    }
}

/// For a thread that stays in one system call, which is also given.
fn sample_asleep(
    thread: &Thread,
    unwind: impl Fn(&ThreadRegisters) -> Unwound,
) -> Option<((RawSample, SchedulerState), std::ffi::c_long)> {
    for _ in 0..TRIES_ASLEEP {
        let sleep = thread.sleep()?;
        let system_call = sleep.system_call?;
        let sample = unwind(&sleep.registers).finish();
        if thread.sleep() == Some(sleep) {
            return Some((sample, system_call));
        }
    }
    None
}
