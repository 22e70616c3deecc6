//! What `beamprof doctor` asks.

use std::collections::BTreeMap;

use beamprof_engine::checkup;
use pyo3::prelude::*;

use crate::errors::to_python;

#[derive(IntoPyObject)]
pub struct EbpfProblem {
    message: String,
    verifier_log: Option<String>,
}

#[derive(IntoPyObject)]
pub struct VmFacts {
    is_stripped: bool,
    has_frame_pointers: bool,
    stopped: Option<String>,
    unreadable: BTreeMap<String, String>,
    without_rules: Vec<String>,
}

#[pyfunction]
pub fn missing_capabilities() -> Vec<&'static str> {
    checkup::missing_capabilities()
}

#[pyfunction]
pub fn try_ebpf(py: Python) -> Option<EbpfProblem> {
    py.detach(checkup::try_ebpf).map(|it| EbpfProblem {
        message: it.message,
        verifier_log: it.verifier_log,
    })
}

#[pyfunction]
pub fn examine(py: Python, pid: u32) -> PyResult<VmFacts> {
    let it = py.detach(|| checkup::examine(pid)).map_err(to_python)?;
    Ok(VmFacts {
        is_stripped: it.is_stripped,
        has_frame_pointers: it.has_frame_pointers,
        stopped: it.stopped,
        unreadable: it.unreadable,
        without_rules: it.without_rules,
    })
}
