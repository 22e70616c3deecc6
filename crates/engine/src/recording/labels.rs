//! Whose a sample is.

use beamprof_profile::Labels;
use beamprof_unwind::SampleView;

use crate::vm::Vm;

/// The activity is left to be filled in from the stack.
pub fn labels(vm: &mut Vm, sample: &SampleView) -> Labels {
    let thread_name = sample
        .header
        .thread_name
        .split(|&byte| byte == 0)
        .next()
        .unwrap_or_default();
    let (erlang_pid, name, label, initial_call) = match vm.resolver.identity(&vm.process, sample) {
        Some(it) => (Some(it.pid), it.name, it.label, it.initial_call),
        None => Default::default(),
    };
    Labels {
        vm: vm.id,
        os_pid: vm.process.pid(),
        thread_name: Some(String::from_utf8_lossy(thread_name).into()),
        activity: None,
        status: None,
        erlang_pid,
        name,
        label,
        initial_call,
    }
}
