//! The instructions of an Erlang function.

use beamprof_process::Memory;
use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

use super::decode::{is_call, stack_effect};
use crate::machine::code::{Code, Instruction as _};
use crate::machine::graph::{Describer, Node, jump_table};

/// The operands last seen while going straight ahead.
#[derive(Default)]
pub struct Operands {
    address: Option<u64>,
    compared_with: Option<u64>,
    constant: Option<u64>,
}

impl Describer for Operands {
    type Instruction = Instruction;

    fn describe(&mut self, memory: &dyn Memory, code: &Code, instruction: &Instruction) -> Node {
        let mut node = Node {
            effect: stack_effect(instruction),
            next: instruction.next_ip(),
            is_call: is_call(instruction),
            is_padding: instruction.mnemonic() == Mnemonic::Nop,
            jump_table: Vec::new(),
            label: None,
            constant: None,
        };
        let destination = instruction.op0_register().full_register();
        let is_indexed = ![Register::None, Register::R12].contains(&instruction.memory_index());
        match instruction.mnemonic() {
            Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                self.address = Some(instruction.ip_rel_memory_address());
                node.label = self.address.filter(|&it| code.has_label(memory, it));
            }
            Mnemonic::Cmp => self.compared_with = instruction.try_immediate(1).ok(),
            Mnemonic::Mov if matches!(destination, Register::RAX | Register::RCX) => {
                self.constant = instruction.try_immediate(1).ok();
            }
            Mnemonic::Jmp if is_indexed => {
                node.jump_table = jump_table(memory, self.address, self.compared_with);
            }
            Mnemonic::Call => node.constant = self.constant.take(),
            _ => {}
        }
        node
    }
}

/// It follows the short jump at a function's entry. Up to OTP 25.2 a byte of flags lies between.
pub fn breakpoint_call_offset(code: &Code, entry: u64) -> u64 {
    const AFTER_JUMP: u64 = 2;
    let after_jump = code.decode::<Instruction>(entry.wrapping_add(AFTER_JUMP));
    // Taken for code, the flags are an addition, and swallow the call's first byte.
    let is_code = after_jump
        .is_some_and(|it| is_call(&it) || matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Ud2));
    AFTER_JUMP + u64::from(!is_code)
}

/// Where a direct call that returns to `return_address` leads, if there is one.
pub fn direct_callee(memory: &dyn Memory, return_address: u64) -> Option<u64> {
    const CALL_BYTES: usize = 5;
    let start = return_address.checked_sub(CALL_BYTES as u64)?;
    let call = Instruction::decode(&memory.value::<[u8; CALL_BYTES]>(start)?, start)?;
    (call.is_call_near() && call.next_ip() == return_address).then(|| call.near_branch_target())
}

/// A return or a tail call.
pub fn leaves_function(instruction: &Instruction, is_sibling: impl Fn(u64) -> bool) -> bool {
    match instruction.flow_control() {
        FlowControl::Return => true,
        FlowControl::IndirectBranch => instruction.memory_index() == Register::R12,
        _ => instruction.jump_target().is_some_and(is_sibling),
    }
}
