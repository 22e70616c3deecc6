//! The module `beamprof._native`. Its types are in `python/beamprof/_native.pyi`.

mod allocator;
mod cgroups;
mod checkup;
mod dump;
mod errors;
mod flame_graph;
mod memory;
mod profile;
mod protobuf;
mod state;
mod waits;

#[pyo3::pymodule]
mod _native {
    use std::os::fd::AsRawFd;
    use std::sync::Mutex;
    use std::time::Duration;

    use beamprof_engine::{self as engine, SamplerChoice};
    use beamprof_profile::Mode;
    use pyo3::exceptions::{PyRuntimeError, PyValueError};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::allocator::keep_less_free_memory;
    #[pymodule_export]
    use crate::cgroups::Cgroups;
    #[pymodule_export]
    use crate::checkup::{examine, missing_capabilities, try_ebpf};
    #[pymodule_export]
    use crate::dump::{Dump, Mailboxes};
    use crate::errors::to_python;
    #[pymodule_export]
    use crate::flame_graph::flame_graph_svg;
    #[pymodule_export]
    use crate::memory::MemoryWatch;
    #[pymodule_export]
    use crate::profile::{Columns, Merger, Tables};
    use crate::profile::{RawSnapshot, RawVm};
    #[pymodule_export]
    use crate::protobuf::{encode_message, encode_rows};
    #[pymodule_export]
    use crate::state::StateReader;

    #[pymodule_export]
    const MAX_RATE: u32 = engine::MAX_RATE;
    #[pymodule_export]
    const FILE_FORMAT: u64 = beamprof_profile::pprof::FORMAT;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn vms_of(py: Python, pid: u32) -> PyResult<Vec<u32>> {
        py.detach(|| engine::vms_of(pid)).map_err(to_python)
    }

    #[pyfunction]
    fn list_vms(py: Python) -> Vec<RawVm> {
        py.detach(engine::list_vms)
            .into_iter()
            .map(RawVm::from)
            .collect()
    }

    #[pyfunction]
    fn describe_vm(py: Python, pid: u32) -> Option<RawVm> {
        py.detach(|| engine::describe_vm(pid)).map(RawVm::from)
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
        #[pyo3(signature = (*, rate, processes, mode, sampler, starts_target, stall_threshold, spans))]
        #[expect(clippy::too_many_arguments, reason = "they are keywords")]
        fn new(
            py: Python,
            rate: u32,
            processes: Vec<String>,
            mode: &str,
            sampler: &str,
            starts_target: bool,
            stall_threshold: f64,
            spans: bool,
        ) -> PyResult<Self> {
            let unknown = |name: &str| PyValueError::new_err(name.to_owned());
            let options = engine::Options {
                rate,
                processes,
                mode: Mode::named(mode).ok_or_else(|| unknown(mode))?,
                sampler: SamplerChoice::named(sampler).ok_or_else(|| unknown(sampler))?,
                starts_target,
                stall_threshold: Duration::from_secs_f64(stall_threshold),
                spans,
            };
            let preparation = py
                .detach(|| engine::Preparation::new(&options))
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
            self.step(py, |it| Some(it.take()?.start().map(Recording)))
        }

        fn close(&self, py: Python) {
            py.detach(|| drop(self.0.lock().map(|mut it| it.take())));
        }
    }

    #[pyclass(frozen)]
    struct Recording(engine::Recording);

    #[pymethods]
    impl Recording {
        /// Readable once nothing is left to sample. Waiting for it in Python honours Ctrl-C.
        fn fileno(&self) -> i32 {
            self.0.ended().as_raw_fd()
        }

        #[getter]
        fn samples(&self) -> u64 {
            self.0.status().samples
        }

        #[getter]
        fn attached(&self) -> u32 {
            self.0.status().attached
        }

        #[getter]
        fn vms(&self) -> Vec<RawVm> {
            self.0.status().vms.into_iter().map(RawVm::from).collect()
        }

        fn wait_for_change(&self, py: Python, seconds: f64) -> bool {
            let timeout = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
            py.detach(|| self.0.wait_for_change(timeout))
        }

        fn interrupt_wait(&self) {
            self.0.interrupt_wait();
        }

        fn snapshot(&self, py: Python, reset: bool) -> PyResult<RawSnapshot> {
            let result = py.detach(|| self.0.snapshot(reset));
            result.map(RawSnapshot::from).map_err(to_python)
        }

        fn stop(&self, py: Python) -> PyResult<()> {
            py.detach(|| self.0.stop()).map_err(to_python)
        }
    }
}
