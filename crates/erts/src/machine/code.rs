use std::ops::{ControlFlow, Range};

use beamprof_process::Memory;
use foldhash::HashSet;

/// The largest piece of code that is analysed.
const MAX_BYTES: u64 = 4 << 20;

/// A decoded instruction of either CPU.
pub trait Instruction: Sized {
    /// `bytes` start at `address`, and can go on past the instruction.
    fn decode(bytes: &[u8], address: u64) -> Option<Self>;
    /// The target of a direct jump.
    fn jump_target(&self) -> Option<u64>;
    /// The next instruction, if this one can lead to it.
    fn fall_through(&self) -> Option<u64>;
}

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

    pub fn length(&self) -> usize {
        self.bytes.len()
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes.len() as u64
    }

    pub fn decode<I: Instruction>(&self, address: u64) -> Option<I> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        I::decode(self.bytes.get(offset..)?, address)
    }

    /// Whether `address` is that of code in here, rather than of a jump table.
    pub fn has_label(&self, memory: &dyn Memory, address: u64) -> bool {
        let is_table = || memory.word(address).is_some_and(|it| self.contains(it));
        self.contains(address) && !is_table()
    }

    /// Visits each instruction that can follow `start`, falling through first, with a state that
    /// is carried along each path. `visit` ends a path with `Continue(None)`, and all with `Break`.
    pub fn explore<I: Instruction, S: Copy, T>(
        &self,
        start: u64,
        state: S,
        mut visit: impl FnMut(&I, S) -> ControlFlow<T, Option<S>>,
    ) -> Option<T> {
        const MAX_INSTRUCTIONS: usize = 4096;
        let mut seen = HashSet::default();
        let mut pending = vec![(start, state)];
        while let Some((address, state)) = pending.pop() {
            if seen.len() == MAX_INSTRUCTIONS {
                break;
            }
            let Some(instruction) = self.decode::<I>(address).filter(|_| seen.insert(address))
            else {
                continue;
            };
            match visit(&instruction, state) {
                ControlFlow::Break(result) => return Some(result),
                ControlFlow::Continue(Some(state)) => {
                    let next = [instruction.jump_target(), instruction.fall_through()];
                    pending.extend(next.into_iter().flatten().map(|next| (next, state)));
                }
                ControlFlow::Continue(None) => {}
            }
        }
        None
    }
}
