//! What Python asks of a profile's tables.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use beamprof_profile::{
    self as profile, FrameKind, Key, ProcessSum, Profile, Selection, Span, StackView, Timeline,
    pprof,
};
use pyo3::exceptions::{PyIndexError, PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};

use super::samples::GivenProfile;
use super::values::{RawCounters, labels_from};
use super::{Columns, Texts};
use crate::errors::{InputError, UsageError};

#[pyclass(frozen, module = "beamprof._native")]
pub struct Tables(pub Profile);

#[derive(IntoPyObject)]
struct RawFunctionSum<'py> {
    function: String,
    kind: &'static str,
    own: u64,
    total: u64,
    lines: Bound<'py, PyDict>,
}

#[derive(IntoPyObject)]
struct RawProcessSum {
    vm: String,
    pid: String,
    name: String,
    label: String,
    count: u64,
    rows: Vec<usize>,
}

impl From<ProcessSum> for RawProcessSum {
    fn from(sum: ProcessSum) -> Self {
        Self {
            vm: sum.vm.into(),
            pid: sum.pid.into(),
            name: sum.name.into(),
            label: sum.label.into(),
            count: sum.count,
            rows: sum.rows,
        }
    }
}

#[derive(IntoPyObject)]
struct RawGroupSum<'py> {
    vm: String,
    name: String,
    count: u64,
    activities: Bound<'py, PyDict>,
    members: Vec<RawProcessSum>,
}

