//! Takes raw samples: loads the eBPF program, keeps its maps and reads its ring buffer.

mod btf;
mod clock;
mod error;
mod hotplug;
mod kernel_layout;
mod plain;
mod privileges;
mod program;
mod sampler;
mod unwind_store;

pub use clock::{MAX_RATE, Trigger, kernel_rate_limit};
pub use error::Error;
pub use privileges::missing_capabilities;
pub use sampler::{SampleQueue, Sampler, VmMaps};
pub use unwind_store::{StoredRows, UnwindStore};
