//! Whose a sample is: the labels of its thread, with those that the reader gives its process.

use beamprof_erts::Layout;
use beamprof_erts::census::Reading;
use beamprof_profile::labels::{INITIAL_CALL, OS_PID, PID, STATUS, THREAD};
use beamprof_profile::{Labels, marks};
use beamprof_unwind::SampleView;

use crate::vm::Vm;

/// The activity is left to be added from the stack.
pub fn of_sample(vm: &mut Vm, sample: &SampleView) -> Labels {
    let thread_name = sample.header.thread_name.split(|&byte| byte == 0).next();
    let labels = Labels::default()
        .with_number(OS_PID, vm.process.pid())
        .with(
            THREAD,
            String::from_utf8_lossy(thread_name.unwrap_or_default()),
        );
    match vm.resolver.process_labels(&vm.process, sample) {
        Some(names) => labels
            .with(PID, vm.resolver.layout().pid_text(sample.header.process_id))
            .with_all(&names),
        None => labels,
    }
}

/// Of a process that was read from memory. Its thread and its activity are left to be added.
pub fn of_reading(os_pid: u32, layout: &Layout, reading: &Reading) -> Labels {
    let labels = Labels::default()
        .with_number(OS_PID, os_pid)
        .with(PID, layout.pid_text(reading.id))
        .with(STATUS, reading.status.name());
    match &reading.names {
        Some(names) => labels.with_all(names),
        None => labels.with(INITIAL_CALL, marks::UNKNOWN),
    }
}
