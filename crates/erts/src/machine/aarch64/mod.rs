//! The aarch64 JIT. It stays on the C stack, and keeps the Erlang stack in a register of its own.
//!
//! A call leaves its return address in x30. An Erlang function pushes that on the Erlang stack
//! first thing, and pops it just before it leaves. Shared code leaves it in x30, or saves it in a
//! frame record on the C stack.

mod constants;
mod decode;
mod function;
mod runtime_call;

pub(super) use constants::immediates;
pub use constants::{code_index_addresses, veneer_target};
pub(super) use function::{Operands, size_on_leaving};
pub(super) use runtime_call::runtime_call;

/// The register through which veneers and calls to other modules jump.
const SCRATCH: u16 = 14;
const ERLANG_STACK: u16 = 20;
const PROCESS: u16 = 21;
const CODE_INDEX: u16 = 24;
const LINK: u16 = 30;
const C_STACK: u16 = 31;
