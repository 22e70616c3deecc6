//! Joins the parts: attaches to VMs, drains their samples on a thread and makes profiles
//! and dumps.

pub mod dump;
mod error;
mod inspect;
mod recording;
mod sources;
mod symbols;
mod unwinding;
mod vm;

pub use beamprof_process::{Cgroups, LiveProcess};
pub use beamprof_sampler::MAX_RATE;
pub use error::{Error, ErrorKind};
pub use recording::drain::Status;
pub use recording::raw_profile::Snapshot;
pub use recording::{Preparation, Recording};
pub use sources::options::{Options, SamplerChoice};
pub use vm::checkup;
pub use vm::target::{Target, describe_vm, list_vms, vms_of};
