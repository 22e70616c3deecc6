use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray, RingBuf};
use beamprof_unwind::kernel::{
    KernelLayout, MAX_RULES, MAX_VMS, RowBlock, SchedulerKey, Vm, VmKey,
};
use beamprof_unwind::{Rule, Scheduler, Unwinder};

use crate::task::{LastTask, SavedRegisters};

#[map]
pub static KERNEL_LAYOUT: Array<KernelLayout> = Array::with_max_entries(1, 0);
#[map]
pub static VMS: HashMap<VmKey, Vm> = HashMap::with_max_entries(MAX_VMS, 0);
/// The loader sets the size of this and the next.
#[map]
pub static SCHEDULERS: HashMap<SchedulerKey, Scheduler> = HashMap::with_max_entries(1, 0);
#[map]
pub static ROWS: Array<RowBlock> = Array::with_max_entries(1, 0);
#[map]
pub static RULES: Array<Rule> = Array::with_max_entries(MAX_RULES, 0);
/// The loader sets the size.
#[map]
pub static SAMPLES: RingBuf = RingBuf::with_byte_size(4096, 0);
/// Wakes the reader, which otherwise lets samples gather. What is in it means nothing.
#[map]
pub static URGENT: RingBuf = RingBuf::with_byte_size(4096, 0);
/// 1 while the reader waits for a sample. Otherwise it comes by itself, and waking it costs an interrupt.
#[map]
pub static READER_WAITS: Array<u32> = Array::with_max_entries(1, 0);
/// Read only from outside, to check that every sample is accounted for.
#[map]
pub static TAKEN: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);
/// Samples for which the ring buffer had no room.
#[map]
pub static LOST: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);
#[map]
static STATE: PerCpuArray<State> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
pub struct State {
    pub task: LastTask,
    /// On the stack, these would take a third of what all nested calls may use together.
    pub saved: SavedRegisters,
    pub unwinder: Unwinder,
}

/// This CPU's state. Do not hold it across a call of a step, which takes its own.
#[inline(always)]
pub fn state() -> Option<&'static mut State> {
    // SAFETY: the value is this CPU's own, perf event programs do not nest, and callers use one
    // reference at a time.
    unsafe { STATE.get_ptr_mut(0)?.as_mut() }
}
