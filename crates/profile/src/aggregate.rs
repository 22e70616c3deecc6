use std::hash::Hash;

use foldhash::fast::RandomState;

use crate::Labels;

type IndexMap<K, V> = indexmap::IndexMap<K, V, RandomState>;
type IndexSet<T> = indexmap::IndexSet<T, RandomState>;

/// How much an [`Aggregate`] holds.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub frames: usize,
    /// The lengths of all distinct stacks, added up.
    pub stack_slots: usize,
    pub label_sets: usize,
    /// Distinct pairs of a stack and labels.
    pub entries: usize,
    /// Samples whose time is kept.
    pub times: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frames: 100_000,
            stack_slots: 4_000_000,
            label_sets: 50_000,
            entries: 250_000,
            times: 500_000,
        }
    }
}

/// The percentage of each limit that whole samples can use. The rest is kept for folded ones.
const SHARE_FOR_WHOLE: usize = 80;
const SHARE_WITHOUT_PID: usize = 95;

/// Counts of samples, with each distinct frame, stack and set of labels stored once.
#[derive(Clone)]
pub struct Aggregate<F> {
    frames: IndexSet<F>,
    /// Indices into `frames`, innermost first.
    stacks: IndexSet<Box<[u32]>>,
    stack_slots: usize,
    label_sets: IndexSet<Labels>,
    counts: IndexMap<(u32, u32), u64>,
    /// An index into `counts`, and when that sample was taken.
    times: Vec<(u32, u64)>,
}

impl<F> Default for Aggregate<F> {
    fn default() -> Self {
        let (frames, stacks, label_sets, counts, times) = Default::default();
        Self {
            frames,
            stacks,
            stack_slots: 0,
            label_sets,
            counts,
            times,
        }
    }
}

impl<F: Hash + Eq + Clone> Aggregate<F> {
    /// Counts a sample. Past the limits it gives up the pid, then the process's names or the stack
    /// (for the frame `other`), and then both. False if it gave up anything.
    pub fn add(
        &mut self,
        stack: &[F],
        labels: &Labels,
        time: u64,
        other: F,
        limits: &Limits,
    ) -> bool {
        self.add_times(stack, labels, (time, 1), other, limits)
    }

    /// Like [`Self::add`], for a sample that counts once or more.
    pub fn add_times(
        &mut self,
        stack: &[F],
        labels: &Labels,
        (time, count): (u64, u64),
        other: F,
        limits: &Limits,
    ) -> bool {
        let (entry, is_whole) = self.count_somewhere(stack, labels, other, limits);
        self.counts[entry] += count - 1;
        let kept = (count as usize).min(limits.times.saturating_sub(self.times.len()));
        (self.times).extend(std::iter::repeat_n((entry as u32, time), kept));
        is_whole
    }

    fn count_somewhere(
        &mut self,
        stack: &[F],
        labels: &Labels,
        other: F,
        limits: &Limits,
    ) -> (usize, bool) {
        if let Some(entry) = self.count_within(stack, labels, limits, SHARE_FOR_WHOLE) {
            return (entry, true);
        }
        let without_pid = labels.without_pid();
        if let Some(entry) = self.count_within(stack, &without_pid, limits, SHARE_WITHOUT_PID) {
            return (entry, without_pid == *labels);
        }
        let (other, fewest) = ([other], labels.fewest());
        let entry = self
            .count_within(stack, &fewest, limits, SHARE_WITHOUT_PID)
            .or_else(|| self.count_within(&other, &without_pid, limits, 100))
            // There are only as many of these as VMs times activities.
            .unwrap_or_else(|| self.count(&other, &[None], &fewest));
        (entry, false)
    }

