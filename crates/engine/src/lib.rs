//! Joins the parts: attaches to VMs, drains their samples on a thread and makes profiles.

mod cut;
mod drain;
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
pub use drain::Status;
pub use error::{Error, ErrorKind};
pub use recording::{Preparation, Recording};
pub use target::{Target, list_vms, vms_of};
