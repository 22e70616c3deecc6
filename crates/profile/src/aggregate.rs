//! The samples of a recording, in bounded memory.

use std::hash::Hash;
use std::sync::Arc;

use crate::labels::{
    ACTIVITY, APPLICATION, INITIAL_CALL, LABEL, OS_PID, OTHER, PID, SPAN_ID, STATUS, SUPERVISOR,
    THREAD, TRACE_ID, WAITING_FOR,
};
use crate::rows::{self, RowSums};
use crate::times::MAX_TIMES;
use crate::{Frame, IndexSet, Labels, Moment, Profile, Span, Stacks, ValueType, intern};

/// How much an [`Aggregate`] holds.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub frames: usize,
    /// The lengths of all distinct stacks, added up.
    pub stack_slots: usize,
    pub label_sets: usize,
    pub rows: usize,
    /// Rows with the ids of a span. They and their labels count towards no other limit.
    pub rows_with_ids: usize,
    /// Past it, times are thinned.
    pub times: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frames: 100_000,
            stack_slots: 4_000_000,
            label_sets: 50_000,
            rows: 250_000,
            rows_with_ids: 50_000,
            times: MAX_TIMES,
        }
    }
}

/// The percentage of each limit that whole samples can use. The rest is kept for the overflow.
const SHARE_FOR_WHOLE: usize = 80;
const SHARE_WITHOUT_PID: usize = 95;

/// A profile's tables while samples come in. `F` is a frame that may have no name yet.
#[derive(Clone)]
pub struct Aggregate<F> {
    limits: Limits,
    /// Stands for a stack that there was no room for.
    other: F,
    vms: IndexSet<u32>,
    label_sets: IndexSet<Labels>,
    stacks: Stacks<F>,
    rows: RowSums,
    total: u64,
    rows_with_ids: usize,
    label_sets_with_ids: usize,
    without_their_ids: u64,
}

impl<F: Hash + Eq + Clone> Aggregate<F> {
    pub fn new(limits: Limits, other: F) -> Self {
        Self {
            limits,
            other,
            vms: IndexSet::default(),
            label_sets: IndexSet::default(),
            stacks: Stacks::default(),
            rows: RowSums::new(limits.times),
            total: 0,
            rows_with_ids: 0,
            label_sets_with_ids: 0,
            without_their_ids: 0,
        }
    }

