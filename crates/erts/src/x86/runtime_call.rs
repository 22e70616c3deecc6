//! What JIT code that has switched to the C stack is doing, read from what it does next.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use beamprof_process::Memory;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::code::{Code, StackEffect, explore};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuntimeCall {
    pub saved_in: SavedIn,
    pub purpose: Purpose,
}

impl RuntimeCall {
    /// `address` is a return address or a program counter within `range`.
    pub fn at(
        memory: &dyn Memory,
        range: &Range<u64>,
        address: u64,
        fields: &ProcessFields,
    ) -> Option<Self> {
        let code = Code::read(memory, range)?;
        let (saved_in, resumed_at) =
            explore(
                &code,
                address,
                (),
                |instruction, ()| match StackEffect::of(instruction) {
                    StackEffect::ReturnFromRegister => {
                        Break((SavedIn::Register, instruction.next_ip()))
                    }
                    StackEffect::ReturnFromProcess => {
                        Break((SavedIn::Process, instruction.next_ip()))
                    }
                    _ => Continue(Some(())),
                },
            )?;

        // Only the scheduler loop goes straight to the process's resume address.
        let resumes = explore(&code, resumed_at, (), |instruction, ()| {
            if loads_field(instruction, fields.resume_address) {
                return Break(());
            }
            Continue((instruction.flow_control() == FlowControl::Next).then_some(()))
        });
        // Only the callers of NIFs and heavy BIFs need the current function, to report its errors.
        let blames_current = explore(&code, resumed_at, (), |instruction, ()| {
            if loads_field(instruction, fields.current_function) {
                return Break(());
            }
            Continue((!switches_process(instruction)).then_some(()))
        });
        let purpose = match (resumes, blames_current) {
            (Some(()), _) => Purpose::Scheduler,
            (None, Some(())) => Purpose::NativeFunction,
            (None, None) => Purpose::Helper,
        };
        Some(Self { saved_in, purpose })
    }
}

fn loads_field(instruction: &Instruction, index: u32) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && instruction.op1_kind() == OpKind::Memory
        && instruction.memory_base() == Register::R13
        && instruction.memory_displacement64() == 8 * u64::from(index)
}

fn switches_process(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov && instruction.op0_register() == Register::R13
}
