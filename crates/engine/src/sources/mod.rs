//! Where samples come from. A recording knows its source only as a [`Source`].

pub mod ebpf;
pub mod options;
mod ptrace;
mod queue;
mod wall;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use beamprof_profile::ValueType;

use crate::Error;
use crate::recording::raw_profile::RawProfile;
use crate::vm::attached::AttachedVms;

/// It either queues samples for the drain thread, or takes them on that thread at each tick.
pub trait Source: Send {
    /// Gives what a sample stands for.
    fn start(&mut self, vms: &mut AttachedVms) -> Result<ValueType, Error>;

    fn stop(&mut self) {}

    /// Adds the samples that are queued or due. True if any were queued: more are then likely, and
    /// the caller lets them gather before it asks again.
    fn collect(&mut self, vms: &mut AttachedVms, profile: &mut RawProfile) -> bool;

    /// How many samples were lost since the last call.
    fn take_lost(&mut self) -> Result<u64, Error>;

    /// About the samples since the last [`Self::reset`].
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// A new profile begins.
    fn reset(&mut self) {}

    /// Until [`Self::collect`] is due, if it goes by the clock.
    fn time_to_next_tick(&self) -> Option<Duration> {
        None
    }

    /// Readable while samples are queued.
    fn queue(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Whether the caller is going to wait for [`Self::queue`].
    fn wake_on_samples(&mut self, _wanted: bool) {}

    /// Readable while samples must not gather any longer. Without any, they never gather for long.
    fn urgent_events(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    /// Makes [`Self::urgent_events`] quiet again.
    fn handle_urgent_events(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
