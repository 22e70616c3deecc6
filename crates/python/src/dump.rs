//! A dump stays in Rust, and Python is given only the processes that it asks for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use beamprof_engine::dump::{self as engine, Order, Reading};
use beamprof_profile::labels::{APPLICATION, INITIAL_CALL, LABEL, NAME, SUPERVISOR};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use crate::errors::to_python;
use crate::profile::{RawFrame, Texts};
use crate::waits::Waits;

#[derive(IntoPyObject)]
struct Facts<'a> {
    os_pid: u32,
    node: Option<&'a str>,
    otp_release: u32,
    schedulers: Vec<Scheduler<'a>>,
    crash: Option<Crash<'a>>,
    stopped: Option<&'static str>,
    atom_count: Option<u32>,
    atom_limit: Option<u32>,
    tables: Option<Vec<Table<'a>>>,
    warnings: &'a [String],
}

#[derive(IntoPyObject)]
struct Table<'a> {
    name: &'a str,
    owner: String,
    #[pyo3(item("type"))]
    type_name: &'static str,
    size: Option<u64>,
    memory_bytes: Option<u64>,
}

#[derive(IntoPyObject)]
struct Scheduler<'a> {
    kind: &'static str,
    number: u32,
    is_idle: bool,
    work: Option<Work<'a>>,
}

#[derive(IntoPyObject)]
struct Crash<'a> {
    signal: i32,
    work: Work<'a>,
}

#[derive(IntoPyObject)]
struct Work<'a> {
    activity: &'static str,
    pid: Option<&'a str>,
    name: Option<&'a str>,
    stack: u32,
}

impl<'a> From<&'a engine::Work> for Work<'a> {
    fn from(work: &'a engine::Work) -> Self {
        Self {
            activity: work.activity.name(),
            pid: work.process.as_deref(),
            name: work.name.as_deref(),
            stack: work.stack,
        }
    }
}

#[derive(IntoPyObject)]
struct Groups<'py> {
    total: usize,
    largest: Vec<Group<'py>>,
}

#[derive(IntoPyObject)]
struct Group<'py> {
    count: usize,
    examples: Bound<'py, PyDict>,
}

#[pyclass(frozen)]
pub struct Dump(engine::Dump);

#[pymethods]
impl Dump {
    #[staticmethod]
    fn of_vm(py: Python, pid: u32, processes: Vec<String>, peek: bool) -> PyResult<Self> {
        let dump = py.detach(|| engine::Dump::of_vm(pid, &processes, peek));
        dump.map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn of_core(
        py: Python,
        path: PathBuf,
        executable: Option<PathBuf>,
        processes: Vec<String>,
        peek: bool,
    ) -> PyResult<Self> {
        let dump =
            py.detach(|| engine::Dump::of_core(&path, executable.as_deref(), &processes, peek));
        dump.map(Self).map_err(to_python)
    }

    fn facts(&self) -> Facts<'_> {
        let schedulers = self.0.schedulers.iter().map(|it| Scheduler {
            kind: it.kind.name(),
            number: it.number,
            is_idle: it.is_idle,
            work: it.work.as_ref().map(Work::from),
        });
        let tables = self.0.memory.ets.as_ref().map(|ets| {
            let tables = ets.tables.iter().map(|it| Table {
                name: &it.name,
                owner: self.0.pid_text(it.owner),
                type_name: it.type_name,
                size: it.rows,
                memory_bytes: it.bytes,
            });
            tables.collect()
        });
        Facts {
            atom_count: self.0.memory.atoms.map(|it| it.count),
            atom_limit: self.0.memory.atoms.map(|it| it.limit),
            tables,
            os_pid: self.0.pid,
            node: self.0.node.as_deref(),
            otp_release: self.0.otp_release(),
            schedulers: schedulers.collect(),
            crash: self.0.crash.as_ref().map(|it| Crash {
                signal: it.signal,
                work: Work::from(&it.work),
            }),
            stopped: self.0.stop.map(|it| it.name()),
            warnings: &self.0.warnings,
        }
    }

