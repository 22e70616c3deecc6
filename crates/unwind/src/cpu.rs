//! What differs between CPUs. Snapshots of either are replayed on both.

use bytemuck::{Pod, Zeroable};

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Cpu {
    X86_64,
    Aarch64,
}

/// Registers are given by their DWARF numbers.
impl Cpu {
    pub const NATIVE: Self = if cfg!(any(target_arch = "aarch64", feature = "aarch64")) {
        Self::Aarch64
    } else {
        Self::X86_64
    };
    /// x30, in which an aarch64 call leaves its return address.
    pub const LINK_REGISTER: usize = 30;
    /// rsi and rdx on x86-64.
    pub const SECOND_ARGUMENT: usize = 4;
    pub const THIRD_ARGUMENT: usize = 1;

    #[inline(always)]
    const fn choose(self, x86_64: usize, aarch64: usize) -> usize {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }

    #[inline(always)]
    pub const fn general_registers(self) -> usize {
        self.choose(16, 31)
    }

    #[inline(always)]
    pub const fn stack_pointer(self) -> usize {
        self.choose(7, 31)
    }

    #[inline(always)]
    pub const fn frame_pointer(self) -> usize {
        self.choose(6, 29)
    }

    /// Where JIT code keeps the running Erlang process.
    #[inline(always)]
    pub const fn process(self) -> usize {
        self.choose(13, 21)
    }

    /// Where JIT code keeps the Erlang stack pointer while it calls C.
    #[inline(always)]
    pub const fn erlang_stack(self) -> usize {
        self.choose(6, 20)
    }

    /// The words that the kernel's `pt_regs` and ptrace's `user_regs_struct` both start with.
    pub const fn saved_words(self) -> usize {
        self.choose(21, 34)
    }
}

/// The user-mode registers of a thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Registers {
    pub program_counter: u64,
    /// Indexed by DWARF register number.
    pub general: [u64; Registers::COUNT],
}

impl Registers {
    pub const COUNT: usize = 32;
    pub const SAVED_WORDS: usize = Cpu::NATIVE.saved_words();

    #[inline(always)]
    pub fn load(&mut self, saved: &[u64; Self::SAVED_WORDS]) {
        self.load_of(Cpu::NATIVE, saved);
    }

    /// `saved` has [`Cpu::saved_words`] words.
    #[inline(always)]
    pub fn load_of(&mut self, cpu: Cpu, saved: &[u64]) {
        const X86_64_SLOTS: [usize; 16] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0];
        let word = |slot: usize| saved.get(slot).copied().unwrap_or(0);
        self.program_counter = word(cpu.choose(16, 32));
        match cpu {
            Cpu::X86_64 => {
                for (register, slot) in self.general.iter_mut().zip(X86_64_SLOTS) {
                    *register = word(slot);
                }
            }
            Cpu::Aarch64 => {
                for (slot, register) in self.general.iter_mut().enumerate() {
                    *register = word(slot);
                }
            }
        }
    }
}
