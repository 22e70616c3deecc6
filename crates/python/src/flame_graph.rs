use std::collections::HashMap;

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, from_lines};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// `lines` are folded stacks with one count each, or two for a differential graph. `colors` has
/// red, green and blue by function.
#[pyfunction]
pub fn flame_graph_svg(
    py: Python,
    lines: Vec<String>,
    title: String,
    unit: String,
    colors: HashMap<String, (u8, u8, u8)>,
) -> PyResult<String> {
    py.detach(|| {
        let mut palette = PaletteMap::default();
        for (function, color) in colors {
            palette.insert(function, Color::from(color));
        }
        let mut options = Options::default();
        (options.title, options.count_name) = (title, unit);
        options.palette_map = Some(&mut palette);
        options.bgcolors = Some(BackgroundColor::Flat(Color::new(241, 242, 245)));
        let mut svg = Vec::new();
        from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(String::from_utf8_lossy(&svg).into_owned())
    })
}
