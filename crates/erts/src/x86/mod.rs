//! What only the machine code can tell. The kernel reports stack words; this says which count.

mod code;
mod frame;
mod runtime_call;

pub use code::is_far_jump;
pub use frame::{FrameAnalysis, FrameSize};
pub use runtime_call::{Purpose, RuntimeCall, SavedIn};
