//! What JIT code that works with C is doing, read from what it does next.

use std::ops::Range;

use beamprof_process::Memory;
use beamprof_unwind::Cpu;

use super::code::Code;
use super::{aarch64, x86};
use crate::layout::ProcessFields;

/// Where the Erlang stack pointer was put. The other place holds a stale one that looks as good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavedIn {
    Register,
    Process,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Works for the function that is on top of the Erlang stack.
    Helper,
    /// Runs a NIF or a BIF that the process names, and that is not on the stack.
    NativeFunction,
    /// The scheduler loop.
    Scheduler,
}

/// Where shared code keeps its way back to the function that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Or it has none, because it was jumped to.
    OnErlangStack,
    /// There, and in the process's resume address too.
    OnErlangStackAndResumeAddress,
    /// In x30, or where it saved x30 on the C stack.
    Register,
    /// The process's resume address is in that function.
    ResumeAddress,
    /// In the scheduler's first scratch slot.
    ScratchSlot,
    /// In rsi.
    SecondArgument,
    /// rdx has the resume address, which is about to be saved.
    ThirdArgument,
    /// It works for a traced function that has no frame. That function's caller is on the stack.
    CallerOfTraced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuntimeCall {
    pub saved_in: SavedIn,
    pub purpose: Purpose,
    pub link: Link,
}

impl RuntimeCall {
    pub const fn new(saved_in: SavedIn, purpose: Purpose) -> Self {
        Self {
            saved_in,
            purpose,
            link: Link::OnErlangStack,
        }
    }

    /// For x86-64 shared code, within `range`, that is still on the Erlang stack.
    pub fn on_erlang_stack(memory: &dyn Memory, range: &Range<u64>, address: u64) -> Option<Self> {
        Some(Self {
            link: x86::link(&Code::read(memory, range)?, address, false),
            ..Self::new(SavedIn::Register, Purpose::Helper)
        })
    }

    /// `address` is a program counter or, with `is_return`, a return address within `range`.
    pub fn at(
        cpu: Cpu,
        memory: &dyn Memory,
        range: &Range<u64>,
        (address, is_return): (u64, bool),
        fields: &ProcessFields,
    ) -> Option<Self> {
        let code = Code::read(memory, range)?;
        match cpu {
            Cpu::X86_64 => x86::runtime_call(&code, address, fields),
            Cpu::Aarch64 => aarch64::runtime_call(&code, address, is_return, fields),
        }
    }
}
