use std::sync::Arc;

use serde::Deserialize;

use crate::{FrameKind, IndexMap, Profile, marks};

/// What became of the samples. A sample can be both truncated and failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Counters {
    /// Samples in the profile.
    pub samples: u64,
    /// Samples that the kernel took but could not hand over.
    pub lost: u64,
    pub truncated: u64,
    /// Samples with a frame whose code was gone before it could be named.
    pub unknown: u64,
    /// Samples whose pid, names or stack there was no room for. Users know them as `folded`.
    #[serde(rename = "folded")]
    pub overflowed: u64,
    /// Samples with a stack that could not be finished, by the first reason.
    pub failed: IndexMap<Arc<str>, u64>,
}

impl Counters {
    pub(crate) fn add(&mut self, other: &Self) {
        add_to(&mut self.samples, other.samples);
        add_to(&mut self.lost, other.lost);
        add_to(&mut self.truncated, other.truncated);
        add_to(&mut self.unknown, other.unknown);
        add_to(&mut self.overflowed, other.overflowed);
        for (reason, &count) in other.failed.iter().filter(|it| *it.1 > 0) {
            add_to(self.failed.entry(reason.clone()).or_default(), count);
        }
    }
}

/// A file can claim any count.
pub(crate) fn add_to(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

#[derive(Clone, Copy, Default)]
struct StackMarks<'a> {
    is_truncated: bool,
    has_unknown: bool,
    has_overflowed: bool,
    failure: Option<&'a str>,
}

impl Profile {
    /// With counters that follow the marks on its samples. Whose the lost ones were is unknown, so
    /// they all stay.
    pub fn recounted(mut self) -> Self {
        let mut counters = Counters {
            lost: self.counters.lost,
            ..Counters::default()
        };
        let mut known = foldhash::HashMap::default();
        let mut failed = IndexMap::<&str, u64>::default();
        for row in &self.rows {
            let marks = *(known.entry(row.stack)).or_insert_with(|| self.marks_of(row.stack));
            let has_overflowed = marks.has_overflowed || self.labels(row).has_overflow_mark();
            let count_if = |holds| if holds { row.count } else { 0 };
            add_to(&mut counters.samples, row.count);
            add_to(&mut counters.truncated, count_if(marks.is_truncated));
            add_to(&mut counters.unknown, count_if(marks.has_unknown));
            add_to(&mut counters.overflowed, count_if(has_overflowed));
            if let Some(reason) = marks.failure {
                add_to(failed.entry(reason).or_default(), row.count);
            }
        }
        counters.failed = failed.into_iter().map(|it| (it.0.into(), it.1)).collect();
        self.counters = counters;
        self
    }

    fn marks_of(&self, stack: u32) -> StackMarks<'_> {
        let mut found = StackMarks::default();
        for frame in (self.stacks.frames_of(stack)).filter(|it| it.kind == FrameKind::Marker) {
            match &*frame.function {
                marks::TRUNCATED => found.is_truncated = true,
                marks::UNKNOWN => found.has_unknown = true,
                marks::OTHER_STACKS => found.has_overflowed = true,
                other => found.failure = found.failure.or(marks::reason_of_failure(other)),
            }
        }
        found
    }
}
