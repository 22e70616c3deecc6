use std::hash::Hash;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

/// Who a sample belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Labels {
    pub os_pid: u32,
    pub thread_name: Arc<str>,
    /// `<0.123.0>`
    pub erlang_pid: Option<Arc<str>>,
}

/// A distinct stack and labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// Indices into the frames, innermost first.
    pub stack: Box<[u32]>,
    pub labels: Labels,
}

/// Counts of samples, with each distinct frame stored once.
pub struct Aggregate<F> {
    frames: IndexSet<F>,
    counts: IndexMap<Entry, u64>,
}

impl<F> Default for Aggregate<F> {
    fn default() -> Self {
        Self {
            frames: IndexSet::new(),
            counts: IndexMap::new(),
        }
    }
}

impl<F: Hash + Eq> Aggregate<F> {
    pub fn add(&mut self, stack: impl IntoIterator<Item = F>, labels: Labels) {
        let stack = stack.into_iter().map(|frame| self.intern(frame)).collect();
        *self.counts.entry(Entry { stack, labels }).or_default() += 1;
    }

    fn intern(&mut self, frame: F) -> u32 {
        self.frames.insert_full(frame).0 as u32
    }

    pub fn frames(&self) -> impl Iterator<Item = &F> {
        self.frames.iter()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Entry, u64)> {
        self.counts.iter().map(|(entry, &count)| (entry, count))
    }

    /// Replaces each frame with any number of others. Stacks that become equal are merged.
    pub fn expand<G: Hash + Eq>(&self, mut expand: impl FnMut(&F) -> Vec<G>) -> Aggregate<G> {
        let mut result = Aggregate::default();
        let replacements: Vec<Vec<u32>> = (self.frames.iter())
            .map(|frame| {
                expand(frame)
                    .into_iter()
                    .map(|frame| result.intern(frame))
                    .collect()
            })
            .collect();
        for (entry, count) in self.entries() {
            let stack = entry
                .stack
                .iter()
                .flat_map(|&frame| &replacements[frame as usize])
                .copied()
                .collect();
            *result
                .counts
                .entry(Entry {
                    stack,
                    labels: entry.labels.clone(),
                })
                .or_default() += count;
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expanding_merges_equal_stacks_and_keeps_labels_apart() {
        let labels = |os_pid| Labels {
            os_pid,
            thread_name: "main".into(),
            erlang_pid: None,
        };
        let mut addresses = Aggregate::default();
        addresses.add([11, 20], labels(1));
        addresses.add([11, 20], labels(1));
        addresses.add([12, 20], labels(1));
        addresses.add([12, 20], labels(2));

        let names = addresses.expand(|address| {
            if *address < 20 {
                vec!["inlined", "leaf"]
            } else {
                vec!["root"]
            }
        });
        assert_eq!(
            names.frames().collect::<Vec<_>>(),
            [&"inlined", &"leaf", &"root"]
        );
        let entries: Vec<_> = names
            .entries()
            .map(|(it, count)| (&*it.stack, it.labels.os_pid, count))
            .collect();
        assert_eq!(entries, [(&[0, 1, 2][..], 1, 3), (&[0, 1, 2][..], 2, 1)]);
    }
}
