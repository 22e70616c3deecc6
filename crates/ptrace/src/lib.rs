//! Unwinds threads from user space, and samples them where eBPF is not allowed.
//!
//! A thread is traced only while it is paused, so there is nothing to undo if we are killed. The
//! pause is the work of a [`Tracer`], which goes on if we are stopped, as by Ctrl-Z.

mod escort;
mod helper;
mod pause;
mod sampler;
mod shared_state;
mod tables;
mod thread;
mod ticker;
mod tracer;
mod unwind;

pub use pause::pause_from_this_thread;
pub use sampler::{SampledVms, Sampler};
pub use tables::{TableStore, VmTables};
pub use thread::{Sleep, Thread};
pub use ticker::{Ticker, sample_clock, thread_cpu_time};
pub use tracer::Tracer;
pub use unwind::{RawSample, VmUnwinder};
