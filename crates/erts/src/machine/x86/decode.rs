use beamprof_process::Memory;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use memchr::memmem;

use crate::machine::code;
use crate::machine::graph::StackEffect;

impl code::Instruction for Instruction {
    fn decode(bytes: &[u8], address: u64) -> Option<Self> {
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(instruction)
    }

    fn jump_target(&self) -> Option<u64> {
        matches!(
            self.flow_control(),
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
        )
        .then(|| self.near_branch_target())
    }

    fn fall_through(&self) -> Option<u64> {
        let goes_on = matches!(
            self.flow_control(),
            FlowControl::Next | FlowControl::ConditionalBranch
        );
        (goes_on || is_call(self)).then(|| self.next_ip())
    }
}

pub fn is_call(instruction: &Instruction) -> bool {
    matches!(
        instruction.flow_control(),
        FlowControl::Call | FlowControl::IndirectCall
    )
}

pub fn stack_effect(instruction: &Instruction) -> StackEffect {
    let sets_rsp =
        instruction.op0_kind() == OpKind::Register && instruction.op0_register() == Register::RSP;
    let constant = || instruction.try_immediate(1).ok().map(|value| value as i64);
    let base = instruction.memory_base();
    match instruction.mnemonic() {
        Mnemonic::Push => StackEffect::Grow(8),
        Mnemonic::Pop => StackEffect::Grow(-8),
        Mnemonic::Leave => StackEffect::Leave,
        Mnemonic::Cmp | Mnemonic::Test => StackEffect::None,
        _ if !sets_rsp => StackEffect::None,
        Mnemonic::Sub => constant().map_or(StackEffect::Unknown, StackEffect::Grow),
        Mnemonic::Add => constant().map_or(StackEffect::Unknown, |it| StackEffect::Grow(-it)),
        Mnemonic::Lea if base == Register::RBX => StackEffect::EnterRuntime,
        Mnemonic::Lea if base == Register::RSP && instruction.memory_index() == Register::None => {
            StackEffect::Grow((instruction.memory_displacement64() as i64).wrapping_neg())
        }
        Mnemonic::Mov if instruction.op1_register() == Register::RBP => {
            StackEffect::ReturnFromRegister
        }
        Mnemonic::Mov if base == Register::R13 => StackEffect::ReturnFromProcess,
        _ => StackEffect::Unknown,
    }
}

/// The constants of instructions that follow each other.
pub fn immediates(bytes: &[u8]) -> Vec<u64> {
    let instructions = Decoder::new(64, bytes, DecoderOptions::NONE).into_iter();
    (instructions.filter_map(|it| it.try_immediate(1).ok())).collect()
}

/// The two forms that the assembler gives to a jump out of the module.
pub fn is_far_jump(memory: &dyn Memory, address: u64) -> bool {
    matches!(
        memory.value::<[u8; 2]>(address),
        Some([0x40, 0xe9] | [0xff, 0x25])
    )
}

/// The addresses from which this shared code may load the active code index.
pub fn code_index_addresses(bytes: &[u8]) -> Vec<u64> {
    /// `mov r12d, [rdi]`, soon after a `mov` of the variable's address into rdi.
    const LOAD_CODE_INDEX: [u8; 3] = [0x44, 0x8b, 0x27];
    const MOVE_TO_RDI: u8 = 0xbf;
    let moves = memmem::find_iter(bytes, &LOAD_CODE_INDEX)
        .flat_map(|load| load.saturating_sub(20)..load)
        .filter(|&at| bytes[at] == MOVE_TO_RDI);
    let constants =
        moves.filter_map(|at| Some(u64::from_le_bytes(*bytes[at + 1..].first_chunk()?)));
    // An executable that is not position independent has 32-bit addresses.
    constants.flat_map(|it| [it, it & 0xffff_ffff]).collect()
}
