//! The entries of the tables as Python values. A struct here is a dict there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::LazyLock;

use beamprof_engine::Snapshot;
use beamprof_profile::{Counters, Frame, Labels, Text, Value, VmInfo};
use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString};
use uuid::Uuid;

use super::Tables;
use crate::errors::UsageError;

#[derive(IntoPyObject)]
pub struct RawVm {
    pid: u32,
    instance_id: String,
    node: Option<String>,
    otp_release: Option<u32>,
    executable: Option<String>,
    cgroups: Option<String>,
}

impl From<VmInfo> for RawVm {
    fn from(info: VmInfo) -> Self {
        Self {
            pid: info.pid,
            instance_id: instance_id(&info),
            node: info.node,
            otp_release: info.otp_release,
            executable: info.executable,
            cgroups: info.cgroups,
        }
    }
}

/// Python's `uuid` would load OpenSSL for this, which takes 4 MB.
fn instance_id(vm: &VmInfo) -> String {
    static BOOT: LazyLock<Uuid> = LazyLock::new(|| {
        let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        text.trim().parse().unwrap_or_else(|_| Uuid::new_v4())
    });
    let name = format!("{} {}", vm.pid, vm.started.as_nanos());
    Uuid::new_v5(&BOOT, name.as_bytes()).to_string()
}

#[derive(IntoPyObject)]
pub struct RawSnapshot {
    tables: Tables,
    vms: BTreeMap<u32, RawVm>,
}

impl From<Snapshot> for RawSnapshot {
    fn from(Snapshot { profile, vms }: Snapshot) -> Self {
        Self {
            tables: Tables(profile),
            vms: vms.into_iter().map(|(id, vm)| (id, vm.into())).collect(),
        }
    }
}

/// One Python string for each distinct text, so that each is stored and hashed once.
pub struct Texts<'a, 'py> {
    py: Python<'py>,
    known: HashMap<&'a str, Bound<'py, PyString>>,
}

impl<'a, 'py> Texts<'a, 'py> {
    pub fn new(py: Python<'py>) -> Self {
        let known = HashMap::default();
        Self { py, known }
    }

    pub fn get(&mut self, text: &'a str) -> Bound<'py, PyString> {
        let known = self.known.entry(text);
        known
            .or_insert_with(|| PyString::new(self.py, text))
            .clone()
    }

    pub fn value(&mut self, value: &'a Value) -> Bound<'py, PyAny> {
        match value {
            Value::Text(text) => self.get(text).into_any(),
            Value::Number(number) => {
                let Ok(number) = number.into_pyobject(self.py);
                number.into_any()
            }
        }
    }

    pub fn labels(&mut self, labels: &'a Labels) -> PyResult<Bound<'py, PyDict>> {
        let result = PyDict::new(self.py);
        for (key, value) in labels.iter() {
            result.set_item(self.get(key), self.value(value))?;
        }
        Ok(result)
    }

    pub fn frame(&mut self, frame: &'a Frame) -> RawFrame<'py> {
        let binary = frame.binary.as_deref();
        let path = binary.map(|it| &*it.path).filter(|it| !it.is_empty());
        RawFrame {
            function: self.get(&frame.function),
            kind: self.get(frame.kind.name()),
            file: frame.file.as_deref().map(|it| self.get(it)),
            line: frame.line,
            inlined: frame.inlined,
            binary: path.map(|it| self.get(it)),
            build_id: binary.and_then(|it| Some(self.get(it.build_id.as_deref()?))),
            address: frame.address,
            binary_hash: binary.and_then(|it| Some(self.get(it.hash.as_deref()?))),
        }
    }
}

/// The fields of `beamprof.Frame`.
#[derive(IntoPyObject)]
pub struct RawFrame<'py> {
    function: Bound<'py, PyString>,
    kind: Bound<'py, PyString>,
    file: Option<Bound<'py, PyString>>,
    line: Option<u32>,
    inlined: bool,
    binary: Option<Bound<'py, PyString>>,
    build_id: Option<Bound<'py, PyString>>,
    address: Option<u64>,
    binary_hash: Option<Bound<'py, PyString>>,
}

/// The fields of `beamprof.Counters`.
#[derive(FromPyObject, IntoPyObject)]
pub struct RawCounters<'py> {
    samples: u64,
    lost: u64,
    truncated: u64,
    unknown: u64,
    folded: u64,
    failed: Bound<'py, PyMapping>,
}

impl<'py> RawCounters<'py> {
    pub fn new(py: Python<'py>, counters: &Counters) -> PyResult<Self> {
        let failed = counters.failed.iter().map(|it| (&**it.0, *it.1));
        Ok(Self {
            samples: counters.samples,
            lost: counters.lost,
            truncated: counters.truncated,
            unknown: counters.unknown,
            folded: counters.overflowed,
            failed: pyo3::types::IntoPyDict::into_py_dict(failed, py)?.into_mapping(),
        })
    }

    pub fn to_counters(&self) -> PyResult<Counters> {
        let failed: Vec<(String, u64)> = self.failed.items()?.extract()?;
        Ok(Counters {
            samples: self.samples,
            lost: self.lost,
            truncated: self.truncated,
            unknown: self.unknown,
            overflowed: self.folded,
            failed: (failed.into_iter().map(|it| (Arc::from(it.0), it.1))).collect(),
        })
    }
}

pub fn labels_from(mapping: &Bound<PyAny>) -> PyResult<Labels> {
    let text = |it: &Bound<PyAny>| Some(Text::new(it.cast::<PyString>().ok()?.to_string_lossy()));
    let pairs = mapping
        .cast::<PyMapping>()?
        .items()?
        .into_iter()
        .map(|pair| {
            let (key, value): (Bound<PyAny>, Bound<PyAny>) = pair.extract()?;
            let number = || value.extract().ok().map(Value::Number);
            match text(&key).zip(text(&value).map(Value::Text).or_else(number)) {
                Some(pair) => Ok(pair),
                None => Err(UsageError::new_err(format!(
                    "{} must be text or a whole number, not {}",
                    key.repr()?,
                    value.get_type().name()?
                ))),
            }
        });
    pairs.collect()
}
