//! Keeping some of a profile's rows.

use std::sync::Arc;

use crate::charging::{Shown, Viewer};
use crate::labels::{ACTIVITY, OS_PID, TRACE_ID};
use crate::stacks::Memo;
use crate::{
    Event, Frame, IndexMap, IndexSet, Labels, Mode, ProcessFilter, Profile, Row, StackView,
    activity,
};

/// The values of the label `beam.activity`.
const ACTIVITIES: [&str; 9] = [
    "erlang",
    "bif",
    "nif",
    "gc",
    "port",
    "scheduler",
    "busy_wait",
    "literals",
    "other",
];
/// The values of the label `beam.process.status`.
const STATUSES: [&str; 6] = [
    "running",
    "runnable",
    "waiting",
    "garbage_collecting",
    "suspended",
    "exiting",
];

/// A row must pass each test that is given. Of several names, any one will do.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub processes: Vec<String>,
    /// In a wall-clock profile, also statuses.
    pub activities: Vec<String>,
    /// Anywhere on the stack. The arity can be left out, and `*` stands for any text.
    pub functions: Vec<String>,
    /// As the label has them.
    pub traces: Vec<String>,
    pub has_erlang_frame: Option<bool>,
    /// Whether no Erlang function asked for the work, as with `[scheduler]`.
    pub is_vms_own: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
#[error("'{}' is not an activity. Choose from {}", .name.escape_debug(), .choices.join(", "))]
pub struct UnknownActivity {
    name: String,
    choices: Vec<&'static str>,
}

impl Profile {
    pub fn select(&self, selection: &Selection) -> Result<Self, UnknownActivity> {
        let activities = (selection.activities.iter()).map(|it| self.known_activity(it));
        let activities: Vec<_> = activities.collect::<Result<_, _>>()?;
        let processes = ProcessFilter::new(&selection.processes);
        let mut functions = FunctionFilter::new(self, &selection.functions);
        let mut viewer = Viewer::new(self);
        let kept = self.rows.iter().filter(|row| {
            let labels = self.labels(row);
            (activities.is_empty() || activities.iter().any(|it| has_activity(labels, it)))
                && (selection.traces.is_empty()
                    || (selection.traces.iter()).any(|it| labels.text(TRACE_ID) == Some(it)))
                && processes.keeps(labels, self.outermost_function(row))
                && (selection.has_erlang_frame).is_none_or(|it| it == viewer.has_erlang_frame(row))
                && (selection.is_vms_own).is_none_or(|it| it == viewer.is_vms_own(row))
                && functions.keeps(row, &mut viewer)
        });
        let mut result = self.keeping(kept.cloned().collect());
        // A stall is made of samples. The other events are about the whole node.
        let passes = |event: &Event| {
            let is_named = |frame: &Frame| {
                (selection.functions.iter()).any(|it| names_function(it, &frame.function))
            };
            event.kind != "stall"
                || (activities.is_empty()
                    || activities.iter().any(|it| has_activity(&event.labels, it)))
                    && processes.keeps(
                        &event.labels,
                        event.stack.last().and_then(Frame::erlang_function),
                    )
                    && (selection.functions.is_empty() || event.stack.iter().any(is_named))
        };
        if !self.timeline.events.iter().all(passes) {
            Arc::make_mut(&mut result.timeline).events.retain(passes);
        }
        Ok(result)
    }

    /// Whether a gauge or an event is about one of these. A stuck process has those, and no samples.
    pub fn has_state_of(&self, processes: &[String]) -> bool {
        let processes = ProcessFilter::new(processes);
        let of_gauges = self.timeline.gauges.iter().map(|it| &it.labels);
        let mut labels = of_gauges.chain(self.timeline.events.iter().map(|it| &it.labels));
        !processes.keeps_all() && labels.any(|it| processes.keeps(it, None))
    }

    /// The rows with these indices. `None` if it lacks one.
    pub fn take(&self, rows: &[usize]) -> Option<Self> {
        let rows = rows.iter().map(|&it| self.rows.get(it).cloned());
        Some(self.keeping(rows.collect::<Option<_>>()?))
    }

