//! The atoms under which a process keeps its initial call, label, ancestors and span.
//!
//! They have no fixed place in the atom table, and do not exist until some module has them.

use beamprof_process::{Memory, Pages};

use crate::atoms::AtomTable;

const KEYS: [&str; 6] = [
    "$initial_call",
    "$process_label",
    "$ancestors",
    "$__current_otel_ctx",
    "otel_tracer",
    "span_ctx",
];
/// The others lead to its span.
const KEYS_OF_IDENTITY: usize = 3;
/// A release that has the keys makes them early. One without is searched a piece at a time.
const ATOMS_PER_SEARCH: u32 = 4096;

#[derive(Default)]
pub struct DictionaryKeys {
    /// Atom terms, or 0.
    pub atoms: [u64; KEYS.len()],
    searched: u32,
    wants_spans: bool,
}

impl DictionaryKeys {
    pub fn with_spans() -> Self {
        Self {
            wants_spans: true,
            ..Self::default()
        }
    }

    fn wanted(&self) -> &'static [&'static str] {
        &KEYS[..if self.wants_spans {
            KEYS.len()
        } else {
            KEYS_OF_IDENTITY
        }]
    }

    fn lacks_one(&self) -> bool {
        self.atoms[..self.wanted().len()].contains(&0)
    }

    /// Looks at atoms that it has not seen yet. False once there are none, or no need.
    pub fn search(&mut self, memory: &dyn Memory, table: &AtomTable) -> bool {
        if !self.lacks_one() {
            return false;
        }
        let count = table.count(memory).unwrap_or(0);
        let end = count.min(self.searched.saturating_add(ATOMS_PER_SEARCH));
        let pages = Pages::new(memory);
        while self.searched < end && self.lacks_one() {
            let text = table.text(&pages, self.searched);
            // The newest atom is counted before it is filled in.
            if text.is_none() && self.searched + 1 == count {
                return false;
            }
            if let Some(key) = self
                .wanted()
                .iter()
                .position(|&key| text.as_deref() == Some(key))
            {
                self.atoms[key] = beamprof_unwind::term::atom(self.searched);
            }
            self.searched += 1;
        }
        self.searched < count
    }
}
