//! Interned, aggregated samples. There is no I/O here.

mod aggregate;
mod frame;
mod labels;
mod vm;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

pub use aggregate::{Aggregate, Limits};
pub use frame::{BinaryInfo, Frame, FrameKind};
pub use labels::Labels;
pub use vm::VmInfo;

/// What became of the samples. A sample can be both truncated and failed.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Samples in the profile.
    pub samples: u64,
    /// Samples that the kernel took but could not hand over.
    pub lost: u64,
    pub truncated: u64,
    /// Samples with a frame whose code was gone before it could be named.
    pub unknown: u64,
    /// Samples whose pid, names or stack there was no room for.
    pub folded: u64,
    /// Samples with a stack that could not be finished, by the first reason.
    pub failed: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Cpu,
    Wall,
}

pub struct Profile {
    pub start: SystemTime,
    pub duration: Duration,
    /// The time that one sample stands for.
    pub period: Duration,
    pub mode: Mode,
    /// Their times are nanoseconds since `start`.
    pub samples: Aggregate<Frame>,
    pub counters: Counters,
    /// What the user should know about it, such as a VM that was left out.
    pub warnings: Vec<String>,
    /// By [`Labels::vm`].
    pub vms: BTreeMap<u32, VmInfo>,
}
