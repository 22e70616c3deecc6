//! What the writers read.

use beamprof_profile::code::CodeTables;
use beamprof_profile::pprof::SavedTimes;
use beamprof_profile::{IndexSet, Labels, Profile, Row, activity};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use super::{RawFrame, Texts};

/// Tables with only the entries that rows use.
#[pyclass(frozen, module = "beamprof._native")]
pub struct Columns(pub Profile);

#[derive(IntoPyObject)]
struct RawCode<'a, 'py> {
    strings: Vec<&'a str>,
    mappings: Vec<RawMapping<'a>>,
    function_names: Vec<u32>,
    function_files: Vec<u32>,
    line_functions: Vec<u32>,
    line_numbers: Vec<u32>,
    location_mappings: Vec<u32>,
    location_addresses: Vec<u64>,
    location_line_counts: Vec<usize>,
    stacks: Bound<'py, PyList>,
    row_stacks: Vec<u32>,
}

#[derive(IntoPyObject)]
struct RawMapping<'a> {
    kind: &'static str,
    binary: Option<&'a str>,
    build_id: Option<&'a str>,
    binary_hash: Option<&'a str>,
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
        index_lists(py, self.0.stacks.stacks(), self.0.stacks.frames().len())
    }

    #[pyo3(signature = (*, has_markers))]
    fn code<'py>(&self, py: Python<'py>, has_markers: bool) -> PyResult<RawCode<'_, 'py>> {
        let code = py.detach(|| CodeTables::of(&self.0.stacks, has_markers));
        let mappings = code.mappings.iter().map(|mapping| RawMapping {
            kind: mapping.kind.name(),
            binary: mapping.binary.map(|it| &*it.path),
            build_id: mapping.binary.and_then(|it| it.build_id.as_deref()),
            binary_hash: mapping.binary.and_then(|it| it.hash.as_deref()),
        });
        let locations = || code.locations.iter();
        let lines = || locations().flat_map(|it| &it.lines);
        let stacks = code.stacks.iter().map(AsRef::as_ref);
        Ok(RawCode {
            strings: code.strings.iter().copied().collect(),
            mappings: mappings.collect(),
            function_names: code.functions.iter().map(|it| it.name).collect(),
            function_files: code.functions.iter().map(|it| it.file).collect(),
            line_functions: lines().map(|it| it.function).collect(),
            line_numbers: lines().map(|it| it.line).collect(),
            location_mappings: locations().map(|it| it.mapping).collect(),
            location_addresses: locations().map(|it| it.address).collect(),
            location_line_counts: locations().map(|it| it.lines.len()).collect(),
            stacks: index_lists(py, stacks, code.locations.len() + 1)?,
            row_stacks: self.of_rows(|row| code.given_stacks[row.stack as usize]),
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

/// The lists share the objects for their indices, of which there would otherwise be millions.
fn index_lists<'a, 'py>(
    py: Python<'py>,
    lists: impl Iterator<Item = &'a [u32]>,
    entries: usize,
) -> PyResult<Bound<'py, PyList>> {
    let numbers = (0..entries).map(|it| it.into_pyobject(py));
    let Ok(numbers) = numbers.collect::<Result<Vec<_>, _>>();
    let lists = lists.map(|list| PyList::new(py, list.iter().map(|&it| &numbers[it as usize])));
    PyList::new(py, lists.collect::<PyResult<Vec<_>>>()?)
}
