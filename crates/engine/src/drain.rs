//! The thread that drains a recording's samples, and how other threads reach it.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use beamprof_process::LiveProcess;
use beamprof_profile::VmInfo;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

use crate::Error;
use crate::cut::Cut;
use crate::follow::Follower;
use crate::recorder::Recorder;

/// Samples gather for this long, so that the thread does not wake for each. They do not wait
/// while code is being loaded, when their names can be gone at any moment.
const BATCH_TIME: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, Default)]
pub struct Status {
    /// How many samples were ever taken.
    pub samples: u64,
    /// How many VMs were ever attached.
    pub attached: u32,
    /// Those that are attached now.
    pub vms: Vec<VmInfo>,
}

pub enum Request {
    Cut {
        reset: bool,
        reply: SyncSender<Result<Cut, Error>>,
    },
    Stop,
}

/// A flag that can be waited for along with other descriptors.
pub struct Event(pub OwnedFd);

impl Event {
    pub fn new() -> std::io::Result<Self> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        Ok(Self(rustix::event::eventfd(0, flags)?))
    }

    pub fn set(&self) {
        // An eventfd refuses a write only when its counter is about to overflow.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    fn clear(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

pub struct Link {
    pub status: Mutex<Status>,
    /// Set when there are requests.
    pub wake: Event,
    /// Set for good once nothing is left to sample.
    pub ended: Event,
}

impl Link {
    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Drain {
    pub recorder: Recorder,
    pub follower: Option<Follower>,
}

impl Drain {
    /// Gives the last cut.
    pub fn run(mut self, link: &Link, requests: Receiver<Request>) -> Result<Cut, Error> {
        // Also if this thread panics, so that nobody waits for it in vain.
        let _ended = Ended(link);
        while self.has_work() {
            if self.wait_for_work(link) && !self.answer(link, &requests) {
                break;
            }
            self.recorder.tick_if_due();
            let drained = self.recorder.drain();
            self.follow_vms();
            *link.status() = self.recorder.status();
            let mut vms = self.recorder.vms.iter();
            if drained > 0 && !vms.any(|vm| vm.resolver.code_is_changing()) {
                thread::sleep(BATCH_TIME);
            }
        }
        self.recorder.stop();
        let cut = self.recorder.cut(true);
        *link.status() = Status {
            vms: Vec::new(),
            ..self.recorder.status()
        };
        cut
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

    /// Sleeps for as long as the VMs are idle. True if there are requests.
    fn wait_for_work(&self, link: &Link) -> bool {
        let ancestor = self
            .follower
            .iter()
            .filter_map(|follower| follower.ancestor.as_ref());
        let vms = self.recorder.vms.iter().map(|vm| &vm.process);
        let mut descriptors: Vec<_> = [link.wake.0.as_fd()]
            .into_iter()
            .chain(self.recorder.ready())
            .chain(vms.chain(ancestor).map(AsFd::as_fd))
            .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
            .collect();
        let next_look = self.follower.as_ref().map(Follower::time_to_next_look);
        let waits = next_look
            .into_iter()
            .chain(self.recorder.time_to_next_tick());
        let timeout = waits.min().and_then(|it| Timespec::try_from(it).ok());
        // If a signal interrupts it, the next round waits again.
        let _ = rustix::event::poll(&mut descriptors, timeout.as_ref());
        !descriptors[0].revents().is_empty()
    }

    /// False once told to stop.
    fn answer(&mut self, link: &Link, requests: &Receiver<Request>) -> bool {
        link.wake.clear();
        for request in requests.try_iter() {
            let Request::Cut { reset, reply } = request else {
                return false;
            };
            let cut = self.recorder.cut(reset);
            *link.status() = self.recorder.status();
            // The caller waits for it.
            let _ = reply.send(cut);
        }
        true
    }

    fn follow_vms(&mut self) {
        let exited = self.recorder.detach_exited();
        if let Some(follower) = &mut self.follower {
            exited.into_iter().for_each(|pid| follower.forget(pid));
            if follower.time_to_next_look().is_zero() {
                follower.look(|pid| self.recorder.attach_found(pid).unwrap_or(true));
            }
        }
    }
}

struct Ended<'a>(&'a Link);

impl Drop for Ended<'_> {
    fn drop(&mut self) {
        self.0.ended.set();
    }
}