    fn count_within(
        &mut self,
        stack: &[F],
        labels: &Labels,
        limits: &Limits,
        percent: usize,
    ) -> Option<usize> {
        let known: Vec<_> = (stack.iter())
            .map(|frame| Some(self.frames.get_index_of(frame)? as u32))
            .collect();
        let frames: Option<Box<[u32]>> = (!known.contains(&None))
            .then(|| known.iter().map(|it| it.unwrap_or_default()).collect());
        let stack_index = frames
            .as_ref()
            .and_then(|frames| self.stacks.get_index_of(frames));
        let labels_index = self.label_sets.get_index_of(labels);
        let key = stack_index
            .zip(labels_index)
            .map(|(stack, labels)| (stack as u32, labels as u32));
        if let Some((entry, _, count)) = key.and_then(|key| self.counts.get_full_mut(&key)) {
            *count += 1;
            return Some(entry);
        }

        let has_room = |used: usize, limit: usize| 100 * used < percent * limit;
        let fits = has_room(self.counts.len(), limits.entries)
            && (labels_index.is_some()
                || has_room(self.label_sets.len(), limits.label_sets)
                || *labels == labels.fewest())
            && (stack_index.is_some() || has_room(self.stack_slots, limits.stack_slots))
            && (frames.is_some() || has_room(self.frames.len(), limits.frames));
        fits.then(|| self.count(stack, &known, labels))
    }

    /// `known` has the index of each frame that is stored already.
    fn count(&mut self, stack: &[F], known: &[Option<u32>], labels: &Labels) -> usize {
        let stack = (stack.iter().zip(known))
            .map(|(frame, index)| index.unwrap_or_else(|| self.intern(frame.clone())))
            .collect();
        let labels_index = (self.label_sets.get_index_of(labels))
            .unwrap_or_else(|| self.label_sets.insert_full(labels.clone()).0);
        let key = (self.intern_stack(stack), labels_index as u32);
        self.add_to_entry(key, 1)
    }

    fn add_to_entry(&mut self, key: (u32, u32), count: u64) -> usize {
        let entry = self.counts.entry(key);
        let index = entry.index();
        *entry.or_default() += count;
        index
    }

    fn intern(&mut self, frame: F) -> u32 {
        self.frames.insert_full(frame).0 as u32
    }

    fn intern_stack(&mut self, stack: Box<[u32]>) -> u32 {
        let length = stack.len();
        let (index, is_new) = self.stacks.insert_full(stack);
        self.stack_slots += if is_new { length } else { 0 };
        index as u32
    }

    pub fn frames(&self) -> impl Iterator<Item = &F> {
        self.frames.iter()
    }

    /// Each is indices into [`Self::frames`], innermost first.
    pub fn stacks(&self) -> impl Iterator<Item = &[u32]> {
        self.stacks.iter().map(AsRef::as_ref)
    }

    pub fn label_sets(&self) -> impl Iterator<Item = &Labels> {
        self.label_sets.iter()
    }

    /// An index into [`Self::stacks`], one into [`Self::label_sets`], and the count.
    pub fn entries(&self) -> impl Iterator<Item = (u32, u32, u64)> {
        self.counts
            .iter()
            .map(|(&(stack, labels), &count)| (stack, labels, count))
    }

    /// The times of each of [`Self::entries`], as far as they were kept.
    pub fn times(&self) -> Vec<Vec<u64>> {
        let mut times = vec![Vec::new(); self.counts.len()];
        for &(entry, time) in &self.times {
            times[entry as usize].push(time);
        }
        times.iter_mut().for_each(|it| it.sort_unstable());
        times
    }

