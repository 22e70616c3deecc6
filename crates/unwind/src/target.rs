//! What the unwinder is told about the VM and the sampled thread.

use bytemuck::{Pod, Zeroable};

/// The user-mode registers of a thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Registers {
    pub program_counter: u64,
    /// Indexed by DWARF register number.
    pub general: [u64; Registers::COUNT],
}

impl Registers {
    pub const COUNT: usize = 16;
    pub const FRAME_POINTER: usize = 6;
    pub const STACK_POINTER: usize = 7;
    /// r13, where JIT code keeps the running Erlang process.
    pub const PROCESS: usize = 13;

    /// From the layout that the kernel's `pt_regs` and ptrace's `user_regs_struct` share.
    #[inline(always)]
    pub fn load(&mut self, saved: &[u64; 21]) {
        const SLOTS: [usize; Registers::COUNT] =
            [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0];
        self.program_counter = saved[16];
        for (register, slot) in self.general.iter_mut().zip(SLOTS) {
            *register = saved[slot];
        }
    }
}

/// A scheduler thread. All zero for any other thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Scheduler {
    /// The address of the scheduler's pointer to the process that it runs.
    pub current_process: u64,
    /// The stack pointer with which JIT code calls C. Zero on dirty schedulers, which run none.
    pub runtime_stack: u64,
}

/// Facts about one VM. The fields after `frame_pointers` are word indices into a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct VmLayout {
    /// The return address at the bottom of every Erlang stack.
    pub bottom_marker: u64,
    /// 1 where Erlang frames hold a frame pointer (`+JPperf true`).
    pub frame_pointers: u32,
    pub saved_stack_pointer: u32,
    pub heap_start: u32,
    pub heap_end: u32,
    pub resume_address: u32,
    pub current_function: u32,
    pub state: u32,
    pub dictionary: u32,
}

impl VmLayout {
    /// How much of a process is read with each sample. All fields must lie within it.
    pub const PROCESS_WORDS: usize = 88;
}
