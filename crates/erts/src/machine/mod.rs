//! What only the machine code can tell. The kernel reports stack words; this says which count.

pub mod aarch64;
mod code;
mod frame;
mod graph;
mod runtime_call;
pub mod x86;

use beamprof_unwind::Cpu;

pub use frame::{FrameAnalysis, FrameSize};
pub use runtime_call::{Link, Purpose, RuntimeCall, SavedIn};

/// The small constants in the code of a C function.
pub fn immediates(cpu: Cpu, code: &[u8]) -> Vec<u64> {
    match cpu {
        Cpu::X86_64 => x86::immediates(code),
        Cpu::Aarch64 => aarch64::immediates(code),
    }
}
