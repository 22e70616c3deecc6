use std::sync::Arc;

use beamprof_erts::Layout;
use beamprof_erts::census::Reading;
use beamprof_profile::Labels;

/// The Erlang processes that a recording is narrowed to. Without any, all samples are kept.
pub struct ProcessFilter(Vec<String>);

impl ProcessFilter {
    pub fn new(wanted: &[String]) -> Self {
        // A shell takes angle brackets for itself, and Elixir writes names and pids its own way.
        let spellings = wanted.iter().flat_map(|text| {
            let bare = ["#PID", "Elixir.", ":"]
                .iter()
                .find_map(|prefix| text.strip_prefix(prefix));
            [text.clone(), format!("<{text}>")]
                .into_iter()
                .chain(bare.map(str::to_owned))
        });
        Self(spellings.collect())
    }

    pub fn keeps_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keeps(&self, labels: &Labels) -> bool {
        self.keeps_all()
            || self.wants([&labels.erlang_pid])
            || self.wants([&labels.name, &labels.label, &labels.initial_call])
    }

    pub fn keeps_reading(&self, layout: &Layout, reading: &Reading) -> bool {
        let names = reading.names.as_deref();
        self.keeps_all()
            || names.is_some_and(|it| self.wants([&it.name, &it.label, &it.initial_call]))
            || self.0.contains(&layout.pid_text(reading.id))
    }

    /// Also true while its names are not known.
    pub fn may_keep(&self, layout: &Layout, reading: &Reading) -> bool {
        reading.names.is_none() || self.keeps_reading(layout, reading)
    }

    fn wants<const COUNT: usize>(&self, names: [&Option<Arc<str>>; COUNT]) -> bool {
        let mut names = names.into_iter().flatten();
        names.any(|name| self.0.iter().any(|wanted| **wanted == **name))
    }
}
