//! Sums of a profile's counts: by any key, by function and by process. The largest come first.

use std::cmp::Reverse;
use std::hash::Hash;

use crate::charging::{Shown, Viewer};
use crate::counters::add_to;
use crate::labels::{LABEL, OTHER, PID};
use crate::ownership::Vms;
use crate::{Frame, FrameKind, IndexMap, Profile, Row, StackView, Text, Value, activity};

#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    Activity,
    Process,
    Vm,
    /// A label, or else an attribute of the resource.
    Label(&'a str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionSum {
    pub function: Text,
    pub kind: FrameKind,
    /// The samples that are charged to it.
    pub own: u64,
    /// Those that have it anywhere on the stack.
    pub total: u64,
    /// Its own samples by `shop.erl:36`, or by `from shop.erl:36` if that is a caller's line.
    pub lines: Vec<(String, u64)>,
}

/// One Erlang process, under the name and the label that most of its samples have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessSum {
    pub vm: Text,
    /// Empty or `[other]` for samples that have lost theirs.
    pub pid: Text,
    pub name: Text,
    pub label: Text,
    pub count: u64,
    /// Indices of rows.
    pub rows: Vec<usize>,
}

/// The samples that have one process name in one VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSum {
    pub vm: Text,
    pub name: Text,
    pub count: u64,
    pub activities: Vec<(Text, u64)>,
    pub members: Vec<ProcessSum>,
}

/// Of equal sums, the one that was seen first comes first.
fn sum_by_key<K: Eq + Hash>(counts: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = IndexMap::default();
    counts.for_each(|(key, count)| add_to(sums.entry(key).or_default(), count));
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|it| Reverse(it.1));
    sums
}

/// A row that belongs to a process.
struct ProcessRow<'a> {
    index: usize,
    row: &'a Row,
    vm: Text,
    pid: Text,
    name: Text,
}

impl Profile {
    /// `None` stands for the rows without a value.
    pub fn sum_by(&self, key: Key) -> Vec<(Option<Value>, u64)> {
        let values: Box<dyn Iterator<Item = Option<Value>>> = match key {
            Key::Activity => {
                let activities: Vec<Text> =
                    (self.label_sets.iter().map(|it| activity(it).into())).collect();
                Box::new(
                    self.rows
                        .iter()
                        .map(move |row| Some(Value::Text(activities[row.labels as usize].clone()))),
                )
            }
            Key::Process => {
                Box::new((self.rows.iter().map(self.process_namer())).map(|it| it.map(Value::Text)))
            }
            Key::Vm => Box::new(self.vm_names().map(|it| Some(Value::Text(it)))),
            Key::Label(key) => Box::new(self.rows.iter().map(move |row| {
                (self.labels(row).get(key).or(self.resource(row).get(key))).cloned()
            })),
        };
        sum_by_key(values.zip(self.rows.iter().map(|it| it.count)))
    }

    /// Those with the most samples of their own come first.
    pub fn functions(&self, view: StackView, limit: usize) -> Vec<FunctionSum> {
        let mut viewer = Viewer::new(self);
        let mut stacks = IndexMap::<Shown, u64>::default();
        for row in &self.rows {
            add_to(
                stacks.entry(viewer.shown(row, view)).or_default(),
                row.count,
            );
        }
        let mut tallies = FunctionTallies::new(self);
        for (number, (shown, &count)) in stacks.iter().enumerate() {
            match shown {
                Shown::StandIn(name) => tallies.add_stand_in(name, count),
                _ => tallies.add_stack(number, viewer.frames(shown), count),
            }
        }
        tallies.largest(limit)
    }

    pub fn processes(&self) -> Vec<ProcessSum> {
        self.processes_of(&self.process_rows())
    }