    /// Counts a sample `count` times. Past the limits it gives up the pid, then the process's other
    /// labels or the stack, and then both.
    pub fn add(&mut self, vm: u32, stack: &[F], labels: &Labels, time_ns: u64, count: u64) {
        let vm = intern(&mut self.vms, &vm);
        let stripped =
            (labels.has(TRACE_ID)).then(|| labels.keeping(|it| ![TRACE_ID, SPAN_ID].contains(&it)));
        let plain = stripped.as_ref().unwrap_or(labels);
        let whole = self.key_within(vm, stack, plain, SHARE_FOR_WHOLE);
        let mut key = whole.unwrap_or_else(|| self.key_for_overflow(vm, stack, plain));
        if stripped.is_some() {
            match whole.and_then(|it| self.key_with_ids(it, labels)) {
                Some(with_ids) => key = with_ids,
                None => self.without_their_ids += count,
            }
        }
        let moments = std::iter::repeat_n(Moment { time_ns, count: 1 }, count as usize);
        self.rows.add(key, count, moments);
        self.total += count;
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// How many samples had the ids of a span, for which there was no room.
    pub fn without_their_ids(&self) -> u64 {
        self.without_their_ids
    }

    pub fn frames(&self) -> impl Iterator<Item = &F> {
        self.stacks.frames().iter()
    }

    /// The times that were given count from the start of `span`. `name` gives a frame with those
    /// that were inlined into it, and `resource` the attributes of a VM.
    pub fn to_profile(
        &self,
        value_type: ValueType,
        span: Span,
        name: impl FnMut(&F) -> Vec<Frame>,
        resource: impl Fn(u32) -> Labels,
    ) -> Profile {
        let (stacks, new_stacks) = self.stacks.expand(self.frames().map(name));
        let mut resources = IndexSet::default();
        let new_resources: Vec<_> = (self.vms.iter())
            .map(|&vm| intern(&mut resources, &resource(vm)))
            .collect();
        let mut rows = rows::regrouped(self.rows.rows(), |row| {
            let resource = new_resources[row.resource as usize];
            [resource, new_stacks[row.stack as usize], row.labels]
        });
        let last = span.duration_ns().saturating_sub(1);
        for moment in rows.iter_mut().flat_map(|it| &mut it.times) {
            moment.time_ns = span.start_ns + moment.time_ns.min(last);
        }
        let profile = Profile {
            resources: Arc::new(resources),
            label_sets: Arc::new(self.label_sets.clone()),
            stacks: Arc::new(stacks),
            rows,
            ..Profile::empty(value_type, span)
        };
        profile.recounted()
    }

    fn key_with_ids(&mut self, [vm, stack, _]: [u32; 3], labels: &Labels) -> Option<[u32; 3]> {
        let known = (self.label_sets.get_index_of(labels)).map(|it| [vm, stack, it as u32]);
        if known.is_some_and(|it| self.rows.has(it)) {
            return known;
        }
        (self.rows_with_ids < self.limits.rows_with_ids).then(|| {
            self.rows_with_ids += 1;
            self.label_sets_with_ids += usize::from(known.is_none());
            [vm, stack, intern(&mut self.label_sets, labels)]
        })
    }

    fn key_for_overflow(&mut self, vm: u32, stack: &[F], labels: &Labels) -> [u32; 3] {
        let (without_pid, fewest) = (without_pid(labels), fewest(labels));
        let other = [self.other.clone()];
        self.key_within(vm, stack, &without_pid, SHARE_WITHOUT_PID)
            .or_else(|| self.key_within(vm, stack, &fewest, SHARE_WITHOUT_PID))
            .or_else(|| self.key_within(vm, &other, &without_pid, 100))
            // There are only as many of these as VMs times activities times applications.
            .unwrap_or_else(|| self.key(vm, &other, &[None], &fewest))
    }

    /// `None` if the sample needs new room, and `percent` of that is used up.
    fn key_within(
        &mut self,
        vm: u32,
        stack: &[F],
        labels: &Labels,
        percent: usize,
    ) -> Option<[u32; 3]> {
        let known: Vec<_> = (stack.iter())
            .map(|frame| Some(self.stacks.frames().get_index_of(frame)? as u32))
            .collect();
        let frames: Option<Vec<u32>> = known.iter().copied().collect();
        let stack_index = frames.as_ref().and_then(|it| self.stacks.find(it));
        let labels_index = self.label_sets.get_index_of(labels);
        let key = (stack_index.zip(labels_index)).map(|(stack, labels)| [vm, stack, labels as u32]);
        if key.is_some_and(|it| self.rows.has(it)) {
            return key;
        }

        let limits = &self.limits;
        let has_room = |used: usize, limit: usize| 100 * used < percent * limit;
        let fits = has_room(self.rows.rows().len() - self.rows_with_ids, limits.rows)
            && (labels_index.is_some()
                || has_room(
                    self.label_sets.len() - self.label_sets_with_ids,
                    limits.label_sets,
                )
                || *labels == fewest(labels))
            && (stack_index.is_some() || has_room(self.stacks.slots(), limits.stack_slots))
            && (frames.is_some() || has_room(self.stacks.frames().len(), limits.frames));
        fits.then(|| self.key(vm, stack, &known, labels))
    }

    /// `known` has the index of each frame that is stored already.
    fn key(&mut self, vm: u32, stack: &[F], known: &[Option<u32>], labels: &Labels) -> [u32; 3] {
        let frames: Vec<_> = (stack.iter().zip(known))
            .map(|(frame, index)| index.unwrap_or_else(|| self.stacks.add_frame(frame)))
            .collect();
        let stack = self.stacks.add_stack(&frames);
        [vm, stack, intern(&mut self.label_sets, labels)]
    }
}

/// A process's label often holds a request's id, and varies as much as its pid.
fn without_pid(labels: &Labels) -> Labels {
    let other_if_set = |key| labels.has(key).then_some(OTHER);
    (labels.clone())
        .with_optional(PID, other_if_set(PID))
        .with_optional(LABEL, other_if_set(LABEL))
        .with_optional(WAITING_FOR, other_if_set(WAITING_FOR))
}

fn fewest(labels: &Labels) -> Labels {
    let other_if_set = |key| labels.has(key).then_some(OTHER);
    labels
        .keeping(|key| [OS_PID, ACTIVITY, STATUS, APPLICATION].contains(&key))
        .with_optional(SUPERVISOR, other_if_set(SUPERVISOR))
        .with_optional(THREAD, other_if_set(THREAD))
        .with_optional(PID, other_if_set(PID))
        .with_optional(INITIAL_CALL, other_if_set(PID))
}

#[cfg(test)]
mod tests {
    use std::hash::BuildHasher;

