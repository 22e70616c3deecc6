//! Pauses threads in a way that stopping us cannot prolong.
//!
//! A stop signal halts every thread of a process. So each pause, from start to end, is one job for
//! a worker that is not halted: a [`helper`] process or, where that may not trace, an [`escort`]ed
//! thread.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use beamprof_process::ThreadRegisters;
use rustix::process::{Uid, geteuid};

use crate::escort::{self, Work};
use crate::shared_state::SharedState;
use crate::{helper, pause, thread_cpu_time};

/// Its worker starts with the first pause, and ends when it is dropped.
#[derive(Default)]
pub struct Tracer {
    worker: Option<Worker>,
    needs_own_thread: bool,
    cpu_time: u64,
}

impl Tracer {
    /// Runs `read_stack` while the thread is stopped.
    ///
    /// `read_stack` must not allocate or take a lock: a thread of ours can be stopped while it holds that.
    pub fn pause<T: Send>(
        &mut self,
        tid: u32,
        timeout: Duration,
        read_stack: impl Fn(&ThreadRegisters) -> T + Sync,
    ) -> io::Result<T> {
        self.trace(tid, || {
            let result = pause::pause_from_this_thread(tid, timeout, &read_stack);
            let is_held = (result.as_ref()).is_err_and(|it| it.kind() == io::ErrorKind::TimedOut);
            (result, is_held)
        })
    }

    /// Fails if the thread may not be paused. It is not stopped.
    pub fn check_permission(&mut self, tid: u32) -> io::Result<()> {
        self.trace(tid, || {
            let result = pause::seize(tid);
            let is_held = result.is_ok();
            (result, is_held)
        })
    }

    /// The nanoseconds that the worker has spent since the last call.
    pub fn take_cpu_time(&mut self) -> u64 {
        std::mem::take(&mut self.cpu_time)
    }

    /// `action` also tells whether it still holds the thread, which only the worker's end lets go.
    fn trace<T: Send>(
        &mut self,
        tid: u32,
        action: impl Fn() -> (io::Result<T>, bool) + Sync,
    ) -> io::Result<T> {
        let mut worker = match self.worker.take().filter(|it| it.user == geteuid()) {
            Some(worker) => worker,
            None => Worker::start(self.needs_own_thread)?,
        };
        let (mut outcome, mut is_barred) = (None, false);
        let goes_on = worker.run(&mut || {
            let (result, is_held) = action();
            is_barred = result.is_err() && !pause::may_access(tid);
            outcome = Some((result, thread_cpu_time()));
            match is_held {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        let Some((result, cpu_time)) = outcome else {
            return Err(worker.into_failure());
        };
        self.cpu_time += cpu_time - std::mem::replace(&mut worker.cpu_time, cpu_time);
        if is_barred && !self.needs_own_thread {
            drop(worker);
            self.needs_own_thread = true;
            return self.trace(tid, action);
        }
        self.worker = goes_on.then_some(worker);
        result
    }
}

/// It says whether the worker is to go on.
type Job<'a> = &'a mut (dyn FnMut() -> ControlFlow<()> + Send);

// The states of a worker.
const IDLE: u32 = 0;
const HAS_JOB: u32 = 1;
const ENDED: u32 = 2;

#[derive(Default)]
struct Inbox {
    state: SharedState,
    /// Points to a [`Job`] while the state is [`HAS_JOB`].
    job: AtomicPtr<()>,
}

impl Inbox {
    fn wait_for_job(&self) {
        self.state.wait_until(|it| it == HAS_JOB);
    }

    /// The worker's life. `wait` must call [`Self::wait_for_job`].
    fn serve(&self, wait: impl Fn()) {
        loop {
            wait();
            // SAFETY: `Worker::run` lends the job until the state changes.
            let job = unsafe { &mut *self.job.load(Ordering::SeqCst).cast::<Job>() };
            if job().is_break() {
                return;
            }
            self.state.set(IDLE);
        }
    }
}

struct Worker {
    inbox: Arc<Inbox>,
    /// Waits for the worker's end.
    supervisor: Option<JoinHandle<io::Result<()>>>,
    /// A helper would keep the rights that a program gives up, so it is then replaced.
    user: Uid,
    /// In all, after its last job.
    cpu_time: u64,
}

impl Worker {
    fn start(on_own_thread: bool) -> io::Result<Self> {
        let inbox = Arc::new(Inbox::default());
        let builder = thread::Builder::new()
            .name("beamprof-helper".into())
            .stack_size(helper::STACK_BYTES);
        let supervisor = builder.spawn({
            let inbox = inbox.clone();
            move || {
                let wait = || inbox.wait_for_job();
                let result = match on_own_thread {
                    true => escort::run(Work::OnThread(&|| inbox.serve(wait))),
                    false => escort::run(Work::InHelper(&|it| inbox.serve(|| it.idle(wait)))),
                };
                inbox.state.set(ENDED);
                result
            }
        })?;
        Ok(Self {
            inbox,
            supervisor: Some(supervisor),
            user: geteuid(),
            cpu_time: 0,
        })
    }

    /// False if the worker has ended, before or after the job.
    fn run(&mut self, mut job: Job) -> bool {
        let Inbox { state, job: slot } = &*self.inbox;
        slot.store((&raw mut job).cast(), Ordering::SeqCst);
        state.change(IDLE, HAS_JOB) && state.wait_until(|it| it != HAS_JOB) == IDLE
    }

    /// Why it ended without doing its job.
    fn into_failure(mut self) -> io::Error {
        match self.supervisor.take().map(JoinHandle::join) {
            Some(Ok(Err(error))) => {
                io::Error::other(format!("cannot start a helper process: {error}"))
            }
            _ => io::Error::other("the helper process was killed"),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.run(&mut || ControlFlow::Break(()));
        if let Some(supervisor) = self.supervisor.take() {
            let _ = supervisor.join();
        }
    }
}
