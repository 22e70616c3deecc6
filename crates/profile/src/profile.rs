//! The tables of one profile.

use std::sync::Arc;

use crate::stacks::Memo;
use crate::{Counters, IndexSet, Labels, Row, Span, Stacks, Timeline, ValueType, intern};

/// The shared tables can have entries that no row uses.
#[derive(Clone, Debug)]
pub struct Profile {
    pub value_type: ValueType,
    /// Since the Unix epoch.
    pub start_ns: u64,
    /// Without its gaps.
    pub duration_ns: u64,
    pub counters: Counters,
    /// What the user should know about it, such as a VM that was left out.
    pub warnings: Vec<String>,
    /// The attributes of each VM.
    pub resources: Arc<IndexSet<Labels>>,
    pub label_sets: Arc<IndexSet<Labels>>,
    pub stacks: Arc<Stacks>,
    pub rows: Vec<Row>,
    pub timeline: Arc<Timeline>,
}

impl Profile {
    pub fn empty(value_type: ValueType, span: Span) -> Self {
        Self {
            value_type,
            start_ns: span.start_ns,
            duration_ns: span.duration_ns(),
            counters: Counters::default(),
            warnings: Vec::new(),
            resources: Arc::default(),
            label_sets: Arc::default(),
            stacks: Arc::default(),
            rows: Vec::new(),
            timeline: Arc::default(),
        }
    }

    pub fn labels(&self, row: &Row) -> &Labels {
        &self.label_sets[row.labels as usize]
    }

    pub fn resource(&self, row: &Row) -> &Labels {
        &self.resources[row.resource as usize]
    }

    /// The sum of the counts.
    pub fn total(&self) -> u64 {
        (self.rows.iter().map(|it| it.count)).fold(0, u64::saturating_add)
    }

    /// When it was recording.
    pub fn spans(&self) -> Vec<Span> {
        let spans = &self.timeline.spans;
        // A program can give a profile another start or length, and leave its timeline.
        let still_fit = spans.first().is_some_and(|it| it.start_ns == self.start_ns)
            && Span::total_ns(spans) == self.duration_ns;
        match still_fit {
            true => spans.clone(),
            false => vec![Span::lasting(self.start_ns, self.duration_ns)],
        }
    }

    /// `spans` are in order, and do not overlap.
    pub(crate) fn set_timeline(&mut self, spans: Vec<Span>, timeline: Timeline) {
        self.start_ns = spans.first().map_or(self.start_ns, |it| it.start_ns);
        self.duration_ns = Span::total_ns(&spans);
        let spans = if spans.len() > 1 { spans } else { Vec::new() };
        self.timeline = Arc::new(Timeline { spans, ..timeline });
    }

    /// The same in all but its rows.
    pub(crate) fn with_rows(&self, rows: Vec<Row>) -> Self {
        Self {
            counters: self.counters.clone(),
            warnings: self.warnings.clone(),
            resources: self.resources.clone(),
            label_sets: self.label_sets.clone(),
            stacks: self.stacks.clone(),
            rows,
            timeline: self.timeline.clone(),
            ..*self
        }
    }

    /// The distinct resources that rows use.
    pub fn used_resources(&self) -> Vec<&Labels> {
        let used: IndexSet<u32> = self.rows.iter().map(|it| it.resource).collect();
        used.iter()
            .map(|&it| &self.resources[it as usize])
            .collect()
    }
}

/// The tables that rows point into, while they are being filled.
#[derive(Clone, Default)]
pub(crate) struct Dictionary {
    pub resources: IndexSet<Labels>,
    pub label_sets: IndexSet<Labels>,
    pub stacks: Stacks,
}

impl Dictionary {
    pub fn give_to(self, profile: &mut Profile) {
        profile.resources = Arc::new(self.resources);
        profile.label_sets = Arc::new(self.label_sets);
        profile.stacks = Arc::new(self.stacks);
    }
}

/// Copies entries of a profile's tables into a [`Dictionary`], each once, and gives their indices.
pub(crate) struct Import<'a> {
    from: &'a Profile,
    pub into: &'a mut Dictionary,
    resources: Memo<u32>,
    label_sets: Memo<u32>,
    frames: Memo<u32>,
    stacks: Memo<u32>,
    buffer: Vec<u32>,
}

impl<'a> Import<'a> {
    pub fn new(from: &'a Profile, into: &'a mut Dictionary) -> Self {
        Self {
            from,
            into,
            resources: Memo::new(from.resources.len()),
            label_sets: Memo::new(from.label_sets.len()),
            frames: Memo::new(from.stacks.frames().len()),
            stacks: Memo::new(from.stacks.stacks().len()),
            buffer: Vec::new(),
        }
    }

    pub fn resource(&mut self, row: &Row) -> u32 {
        let copy = || intern(&mut self.into.resources, self.from.resource(row));
        self.resources.get(row.resource, copy)
    }

    pub fn labels(&mut self, row: &Row) -> u32 {
        let copy = || intern(&mut self.into.label_sets, self.from.labels(row));
        self.label_sets.get(row.labels, copy)
    }

    pub fn stack(&mut self, row: &Row) -> u32 {
        let frames = self.from.stacks.stack(row.stack).iter().copied();
        self.part_of_stack(row, frames)
    }

    /// `frames` must be the same for all rows with this stack.
    pub fn part_of_stack(&mut self, row: &Row, frames: impl Iterator<Item = u32>) -> u32 {
        let (from, into) = (&self.from.stacks, &mut self.into.stacks);
        self.stacks.get(row.stack, || {
            let frames = frames.map(|it| self.frames.get(it, || into.add_frame(from.frame(it))));
            self.buffer.clear();
            self.buffer.extend(frames);
            into.add_stack(&self.buffer)
        })
    }

    /// The resource, the stack and the labels.
    pub fn key(&mut self, row: &Row) -> [u32; 3] {
        [self.resource(row), self.stack(row), self.labels(row)]
    }
}
