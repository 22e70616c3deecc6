use beamprof_process::Memory;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, Operand};

use super::{ERLANG_STACK, PROCESS};
use crate::machine::code;
use crate::machine::graph::StackEffect;

pub const INSTRUCTION_BYTES: u64 = 4;

pub struct Instruction {
    pub address: u64,
    pub opcode: Opcode,
    pub operands: [Operand; 4],
}

/// A load or a store of one or two words, at a constant distance from a register.
pub struct Transfer {
    pub is_load: bool,
    registers: [Option<u16>; 2],
    pub base: u16,
    offset: i64,
    /// What is added to the base register.
    step: i64,
}

impl Transfer {
    /// Where `register` goes to or comes from, relative to the base before the instruction.
    pub fn offset_of(&self, register: u16) -> Option<i64> {
        let index = self.registers.iter().position(|it| *it == Some(register))?;
        Some(self.offset + 8 * index as i64)
    }
}

impl code::Instruction for Instruction {
    fn decode(bytes: &[u8], address: u64) -> Option<Self> {
        let a64::Instruction { opcode, operands } =
            (InstDecoder::default().decode(&mut U8Reader::new(bytes))).ok()?;
        let is_code = address.is_multiple_of(INSTRUCTION_BYTES) && opcode != Opcode::UDF;
        is_code.then_some(Self {
            address,
            opcode,
            operands,
        })
    }

    fn jump_target(&self) -> Option<u64> {
        use Opcode::{B, Bcc, CBNZ, CBZ, TBNZ, TBZ};
        let is_jump = matches!(self.opcode, B | Bcc(_) | CBZ | CBNZ | TBZ | TBNZ);
        self.relative_address().filter(|_| is_jump)
    }

    fn fall_through(&self) -> Option<u64> {
        let ends = matches!(self.opcode, Opcode::B | Opcode::BR | Opcode::RET);
        (!ends).then(|| self.next())
    }
}

impl Instruction {
    pub fn read(memory: &dyn Memory, address: u64) -> Option<Self> {
        code::Instruction::decode(&memory.value::<[u8; 4]>(address)?, address)
    }

    pub fn next(&self) -> u64 {
        self.address.wrapping_add(INSTRUCTION_BYTES)
    }

    pub fn is_call(&self) -> bool {
        matches!(self.opcode, Opcode::BL | Opcode::BLR)
    }

    pub fn relative_address(&self) -> Option<u64> {
        self.operands.iter().find_map(|operand| match *operand {
            Operand::PCOffset(offset) => Some(self.address.wrapping_add_signed(offset)),
            _ => None,
        })
    }

    pub fn register(&self, operand: usize) -> Option<u16> {
        match self.operands[operand] {
            Operand::Register(_, number)
            | Operand::RegisterOrSP(_, number)
            | Operand::RegShift(_, _, _, number) => Some(number),
            _ => None,
        }
    }

    pub fn immediate(&self, operand: usize) -> Option<u64> {
        match self.operands[operand] {
            Operand::Immediate(value) => Some(value.into()),
            Operand::ImmShift(value, shift) => u64::from(value).checked_shl(shift.into()),
            _ => None,
        }
    }

    /// How many of the first operands are results.
    fn results(&self) -> usize {
        use Opcode::*;
        match self.opcode {
            LDP => 2,
            STR | STP | STUR | STRB | STRH | STURB | STURH => 0,
            CBZ | CBNZ | TBZ | TBNZ | CCMP | CCMN | BR | BLR | RET => 0,
            _ => 1,
        }
    }

    pub fn written(&self) -> impl Iterator<Item = u16> {
        (0..self.results()).filter_map(|operand| self.register(operand))
    }

    pub fn writes(&self, register: u16) -> bool {
        self.written().any(|it| it == register)
    }

    /// As a value or as the base of an address.
    pub fn reads(&self, register: u16) -> bool {
        (self.results()..self.operands.len()).any(|it| self.register(it) == Some(register))
            || self.transfer().is_some_and(|it| it.base == register)
    }

    pub fn transfer(&self) -> Option<Transfer> {
        let (is_load, count) = match self.opcode {
            Opcode::LDR | Opcode::LDUR => (true, 1),
            Opcode::LDP => (true, 2),
            Opcode::STR | Opcode::STUR => (false, 1),
            Opcode::STP => (false, 2),
            _ => return None,
        };
        let (base, offset, step) = match self.operands[count] {
            Operand::RegPreIndex(base, offset, true) => (base, offset, offset),
            Operand::RegPreIndex(base, offset, false) => (base, offset, 0),
            Operand::RegPostIndex(base, step) => (base, 0, step),
            _ => return None,
        };
        Some(Transfer {
            is_load,
            registers: [self.register(0), self.register(1)],
            base,
            offset: offset.into(),
            step: step.into(),
        })
    }

    /// Whether it loads, or else stores, the word of the process with this index.
    pub fn transfers_field(&self, is_load: bool, index: u32) -> bool {
        self.transfer().is_some_and(|it| {
            it.is_load == is_load && it.base == PROCESS && it.offset == 8 * i64::from(index)
        })
    }

    pub fn stack_effect(&self) -> StackEffect {
        let by_constant = |sign: i64| match self.immediate(2) {
            Some(bytes) if self.register(1) == Some(ERLANG_STACK) => {
                StackEffect::Grow(sign * bytes as i64)
            }
            _ => StackEffect::Unknown,
        };
        match (self.transfer(), self.writes(ERLANG_STACK), self.opcode) {
            (Some(it), false, _) if it.base == ERLANG_STACK => StackEffect::Grow(-it.step),
            (_, false, _) => StackEffect::None,
            (Some(it), true, _) if it.base == PROCESS => StackEffect::ReturnFromProcess,
            (_, true, Opcode::SUB) => by_constant(1),
            (_, true, Opcode::ADD) => by_constant(-1),
            (_, true, _) => StackEffect::Unknown,
        }
    }
}
