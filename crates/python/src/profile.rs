//! A profile as plain Python values.

use std::time::UNIX_EPOCH;

use beamprof_profile::{Frame, FrameKind, Labels, Profile};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pub fn to_python<'py>(py: Python<'py>, profile: &Profile) -> PyResult<Bound<'py, PyDict>> {
    let frames = profile.samples.frames().map(|it| frame(py, it));
    let samples = profile
        .samples
        .entries()
        .map(|(entry, count)| Ok((&*entry.stack, labels(py, &entry.labels)?, count)));

    let counters = PyDict::new(py);
    counters.set_item("samples", profile.counters.samples)?;
    counters.set_item("lost", profile.counters.lost)?;
    counters.set_item("truncated", profile.counters.truncated)?;
    counters.set_item("unknown", profile.counters.unknown)?;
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
    result.set_item("frames", frames.collect::<PyResult<Vec<_>>>()?)?;
    result.set_item("samples", samples.collect::<PyResult<Vec<_>>>()?)?;
    result.set_item("counters", counters)?;
    result.set_item("warnings", &profile.warnings)?;
    Ok(result)
}

/// In the order of the fields of `beamprof.Frame`.
fn frame<'py>(py: Python<'py>, frame: &Frame) -> PyResult<Bound<'py, PyTuple>> {
    let kind = match frame.kind {
        FrameKind::Beam => "beam",
        FrameKind::Native => "native",
        FrameKind::Kernel => "kernel",
        FrameKind::Marker => "marker",
    };
    let binary = frame.code.as_ref().map(|(binary, _)| binary);
    (
        &*frame.function,
        kind,
        frame.file.as_deref(),
        frame.line,
        frame.inlined,
        binary.map(|it| &it.path),
        binary.and_then(|it| it.build_id.as_ref()),
        frame.code.as_ref().map(|(_, address)| address),
    )
        .into_pyobject(py)
}

fn labels<'py>(py: Python<'py>, labels: &Labels) -> PyResult<Bound<'py, PyDict>> {
    let result = PyDict::new(py);
    result.set_item("process.pid", labels.os_pid)?;
    result.set_item("thread.name", &*labels.thread_name)?;
    if let Some(pid) = &labels.erlang_pid {
        result.set_item("beam.process.pid", &**pid)?;
    }
    Ok(result)
}
