//! The thread that drains a recording's samples, and how other threads reach it.

use std::ops::RangeInclusive;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use beamprof_process::LiveProcess;
use beamprof_profile::VmInfo;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

use crate::Error;
use crate::recording::raw_profile::RawProfile;
use crate::recording::recorder::Recorder;
use crate::vm::follow::Follower;

/// Samples gather, because waking costs more than naming one.
const BATCH_TIMES: RangeInclusive<Duration> = Duration::from_millis(20)..=Duration::from_secs(2);
/// A function that is first seen in a VM's last batch can no longer be read. So a batch is at most
/// this part of the time since a VM was attached.
const BATCHES_PER_AGE: u32 = 50;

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
    Snapshot {
        reset: bool,
        reply: SyncSender<Result<RawProfile, Error>>,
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

    /// Whether it was set.
    pub fn clear(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 8]).is_ok()
    }
}

pub struct Link {
    pub status: Mutex<Status>,
    /// Set when there are requests.
    pub wake: Event,
    /// Set when the VMs in `status` change, and at the end.
    pub changed: Event,
    /// Set for good once nothing is left to sample.
    pub ended: Event,
}

impl Link {
    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn publish(&self, status: Status) {
        let mut known = self.status();
        if known.vms != status.vms {
            self.changed.set();
        }
        *known = status;
    }
}

pub struct Drain {
    pub recorder: Recorder,
    pub follower: Option<Follower>,
}

impl Drain {
    /// Gives the last profile.
    pub fn run(mut self, link: &Link, requests: Receiver<Request>) -> Result<RawProfile, Error> {
        // Also if this thread panics, so that nobody waits for it in vain.
        let _ended = Ended(link);
        let (mut batch_end, mut awaits_samples) = (None, false);
        while self.has_work() {
            if awaits_samples != batch_end.is_none() {
                awaits_samples = !awaits_samples;
                self.recorder.source.wake_on_samples(awaits_samples);
            }
            let woken = self.wait_for_work(link, batch_end);
            if woken.has_requests && !self.answer(link, &requests) {
                break;
            }
            if woken.is_urgent
                && let Err(error) = self.recorder.source.handle_urgent_events()
            {
                self.recorder.warn(&error);
            }
            if woken.is_urgent || batch_end.is_none_or(|it| it <= Instant::now()) {
                let had_samples = self.recorder.collect();
                batch_end = self.next_batch_end().filter(|_| had_samples);
            }
            self.follow_vms();
            link.publish(self.recorder.status());
            // Code that belongs to no file makes every sample urgent.
            if woken.is_urgent && batch_end.is_some() {
                thread::sleep(*BATCH_TIMES.start());
            }
        }
        let (profile, status) = self.recorder.finish();
        *link.status() = status;
        profile
    }

    fn has_work(&self) -> bool {
        match &self.follower {
            Some(follower) => !follower
                .ancestor
                .as_ref()
                .is_some_and(LiveProcess::has_exited),
            None => !self.recorder.vms.all.is_empty(),
        }
    }

    /// `None` while code is being loaded, when names can be gone at any moment.
    fn next_batch_end(&self) -> Option<Instant> {
        let vms = || self.recorder.vms.all.iter();
        let age = vms().map(|vm| vm.attached_at.elapsed()).min()?;
        // A command's VM is sure to exit, and often runs new code just before.
        let is_command = (self.follower.as_ref()).is_some_and(|it| it.ancestor.is_some());
        let time = match is_command || self.recorder.source.urgent_events().is_empty() {
            false => (age / BATCHES_PER_AGE).clamp(*BATCH_TIMES.start(), *BATCH_TIMES.end()),
            true => *BATCH_TIMES.start(),
        };
        (!vms().any(|vm| vm.resolver.code_is_changing())).then(|| Instant::now() + time)
    }

    /// Sleeps until `batch_end`, or without one for as long as the VMs are idle.
    fn wait_for_work(&self, link: &Link, batch_end: Option<Instant>) -> Woken {
        let source = &self.recorder.source;
        let urgent = source.urgent_events();
        let ancestor = self.follower.iter().filter_map(|it| it.ancestor.as_ref());
        let vms = self.recorder.vms.all.iter().map(|vm| &vm.process);
        let mut descriptors: Vec<_> = [link.wake.0.as_fd()]
            .into_iter()
            .chain(urgent.iter().copied())
            .chain(source.queue().filter(|_| batch_end.is_none()))
            .chain(vms.chain(ancestor).map(AsFd::as_fd))
            .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
            .collect();
        let waits = [
            self.follower.as_ref().map(Follower::time_to_next_search),
            source.time_to_next_tick(),
            (batch_end.or(self.recorder.closing_stop_check()))
                .map(|it| it.saturating_duration_since(Instant::now())),
        ];
        let timeout =
            (waits.into_iter().flatten().min()).and_then(|it| Timespec::try_from(it).ok());
        // If a signal interrupts it, the next round waits again.
        let _ = rustix::event::poll(&mut descriptors, timeout.as_ref());
        let mut are_ready = descriptors.iter().map(|it| !it.revents().is_empty());
        Woken {
            has_requests: are_ready.next() == Some(true),
            is_urgent: are_ready.take(urgent.len()).any(|it| it),
        }
    }

    /// False once told to stop.
    fn answer(&mut self, link: &Link, requests: &Receiver<Request>) -> bool {
        link.wake.clear();
        for request in requests.try_iter() {
            let Request::Snapshot { reset, reply } = request else {
                return false;
            };
            let profile = self.recorder.snapshot(reset);
            link.publish(self.recorder.status());
            // The caller waits for it.
            let _ = reply.send(profile);
        }
        true
    }

    fn follow_vms(&mut self) {
        let exited = self.recorder.detach_exited();
        if let Some(follower) = &mut self.follower {
            exited.into_iter().for_each(|pid| follower.forget(pid));
            if follower.time_to_next_search().is_zero() {
                follower.search(|pid| self.recorder.attach_found(pid).unwrap_or(true));
            }
        }
    }
}

struct Woken {
    has_requests: bool,
    is_urgent: bool,
}

struct Ended<'a>(&'a Link);

impl Drop for Ended<'_> {
    fn drop(&mut self) {
        self.0.ended.set();
        self.0.changed.set();
    }
}
