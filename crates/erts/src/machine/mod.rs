//! What only the machine code can tell. The kernel reports stack words; this says which count.

pub mod aarch64;
mod code;
mod frame;
mod graph;
mod runtime_call;
pub mod x86;

pub use frame::{FrameAnalysis, FrameSize};
pub use runtime_call::{Link, Purpose, RuntimeCall, SavedIn};
