//! The x86-64 JIT: rsp is the Erlang stack pointer, rbx the scheduler's registers, r12 the code
//! index and r13 the process.

mod decode;
mod function;
mod runtime_call;

pub(super) use decode::stack_effect;
pub use decode::{code_index_addresses, is_far_jump};
pub(super) use function::{Operands, leaves_function};
pub(super) use runtime_call::runtime_call;