    use foldhash::quality::FixedState;

    use super::*;
    use crate::labels::NAME;
    use crate::{FrameKind, Mode, marks};

    const OTHER_STACK: u32 = u32::MAX;
    const CPU: ValueType = ValueType {
        mode: Mode::Cpu,
        period: 1,
    };
    const SMALL: Limits = Limits {
        frames: 100,
        stack_slots: 400,
        label_sets: 100,
        rows: 300,
        rows_with_ids: 500,
        times: 1000,
    };

    fn labels(pid: u32, name: u32) -> Labels {
        Labels::default()
            .with(THREAD, "scheduler")
            .with(ACTIVITY, ["gc", "erlang"][pid as usize % 2])
            .with(PID, pid.to_string())
            .with(NAME, name.to_string())
            .with("a.label.that.no.rule.knows", name.to_string())
            .with(INITIAL_CALL, "worker:run/0")
    }

    #[test]
    fn ids_have_room_of_their_own_and_crowd_nothing_out() {
        let mut samples = Aggregate::new(SMALL, OTHER_STACK);
        for trace in 0..2000 {
            let with_ids = labels(1, 1)
                .with(TRACE_ID, trace.to_string())
                .with(SPAN_ID, "1");
            samples.add(0, &[1], &with_ids, 0, 1);
        }
        (2..50).for_each(|pid| samples.add(0, &[pid], &labels(pid, pid), 0, 1));

        let profile = profile(&samples);
        let traces = profile.sum_by(crate::Key::Label(TRACE_ID));
        assert_eq!((traces.len(), &traces[0]), (501, &(None, 1548)));
        assert_eq!(samples.without_their_ids(), 1500);
        assert!(!profile.label_sets.iter().any(Labels::has_overflow_mark));
    }

    fn profile(samples: &Aggregate<u32>) -> Profile {
        let name = |&frame: &u32| match frame {
            OTHER_STACK => vec![Frame::named(FrameKind::Marker, marks::OTHER_STACKS)],
            _ => vec![Frame::named(FrameKind::Beam, frame.to_string())],
        };
        samples.to_profile(CPU, Span::lasting(0, u64::MAX), name, |_| Labels::default())
    }

    fn total(profile: &Profile, keep: impl Fn(&[&str], &Labels) -> bool) -> u64 {
        let kept = profile.rows.iter().filter(|row| {
            let frames = profile.stacks.frames_of(row.stack);
            let stack: Vec<_> = frames.map(|it| &*it.function).collect();
            keep(&stack, profile.labels(row))
        });
        kept.map(|row| row.count).sum()
    }

