//! The x86-64 JIT: rsp is the Erlang stack pointer, rbx the scheduler's registers, r12 the code
//! index and r13 the process.

mod decode;
mod function;
mod link;
mod runtime_call;

pub use decode::{code_index_addresses, is_far_jump};
pub(super) use decode::{immediates, stack_effect};
pub use function::direct_callee;
pub(super) use function::{Operands, breakpoint_call_offset, leaves_function};
pub(super) use link::link;
pub(super) use runtime_call::runtime_call;
