//! Joins the parts: attaches to VMs, drains their samples on a thread and makes profiles
//! and dumps.

mod backend;
pub mod checkup;
mod cut;
mod drain;
pub mod dump;
mod error;
mod filter;
mod follow;
mod inspect;
mod kernel_symbols;
mod native_files;
mod options;
mod recorder;
mod recording;
mod stack;
mod stretch;
mod symbolize;
mod target;
mod vm;
mod wall;

pub use beamprof_sampler::MAX_RATE;
pub use drain::Status;
pub use error::{Error, ErrorKind};
pub use options::{Options, SamplerChoice};
pub use recording::{Preparation, Recording};
pub use target::{Target, describe_vm, list_vms, vms_of};
