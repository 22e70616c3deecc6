//! Joins the kernel, native and Erlang parts of a sample into one stack.

use std::sync::Arc;

use beamprof_erts::{Activity, Failure, Frame as ErlangFrame, Location};
use beamprof_process::AddressSpace;
use beamprof_unwind::{Outcome, Place, SampleView};

use crate::symbols::files::NativeFiles;
use crate::vm::Vm;

/// The thread library's wrapper and the scheduler's thread function.
const THREAD_START_FRAMES: usize = 2;

/// Erlang frames are named at once, since their code can be purged. The others can wait.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RawFrame {
    Kernel(u64),
    /// `bif` is set if the function is a BIF's.
    Native {
        file: u32,
        address: u64,
        bif: Option<Arc<str>>,
    },
    Erlang(Location),
    /// A `receive` in that function, which is looking through a long mailbox.
    Receive(Location),
    /// A NIF or a BIF.
    NativeFunction(Arc<str>),
    SharedCode,
    Unknown,
    Truncated,
    Failed(&'static str),
    /// All of a stack that there was no room for.
    Other,
}

impl From<ErlangFrame> for RawFrame {
    fn from(frame: ErlangFrame) -> Self {
        match frame {
            ErlangFrame::NativeFunction(name) => Self::NativeFunction(name),
            ErlangFrame::Erlang(location) => Self::Erlang(location),
            ErlangFrame::Receive(location) => Self::Receive(location),
            ErlangFrame::SharedCode => Self::SharedCode,
            ErlangFrame::Unknown => Self::Unknown,
            ErlangFrame::Truncated => Self::Truncated,
            ErlangFrame::Failed(failure) => Self::Failed(reason(failure)),
        }
    }
}

/// What a stack is to answer.
#[derive(Clone, Copy)]
pub enum Question {
    WhatTakesCpu,
    WhereIsTheProcess,
}

/// Innermost first.
pub fn stack(
    vm: &mut Vm<impl AddressSpace>,
    files: &NativeFiles,
    sample: &SampleView,
    question: Question,
) -> (Vec<RawFrame>, Activity) {
    let kernel = sample.kernel_frames.iter().enumerate();
    let expected = kernel.len() + sample.native_frames.len() + sample.stack_words.len();
    let mut frames = Vec::with_capacity(expected + 2);
    // All but the first are return addresses.
    frames.extend(
        kernel.map(|(index, address)| RawFrame::Kernel(address.wrapping_sub(index.min(1) as u64))),
    );

    let mut native: Vec<_> = sample
        .native_frames
        .iter()
        .map(|&address| native_frame(vm, files, sample.header.time, address))
        .collect();
    match sample.native_outcome {
        Outcome::Complete
            if sample.place == Place::DirtyScheduler && sample.header.process_id != 0 =>
        {
            drop_thread_start(&mut native);
        }
        Outcome::Complete => {}
        Outcome::TooDeep => native.push(RawFrame::Truncated),
        failure => {
            native.pop_if(|frame| *frame == RawFrame::Unknown);
            native.push(RawFrame::Failed(reason(Failure::Unwinder(failure))));
        }
    }
    frames.append(&mut native);

    let erlang = vm.resolver.stack(&vm.process, sample);
    let done_to_it = work_on_a_bystander(vm, files, sample, erlang.activity);
    if let (Some(activity), Question::WhatTakesCpu) = (done_to_it, question) {
        return (frames, activity);
    }
    // JIT code calls a few BIFs itself, without the shared code that the Erlang side looks for.
    let is_in_bif = frames
        .iter()
        .any(|frame| matches!(frame, RawFrame::Native { bif: Some(_), .. }));
    let activity = if erlang.activity == Activity::Erlang && is_in_bif {
        Activity::Bif
    } else {
        erlang.activity
    };
    for frame in erlang.frames {
        let is_named = matches!(&frame, ErlangFrame::NativeFunction(name)
            if frames.iter().any(|frame| is_bif(frame, name)));
        if !is_named {
            frames.push(frame.into());
        }
    }
    (frames, done_to_it.unwrap_or(activity))
}

/// Work of the VM on a process, in which the function where that process stands has no part.
fn work_on_a_bystander(
    vm: &mut Vm<impl AddressSpace>,
    files: &NativeFiles,
    sample: &SampleView,
    activity: Activity,
) -> Option<Activity> {
    if scans_for_literals(vm, files, sample) {
        return Some(Activity::Literals);
    }
    let goes_on_waiting = sample.header.runs_system_work() && !sample.header.is_active();
    (goes_on_waiting && activity == Activity::Scheduler).then_some(activity)
}

fn scans_for_literals(
    vm: &mut Vm<impl AddressSpace>,
    files: &NativeFiles,
    sample: &SampleView,
) -> bool {
    let with_function = |&address: &u64| {
        let (file, bias) = vm.native_code(address)?.file?;
        let function = (files.get(file).functions).containing(address.wrapping_sub(bias))?;
        let loaded = function.start.wrapping_add(bias)..function.end.wrapping_add(bias);
        Some((address, loaded))
    };
    sample.header.runs_system_work() && {
        let frames: Vec<_> = sample
            .native_frames
            .iter()
            .filter_map(with_function)
            .collect();
        (vm.resolver).scans_for_literals(&vm.process, sample, &frames)
    }
}

fn native_frame(
    vm: &mut Vm<impl AddressSpace>,
    files: &NativeFiles,
    time: u64,
    address: u64,
) -> RawFrame {
    let code = vm
        .native_code(address)
        .filter(|code| code.replaced_at < time);
    let Some((file, bias)) = code.and_then(|code| code.file) else {
        return RawFrame::Unknown;
    };
    let address = address.wrapping_sub(bias);
    let start = files.get(file).functions.start_of(address);
    let bif = start.and_then(|start| vm.resolver.bif_name(&vm.process, start.wrapping_add(bias)));
    RawFrame::Native { file, address, bif }
}

fn is_bif(frame: &RawFrame, name: &Arc<str>) -> bool {
    matches!(frame, RawFrame::Native { bif: Some(bif), .. } if bif == name)
}

/// A dirty scheduler works for the Erlang caller, which did not call `clone` and `start_thread`.
fn drop_thread_start(native: &mut Vec<RawFrame>) {
    let file = |frame: &RawFrame| match frame {
        RawFrame::Native { file, .. } => Some(*file),
        _ => None,
    };
    let c_library = native.last().and_then(file);
    let in_library = native
        .iter()
        .rev()
        .take_while(|frame| file(frame) == c_library)
        .count();
    if let Some(kept @ 1..) = native.len().checked_sub(in_library + THREAD_START_FRAMES) {
        native.truncate(kept);
    }
}

fn reason(failure: Failure) -> &'static str {
    match failure {
        Failure::Unwinder(Outcome::NoRegisters) => "no user registers",
        Failure::Unwinder(Outcome::NoMapping) => "unknown code",
        Failure::Unwinder(Outcome::NoRule) => "no unwind information",
        Failure::Unwinder(Outcome::LostRegister | Outcome::NoProgress) => {
            "unusable unwind information"
        }
        Failure::Unwinder(Outcome::Unreadable) => "unreadable memory",
        Failure::Unwinder(Outcome::NoProcess) => "no process",
        Failure::Unwinder(
            Outcome::NoBottom | Outcome::Overwritten | Outcome::Complete | Outcome::TooDeep,
        ) => "no stack bottom",
        Failure::CallSite => "unknown call site",
        Failure::FrameSize => "unknown frame size",
    }
}
