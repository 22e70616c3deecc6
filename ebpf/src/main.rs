//! The perf event program: a thin adapter that runs `beamprof_unwind` in the kernel.
#![no_std]
#![no_main]

mod maps;
mod steps;
mod task;

use aya_ebpf::bindings::{
    BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, BPF_RB_RING_SIZE,
};
use aya_ebpf::helpers::generated::{bpf_get_current_comm, bpf_get_stack, bpf_ktime_get_ns};
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use beamprof_unwind::kernel::SchedulerKey;
use beamprof_unwind::{CodeVersion, Header, MAX_KERNEL_FRAMES, Sample, drive};

use crate::maps::{LOST, READER_WAITS, SAMPLES, SCHEDULERS, TAKEN, URGENT, VMS};
use crate::steps::GlobalFunctions;
use crate::task::Task;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    take_sample(&context);
    0
}

#[inline(always)]
fn take_sample(context: &PerfEventContext) -> Option<()> {
    let task = Task::current()?;
    let state = maps::state()?;
    let key = task.process_key(&mut state.task)?;
    // SAFETY: the kernel keeps the element alive while the program runs. Only its code version is
    // written, and a race for that costs at most one needless wake-up.
    let vm = unsafe { &mut *VMS.get_ptr_mut(key)? };
    let scheduler_key = SchedulerKey::new(vm.id, task.thread_pointer().unwrap_or(0));
    // SAFETY: the element is only read, and is kept alive as well.
    let scheduler = unsafe { SCHEDULERS.get(scheduler_key) };

    let unwinder = &mut state.unwinder;
    let saved = &mut state.saved;
    saved.copy_interrupted(context);
    let in_kernel = !saved.are_user_mode();
    let kernel_frames = if in_kernel {
        kernel_stack(context, &mut unwinder.sample)
    } else {
        0
    };
    unwinder.begin(
        &vm.layout,
        scheduler.copied().unwrap_or_default(),
        kernel_frames,
    );

    let header = &mut unwinder.sample.header;
    header.vm = vm.id;
    header.thread_cpu_time = task.cpu_time().unwrap_or(0);
    // SAFETY: the helper that writes is given the size of its buffer.
    unsafe {
        header.time = bpf_ktime_get_ns();
        bpf_get_current_comm(
            header.thread_name.as_mut_ptr().cast(),
            header.thread_name.len() as u32,
        );
    }

    if in_kernel && task.has_left_user_space() {
        unwinder.end_in_kernel();
    } else if !in_kernel || task.read_user_registers(saved) {
        unwinder.registers().load(&saved.0);
        drive(&mut GlobalFunctions);
    }
    let sample = &maps::state()?.unwinder.sample;
    submit(sample);
    if is_urgent(&sample.header, &mut vm.code_version) {
        // If it is full, user space has been woken already.
        let _ = URGENT.output::<u64>(0, 0);
    }
    Some(())
}

/// Code that was loaded must be read while it is there, and the queue before it is full.
#[inline(always)]
fn is_urgent(header: &Header, last: &mut CodeVersion) -> bool {
    let version = header.code_version;
    if version.modules != 0 && version != *last {
        *last = version;
        return true;
    }
    header.met_unknown_code()
        || SAMPLES.query(BPF_RB_AVAIL_DATA.into()) > SAMPLES.query(BPF_RB_RING_SIZE.into()) / 8
}

#[inline(always)]
fn kernel_stack(context: &PerfEventContext, sample: &mut Sample) -> u16 {
    let capacity = 8 * MAX_KERNEL_FRAMES as u32;
    // SAFETY: a sample has room for that many frames.
    let bytes = unsafe {
        bpf_get_stack(
            context.ctx.cast(),
            sample.words.as_mut_ptr().cast(),
            capacity,
            0,
        )
    };
    (bytes.max(0) as u64 / 8) as u16
}

#[inline(always)]
fn submit(sample: &Sample) -> Option<()> {
    // SAFETY: the counter is this CPU's own, and perf event programs do not nest.
    unsafe { *TAKEN.get_ptr_mut(0)? += 1 };
    let wakeup = match READER_WAITS.get(0)? {
        0 => BPF_RB_NO_WAKEUP,
        _ => BPF_RB_FORCE_WAKEUP,
    };
    if SAMPLES
        .output::<[u8]>(sample.bytes(), wakeup.into())
        .is_err()
    {
        // SAFETY: as above.
        unsafe { *LOST.get_ptr_mut(0)? += 1 };
    }
    Some(())
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses this loop, so a program that loads cannot panic.
    loop {}
}
