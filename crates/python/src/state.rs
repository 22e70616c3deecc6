//! The agent's readings of a VM's state.

use std::time::Duration;

use beamprof_engine::dump as engine;
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::errors::to_python;

type Value<'py> = PyResult<Bound<'py, PyAny>>;

#[pyclass]
pub struct StateReader(engine::StateReader);

#[pymethods]
impl StateReader {
    #[new]
    fn new(py: Python, pid: u32) -> PyResult<Self> {
        let reader = py.detach(|| engine::StateReader::of_vm(pid));
        reader.map(Self).map_err(to_python)
    }

    #[getter]
    fn warnings(&self) -> Vec<&String> {
        self.0.warnings.iter().collect()
    }

    fn counts<'py>(&self, py: Python<'py>) -> Value<'py> {
        Ok(pythonize(py, &py.detach(|| self.0.counts()))?)
    }

    fn memory<'py>(&mut self, py: Python<'py>) -> Value<'py> {
        Ok(pythonize(py, &py.detach(|| self.0.memory()))?)
    }

    fn tables<'py>(&mut self, py: Python<'py>) -> Value<'py> {
        Ok(pythonize(py, &py.detach(|| self.0.tables()))?)
    }

    fn code_load<'py>(&mut self, py: Python<'py>) -> Value<'py> {
        Ok(pythonize(py, &py.detach(|| self.0.code_load()))?)
    }

    fn list_processes(&mut self, py: Python) {
        py.detach(|| self.0.list_processes());
    }

    fn sweep(&mut self, py: Python, nanoseconds: u64) {
        py.detach(|| self.0.sweep(Duration::from_nanos(nanoseconds)));
    }

    fn leaders<'py>(&mut self, py: Python<'py>) -> Value<'py> {
        Ok(pythonize(py, &py.detach(|| self.0.leaders()))?)
    }

    fn deadlocks<'py>(&mut self, py: Python<'py>) -> Value<'py> {
        Ok(pythonize(py, &py.detach(|| self.0.deadlocks()))?)
    }

    fn dump_process<'py>(&mut self, py: Python<'py>, pid: &str) -> Value<'py> {
        Ok(pythonize(py, &py.detach(|| self.0.dump_process(pid)))?)
    }
}
