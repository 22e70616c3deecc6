//! Joins the parts: attaches to VMs, drains their samples on a thread and makes profiles.

mod error;
mod filter;
mod follow;
mod kernel_symbols;
mod native_files;
mod recorder;
mod recording;
mod stack;
mod symbolize;
mod target;
mod vm;

pub use beamprof_sampler::MAX_RATE;
pub use error::{Error, ErrorKind};
pub use recording::{Preparation, Recording, Status};
pub use target::{Target, VmInfo, list_vms, vms_of};
