//! An address takes up to four instructions to put in a register.

use beamprof_process::Memory;
use yaxpeax_arm::armv8::a64::{Opcode, Operand};

use super::decode::{INSTRUCTION_BYTES, Instruction};
use super::{CODE_INDEX, SCRATCH};
use crate::machine::code::Instruction as _;

const MAX_MOVES: u64 = 4;

/// The registers whose values are known after some instructions that follow each other.
#[derive(Default)]
pub struct Constants([Option<u64>; 32]);

impl Constants {
    pub fn get(&self, register: u16) -> Option<u64> {
        *self.0.get(usize::from(register))?
    }

    /// `literal` reads the word at an address.
    pub fn follow(&mut self, it: &Instruction, literal: impl Fn(u64) -> Option<u64>) {
        let value = match (it.opcode, it.operands[1]) {
            (Opcode::MOVZ, _) => it.immediate(1),
            (Opcode::MOVN, _) => it.immediate(1).map(|value| !value),
            (Opcode::MOVK, Operand::ImmShift(_, shift)) => {
                let old = it.register(0).and_then(|register| self.get(register));
                (old.zip(it.immediate(1))).map(|(old, part)| old & !(0xffff << shift) | part)
            }
            (Opcode::ADR, _) => it.relative_address(),
            (Opcode::LDR, _) => it.relative_address().and_then(literal),
            _ => None,
        };
        for register in it.written() {
            self.0[usize::from(register) % 32] = value;
        }
    }
}

/// The constants of up to 16 bits that some instructions put in registers.
pub fn immediates(bytes: &[u8]) -> Vec<u64> {
    let words = bytes.chunks_exact(INSTRUCTION_BYTES as usize);
    let instructions = words.filter_map(|word| Instruction::decode(word, 0));
    let moves = instructions.filter(|it| it.opcode == Opcode::MOVZ);
    moves.filter_map(|it| it.immediate(1)).collect()
}

/// Where the veneer at `address` leads. A module calls all code outside it through veneers.
pub fn veneer_target(memory: &dyn Memory, address: u64) -> Option<u64> {
    let is_move = |it: &Instruction| {
        matches!(it.opcode, Opcode::MOVZ | Opcode::MOVN | Opcode::MOVK) && it.writes(SCRATCH)
    };
    let at = |address: u64, steps: i64| {
        Instruction::read(
            memory,
            address.wrapping_add_signed(steps * INSTRUCTION_BYTES as i64),
        )
    };
    let jump = (0..=MAX_MOVES as i64)
        .map_while(|steps| at(address, steps))
        .find(|it| !is_move(it))
        .filter(|it| it.opcode == Opcode::BR && it.reads(SCRATCH))?;
    let moves: Vec<_> = (1..=MAX_MOVES as i64)
        .map_while(|steps| at(jump.address, -steps).filter(is_move))
        .collect();
    let mut constants = Constants::default();
    (moves.iter().rev()).for_each(|it| constants.follow(it, |_| None));
    constants.get(SCRATCH)
}

/// The addresses from which this shared code loads the active code index.
pub fn code_index_addresses(bytes: &[u8]) -> Vec<u64> {
    let words = bytes.chunks_exact(INSTRUCTION_BYTES as usize);
    let mut constants = Constants::default();
    let (mut loaded_from, mut found) = (None, Vec::new());
    for it in words.filter_map(|word| Instruction::decode(word, 0)) {
        if it.opcode == Opcode::CSEL && it.writes(CODE_INDEX) && it.reads(SCRATCH) {
            found.extend(loaded_from.take());
        } else if let Some(transfer) = it.transfer().filter(|_| it.writes(SCRATCH)) {
            loaded_from = constants.get(transfer.base);
        }
        constants.follow(&it, |_| None);
    }
    found
}
