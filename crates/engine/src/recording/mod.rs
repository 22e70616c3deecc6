//! A recording, as its callers see it.

pub mod drain;
pub mod labels;
pub mod raw_profile;
pub mod readings;
mod recorder;
pub mod stalls;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use beamprof_process::LiveProcess;
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::recording::drain::{Drain, Event, Link, Request, Status};
use crate::recording::raw_profile::{RawProfile, Snapshot};
use crate::recording::recorder::Recorder;
use crate::symbols::kernel::KernelSymbols;
use crate::vm::follow::Follower;
use crate::{Error, Options};

/// A recording that is set up, but not yet running.
pub struct Preparation(Drain);

impl Preparation {
    pub fn new(options: &Options) -> Result<Self, Error> {
        Ok(Self(Drain {
            recorder: Recorder::new(options)?,
            follower: None,
        }))
    }

    /// Waits for a VM that has only just started, a few seconds at most.
    pub fn attach(&mut self, pid: u32) -> Result<(), Error> {
        self.0.recorder.attach(pid)
    }

    /// Samples every VM at or below `ancestor` for as long as that lives, or else all VMs.
    ///
    /// If all the VMs that there are were refused, the error says why. It follows all the same.
    pub fn follow(&mut self, ancestor: Option<u32>) -> Result<(), Error> {
        let ancestor = match ancestor
            .map(|pid| LiveProcess::open(pid).map_err(Error::reading(pid)))
            .transpose()
        {
            // A command that is already over leaves nothing to follow.
            Err(Error::NoSuchProcess(_)) => return Ok(()),
            ancestor => ancestor?,
        };
        let follower = self.0.follower.insert(Follower::new(ancestor));
        let mut attempts = Vec::new();
        follower.search(|pid| {
            attempts.push(self.0.recorder.attach_found(pid));
            !matches!(attempts.last(), Some(Ok(false)))
        });
        if follower.ancestor.is_none() && attempts.iter().all(Result::is_err) {
            attempts.pop().transpose()?;
        }
        Ok(())
    }

    pub fn start(mut self) -> Result<Recording, Error> {
        let failed = Error::starting_thread;
        let link = Arc::new(Link {
            status: Mutex::new(self.0.recorder.status()),
            wake: Event::new().map_err(failed)?,
            changed: Event::new().map_err(failed)?,
            ended: Event::new().map_err(failed)?,
        });
        let (requests, received) = mpsc::channel();
        self.0.recorder.start()?;
        let thread = thread::Builder::new().name("beamprof-drain".into()).spawn({
            let link = link.clone();
            move || self.0.run(&link, received)
        });
        Ok(Recording {
            link,
            requests,
            owner: std::process::id(),
            kernel_symbols: Mutex::default(),
            outcome: Mutex::new(Outcome {
                thread: Some(thread.map_err(failed)?),
                last_profile: None,
            }),
        })
    }
}

/// A running recording. Dropping it stops it.
pub struct Recording {
    link: Arc<Link>,
    requests: Sender<Request>,
    /// The process that has the thread. A fork of it has only the descriptors.
    owner: u32,
    kernel_symbols: Mutex<KernelSymbols>,
    outcome: Mutex<Outcome>,
}

struct Outcome {
    thread: Option<JoinHandle<Result<RawProfile, Error>>>,
    last_profile: Option<RawProfile>,
}

impl Outcome {
    /// Waits for the thread to end.
    fn last_profile(&mut self) -> Result<&mut RawProfile, Error> {
        if let Some(Ok(result)) = self.thread.take().map(JoinHandle::join) {
            self.last_profile = Some(result?);
        }
        self.last_profile.as_mut().ok_or_else(|| Error::System {
            action: "finish the profile",
            source: std::io::Error::other("the sampling thread failed"),
        })
    }
}

impl Recording {
    pub fn status(&self) -> Status {
        self.link.status().clone()
    }

    /// Readable once nothing is left to sample.
    pub fn ended(&self) -> BorrowedFd<'_> {
        self.link.ended.0.as_fd()
    }

    /// Until the VMs change, the recording ends or [`Self::interrupt_wait`] is called.
    /// False if none of these has happened.
    pub fn wait_for_change(&self, timeout: Duration) -> bool {
        let mut descriptors = [PollFd::new(&self.link.changed.0, PollFlags::IN)];
        let _ = rustix::event::poll(&mut descriptors, Timespec::try_from(timeout).ok().as_ref());
        self.link.changed.clear()
    }

    pub fn interrupt_wait(&self) {
        self.link.changed.set();
    }

    /// The samples since the start or the last reset, also after the end.
    pub fn snapshot(&self, reset: bool) -> Result<Snapshot, Error> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.send(Request::Snapshot { reset, reply });
        if let Ok(raw) = answer.recv() {
            return Ok(self.symbolize(&raw?));
        }
        let mut outcome = self.outcome.lock().unwrap_or_else(PoisonError::into_inner);
        let raw = outcome.last_profile()?;
        let profile = self.symbolize(raw);
        if reset {
            *raw = raw.successor();
        }
        Ok(profile)
    }

    fn symbolize(&self, raw: &RawProfile) -> Snapshot {
        let kernel_symbols = self.kernel_symbols.lock();
        raw.symbolize(&mut kernel_symbols.unwrap_or_else(PoisonError::into_inner))
    }

    pub fn stop(&self) -> Result<(), Error> {
        self.send(Request::Stop);
        let mut outcome = self.outcome.lock().unwrap_or_else(PoisonError::into_inner);
        outcome.last_profile().map(drop)
    }

    /// A request to a thread that has ended is dropped.
    fn send(&self, request: Request) {
        if self.requests.send(request).is_ok() {
            self.link.wake.set();
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            let _ = self.stop();
        } else if let Ok(outcome) = self.outcome.get_mut() {
            std::mem::forget(outcome.thread.take());
        }
    }
}
