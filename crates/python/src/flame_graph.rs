use inferno::flamegraph::{Options, from_lines};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// `lines` are folded stacks with one count each, or two for a differential graph.
#[pyfunction]
pub fn flame_graph_svg(
    py: Python,
    lines: Vec<String>,
    title: String,
    unit: String,
) -> PyResult<String> {
    py.detach(|| {
        let mut options = Options::default();
        (options.title, options.count_name, options.deterministic) = (title, unit, true);
        let mut svg = Vec::new();
        from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(String::from_utf8_lossy(&svg).into_owned())
    })
}
