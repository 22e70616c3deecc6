//! Shared code that takes its caller's address off the Erlang stack, and puts it back later.

use std::ops::ControlFlow::{Break, Continue};

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decode::stack_effect;
use crate::machine::Link;
use crate::machine::code::Code;
use crate::machine::graph::StackEffect;

/// What was passed on the way from the sampled instruction.
#[derive(Clone, Copy)]
struct Way {
    is_on_c_stack: bool,
    has_branched: bool,
    /// rsi was given another value.
    has_lost_argument: bool,
    /// rsi, as it was sampled, went to a scratch slot.
    has_saved_argument: bool,
}

/// Where the code at `address` has its way back, by what it does next if no branch is taken.
pub fn link(code: &Code, address: u64, is_on_c_stack: bool) -> Link {
    let start = Way {
        is_on_c_stack,
        has_branched: false,
        has_lost_argument: is_on_c_stack,
        has_saved_argument: false,
    };
    let found = code.explore(address, start, |it: &Instruction, mut way| {
        match stack_effect(it) {
            StackEffect::EnterRuntime => way.is_on_c_stack = true,
            StackEffect::ReturnFromRegister | StackEffect::ReturnFromProcess => {
                way.is_on_c_stack = false
            }
            _ => {}
        }
        let (first, second) = (it.op0_register().full_register(), it.op1_register());
        let moves_link = !way.is_on_c_stack && first != Register::RBP;
        match it.mnemonic() {
            Mnemonic::Push if moves_link && restores_breakpoint_links(code, it) => {
                return Break(match way.has_saved_argument {
                    true => Link::SecondArgument,
                    false => Link::ScratchSlot,
                });
            }
            Mnemonic::Push if moves_link && first == Register::RSI && !way.has_lost_argument => {
                return Break(Link::SecondArgument);
            }
            Mnemonic::Push | Mnemonic::Pop if moves_link => return Break(Link::OnErlangStack),
            // The tracing of calls through an export goes on to the traced function like this.
            Mnemonic::Jmp if first == Register::RAX && !way.has_branched => {
                return Break(Link::CallerOfTraced);
            }
            Mnemonic::Mov if is_scratch_slot(it) && second == Register::RSI => {
                way.has_saved_argument |= !way.has_lost_argument;
            }
            // It only aligns the address.
            Mnemonic::And => {}
            _ => way.has_lost_argument |= first == Register::RSI,
        }
        match it.flow_control() {
            FlowControl::Return | FlowControl::IndirectBranch => return Break(Link::OnErlangStack),
            FlowControl::ConditionalBranch => way.has_branched = true,
            FlowControl::Call | FlowControl::IndirectCall => way.has_lost_argument = true,
            _ => {}
        }
        Continue(Some(way))
    });
    found.unwrap_or(Link::OnErlangStack)
}

/// A breakpoint keeps two return addresses in scratch slots, so that it can add trace frames.
fn restores_breakpoint_links(code: &Code, first: &Instruction) -> bool {
    let pushes_slot = |it: &Instruction| it.mnemonic() == Mnemonic::Push && is_scratch_slot(it);
    pushes_slot(first)
        && code
            .decode(first.next_ip())
            .is_some_and(|it| pushes_slot(&it))
}

fn is_scratch_slot(instruction: &Instruction) -> bool {
    instruction.op0_kind() == OpKind::Memory
        && instruction.memory_base() == Register::RBX
        && (instruction.memory_displacement64() as i64) < 0
}