    #[test]
    fn naming_merges_equal_stacks_and_keeps_labels_apart() {
        let mut addresses = Aggregate::new(Limits::default(), OTHER_STACK);
        for (leaf, pid, time) in [(11, 1, 5), (11, 1, 8), (12, 1, 6), (12, 2, 7)] {
            addresses.add(0, &[leaf, 20], &labels(pid, 0), time, 1);
        }
        let name = |&address: &u32| {
            let names = if address < 20 { "inlined leaf" } else { "root" };
            let frames = names.split(' ');
            (frames.map(|it| Frame::named(FrameKind::Native, it))).collect()
        };
        let named = addresses.to_profile(CPU, Span::lasting(100, 8), name, |_| Labels::default());
        let functions = named.stacks.frames().iter().map(|it| &*it.function);
        assert_eq!(functions.collect::<Vec<_>>(), ["inlined", "leaf", "root"]);
        assert_eq!(named.stacks.stacks().collect::<Vec<_>>(), [[0, 1, 2]]);
        let rows = named.rows.iter().map(|row| {
            let times = row.times.iter().map(|it| it.time_ns);
            (row.labels, row.count, times.collect::<Vec<_>>())
        });
        let expected = [(0, 3, vec![105, 106, 107]), (1, 1, vec![107])];
        assert_eq!(rows.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn too_many_pids_cost_only_the_pids() {
        let mut samples = Aggregate::new(SMALL, OTHER_STACK);
        (0..10_000).for_each(|pid| samples.add(0, &[pid % 5, 9], &labels(pid, 0), 0, 1));
        let profile = profile(&samples);
        assert_eq!(profile.counters.overflowed, 10_000 - 80);
        assert_eq!(
            total(&profile, |_, it| it.text(PID) == Some(OTHER)),
            10_000 - 80
        );
        let is_chosen = |stack: &[&str], it: &Labels| stack == ["3", "9"] && it.has(NAME);
        assert_eq!(total(&profile, is_chosen), 2000);
    }

    #[test]
    fn memory_is_bounded_and_totals_are_exact_whatever_varies() {
        for varies in 1..16 {
            let mut samples = Aggregate::new(SMALL, OTHER_STACK);
            for round in 0..10_000 {
                let value = |bit: u32, fixed| if varies & bit == 0 { fixed } else { round };
                let inner = value(2, 0);
                let stack = [value(1, 0), inner % 7, inner % 11, inner % 13];
                let labels = labels(value(4, round % 2), value(8, 0));
                samples.add(0, &stack, &labels, round.into(), 1);
            }
            assert!(samples.stacks.frames().len() <= SMALL.frames);
            assert!(samples.stacks.slots() <= SMALL.stack_slots);
            assert!(samples.label_sets.len() <= SMALL.label_sets + 2);
            assert!(samples.rows.rows().len() <= SMALL.rows + 2);
            let profile = profile(&samples);
            let moments = || profile.rows.iter().flat_map(|it| &it.times);
            assert!(moments().count() <= SMALL.times);
            assert_eq!(moments().map(|it| it.count).sum::<u64>(), 10_000);
            assert_eq!(profile.total(), 10_000);
            assert_eq!(
                total(&profile, |_, it| it.text(ACTIVITY) == Some("gc")),
                5000
            );
            let without_stack = total(&profile, |stack, _| stack == [marks::OTHER_STACKS]);
            assert_eq!(without_stack > 0, varies & 3 != 0);
        }
    }

    #[test]
    fn thinning_favours_no_part_of_a_recording() {
        let limits = Limits {
            times: 20_000,
            ..Limits::default()
        };
        let mut samples = Aggregate::new(limits, OTHER_STACK);
        // One hot stack, and many that are each seen a few times.
        for time in 0..200_000_u32 {
            let lot = FixedState::with_seed(1).hash_one(time) as u32;
            let frame = if time % 4 > 0 { 0 } else { lot % 8000 };
            samples.add(0, &[frame], &labels(0, 0), time.into(), 1);
        }
        let (mut kept, mut counted) = ([0; 10], [0; 10]);
        for moment in profile(&samples).rows.iter().flat_map(|it| &it.times) {
            kept[moment.time_ns as usize / 20_000] += 1;
            counted[moment.time_ns as usize / 20_000] += moment.count;
        }
        let mean = kept.iter().sum::<u64>() / 10;
        assert!((1000..=2000).contains(&mean));
        assert!(
            kept.iter().all(|it| it.abs_diff(mean) < mean / 10),
            "{kept:?}"
        );
        assert!(
            counted.iter().all(|it| it.abs_diff(20_000) < 1000),
            "{counted:?}"
        );
    }
}
