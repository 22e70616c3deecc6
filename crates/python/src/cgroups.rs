//! The files of a process's control groups.

use beamprof_engine as engine;
use pyo3::prelude::*;

#[pyclass(frozen)]
pub struct Cgroups(engine::Cgroups);

#[pymethods]
impl Cgroups {
    #[staticmethod]
    fn of(pid: u32, controller: &str) -> Option<Self> {
        let process = engine::LiveProcess::open(pid).ok()?;
        engine::Cgroups::of(&process, controller).ok().map(Self)
    }

    #[getter]
    fn version(&self) -> u8 {
        self.0.version
    }

    #[getter]
    fn levels(&self) -> usize {
        self.0.levels()
    }

    fn read(&self, level: usize, name: &str) -> String {
        self.0.read_at(level, name).unwrap_or_default()
    }
}
