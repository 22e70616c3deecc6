//! What the writers read.

use beamprof_profile::pprof::SavedTimes;
use beamprof_profile::{IndexSet, Labels, Profile, Row, activity};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use super::{RawFrame, Texts};

/// Tables with only the entries that rows use.
#[pyclass(frozen, module = "beamprof._native")]
pub struct Columns(pub Profile);

#[derive(IntoPyObject)]
struct RawLocations<'py> {
    frames: Bound<'py, PyList>,
    stacks: Bound<'py, PyList>,
}

#[derive(IntoPyObject)]
struct RawTimes {
    count: u64,
    first_ms: u64,
    checksum: u64,
    gaps: Vec<u8>,
    rows: Vec<u8>,
    weights: Vec<u8>,
}

#[pymethods]
impl Columns {
    fn frames<'py>(&self, py: Python<'py>) -> Vec<RawFrame<'py>> {
        let mut texts = Texts::new(py);
        let frames = self.0.stacks.frames().iter();
        frames.map(|it| texts.frame(it)).collect()
    }

    fn stacks<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        index_lists(py, self.0.stacks.stacks(), 0..self.0.stacks.frames().len())
    }

    /// The locations of the stacks are numbered from `first`.
    #[pyo3(signature = (*, first))]
    fn locations<'py>(&self, py: Python<'py>, first: usize) -> PyResult<RawLocations<'py>> {
        let locations = self.0.stacks.locations();
        let (frames, stacks) = (locations.frames.iter(), locations.stacks.iter());
        let numbers = first..first + locations.frames.len();
        Ok(RawLocations {
            frames: index_lists(py, frames.copied(), 0..self.0.stacks.frames().len())?,
            stacks: index_lists(py, stacks.map(AsRef::as_ref), numbers)?,
        })
    }

    fn label_sets<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        dicts(py, &self.0.label_sets)
    }

    fn resources<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        dicts(py, &self.0.resources)
    }

    fn row_stacks(&self) -> Vec<u32> {
        self.of_rows(|row| row.stack)
    }

    fn row_label_sets(&self) -> Vec<u32> {
        self.of_rows(|row| row.labels)
    }

    fn row_resources(&self) -> Vec<u32> {
        self.of_rows(|row| row.resource)
    }

    fn row_counts(&self) -> Vec<u64> {
        self.of_rows(|row| row.count)
    }

    fn row_activities<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyString>> {
        let mut texts = Texts::new(py);
        self.of_rows(|row| texts.get(activity(self.0.labels(row))))
    }

    fn row_times(&self) -> Vec<Vec<u64>> {
        self.of_rows(|row| row.times.iter().map(|it| it.time_ns).collect())
    }

    fn saved_times(&self, py: Python) -> RawTimes {
        let times = py.detach(|| SavedTimes::of(&self.0));
        RawTimes {
            count: times.count,
            first_ms: times.first_ms,
            checksum: times.checksum,
            gaps: times.gaps,
            rows: times.rows,
            weights: times.weights,
        }
    }
}

impl Columns {
    fn of_rows<'a, T>(&'a self, value: impl FnMut(&'a Row) -> T) -> Vec<T> {
        self.0.rows.iter().map(value).collect()
    }
}

fn dicts<'py>(py: Python<'py>, table: &IndexSet<Labels>) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let mut texts = Texts::new(py);
    table.iter().map(|it| texts.labels(it)).collect()
}

/// Each index becomes that one of `numbers`. The lists share their objects, of which there would
/// otherwise be millions.
fn index_lists<'a, 'py>(
    py: Python<'py>,
    lists: impl Iterator<Item = &'a [u32]>,
    numbers: std::ops::Range<usize>,
) -> PyResult<Bound<'py, PyList>> {
    let numbers = numbers.map(|it| it.into_pyobject(py));
    let Ok(numbers) = numbers.collect::<Result<Vec<_>, _>>();
    let lists = lists.map(|list| PyList::new(py, list.iter().map(|&it| &numbers[it as usize])));
    PyList::new(py, lists.collect::<PyResult<Vec<_>>>()?)
}
