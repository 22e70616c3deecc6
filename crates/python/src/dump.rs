//! A dump stays in Rust, and Python is given only the processes that it asks for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use beamprof_engine::dump::{self as engine, Order, Process, Work};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::errors::to_python;
use crate::profile;

type Tuples<'py> = Vec<Bound<'py, PyTuple>>;
/// Activity, pid, name and the index of the stack.
type RawWork<'a> = (&'static str, Option<&'a str>, Option<&'a str>, u32);

#[pyclass(frozen)]
pub struct Dump(engine::Dump);

#[pymethods]
impl Dump {
    #[staticmethod]
    fn of_vm(py: Python, pid: u32, processes: Vec<String>) -> PyResult<Self> {
        let dump = py.detach(|| engine::Dump::of_vm(pid, &processes));
        dump.map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn of_core(
        py: Python,
        path: PathBuf,
        executable: Option<PathBuf>,
        processes: Vec<String>,
    ) -> PyResult<Self> {
        let dump = py.detach(|| engine::Dump::of_core(&path, executable.as_deref(), &processes));
        dump.map(Self).map_err(to_python)
    }

    fn vm(&self) -> (u32, Option<&str>, u32) {
        (self.0.pid, self.0.node.as_deref(), self.0.otp_release())
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings.clone()
    }

    fn status_counts(&self) -> BTreeMap<&'static str, usize> {
        self.0.status_counts()
    }

    fn schedulers(&self) -> Vec<(&'static str, u32, bool, Option<RawWork<'_>>)> {
        let schedulers = self.0.schedulers.iter();
        schedulers
            .map(|it| {
                (
                    it.kind.name(),
                    it.number,
                    it.is_idle,
                    it.work.as_ref().map(work),
                )
            })
            .collect()
    }

    fn crash(&self) -> Option<(i32, RawWork<'_>)> {
        self.0.crash.as_ref().map(|it| (it.signal, work(&it.work)))
    }

    fn stack<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Tuples<'py>> {
        let frames = (self.0.stacks.get(index)).ok_or_else(|| PyIndexError::new_err(index))?;
        let mut texts = profile::Texts::default();
        (frames.iter().map(|it| profile::frame(py, it, &mut texts))).collect()
    }

    fn select<'py>(
        &self,
        py: Python<'py>,
        order: Option<&str>,
        limit: usize,
    ) -> PyResult<Tuples<'py>> {
        let order = match order {
            None => None,
            Some("mailbox") => Some(Order::Mailbox),
            Some("memory") => Some(Order::Memory),
            Some("reductions") => Some(Order::Reductions),
            Some(other) => return Err(PyValueError::new_err(other.to_owned())),
        };
        self.tuples(py, &self.0.select(order, limit))
    }

    /// The number of groups, and the largest.
    fn groups<'py>(
        &self,
        py: Python<'py>,
        limit: usize,
    ) -> PyResult<(usize, Vec<(usize, Tuples<'py>)>)> {
        let groups = self.0.groups();
        let largest = groups.iter().take(limit);
        let largest = largest.map(|it| Ok((it.count, self.tuples(py, &it.examples)?)));
        Ok((groups.len(), largest.collect::<PyResult<_>>()?))
    }
}

impl Dump {
    /// In the order of the fields of `beamprof.ProcessInfo`.
    fn tuples<'py>(&self, py: Python<'py>, processes: &[&Process]) -> PyResult<Tuples<'py>> {
        let tuples = processes.iter().map(|process| {
            let names = process.names.as_deref();
            let initial_call = names.and_then(|it| it.initial_call.as_deref());
            (
                self.0.pid_text(process),
                names.and_then(|it| it.name.as_deref()),
                names.and_then(|it| it.label.as_deref()),
                initial_call.map(|it| PyString::intern(py, it)),
                PyString::intern(py, process.status.name()),
                process.mailbox,
                process.heap_bytes,
                process.reductions,
                process.stack,
            )
                .into_pyobject(py)
        });
        tuples.collect()
    }
}

fn work(work: &Work) -> RawWork<'_> {
    let (pid, name) = (work.process.as_deref(), work.name.as_deref());
    (work.activity.name(), pid, name, work.stack)
}

#[pyclass(frozen)]
pub struct Mailboxes(Mutex<engine::Mailboxes>);

#[pymethods]
impl Mailboxes {
    #[new]
    fn new(py: Python, pid: u32) -> PyResult<Self> {
        let mailboxes = py.detach(|| engine::Mailboxes::of_vm(pid));
        Ok(Self(Mutex::new(mailboxes.map_err(to_python)?)))
    }

    fn read<'py>(&self, py: Python<'py>) -> PyResult<Tuples<'py>> {
        let read = py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).read());
        let mailboxes = read.map_err(to_python)?;
        let tuples = mailboxes.iter().map(|mailbox| {
            let names = mailbox.names.as_deref();
            (
                &mailbox.pid,
                names.and_then(|it| it.name.as_deref()),
                names.and_then(|it| it.label.as_deref()),
                names.and_then(|it| it.initial_call.as_deref()),
                mailbox.length,
            )
                .into_pyobject(py)
        });
        tuples.collect()
    }
}