    /// A process that changes its name is a member of several.
    pub fn groups(&self) -> Vec<GroupSum> {
        let mut rows = IndexMap::<(Text, Text), Vec<ProcessRow>>::default();
        for it in self.process_rows() {
            let key = (it.vm.clone(), it.name.clone());
            rows.entry(key).or_default().push(it);
        }
        let groups = rows.into_iter().map(|((vm, name), rows)| {
            let activities = (rows.iter()).map(|it| (activity(self.labels(it.row)), it.row.count));
            let activities = sum_by_key(activities).into_iter();
            GroupSum {
                vm,
                name,
                count: (rows.iter().map(|it| it.row.count)).fold(0, u64::saturating_add),
                activities: activities.map(|it| (it.0.into(), it.1)).collect(),
                members: self.processes_of(&rows),
            }
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by_key(|it| Reverse(it.count));
        groups
    }

    /// For each row.
    fn vm_names(&self) -> impl Iterator<Item = Text> {
        let vms = Vms::of(self);
        let names = vms.names();
        (vms.of_rows.into_iter()).map(move |it| names[it as usize].clone())
    }

    fn process_rows(&self) -> Vec<ProcessRow<'_>> {
        let mut name_of = self.process_namer();
        let rows = self.rows.iter().zip(self.vm_names()).enumerate();
        let rows = rows.filter_map(|(index, (row, vm))| {
            Some(ProcessRow {
                index,
                row,
                vm,
                pid: self.text_of(row, PID),
                name: name_of(row)?,
            })
        });
        rows.collect()
    }

    fn text_of(&self, row: &Row, key: &str) -> Text {
        let value = self.labels(row).get(key);
        value.map(Value::to_text).unwrap_or_default()
    }

    fn processes_of(&self, rows: &[ProcessRow]) -> Vec<ProcessSum> {
        let mut by_process = IndexMap::<_, Vec<&ProcessRow>>::default();
        for it in rows {
            // Samples without a pid of their own are not one process.
            let name = ["", OTHER].contains(&&*it.pid).then_some(&it.name);
            let key = (&it.vm, &it.pid, name);
            by_process.entry(key).or_default().push(it);
        }
        let processes = by_process.into_iter().map(|((vm, pid, _), rows)| {
            let commonest = |text: &dyn Fn(&ProcessRow) -> Text| {
                let counts = rows.iter().map(|it| (text(it), it.row.count));
                sum_by_key(counts).swap_remove(0).0
            };
            ProcessSum {
                vm: vm.clone(),
                pid: pid.clone(),
                name: commonest(&|it| it.name.clone()),
                label: commonest(&|it| self.text_of(it.row, LABEL)),
                count: (rows.iter().map(|it| it.row.count)).fold(0, u64::saturating_add),
                rows: rows.iter().map(|it| it.index).collect(),
            }
        });
        let mut processes: Vec<_> = processes.collect();
        processes.sort_by_key(|it| Reverse(it.count));
        processes
    }
}

#[derive(Default)]
struct FunctionTally {
    /// `None` until it is seen.
    kind: Option<FrameKind>,
    own: u64,
    total: u64,
    /// A function that recurs counts once for each stack.
    last_stack: Option<usize>,
    /// By the frame that has the line, and whether that is a caller's.
    lines: Vec<((u32, bool), u64)>,
}

struct FunctionTallies<'a> {
    profile: &'a Profile,
    by_name: IndexMap<&'a str, FunctionTally>,
    /// An index into `by_name` for each frame.
    of_frames: Vec<u32>,
}

impl<'a> FunctionTallies<'a> {
    fn new(profile: &'a Profile) -> Self {
        let mut by_name = IndexMap::default();
        let of_frames = profile.stacks.frames().iter().map(|frame| {
            let entry = by_name.entry(&*frame.function);
            let index = entry.index() as u32;
            entry.or_default();
            index
        });
        let of_frames = of_frames.collect();
        Self {
            profile,
            by_name,
            of_frames,
        }
    }

    fn add_stand_in(&mut self, name: &'a str, count: u64) {
        let tally = self.by_name.entry(name).or_default();
        tally.kind = Some(FrameKind::Marker);
        add_to(&mut tally.own, count);
        add_to(&mut tally.total, count);
    }

    fn add_stack(&mut self, number: usize, frames: impl Iterator<Item = u32> + Clone, count: u64) {
        let stacks = &self.profile.stacks;
        for frame in frames.clone() {
            let tally = &mut self.by_name[self.of_frames[frame as usize] as usize];
            if tally.last_stack.replace(number) != Some(number) {
                tally.kind.get_or_insert_with(|| stacks.frame(frame).kind);
                add_to(&mut tally.total, count);
            }
        }
        let Some(innermost) = frames.clone().next() else {
            return;
        };
        let kind = stacks.frame(innermost).kind;
        let tally = &mut self.by_name[self.of_frames[innermost as usize] as usize];
        tally.kind = Some(kind);
        add_to(&mut tally.own, count);
        // A BIF, a NIF or a preloaded module has no lines, so the nearest caller's stands in.
        let reach = if kind == FrameKind::Beam {
            usize::MAX
        } else {
            1
        };
        let with_line = (frames.take(reach)).find(|&it| place(stacks.frame(it)).is_some());
        (tally.lines).extend(with_line.map(|it| ((it, it != innermost), count)));
    }

    fn largest(self, limit: usize) -> Vec<FunctionSum> {
        let seen = (self.by_name.iter()).filter_map(|(name, it)| Some((name, it.kind?, it)));
        let mut seen: Vec<_> = seen.collect();
        seen.sort_unstable_by_key(|(name, _, it)| (Reverse((it.own, it.total)), **name));
        let sums = seen.into_iter().take(limit).map(|(name, kind, tally)| {
            let lines = tally
                .lines
                .iter()
                .filter_map(|&((frame, is_callers), count)| {
                    Some((
                        (place(self.profile.stacks.frame(frame))?, is_callers),
                        count,
                    ))
                });
            let lines = sum_by_key(lines).into_iter();
            let lines = lines.map(|(((file, line), is_callers), count)| {
                let from = if is_callers { "from " } else { "" };
                (format!("{from}{file}:{line}"), count)
            });
            FunctionSum {
                function: (*name).into(),
                kind,
                own: tally.own,
                total: tally.total,
                lines: lines.collect(),
            }
        });
        sums.collect()
    }
}

/// The name of its file, and its line.
fn place(frame: &Frame) -> Option<(&str, u32)> {
    let line = frame.line.filter(|it| *it > 0)?;
    let path = frame.file.as_deref().filter(|it| !it.is_empty())?;
    Some((path.rsplit('/').next()?, line))
}
