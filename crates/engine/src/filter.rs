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

    pub fn keeps(&self, labels: &Labels) -> bool {
        let names = [
            &labels.erlang_pid,
            &labels.name,
            &labels.label,
            &labels.initial_call,
        ];
        self.0.is_empty()
            || names
                .into_iter()
                .flatten()
                .any(|name| self.0.iter().any(|wanted| **wanted == **name))
    }
}
