//! A CPU sampler that pauses each running thread in turn.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use beamprof_process::LiveProcess;
use rustix::event::EventfdFlags;

use crate::{RawSample, Thread, Ticker, Tracer, VmUnwinder};

/// A thread that takes longer has gone to sleep where it cannot be stopped.
const PAUSE_TIMEOUT: Duration = Duration::from_millis(250);
const THREAD_LIST_LIFETIME: Duration = Duration::from_millis(200);
const MAX_OPEN_FILES_PER_VM: usize = 64;
const MAX_QUEUED: usize = 1 << 14;
/// A tick that comes late stands for those that it missed, up to this time. The rest is lost.
const MAX_CATCH_UP: u64 = 250_000_000;
/// How much of a thread's past counts in its share of a CPU, at each look.
const DECAY: f64 = 0.95;

/// Dropping it stops it.
pub struct Sampler {
    period: u64,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

/// The VMs that a [`Sampler`] samples.
pub struct SampledVms(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    is_stopping: AtomicBool,
    /// Readable while there are samples.
    ready: OwnedFd,
}

#[derive(Default)]
struct State {
    vms: BTreeMap<u32, (Arc<LiveProcess>, Arc<VmUnwinder>)>,
    queue: VecDeque<RawSample>,
    lost: u64,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn submit(&self, sample: RawSample, count: u64) {
        let mut state = self.state();
        let kept = (count as usize).min(MAX_QUEUED - state.queue.len());
        state.lost += count - kept as u64;
        state.queue.extend(std::iter::repeat_n(sample, kept));
        // An eventfd refuses a write only when its counter is about to overflow.
        let _ = rustix::io::write(&self.ready, &1u64.to_ne_bytes());
    }
}

impl SampledVms {
    /// Starts to sample a VM, or replaces its tables. It fails if the VM may not be traced.
    pub fn set(&self, pid: u32, unwinder: Arc<VmUnwinder>) -> io::Result<()> {
        let known = (self.0.state().vms.get(&unwinder.id)).map(|vm| vm.0.clone());
        let process = match known {
            Some(process) => process,
            None => {
                let thread = (Thread::all_of(pid)?.pop()).ok_or(io::ErrorKind::NotFound)?;
                match Tracer::default().check_permission(thread.tid) {
                    Err(error) if error.raw_os_error() != Some(libc::ESRCH) => return Err(error),
                    _ => Arc::new(LiveProcess::open(pid)?),
                }
            }
        };
        (self.0.state().vms).insert(unwinder.id, (process, unwinder));
        Ok(())
    }

    pub fn remove(&self, id: u32) {
        self.0.state().vms.remove(&id);
    }
}

impl Sampler {
    /// `period` is in nanoseconds. Nothing is sampled before [`Self::start`].
    pub fn new(period: u64) -> io::Result<Self> {
        let shared = Shared {
            state: Mutex::default(),
            is_stopping: AtomicBool::new(false),
            ready: rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        };
        Ok(Self {
            period,
            shared: Arc::new(shared),
            thread: None,
        })
    }

    pub fn vms(&self) -> SampledVms {
        SampledVms(self.shared.clone())
    }

    pub fn start(&mut self) -> io::Result<()> {
        let mut rounds = Rounds {
            shared: self.shared.clone(),
            ticker: Ticker::new(self.period),
            period: self.period,
            threads: BTreeMap::new(),
            tracer: Tracer::default(),
        };
        self.shared.is_stopping.store(false, Ordering::Relaxed);
        let builder = thread::Builder::new().name("beamprof-ticker".into());
        self.thread = Some(builder.spawn(move || rounds.run())?);
        Ok(())
    }

    pub fn stop(&mut self) {
        self.shared.is_stopping.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }

    pub fn pop(&self) -> Option<RawSample> {
        let mut state = self.shared.state();
        if state.queue.is_empty() {
            let _ = rustix::io::read(&self.shared.ready, &mut [0; 8]);
        }
        state.queue.pop_front()
    }

