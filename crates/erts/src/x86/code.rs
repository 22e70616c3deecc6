use std::collections::HashSet;
use std::ops::{ControlFlow, Range};

use beamprof_process::Memory;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

/// The largest piece of code that is analysed.
const MAX_BYTES: u64 = 4 << 20;

/// A copy of some JIT code.
pub struct Code {
    start: u64,
    bytes: Vec<u8>,
}

impl Code {
    pub fn read(memory: &dyn Memory, range: &Range<u64>) -> Option<Self> {
        let length = range
            .end
            .checked_sub(range.start)
            .filter(|&length| length <= MAX_BYTES)?;
        Some(Self {
            start: range.start,
            bytes: memory.array(range.start, length)?,
        })
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes.len() as u64
    }

    pub fn decode(&self, address: u64) -> Option<Instruction> {
        let bytes = self
            .bytes
            .get(usize::try_from(address.checked_sub(self.start)?).ok()?..)?;
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(instruction)
    }
}

/// What an instruction does to rsp, which in JIT code is the Erlang stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackEffect {
    None,
    /// By this many bytes; a negative number shrinks it.
    Grow(i64),
    /// Drops the whole frame, through the frame pointer.
    Leave,
    /// Switches to the C stack.
    EnterRuntime,
    ReturnFromRegister,
    ReturnFromProcess,
    Unknown,
}

impl StackEffect {
    pub fn of(instruction: &Instruction) -> Self {
        let sets_rsp = instruction.op0_kind() == OpKind::Register
            && instruction.op0_register() == Register::RSP;
        let constant = || instruction.try_immediate(1).ok().map(|value| value as i64);
        let base = instruction.memory_base();
        match instruction.mnemonic() {
            Mnemonic::Push => Self::Grow(8),
            Mnemonic::Pop => Self::Grow(-8),
            Mnemonic::Leave => Self::Leave,
            Mnemonic::Cmp | Mnemonic::Test => Self::None,
            _ if !sets_rsp => Self::None,
            Mnemonic::Sub => constant().map_or(Self::Unknown, Self::Grow),
            Mnemonic::Add => constant().map_or(Self::Unknown, |bytes| Self::Grow(-bytes)),
            Mnemonic::Lea if base == Register::RBX => Self::EnterRuntime,
            Mnemonic::Lea
                if base == Register::RSP && instruction.memory_index() == Register::None =>
            {
                Self::Grow((instruction.memory_displacement64() as i64).wrapping_neg())
            }
            Mnemonic::Mov if instruction.op1_register() == Register::RBP => {
                Self::ReturnFromRegister
            }
            Mnemonic::Mov if base == Register::R13 => Self::ReturnFromProcess,
            _ => Self::Unknown,
        }
    }
}

/// The two forms that the assembler gives to a jump out of the module.
pub fn is_far_jump(memory: &dyn Memory, address: u64) -> bool {
    matches!(
        memory.value::<[u8; 2]>(address),
        Some([0x40, 0xe9] | [0xff, 0x25])
    )
}

/// The target of a direct jump.
pub fn jump_target(instruction: &Instruction) -> Option<u64> {
    matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
    )
    .then(|| instruction.near_branch_target())
}

pub fn is_call(instruction: &Instruction) -> bool {
    matches!(
        instruction.flow_control(),
        FlowControl::Call | FlowControl::IndirectCall
    )
}

/// The next instruction, if this one can lead to it.
pub fn fall_through(instruction: &Instruction) -> Option<u64> {
    let goes_on = matches!(
        instruction.flow_control(),
        FlowControl::Next | FlowControl::ConditionalBranch
    );
    (goes_on || is_call(instruction)).then(|| instruction.next_ip())
}

/// Visits each instruction that can follow `start`, falling through first, with a state that is
/// carried along each path. `visit` ends a path with `Continue(None)` and the search with `Break`.
pub fn explore<S: Copy, T>(
    code: &Code,
    start: u64,
    state: S,
    mut visit: impl FnMut(&Instruction, S) -> ControlFlow<T, Option<S>>,
) -> Option<T> {
    const MAX_INSTRUCTIONS: usize = 4096;
    let mut seen = HashSet::new();
    let mut pending = vec![(start, state)];
    while let Some((address, state)) = pending.pop() {
        if seen.len() == MAX_INSTRUCTIONS {
            break;
        }
        let Some(instruction) = code.decode(address).filter(|_| seen.insert(address)) else {
            continue;
        };
        match visit(&instruction, state) {
            ControlFlow::Break(result) => return Some(result),
            ControlFlow::Continue(Some(state)) => {
                let next = [jump_target(&instruction), fall_through(&instruction)];
                pending.extend(next.into_iter().flatten().map(|next| (next, state)));
            }
            ControlFlow::Continue(None) => {}
        }
    }
    None
}
