//! The structures of a BEAM VM: finds and checks its layout, and names its code.
//!
//! All that is read from the VM is untrusted: it can be changing, or not be a VM at all.

mod activity;
mod atoms;
pub mod census;
mod code;
mod dictionary_keys;
mod error;
mod identity;
mod label;
mod layout;
mod literals;
mod location;
mod machine;
pub mod memory;
mod notation;
mod owners;
mod recent;
mod resolver;
mod stack;
mod walk;

pub use activity::Activity;
pub use error::LayoutError;
pub use layout::{Image, Layout, Release, SchedulerThread};
pub use location::Location;
pub use resolver::Resolver;
pub use stack::{Failure, Frame, Stack};
