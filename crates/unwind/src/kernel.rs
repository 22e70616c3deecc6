//! The contents of the BPF maps, shared by the eBPF program and its loader.

use bytemuck::{Pod, Zeroable};

use crate::sample::CodeVersion;
use crate::tables::{MAX_MAPPINGS, Mapping, Row};
use crate::target::VmLayout;

pub const MAX_VMS: u32 = 128;
pub const MAX_SCHEDULERS: u32 = 16_384;
pub const MAX_RULES: u32 = 1 << 15;
pub const MAX_ROWS: u32 = 1 << 21;
/// Rows are stored in blocks because each map update is a system call.
pub const ROWS_PER_BLOCK: u32 = 512;

pub type RowBlock = [Row; ROWS_PER_BLOCK as usize];

/// A process as its own pid namespace sees it, which is the same from wherever we run.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct VmKey {
    pub namespace_inode: u32,
    pub pid: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Vm {
    pub id: u32,
    pub mapping_count: u32,
    /// That of the last sample. The program writes it.
    pub code_version: CodeVersion,
    pub layout: VmLayout,
    pub mappings: [Mapping; MAX_MAPPINGS],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SchedulerKey {
    pub vm: u64,
    thread_page: u64,
}

impl SchedulerKey {
    /// A thread pointer is less than this past the thread's `pthread_t`; how far depends on the
    /// CPU and the C library. Each is at the top of its thread's stack, so no other is that near.
    pub const THREAD_POINTER_REACH: u64 = 4096;

    #[inline(always)]
    pub fn new(vm: u32, thread_pointer: u64) -> Self {
        Self {
            vm: vm.into(),
            thread_page: thread_pointer / Self::THREAD_POINTER_REACH,
        }
    }
}

/// Byte offsets into the running kernel's structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct KernelLayout {
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    pub task_memory: u32,
    pub task_stack: u32,
    pub task_thread_pointer: u32,
    pub task_cpu_time: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub namespace_inode: u32,
    /// The usual size of a kernel stack, and that of `pt_regs`, which is at its top.
    pub stack_bytes: u32,
    pub registers_bytes: u32,
}
