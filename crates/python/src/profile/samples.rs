//! Tables from a `beamprof.Profile` that a program made of its own samples.

use std::sync::Arc;

use beamprof_profile::{
    BinaryInfo, Frame, FrameKind, IndexSet, Labels, Mode, Moment, Profile, Row, Span, Stacks,
    Timeline, ValueType, intern,
};
use foldhash::HashMap;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::values::{RawCounters, labels_from};

#[derive(FromPyObject)]
pub struct GivenProfile<'py> {
    samples: Bound<'py, PyAny>,
    counters: RawCounters<'py>,
    start_ns: u64,
    duration_ns: u64,
    period_ns: u64,
    warnings: Vec<String>,
    mode: String,
    #[pyo3(attribute("_timeline"))]
    timeline: String,
}

#[derive(FromPyObject)]
struct GivenSample<'py> {
    stack: Bound<'py, PyAny>,
    labels: Bound<'py, PyAny>,
    count: u64,
    resource: Bound<'py, PyAny>,
    timestamps_ns: Vec<u64>,
}

#[derive(FromPyObject)]
struct GivenFrame {
    function: String,
    kind: String,
    file: Option<String>,
    line: Option<u32>,
    inlined: bool,
    binary: Option<String>,
    build_id: Option<String>,
    address: Option<u64>,
    binary_hash: Option<String>,
}

fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no {what} {name:?}"))
}

impl GivenFrame {
    fn into_frame(self) -> PyResult<Frame> {
        let binary = BinaryInfo {
            path: self.binary.unwrap_or_default(),
            build_id: self.build_id,
            hash: self.binary_hash,
        };
        Ok(Frame {
            kind: FrameKind::named(&self.kind).ok_or_else(|| unknown("kind", &self.kind))?,
            function: self.function.into(),
            file: self.file.map(Into::into),
            line: self.line,
            binary: binary.shared(),
            address: self.address,
            inlined: self.inlined,
        })
    }
}

/// Samples share their stacks, frames and labels, so each object is converted once. Holding it
/// keeps its address from going to another.
#[derive(Default)]
struct ByIdentity<'py>(HashMap<usize, (u32, Bound<'py, PyAny>)>);

impl<'py> ByIdentity<'py> {
    fn index(
        &mut self,
        object: &Bound<'py, PyAny>,
        convert: impl FnOnce() -> PyResult<u32>,
    ) -> PyResult<u32> {
        let address = object.as_ptr() as usize;
        if let Some(known) = self.0.get(&address) {
            return Ok(known.0);
        }
        let index = convert()?;
        self.0.insert(address, (index, object.clone()));
        Ok(index)
    }
}

#[derive(Default)]
struct LabelTable<'py> {
    known: ByIdentity<'py>,
    table: IndexSet<Labels>,
}

impl<'py> LabelTable<'py> {
    fn index(&mut self, mapping: &Bound<'py, PyAny>) -> PyResult<u32> {
        (self.known).index(mapping, || {
            Ok(intern(&mut self.table, &labels_from(mapping)?))
        })
    }
}

#[derive(Default)]
struct StackTable<'py> {
    known_stacks: ByIdentity<'py>,
    known_frames: ByIdentity<'py>,
    table: Stacks,
}

impl<'py> StackTable<'py> {
    fn index(&mut self, stack: &Bound<'py, PyAny>) -> PyResult<u32> {
        self.known_stacks.index(stack, || {
            let frames = stack.try_iter()?.map(|frame| {
                let frame = frame?;
                self.known_frames.index(&frame, || {
                    let given: GivenFrame = frame.extract()?;
                    Ok(self.table.add_frame(&given.into_frame()?))
                })
            });
            let frames: Vec<_> = frames.collect::<PyResult<_>>()?;
            Ok(self.table.add_stack(&frames))
        })
    }
}

impl GivenProfile<'_> {
    /// With one row for each sample, in their order.
    pub fn into_profile(self) -> PyResult<Profile> {
        let (mut resources, mut label_sets) = (LabelTable::default(), LabelTable::default());
        let mut stacks = StackTable::default();
        let rows = self.samples.try_iter()?.map(|sample| {
            let sample: GivenSample = sample?.extract()?;
            Ok(Row {
                resource: resources.index(&sample.resource)?,
                stack: stacks.index(&sample.stack)?,
                labels: label_sets.index(&sample.labels)?,
                count: sample.count,
                times: Moment::spread(sample.timestamps_ns, sample.count),
            })
        });
        let rows = rows.collect::<PyResult<_>>()?;
        let value_type = ValueType {
            mode: Mode::named(&self.mode).ok_or_else(|| unknown("mode", &self.mode))?,
            period: self.period_ns,
        };
        let timeline = Timeline::from_json(self.timeline.as_bytes());
        Ok(Profile {
            counters: self.counters.to_counters()?,
            warnings: self.warnings,
            resources: Arc::new(resources.table),
            label_sets: Arc::new(label_sets.table),
            stacks: Arc::new(stacks.table),
            rows,
            timeline: Arc::new(timeline.map_err(|it| PyValueError::new_err(it.to_string()))?),
            ..Profile::empty(value_type, Span::lasting(self.start_ns, self.duration_ns))
        })
    }
}