    /// Replaces each frame with any number of others. Stacks that become equal are merged.
    pub fn expand<G: Hash + Eq + Clone>(
        &self,
        mut expand: impl FnMut(&F) -> Vec<G>,
    ) -> Aggregate<G> {
        let mut result = Aggregate {
            label_sets: self.label_sets.clone(),
            ..Aggregate::default()
        };
        let frames: Vec<Vec<u32>> = (self.frames.iter())
            .map(|frame| {
                expand(frame)
                    .into_iter()
                    .map(|frame| result.intern(frame))
                    .collect()
            })
            .collect();
        let stacks: Vec<u32> = (self.stacks())
            .map(|stack| {
                result.intern_stack(
                    stack
                        .iter()
                        .flat_map(|&it| &frames[it as usize])
                        .copied()
                        .collect(),
                )
            })
            .collect();
        let entries: Vec<usize> = (self.entries())
            .map(|(stack, labels, count)| {
                result.add_to_entry((stacks[stack as usize], labels), count)
            })
            .collect();
        let times = self.times.iter();
        result
            .times
            .extend(times.map(|&(entry, time)| (entries[entry as usize] as u32, time)));
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labels::OTHER;

    const OTHER_STACK: u32 = u32::MAX;

    fn labels(pid: u32, name: u32) -> Labels {
        Labels {
            vm: 0,
            os_pid: 1,
            thread_name: Some("scheduler".into()),
            activity: Some(["gc", "erlang"][pid as usize % 2]),
            status: None,
            erlang_pid: Some(pid.to_string().into()),
            name: Some(name.to_string().into()),
            label: None,
            initial_call: Some("worker:run/0".into()),
        }
    }

    fn total(samples: &Aggregate<u32>, keep: impl Fn(&[u32], &Labels) -> bool) -> u64 {
        let kept = samples.entries().filter(|&(stack, labels, _)| {
            let stack: Vec<_> = samples.stacks[stack as usize]
                .iter()
                .map(|&it| samples.frames[it as usize])
                .collect();
            keep(&stack, &samples.label_sets[labels as usize])
        });
        kept.map(|(_, _, count)| count).sum()
    }

    #[test]
    fn expanding_merges_equal_stacks_and_keeps_labels_apart() {
        let mut addresses = Aggregate::default();
        for (leaf, pid, time) in [(11, 1, 5), (11, 1, 8), (12, 1, 6), (12, 2, 7)] {
            assert!(addresses.add(
                &[leaf, 20],
                &labels(pid, 0),
                time,
                OTHER_STACK,
                &Limits::default()
            ));
        }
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
        assert_eq!(names.stacks().collect::<Vec<_>>(), [[0, 1, 2]]);
        assert_eq!(names.entries().collect::<Vec<_>>(), [(0, 0, 3), (0, 1, 1)]);
        assert_eq!(names.times(), [vec![5, 6, 8], vec![7]]);
    }

    const SMALL: Limits = Limits {
        frames: 100,
        stack_slots: 400,
        label_sets: 100,
        entries: 300,
        times: 1000,
    };

    #[test]
    fn too_many_pids_cost_only_the_pids() {
        let mut samples = Aggregate::default();
        let whole = (0..10_000)
            .filter(|&pid| samples.add(&[pid % 5, 9], &labels(pid, 0), 0, OTHER_STACK, &SMALL))
            .count();
        assert_eq!(whole, 80);
        assert_eq!(
            total(&samples, |_, it| it.erlang_pid.as_deref() == Some(OTHER)),
            10_000 - 80
        );
        assert_eq!(
            total(&samples, |stack, it| stack == [3, 9]
                && it.name.as_deref() == Some("0")),
            2000
        );
    }

    #[test]
    fn memory_is_bounded_and_totals_are_exact_whatever_varies() {
        for varies in 1..16 {
            let mut samples = Aggregate::default();
            for round in 0..10_000 {
                let value = |bit: u32, fixed| if varies & bit == 0 { fixed } else { round };
                let stack = [
                    value(1, 0),
                    value(2, 0) % 7,
                    value(2, 0) % 11,
                    value(2, 0) % 13,
                ];
                samples.add(
                    &stack,
                    &labels(value(4, round % 2), value(8, 0)),
                    round.into(),
                    OTHER_STACK,
                    &SMALL,
                );
            }
            assert!(
                samples.frames.len() <= SMALL.frames && samples.stack_slots <= SMALL.stack_slots
            );
            assert!(
                samples.label_sets.len() <= SMALL.label_sets + 2
                    && samples.counts.len() <= SMALL.entries + 2
            );
            assert_eq!(samples.times().concat().len(), SMALL.times);
            assert_eq!(total(&samples, |_, _| true), 10_000);
            assert_eq!(total(&samples, |_, it| it.activity == Some("gc")), 5000);
            assert_eq!(
                total(&samples, |stack, _| stack == [OTHER_STACK]) > 0,
                varies & 3 != 0
            );
        }
    }
}