#[pymethods]
impl Tables {
    /// The error gives the cause, and leaves it to the caller to name the file.
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        match py.detach(|| pprof::load(&path)) {
            Ok(profile) => Ok(Self(profile)),
            Err(pprof::Refusal::Unreadable(error)) => Err(match error.raw_os_error() {
                Some(code) => PyOSError::new_err((code, error.to_string())),
                None => InputError::new_err(error.to_string()),
            }),
            Err(refusal) => Err(InputError::new_err(refusal.to_string())),
        }
    }

    #[staticmethod]
    fn of_samples(profile: GivenProfile) -> PyResult<Self> {
        profile.into_profile().map(Self)
    }

    #[getter]
    fn mode(&self) -> &'static str {
        self.0.value_type.mode.name()
    }

    #[getter]
    fn unit(&self) -> &'static str {
        self.0.value_type.mode.unit()
    }

    #[getter]
    fn period(&self) -> u64 {
        self.0.value_type.period
    }

    #[getter]
    fn start_ns(&self) -> u64 {
        self.0.start_ns
    }

    #[getter]
    fn duration_ns(&self) -> u64 {
        self.0.duration_ns
    }

    #[getter]
    fn end_ns(&self) -> u64 {
        self.0.spans().last().map_or(0, |it| it.end_ns)
    }

    #[getter]
    fn has_gaps(&self) -> bool {
        self.0.spans().len() > 1
    }

    #[getter]
    fn total(&self) -> u64 {
        self.0.total()
    }

    #[getter]
    fn counters<'py>(&self, py: Python<'py>) -> PyResult<RawCounters<'py>> {
        RawCounters::new(py, &self.0.counters)
    }

    #[getter]
    fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    #[getter]
    fn timeline(&self) -> String {
        self.0.timeline.to_json()
    }

    #[getter]
    fn has_state(&self) -> bool {
        !(self.0.timeline.events.is_empty() && self.0.timeline.gauges.is_empty())
    }

    fn __len__(&self) -> usize {
        self.0.rows.len()
    }

    #[pyo3(signature = (
        *, process=None, activity=None, function=None, trace=None, has_erlang_frame=None,
        is_vms_own=None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn select(
        &self,
        py: Python,
        process: Option<Vec<String>>,
        activity: Option<Vec<String>>,
        function: Option<Vec<String>>,
        trace: Option<Vec<String>>,
        has_erlang_frame: Option<bool>,
        is_vms_own: Option<bool>,
    ) -> PyResult<Self> {
        let selection = Selection {
            processes: process.unwrap_or_default(),
            activities: activity.unwrap_or_default(),
            functions: function.unwrap_or_default(),
            traces: trace.unwrap_or_default(),
            has_erlang_frame,
            is_vms_own,
        };
        let selected = py.detach(|| self.0.select(&selection));
        (selected.map(Self)).map_err(|it| UsageError::new_err(it.to_string()))
    }

    fn has_state_of(&self, processes: Vec<String>) -> bool {
        self.0.has_state_of(&processes)
    }

    fn take(&self, rows: Vec<usize>) -> PyResult<Self> {
        (self.0.take(&rows).map(Self)).ok_or_else(|| PyIndexError::new_err("no such row"))
    }

    fn by_resource(&self) -> Vec<Self> {
        self.0.by_resource().into_iter().map(Self).collect()
    }

    fn between(&self, py: Python, since_ns: Option<u64>, until_ns: Option<u64>) -> Self {
        let window = Span {
            start_ns: since_ns.unwrap_or(0),
            end_ns: until_ns.unwrap_or(u64::MAX),
        };
        Self(py.detach(|| self.0.between(window)))
    }

    fn counts_by_time(&self, py: Python, step_ns: u64) -> BTreeMap<u64, u64> {
        py.detach(|| self.0.counts_by_time(step_ns))
    }

    fn with_timeline(&self, json: &str) -> PyResult<Self> {
        let timeline = Timeline::from_json(json.as_bytes());
        let timeline = timeline.map_err(|it| UsageError::new_err(it.to_string()))?;
        Ok(Self(Profile {
            timeline: Arc::new(timeline),
            ..self.0.clone()
        }))
    }

    fn all_resources<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let mut texts = Texts::new(py);
        let all = self.0.all_resources().into_iter();
        all.map(|it| texts.labels(it)).collect()
    }

    fn of_resources(&self, kept: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let kept: Vec<_> = kept.iter().map(labels_from).collect::<PyResult<_>>()?;
        Ok(Self(self.0.of_resources(&kept)))
    }

    fn summed(&self, py: Python) -> Self {
        Self(py.detach(|| self.0.summed()))
    }

    fn recounted(&self, py: Python) -> Self {
        Self(py.detach(|| self.0.clone().recounted()))
    }

    fn without_label(&self, py: Python, key: &str) -> Self {
        Self(py.detach(|| self.0.map_labels(|labels| labels.keeping(|it| it != key))))
    }

    fn replace_labels(&self, pairs: Vec<(Bound<PyAny>, Bound<PyAny>)>) -> PyResult<Self> {
        let pairs = (pairs.iter()).map(|(old, new)| Ok((labels_from(old)?, labels_from(new)?)));
        let new: std::collections::HashMap<_, _> = pairs.collect::<PyResult<_>>()?;
        Ok(Self(
            self.0.map_labels(|it| new.get(it).unwrap_or(it).clone()),
        ))
    }

    fn map_resources(&self, py: Python, change: &Bound<PyAny>) -> PyResult<Self> {
        let change = |old: &_| labels_from(&change.call1((Texts::new(py).labels(old)?,))?);
        self.0.map_resources(change).map(Self)
    }

    fn rename_functions(&self, py: Python, rename: &Bound<PyAny>) -> PyResult<Self> {
        let renamed = self.0.map_frames(|frame| {
            let mut result = frame.clone();
            if frame.kind != FrameKind::Beam {
                let name = rename.call1((Texts::new(py).frame(frame),))?;
                result.function = name.cast::<PyString>()?.to_str()?.into();
            }
            Ok(result)
        });
        renamed.map(Self)
    }

    #[pyo3(signature = (*, native=false, limit=None))]
    fn functions<'py>(
        &self,
        py: Python<'py>,
        native: bool,
        limit: Option<usize>,
    ) -> PyResult<Vec<RawFunctionSum<'py>>> {
        let view = match native {
            true => StackView::Native,
            false => StackView::Erlang,
        };
        let sums = py.detach(|| self.0.functions(view, limit.unwrap_or(usize::MAX)));
        let sums = sums.into_iter().map(|it| {
            Ok(RawFunctionSum {
                function: it.function.into(),
                kind: it.kind.name(),
                own: it.own,
                total: it.total,
                lines: it.lines.into_py_dict(py)?,
            })
        });
        sums.collect()
    }

    fn sum_by<'py>(&self, py: Python<'py>, key: &str) -> PyResult<Bound<'py, PyDict>> {
        let key = match key {
            "activity" => Key::Activity,
            "process" => Key::Process,
            "vm" => Key::Vm,
            label => Key::Label(label),
        };
        let sums = py.detach(|| self.0.sum_by(key));
        let mut texts = Texts::new(py);
        let sums =
            (sums.iter()).map(|(value, sum)| (value.as_ref().map(|it| texts.value(it)), sum));
        sums.into_py_dict(py)
    }

    fn groups<'py>(&self, py: Python<'py>) -> PyResult<Vec<RawGroupSum<'py>>> {
        let groups = py.detach(|| self.0.groups()).into_iter().map(|group| {
            let activities = group.activities.iter().map(|it| (&*it.0, it.1));
            Ok(RawGroupSum {
                vm: group.vm.into(),
                name: group.name.into(),
                count: group.count,
                activities: activities.into_py_dict(py)?,
                members: group.members.into_iter().map(Into::into).collect(),
            })
        });
        groups.collect()
    }

    fn processes(&self, py: Python) -> Vec<RawProcessSum> {
        let processes = py.detach(|| self.0.processes());
        processes.into_iter().map(Into::into).collect()
    }

    fn resources<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let mut texts = Texts::new(py);
        let used = self.0.used_resources().into_iter();
        used.map(|it| texts.labels(it)).collect()
    }

    fn builds(&self) -> HashSet<&str> {
        let binaries = (self.0.stacks.frames().iter()).filter_map(|it| it.binary.as_deref());
        (binaries.filter_map(|it| it.build_id.as_deref().or(it.hash.as_deref()))).collect()
    }

    #[pyo3(signature = (view="recorded"))]
    fn columns(&self, py: Python, view: &str) -> PyResult<Columns> {
        let view = match view {
            "recorded" => StackView::Recorded,
            "native" => StackView::Native,
            "erlang" => StackView::Erlang,
            other => return Err(PyValueError::new_err(other.to_owned())),
        };
        Ok(Columns(py.detach(|| self.0.viewed(view))))
    }
}

#[pyclass(module = "beamprof._native")]
pub struct Merger(profile::Merger);

#[pymethods]
impl Merger {
    #[new]
    #[pyo3(signature = (*, keeps_times=true))]
    fn new(keeps_times: bool) -> Self {
        Self(match keeps_times {
            true => profile::Merger::default(),
            false => profile::Merger::without_times(),
        })
    }

    fn add(&mut self, py: Python, tables: &Tables) -> PyResult<()> {
        (py.detach(|| self.0.add(&tables.0))).map_err(|it| UsageError::new_err(it.to_string()))
    }

    fn finish(&mut self, py: Python) -> PyResult<Tables> {
        let merged = py.detach(|| std::mem::take(&mut self.0).finish());
        let nothing = || UsageError::new_err("merge takes a list of one or more profiles");
        merged.map(Tables).ok_or_else(nothing)
    }
}
