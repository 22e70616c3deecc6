//! The module `beamprof._native`. Its types are in `python/beamprof/_native.pyi`.

mod errors;
mod profile;

#[pyo3::pymodule]
mod _native {
    use std::sync::{Mutex, OnceLock};
    use std::time::Duration;

    use beamprof_engine as engine;
    use beamprof_profile::Profile;
    use pyo3::exceptions::PyRuntimeError;
    use pyo3::prelude::*;
    use pyo3::types::PyDict;

    use crate::errors::to_python;

    #[pymodule_export]
    const MAX_RATE: u32 = engine::MAX_RATE;

    #[pyfunction]
    fn vms_of(py: Python, pid: u32) -> PyResult<Vec<u32>> {
        py.detach(|| engine::vms_of(pid)).map_err(to_python)
    }

    #[pyfunction]
    fn list_vms(py: Python) -> Vec<(u32, Option<String>)> {
        py.detach(engine::list_vms)
            .into_iter()
            .map(|vm| (vm.pid, vm.node))
            .collect()
    }

    #[pyclass(frozen)]
    struct Preparation(Mutex<Option<engine::Preparation>>);

    impl Preparation {
        /// Runs `step` without the GIL. It takes the preparation if it uses it up.
        fn step<T: Send>(
            &self,
            py: Python,
            step: impl FnOnce(&mut Option<engine::Preparation>) -> Option<Result<T, engine::Error>>
            + Send,
        ) -> PyResult<T> {
            let result = py.detach(|| step(&mut *self.0.lock().ok()?));
            result
                .ok_or_else(|| PyRuntimeError::new_err("the preparation is used up"))?
                .map_err(to_python)
        }
    }

    #[pymethods]
    impl Preparation {
        #[new]
        fn new(py: Python, rate: u32, processes: Vec<String>) -> PyResult<Self> {
            let preparation = py
                .detach(|| engine::Preparation::new(rate, &processes))
                .map_err(to_python)?;
            Ok(Self(Mutex::new(Some(preparation))))
        }

        fn attach(&self, py: Python, pid: u32) -> PyResult<()> {
            self.step(py, |it| Some(it.as_mut()?.attach(pid)))
        }

        fn follow(&self, py: Python, ancestor: Option<u32>) -> PyResult<()> {
            self.step(py, |it| Some(it.as_mut()?.follow(ancestor)))
        }

        fn start(&self, py: Python) -> PyResult<Recording> {
            self.step(py, |it| {
                Some(it.take()?.start().map(|it| Recording(it, OnceLock::new())))
            })
        }

        fn close(&self, py: Python) {
            py.detach(|| drop(self.0.lock().map(|mut it| it.take())));
        }
    }

    #[pyclass(frozen)]
    struct Recording(
        engine::Recording,
        OnceLock<Option<Result<Profile, engine::Error>>>,
    );

    #[pymethods]
    impl Recording {
        fn wait(&self, py: Python, seconds: f64) -> bool {
            py.detach(|| {
                self.0
                    .wait(Duration::try_from_secs_f64(seconds).unwrap_or_default())
                    .has_ended
            })
        }

        #[getter]
        fn samples(&self) -> u64 {
            self.0.wait(Duration::ZERO).samples
        }

        #[getter]
        fn attached(&self) -> u32 {
            self.0.wait(Duration::ZERO).attached
        }

        /// The result is kept, so that a Ctrl-C that interrupts the caller does not lose it.
        fn stop<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
            let result = py.detach(|| self.1.get_or_init(|| self.0.stop())).as_ref();
            let result = result
                .ok_or_else(|| PyRuntimeError::new_err("the recording was already stopped"))?;
            crate::profile::to_python(py, result.as_ref().map_err(to_python)?)
        }
    }
}
