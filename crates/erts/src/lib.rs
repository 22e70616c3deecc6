//! The structures of a BEAM VM: finds and checks its layout, and names its code.
//!
//! All that is read from the VM is untrusted: it can be changing, or not be a VM at all.

mod atoms;
mod code;
mod error;
mod layout;
pub mod notation;
mod stack;
mod term;
mod x86;

pub use error::LayoutError;
pub use layout::{Image, Layout, Release, SchedulerThread};
pub use stack::{Failure, Frame, Location, Resolver};
