//! The instructions of an Erlang function.

use beamprof_process::Memory;
use yaxpeax_arm::armv8::a64::{Opcode, Operand};

use super::constants::Constants;
use super::decode::Instruction;
use super::{CODE_INDEX, ERLANG_STACK, LINK, SCRATCH};
use crate::machine::code::{Code, Instruction as _};
use crate::machine::frame::NOT_PUSHED;
use crate::machine::graph::{Describer, Node, jump_table};

/// The registers that pass a BIF's function to shared code: that of most BIFs, then of a guard's.
const BIF_ARGUMENTS: [u16; 2] = [7, 3];

/// The operands last seen while going straight ahead.
#[derive(Default)]
pub struct Operands {
    constants: Constants,
    compared_with: Option<u64>,
    table: Option<u64>,
}

impl Describer for Operands {
    type Instruction = Instruction;

    fn describe(&mut self, memory: &dyn Memory, code: &Code, it: &Instruction) -> Node {
        let mut node = Node {
            effect: it.stack_effect(),
            next: it.next(),
            is_call: it.is_call(),
            is_padding: it.opcode == Opcode::HINT,
            jump_table: Vec::new(),
            label: None,
            constant: None,
        };
        match (it.opcode, it.operands[1]) {
            (Opcode::SUBS, _) => self.compared_with = it.immediate(2),
            (Opcode::LDR, Operand::RegRegOffset(base, index, ..)) => {
                self.table = self.constants.get(base).filter(|_| index != CODE_INDEX);
            }
            (Opcode::BR, _) => node.jump_table = jump_table(memory, self.table, self.compared_with),
            (Opcode::BL | Opcode::BLR, _) => {
                let constants = std::mem::take(self).constants;
                node.constant = BIF_ARGUMENTS.iter().find_map(|&it| constants.get(it));
            }
            _ => {}
        }
        self.constants.follow(it, |address| memory.word(address));
        if matches!(it.opcode, Opcode::ADR | Opcode::LDR) {
            let value = it.register(0).and_then(|it| self.constants.get(it));
            node.label = value.filter(|&address| code.has_label(memory, address));
        }
        node
    }
}

/// The frame size at an instruction that fetches the return address, returns or makes a tail call.
pub fn size_on_leaving(memory: &dyn Memory, it: &Instruction) -> Option<i64> {
    let slot = |it: &Instruction, is_load| {
        let transfer = it.transfer()?;
        let is_of_link = transfer.is_load == is_load && transfer.base == ERLANG_STACK;
        transfer.offset_of(LINK).filter(|_| is_of_link)
    };
    let is_entry = |address| Instruction::read(memory, address).and_then(|it| slot(&it, false));
    let leaves = match it.opcode {
        Opcode::RET => true,
        Opcode::BR => it.reads(SCRATCH),
        _ => it.jump_target().and_then(is_entry).is_some(),
    };
    slot(it, true).or(leaves.then_some(NOT_PUSHED))
}
