//! Unwinds threads from user space, and samples them where eBPF is not allowed.
//!
//! A thread is traced only while it is paused, so there is nothing to undo if we are killed.

mod pause;
mod sampler;
mod tables;
mod thread;
mod ticker;
mod unwind;

pub use pause::{Tracer, with_tracer};
pub use sampler::Sampler;
pub use tables::{TableStore, VmTables};
pub use thread::{Sleep, Thread};
pub use ticker::{Ticker, sample_clock, thread_cpu_time};
pub use unwind::{RawSample, VmUnwinder};
