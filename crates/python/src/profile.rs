//! A profile as plain Python values.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use beamprof_profile::{Frame, FrameKind, Labels, Mode, Profile, VmInfo};
use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

/// Pid, start in nanoseconds since boot, node, release, executable and cgroups.
pub type RawVm = (
    u32,
    u64,
    Option<String>,
    Option<u32>,
    Option<String>,
    Option<String>,
);

pub fn vm(info: &VmInfo) -> RawVm {
    let VmInfo {
        pid,
        started,
        node,
        otp_release,
        executable,
        cgroups,
    } = info.clone();
    (
        pid,
        started.as_nanos() as u64,
        node,
        otp_release,
        executable,
        cgroups,
    )
}

pub fn to_python<'py>(py: Python<'py>, profile: &Profile) -> PyResult<Bound<'py, PyDict>> {
    let mut texts = Texts::default();
    let frames = (profile.samples.frames()).map(|it| frame(py, it, &mut texts));
    let label_sets = profile
        .samples
        .label_sets()
        .map(|it| Ok((it.vm, labels(py, it)?)));
    let vms = profile.vms.iter().map(|(id, info)| (id, vm(info)));

    let counters = PyDict::new(py);
    counters.set_item("samples", profile.counters.samples)?;
    counters.set_item("lost", profile.counters.lost)?;
    counters.set_item("truncated", profile.counters.truncated)?;
    counters.set_item("unknown", profile.counters.unknown)?;
    counters.set_item("folded", profile.counters.folded)?;
    counters.set_item("failed", &profile.counters.failed)?;

    let result = PyDict::new(py);
    result.set_item(
        "start_ns",
        profile
            .start
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_nanos() as u64,
    )?;
    result.set_item("duration_ns", profile.duration.as_nanos() as u64)?;
    result.set_item("period_ns", profile.period.as_nanos() as u64)?;
    result.set_item("is_wall", profile.mode == Mode::Wall)?;
    result.set_item("frames", frames.collect::<PyResult<Vec<_>>>()?)?;
    result.set_item("stacks", profile.samples.stacks().collect::<Vec<_>>())?;
    result.set_item("label_sets", label_sets.collect::<PyResult<Vec<_>>>()?)?;
    result.set_item("samples", profile.samples.entries().collect::<Vec<_>>())?;
    result.set_item("times", profile.samples.times())?;
    result.set_item("vms", vms.collect::<BTreeMap<_, _>>())?;
    result.set_item("counters", counters)?;
    result.set_item("warnings", &profile.warnings)?;
    Ok(result)
}

/// One Python string for each distinct text, so that each is stored and hashed once.
#[derive(Default)]
pub struct Texts<'a, 'py>(HashMap<&'a str, Bound<'py, PyString>>);

/// In the order of the fields of `beamprof.Frame`.
pub fn frame<'a, 'py>(
    py: Python<'py>,
    frame: &'a Frame,
    Texts(texts): &mut Texts<'a, 'py>,
) -> PyResult<Bound<'py, PyTuple>> {
    let mut text = |it: &'a str| (texts.entry(it).or_insert_with(|| PyString::new(py, it))).clone();
    let kind = match frame.kind {
        FrameKind::Beam => "beam",
        FrameKind::Native => "native",
        FrameKind::Kernel => "kernel",
        FrameKind::Marker => "marker",
    };
    let binary = frame.code.as_ref().map(|(binary, _)| binary);
    (
        text(&frame.function),
        text(kind),
        frame.file.as_deref().map(&mut text),
        frame.line,
        frame.inlined,
        binary.map(|it| text(&it.path)),
        binary.and_then(|it| it.build_id.as_deref()).map(&mut text),
        frame.code.as_ref().map(|(_, address)| address),
        binary.and_then(|it| it.hash.as_deref()).map(&mut text),
    )
        .into_pyobject(py)
}

fn labels<'py>(py: Python<'py>, labels: &Labels) -> PyResult<Bound<'py, PyDict>> {
    let result = PyDict::new(py);
    result.set_item("process.pid", labels.os_pid)?;
    let texts = [
        ("thread.name", labels.thread_name.as_deref()),
        ("beam.activity", labels.activity),
        ("beam.process.pid", labels.erlang_pid.as_deref()),
        ("beam.process.name", labels.name.as_deref()),
        ("beam.process.label", labels.label.as_deref()),
        ("beam.process.initial_call", labels.initial_call.as_deref()),
        ("beam.process.status", labels.status),
    ];
    for (key, value) in texts {
        if let Some(value) = value {
            result.set_item(key, value)?;
        }
    }
    Ok(result)
}
