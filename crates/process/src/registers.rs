//! All that differs by CPU in what ptrace and core files say of a thread.

pub(crate) use cpu::MACHINE;
use cpu::{PROGRAM_COUNTER, STACK_POINTER, THREAD_POINTER, WORDS};

#[cfg(target_arch = "x86_64")]
mod cpu {
    pub const MACHINE: u16 = object::elf::EM_X86_64;
    pub const WORDS: usize = 27;
    pub const PROGRAM_COUNTER: usize = 16;
    pub const STACK_POINTER: usize = 19;
    /// The FS base, which is among the general registers.
    pub const THREAD_POINTER: (u32, usize) = (object::elf::NT_PRSTATUS, 21);
    pub const OLDER_RESTARTED_CALLS: &[libc::c_long] =
        &[libc::SYS_poll, libc::SYS_select, libc::SYS_pause];
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    pub const MACHINE: u16 = object::elf::EM_AARCH64;
    pub const WORDS: usize = 34;
    pub const PROGRAM_COUNTER: usize = 32;
    pub const STACK_POINTER: usize = 31;
    /// TPIDR_EL0
    pub const THREAD_POINTER: (u32, usize) = (object::elf::NT_ARM_TLS, 0);
    pub const OLDER_RESTARTED_CALLS: &[libc::c_long] = &[];
}

/// The user-mode registers of a thread. One that is not known is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadRegisters {
    /// A `user_regs_struct`.
    pub general: [u64; WORDS],
    pub thread_pointer: u64,
}

impl ThreadRegisters {
    /// `read` fills its buffer from the start of the register set with that ELF note type.
    pub fn from_sets(mut read: impl FnMut(u32, &mut [u64]) -> Option<()>) -> Option<Self> {
        let mut general = [0; WORDS];
        read(object::elf::NT_PRSTATUS, &mut general)?;
        let (set, index) = THREAD_POINTER;
        let mut words = general;
        if set != object::elf::NT_PRSTATUS {
            words[index] = 0;
            // Not every writer of core files records it.
            let _ = read(set, &mut words[..=index]);
        }
        Some(Self {
            general,
            thread_pointer: words[index],
        })
    }

    pub fn program_counter(&self) -> u64 {
        self.general[PROGRAM_COUNTER]
    }

    /// What the kernel tells of a sleeping thread without stopping it.
    pub fn of_sleeper(stack_pointer: u64, program_counter: u64) -> Self {
        let mut general = [0; WORDS];
        general[STACK_POINTER] = stack_pointer;
        general[PROGRAM_COUNTER] = program_counter;
        Self {
            general,
            thread_pointer: 0,
        }
    }
}

/// Whether a thread that is paused in this system call always goes on as if it had not been.
pub fn survives_a_pause(system_call: libc::c_long) -> bool {
    const RESTARTED: [libc::c_long; 9] = [
        libc::SYS_futex,
        libc::SYS_nanosleep,
        libc::SYS_clock_nanosleep,
        libc::SYS_ppoll,
        libc::SYS_pselect6,
        libc::SYS_wait4,
        libc::SYS_waitid,
        libc::SYS_flock,
        libc::SYS_restart_syscall,
    ];
    RESTARTED.contains(&system_call) || cpu::OLDER_RESTARTED_CALLS.contains(&system_call)
}