    /// One profile for each resource, and within one that names no VM, for each OS pid.
    pub fn by_resource(&self) -> Vec<Self> {
        let mut parts = IndexMap::<_, Vec<Row>>::default();
        for row in &self.rows {
            let pid = (self.resource(row).get(OS_PID)).or(self.labels(row).get(OS_PID));
            parts
                .entry((row.resource, pid))
                .or_default()
                .push(row.clone());
        }
        parts.into_values().map(|it| self.keeping(it)).collect()
    }

    /// The distinct resources of its rows, events and gauges.
    pub fn all_resources(&self) -> IndexSet<&Labels> {
        let of_rows = self.used_resources().into_iter();
        of_rows.chain(self.timeline.resources()).collect()
    }

    /// The rows, events and gauges of these resources.
    pub fn of_resources(&self, kept: &[Labels]) -> Self {
        let is_kept: Vec<_> = self.resources.iter().map(|it| kept.contains(it)).collect();
        let rows = self.rows.iter().filter(|it| is_kept[it.resource as usize]);
        let mut result = self.keeping(rows.cloned().collect());
        let timeline = Arc::make_mut(&mut result.timeline);
        timeline.events.retain(|it| kept.contains(&it.resource));
        timeline.gauges.retain(|it| kept.contains(&it.resource));
        result
    }

    fn keeping(&self, rows: Vec<Row>) -> Self {
        match rows.len() == self.rows.len() {
            true => self.with_rows(rows),
            false => self.with_rows(rows).recounted(),
        }
    }

    /// A plugin, or a later beamprof, can have given samples an activity that is not listed here.
    fn known_activity(&self, typed: &str) -> Result<String, UnknownActivity> {
        let statuses = match self.value_type.mode {
            Mode::Wall => &STATUSES[..],
            Mode::Cpu | Mode::Growth => &[],
        };
        let choices = [&ACTIVITIES, statuses].concat();
        let tidy = typed.trim().to_lowercase().replace(['-', ' '], "_");
        if self.label_sets.iter().any(|it| has_activity(it, typed)) {
            Ok(typed.to_owned())
        } else if choices.contains(&tidy.as_str()) {
            Ok(tidy)
        } else {
            let name = typed.to_owned();
            Err(UnknownActivity { name, choices })
        }
    }
}

fn has_activity(labels: &Labels, name: &str) -> bool {
    activity(labels) == name || labels.text(ACTIVITY) == Some(name)
}

struct FunctionFilter<'a> {
    profile: &'a Profile,
    patterns: &'a [String],
    frames: Memo<bool>,
    stacks: Memo<bool>,
}

impl<'a> FunctionFilter<'a> {
    fn new(profile: &'a Profile, patterns: &'a [String]) -> Self {
        Self {
            profile,
            patterns,
            frames: Memo::new(profile.stacks.frames().len()),
            stacks: Memo::new(profile.stacks.stacks().len()),
        }
    }

    /// Whatever a view lists as a function can be asked for, so stand-ins count too.
    fn keeps(&mut self, row: &Row, viewer: &mut Viewer) -> bool {
        let matches = |name: &str| self.patterns.iter().any(|it| names_function(it, name));
        let stacks = &self.profile.stacks;
        let is_on_stack = || {
            let mut frames = stacks.stack(row.stack).iter();
            frames.any(|&it| self.frames.get(it, || matches(&stacks.frame(it).function)))
        };
        self.patterns.is_empty()
            || self.stacks.get(row.stack, is_on_stack)
            || [StackView::Erlang, StackView::Native].into_iter().any(
                |view| matches!(viewer.shown(row, view), Shown::StandIn(name) if matches(&name)),
            )
    }
}

/// A pattern can leave out an Erlang function's arity, and a C++ function's parameters.
fn names_function(pattern: &str, function: &str) -> bool {
    let is_arity = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let without_arity = function.rsplit_once('/').filter(|it| is_arity(it.1));
    fits(pattern, function)
        || without_arity.is_some_and(|it| fits(pattern, it.0))
        || function.ends_with(')') && fits(&format!("{pattern}(*)"), function)
}

/// `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (Some(first), Some(last)) = (pieces.next(), pieces.next_back()) else {
        return pattern == text;
    };
    let middle = text
        .strip_prefix(first)
        .and_then(|it| it.strip_suffix(last));
    let rest = middle.and_then(|it| pieces.try_fold(it, |it, piece| Some(it.split_once(piece)?.1)));
    rest.is_some()
}
