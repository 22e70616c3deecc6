//! Reads of the kernel's own structures, at offsets that the loader took from BTF.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_probe_read_kernel};
use aya_ebpf::programs::PerfEventContext;
use beamprof_unwind::kernel::{KernelLayout, VmKey};
use beamprof_unwind::{Cpu, Registers};

use crate::maps::KERNEL_LAYOUT;

const USER_CODE_SEGMENT: u16 = 0x33;
const USER_STACK_SEGMENT: u16 = 0x2b;
/// The bits of an aarch64 thread's state that are all clear in 64-bit user mode.
const PRIVILEGED_MODE: u64 = 0x1f;
/// x86-64 kernels that are built for FRED leave 16 bytes at the top of a stack.
const STACK_PADDINGS: &[u64] = match Cpu::NATIVE {
    Cpu::X86_64 => &[0, 16],
    Cpu::Aarch64 => &[0],
};

/// The start of the kernel's `pt_regs`.
pub struct SavedRegisters(pub [u64; Registers::SAVED_WORDS]);

impl SavedRegisters {
    #[inline(always)]
    pub fn copy_interrupted(&mut self, context: &PerfEventContext) {
        let words = context.ctx.cast::<u64>();
        for (index, word) in self.0.iter_mut().enumerate() {
            // SAFETY: the context starts with `pt_regs`. The read is volatile because the verifier
            // allows only plain loads of whole fields from it.
            *word = unsafe { words.add(index).read_volatile() };
        }
    }

    #[inline(always)]
    pub fn are_user_mode(&self) -> bool {
        let is_user_address = |address: u64| (1..1 << 52).contains(&address);
        match (Cpu::NATIVE, &self.0[..]) {
            (Cpu::X86_64, &[.., code, _, _, stack]) => {
                code as u16 == USER_CODE_SEGMENT && stack as u16 == USER_STACK_SEGMENT
            }
            (Cpu::Aarch64, &[.., stack, counter, state]) => {
                state & PRIVILEGED_MODE == 0 && is_user_address(stack) && is_user_address(counter)
            }
            _ => false,
        }
    }
}

/// The task at a CPU's last tick.
#[repr(C)]
pub struct LastTask {
    /// Its address and its ids. Each alone is soon used again.
    identity: [u64; 2],
    pub key: VmKey,
}

pub struct Task {
    address: u64,
    layout: &'static KernelLayout,
}

impl Task {
    #[inline(always)]
    pub fn current() -> Option<Self> {
        // SAFETY: the helper takes no arguments.
        let address = unsafe { bpf_get_current_task() };
        Some(Self {
            address,
            layout: KERNEL_LAYOUT.get(0)?,
        })
    }

    /// It takes five reads, and a busy CPU mostly runs the task that it ran at the last tick.
    #[inline(always)]
    pub fn process_key(&self, last: &mut LastTask) -> Option<VmKey> {
        let identity = [self.address, bpf_get_current_pid_tgid()];
        if last.identity[0] != identity[0] || last.identity[1] != identity[1] {
            last.key = self.read_process_key()?;
            last.identity = identity;
        }
        Some(last.key)
    }

    #[inline(always)]
    fn read_process_key(&self) -> Option<VmKey> {
        let leader: u64 = field(self.address, self.layout.task_group_leader)?;
        let pid: u64 = field(leader, self.layout.task_thread_pid)?;
        let level: u32 = field(pid, self.layout.pid_level)?;
        // A `upid` is a number and a pointer to its namespace.
        let [number, namespace]: [u64; 2] = field(
            pid.wrapping_add(16 * u64::from(level)),
            self.layout.pid_numbers,
        )?;
        Some(VmKey {
            namespace_inode: field(namespace, self.layout.namespace_inode)?,
            pid: number as u32,
        })
    }

    #[inline(always)]
    pub fn thread_pointer(&self) -> Option<u64> {
        field(self.address, self.layout.task_thread_pointer)
    }

    #[inline(always)]
    pub fn cpu_time(&self) -> Option<u64> {
        field(self.address, self.layout.task_cpu_time)
    }

    /// An exiting thread gives up its memory, and then has only a kernel stack.
    #[inline(always)]
    pub fn has_left_user_space(&self) -> bool {
        field::<u64>(self.address, self.layout.task_memory) == Some(0)
    }

    /// The registers with which the thread entered the kernel. Linux 5.10 has no helper for them.
    #[inline(always)]
    pub fn read_user_registers(&self, into: &mut SavedRegisters) -> bool {
        let Some(stack) = field::<u64>(self.address, self.layout.task_stack) else {
            return false;
        };
        // Stacks are twice as large under KASAN.
        [1, 2].iter().any(|factor| {
            let top = stack.wrapping_add(factor * u64::from(self.layout.stack_bytes));
            STACK_PADDINGS.iter().any(|padding| {
                let start = top.wrapping_sub(padding + u64::from(self.layout.registers_bytes));
                read(start, &mut into.0) && into.are_user_mode()
            })
        })
    }
}

/// `T` is an integer or an array of them.
#[inline(always)]
fn read<T: Copy>(address: u64, into: &mut T) -> bool {
    // SAFETY: the helper checks the source and is given the size of the destination, for which
    // any bits are valid.
    unsafe {
        bpf_probe_read_kernel((&raw mut *into).cast(), size_of::<T>() as u32, address as _) == 0
    }
}

#[inline(always)]
fn field<T: Copy + Default>(base: u64, offset: u32) -> Option<T> {
    let mut value = T::default();
    read(base.wrapping_add(offset.into()), &mut value).then_some(value)
}
