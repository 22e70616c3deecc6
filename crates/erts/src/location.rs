//! A place in Erlang code.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// Each frame of each sample is hashed and compared, so both avoid reading text where they can.
#[derive(Clone, Debug, Eq)]
pub struct Location {
    pub function: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |a: &Arc<str>, b: &Arc<str>| Arc::ptr_eq(a, b) || a == b;
        let has_same_file = || match (&self.file, &other.file) {
            (Some(file), Some(other)) => is_same(file, other),
            (file, other) => file == other,
        };
        self.line == other.line && is_same(&self.function, &other.function) && has_same_file()
    }
}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.function, self.line).hash(state);
    }
}
