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

/// A return or a tail call.
pub fn leaves_function(instruction: &Instruction, is_sibling: impl Fn(u64) -> bool) -> bool {
    match instruction.flow_control() {
        FlowControl::Return => true,
        FlowControl::IndirectBranch => instruction.memory_index() == Register::R12,
        _ => instruction.jump_target().is_some_and(is_sibling),
    }
}