    fn memory<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.0.memory.split)?)
    }

    fn holders<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.0.holders)?)
    }

    fn waits<'py>(&self, py: Python<'py>) -> PyResult<Waits<'_, 'py>> {
        Waits::of(&self.0, |it| self.columns(py, &Vec::from_iter(it)))
    }

    fn status_counts(&self) -> BTreeMap<&'static str, usize> {
        self.0.status_counts()
    }

    fn stack<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Vec<RawFrame<'py>>> {
        let frames = (self.0.stacks.get(index)).ok_or_else(|| PyIndexError::new_err(index))?;
        let mut texts = Texts::new(py);
        Ok(frames.iter().map(|it| texts.frame(it)).collect())
    }

    /// Of the whole VM, whichever processes were asked for.
    fn longest_mailboxes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.columns(py, &Vec::from_iter(&self.0.longest_mailboxes))
    }

    fn select<'py>(
        &self,
        py: Python<'py>,
        order: Option<&str>,
        limit: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        let order = match order {
            None => None,
            Some("mailbox") => Some(Order::Mailbox),
            Some("memory") => Some(Order::Memory),
            Some("binary") => Some(Order::Binary),
            Some("held") => Some(Order::Held),
            Some("reductions") => Some(Order::Reductions),
            Some(other) => return Err(PyValueError::new_err(other.to_owned())),
        };
        self.columns(py, &self.0.select(order, limit))
    }

    fn groups<'py>(&self, py: Python<'py>, limit: usize) -> PyResult<Groups<'py>> {
        let groups = self.0.groups();
        let largest = groups.iter().take(limit).map(|it| {
            Ok(Group {
                count: it.count,
                examples: self.columns(py, &it.examples)?,
            })
        });
        Ok(Groups {
            total: groups.len(),
            largest: largest.collect::<PyResult<_>>()?,
        })
    }
}

impl Dump {
    /// A list for each field of `beamprof.ProcessInfo`, which is far smaller than a million dicts.
    fn columns<'py>(
        &self,
        py: Python<'py>,
        processes: &[&Reading],
    ) -> PyResult<Bound<'py, PyDict>> {
        let table = Columns {
            processes,
            columns: PyDict::new(py),
        };
        let shared = |text: &str| PyString::intern(py, text);
        table.add("pid", |it| self.0.pid_text(it.id))?;
        table.add("name", |it| it.names.as_ref()?.text(NAME))?;
        table.add("label", |it| it.names.as_ref()?.text(LABEL))?;
        let common_labels = [
            ("initial_call", INITIAL_CALL),
            ("application", APPLICATION),
            ("supervisor", SUPERVISOR),
        ];
        for (field, key) in common_labels {
            table.add(field, |it| it.names.as_ref()?.text(key).map(shared))?;
        }
        table.add("status", |it| shared(it.status.name()))?;
        table.add("message_queue_len", |it| it.mailbox)?;
        table.add("heap_bytes", |it| it.heap_bytes)?;
        table.add("memory_bytes", |it| it.usage.memory_bytes())?;
        table.add("binary_bytes", |it| it.usage.binary_bytes())?;
        table.add("reductions", |it| it.reductions)?;
        table.add("stack", |it| it.stack)?;
        table.add("waiting_for", |it| {
            self.0.party_text(&it.wait.as_ref()?.party)
        })?;
        table.add("waiting_for_name", |it| {
            self.0.party_name(&it.wait.as_ref()?.party)
        })?;
        table.add("has_timeout", |it| it.wait.as_ref()?.has_timeout)?;
        table.add("waiters", |it| self.0.waiters(it))?;
        table.add("request", |it| it.wait.as_ref()?.request.as_deref())?;
        table.add("message_tags", |it| {
            pythonize::pythonize(py, self.0.message_tags.get(&it.id)?).ok()
        })?;
        Ok(table.columns)
    }
}

struct Columns<'a, 'py> {
    processes: &'a [&'a Reading],
    columns: Bound<'py, PyDict>,
}

impl<'a, 'py> Columns<'a, 'py> {
    fn add<T: IntoPyObject<'py>>(
        &self,
        name: &str,
        value: impl Fn(&'a Reading) -> T,
    ) -> PyResult<()> {
        let values = self.processes.iter().map(|it| value(it));
        (self.columns).set_item(name, PyList::new(self.columns.py(), values)?)
    }
}

#[derive(IntoPyObject)]
struct Mailbox<'a> {
    pid: &'a str,
    name: Option<&'a str>,
    label: Option<&'a str>,
    initial_call: Option<&'a str>,
    length: u64,
    held_bytes: Option<u64>,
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

    fn read<'py>(&self, py: Python<'py>, pids: Vec<String>) -> PyResult<Bound<'py, PyList>> {
        let read = py.detach(|| {
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .read(&pids)
        });
        let mailboxes = read.map_err(to_python)?;
        let named = mailboxes.iter().map(|mailbox| {
            let names = mailbox.names.as_deref();
            Mailbox {
                pid: &mailbox.pid,
                name: names.and_then(|it| it.text(NAME)),
                label: names.and_then(|it| it.text(LABEL)),
                initial_call: names.and_then(|it| it.text(INITIAL_CALL)),
                length: mailbox.length,
                held_bytes: mailbox.held_bytes,
            }
        });
        PyList::new(py, named)
    }
}