    /// How many samples were due since the last call, but could not be taken or handed over.
    pub fn take_lost(&self) -> u64 {
        std::mem::take(&mut self.shared.state().lost)
    }
}

impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.ready.as_fd()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The work of the sampling thread.
struct Rounds {
    shared: Arc<Shared>,
    ticker: Ticker,
    period: u64,
    /// By VM, with when they were listed.
    threads: BTreeMap<u32, (Instant, Vec<Watched>)>,
    tracer: Tracer,
}

impl Rounds {
    fn run(&mut self) {
        while !self.shared.is_stopping.load(Ordering::Relaxed) {
            let wait = self.ticker.time_to_next();
            if !wait.is_zero() {
                thread::sleep(wait.min(Duration::from_millis(50)));
                continue;
            }
            let periods = self.ticker.tick();
            let vms = self.shared.state().vms.clone();
            self.threads.retain(|id, _| vms.contains_key(id));
            for (process, vm) in vms.values().filter(|(process, _)| !process.has_exited()) {
                self.sample(process, vm, periods);
            }
        }
    }

    fn sample(&mut self, process: &LiveProcess, vm: &VmUnwinder, periods: u64) {
        let known = self.threads.remove(&vm.id);
        let listed = match known {
            Some(known) if known.0.elapsed() < THREAD_LIST_LIFETIME => known,
            _ => (Instant::now(), relist(process, known.map(|it| it.1))),
        };
        let (_, threads) = self.threads.entry(vm.id).or_insert(listed);
        for watched in threads.iter_mut().filter(|it| it.thread.is_running()) {
            let due = watched.samples_due(periods);
            if due == 0 {
                continue;
            }
            let name = watched.thread.name().unwrap_or_default();
            let sample = self
                .tracer
                .pause(watched.thread.tid, PAUSE_TIMEOUT, |registers| {
                    vm.run(process, vm.scheduler_of(registers), registers, &name)
                });
            let count = due.min(MAX_CATCH_UP / self.period + 1);
            match sample {
                Ok(mut sample) => {
                    sample.sample.header.thread_cpu_time = watched.times.0;
                    self.shared.submit(RawSample::from(&sample), count);
                    self.shared.state().lost += due - count;
                }
                Err(error) => {
                    self.shared.state().lost += due;
                    // Its other threads may take as long.
                    if error.kind() == io::ErrorKind::TimedOut {
                        return;
                    }
                }
            }
        }
    }
}

fn relist(process: &LiveProcess, known: Option<Vec<Watched>>) -> Vec<Watched> {
    let known = known.into_iter().flatten();
    let mut known: BTreeMap<_, _> = known.map(|it| (it.thread.tid, it)).collect();
    let threads = Thread::all_of(process.pid()).unwrap_or_default();
    let watched = threads.into_iter().enumerate().map(|(index, mut thread)| {
        known.remove(&thread.tid).unwrap_or_else(|| {
            if index < MAX_OPEN_FILES_PER_VM {
                thread.keep_open();
            }
            Watched {
                times: thread.times().unwrap_or_default(),
                thread,
                recent: (0.0, 0.0),
                credit: 0.5,
            }
        })
    });
    watched.collect()
}

struct Watched {
    thread: Thread,
    /// Its time on a CPU and waiting for one: in all at the last look, and of late.
    times: (u64, u64),
    recent: (f64, f64),
    /// The part of a sample that it is owed.
    credit: f64,
}

impl Watched {
    /// A thread that waits for a CPU looks as if it ran, so it gets samples by its share of one.
    fn samples_due(&mut self, periods: u64) -> u64 {
        let (ran, waited) = self.thread.times().unwrap_or(self.times);
        self.recent = (
            DECAY * self.recent.0 + ran.saturating_sub(self.times.0) as f64,
            DECAY * self.recent.1 + waited.saturating_sub(self.times.1) as f64,
        );
        self.times = (ran, waited);
        let share = (self.recent.0 + 1.0) / (self.recent.0 + self.recent.1 + 1.0);
        self.credit += share * periods as f64;
        let due = self.credit.floor();
        self.credit -= due;
        due as u64
    }
}
