//! A recording, and the thread that drains its samples.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use beamprof_process::LiveProcess;
use beamprof_profile::Profile;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

use crate::Error;
use crate::follow::Follower;
use crate::recorder::{Attempt, Recorder};

/// Samples gather for this long, so that the thread does not wake for each. They do not wait
/// while code is being loaded, when their names can be gone at any moment.
const BATCH_TIME: Duration = Duration::from_millis(20);
const BOOT_POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub samples: u64,
    /// How many VMs were ever attached.
    pub attached: u32,
    /// Nothing is left to sample.
    pub has_ended: bool,
}

struct Link {
    status: Mutex<Status>,
    ended: Condvar,
    /// Readable once the thread should stop.
    stop: OwnedFd,
}

impl Link {
    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A recording that is set up, but not yet running.
pub struct Preparation {
    recorder: Recorder,
    follower: Option<Follower>,
}

impl Preparation {
    /// Only samples of `processes` are kept, if any are given.
    pub fn new(rate: u32, processes: &[String]) -> Result<Self, Error> {
        Ok(Self {
            recorder: Recorder::new(rate, processes)?,
            follower: None,
        })
    }

    /// Waits a few seconds at most for a VM that has only just started.
    pub fn attach(&mut self, pid: u32) -> Result<(), Error> {
        while let Attempt::Booting = self.recorder.attach(pid)? {
            thread::sleep(BOOT_POLL);
        }
        Ok(())
    }

    /// Samples every VM at or below `ancestor` for as long as that lives, or else all VMs.
    pub fn follow(&mut self, ancestor: Option<u32>) -> Result<(), Error> {
        let ancestor = match ancestor
            .map(|pid| LiveProcess::open(pid).map_err(Error::reading(pid)))
            .transpose()
        {
            // A command that is already over leaves nothing to follow.
            Err(Error::NoSuchProcess(_)) => return Ok(()),
            ancestor => ancestor?,
        };
        let follower = self.follower.insert(Follower::new(ancestor));
        let mut attempts = Vec::new();
        follower.look(|pid| {
            attempts.push(self.recorder.attach_found(pid));
            !matches!(attempts.last(), Some(Ok(false)))
        });
        // If all the VMs that there are were refused, say why now and not at the end.
        if follower.ancestor.is_none() && attempts.iter().all(Result::is_err) {
            attempts.pop().transpose()?;
        }
        Ok(())
    }

    pub fn start(mut self) -> Result<Recording, Error> {
        let failed = |source| Error::System {
            action: "start the sampling thread",
            source,
        };
        let stop = rustix::event::eventfd(0, EventfdFlags::CLOEXEC)
            .map_err(|error| failed(error.into()))?;
        let status = Mutex::new(Status {
            attached: self.recorder.attached,
            ..Status::default()
        });
        let link = Arc::new(Link {
            status,
            ended: Condvar::new(),
            stop,
        });
        self.recorder.start()?;
        let thread = thread::Builder::new().name("beamprof-drain".into()).spawn({
            let link = link.clone();
            move || self.run(&link)
        });
        Ok(Recording {
            link,
            thread: Mutex::new(Some(thread.map_err(failed)?)),
        })
    }

    fn run(mut self, link: &Link) -> Result<Profile, Error> {
        // Also if this thread panics, so that nobody waits for it in vain.
        let _ended = Ended(link);
        while self.has_work() && self.wait_for_work(link) {
            let drained = self.recorder.drain();
            let exited = self.recorder.detach_exited();
            if let Some(follower) = &mut self.follower {
                exited.into_iter().for_each(|pid| follower.forget(pid));
                if follower.time_to_next_look().is_zero() {
                    follower.look(|pid| self.recorder.attach_found(pid).unwrap_or(true));
                }
            }
            let (samples, attached) = (self.recorder.counters.samples, self.recorder.attached);
            *link.status() = Status {
                samples,
                attached,
                has_ended: false,
            };
            if drained > 0
                && !self
                    .recorder
                    .vms
                    .iter()
                    .any(|vm| vm.resolver.code_is_changing())
            {
                thread::sleep(BATCH_TIME);
            }
        }
        self.recorder.finish()
    }

    fn has_work(&self) -> bool {
        match &self.follower {
            Some(follower) => !follower
                .ancestor
                .as_ref()
                .is_some_and(LiveProcess::has_exited),
            None => !self.recorder.vms.is_empty(),
        }
    }

    /// Sleeps for as long as the VMs are idle. False once told to stop.
    fn wait_for_work(&self, link: &Link) -> bool {
        let ancestor = self
            .follower
            .iter()
            .filter_map(|follower| follower.ancestor.as_ref());
        let processes = self
            .recorder
            .vms
            .iter()
            .map(|vm| &vm.process)
            .chain(ancestor)
            .map(AsFd::as_fd);
        let mut descriptors: Vec<_> = [link.stop.as_fd(), self.recorder.queue.as_fd()]
            .into_iter()
            .chain(processes)
            .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
            .collect();
        let timeout = self
            .follower
            .as_ref()
            .and_then(|it| Timespec::try_from(it.time_to_next_look()).ok());
        // If a signal interrupts it, the next round waits again.
        let _ = rustix::event::poll(&mut descriptors, timeout.as_ref());
        descriptors[0].revents().is_empty()
    }
}

struct Ended<'a>(&'a Link);

impl Drop for Ended<'_> {
    fn drop(&mut self) {
        self.0.status().has_ended = true;
        self.0.ended.notify_all();
    }
}

/// A running recording. Dropping it stops it.
pub struct Recording {
    link: Arc<Link>,
    thread: Mutex<Option<JoinHandle<Result<Profile, Error>>>>,
}

impl Recording {
    /// The status, as soon as the recording has ended or `timeout` has passed.
    pub fn wait(&self, timeout: Duration) -> Status {
        let waited = self
            .link
            .ended
            .wait_timeout_while(self.link.status(), timeout, |status| !status.has_ended);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// The profile, or `None` if it was already taken.
    pub fn stop(&self) -> Option<Result<Profile, Error>> {
        let thread = self
            .thread
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()?;
        // An eventfd refuses a write only when its counter is about to overflow.
        let _ = rustix::io::write(&self.link.stop, &1u64.to_ne_bytes());
        let crashed = || Error::System {
            action: "finish the profile",
            source: std::io::Error::other("the sampling thread crashed"),
        };
        Some(thread.join().unwrap_or_else(|_| Err(crashed())))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.stop();
    }
}
