//! Readings of a VM's memory stay in Rust, and Python is given a report on them.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use beamprof_engine::dump as engine;
use pyo3::prelude::*;

use crate::errors::to_python;

#[pyclass(frozen)]
pub struct MemoryWatch(Mutex<engine::MemoryWatch>);

#[pymethods]
impl MemoryWatch {
    #[staticmethod]
    fn of_vm(py: Python, pid: u32) -> PyResult<Self> {
        let watch = py.detach(|| engine::MemoryWatch::of_vm(pid));
        Ok(Self(Mutex::new(watch.map_err(to_python)?)))
    }

    #[staticmethod]
    fn of_core(py: Python, path: PathBuf, executable: Option<PathBuf>) -> PyResult<Self> {
        let watch = py.detach(|| engine::MemoryWatch::of_core(&path, executable.as_deref()));
        Ok(Self(Mutex::new(watch.map_err(to_python)?)))
    }

    fn read_again(&self, py: Python) -> PyResult<()> {
        py.detach(|| {
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .read_again()
        })
        .map_err(to_python)
    }

    fn report<'py>(
        &self,
        py: Python<'py>,
        processes: Vec<String>,
        peek: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let report = py.detach(|| {
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .report(&processes, peek)
        });
        Ok(pythonize::pythonize(py, &report)?)
    }
}
