//! Which function a sample is charged to.

use crate::labels::{ACTIVITY, STATUS};
use crate::profile::{Dictionary, Import};
use crate::stacks::Memo;
use crate::{Frame, FrameKind, Profile, Row, Text, activity, marks};

/// How stacks are shown. A sample is charged to the innermost frame that is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackView {
    Recorded,
    /// All frames, or `[unknown]` if there are none.
    Native,
    /// Native code counts as its Erlang caller, or without one as its activity: `[scheduler]`.
    Erlang,
}

/// What a view shows of a row's stack.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Shown {
    Stack(u32),
    ErlangPartOf(u32),
    /// A marker with this name.
    StandIn(Text),
}

/// Applies the views to the rows of one profile.
pub(crate) struct Viewer<'a> {
    profile: &'a Profile,
    /// By frame. Frames are large, and their kinds are asked for millions of times.
    kinds: Vec<FrameKind>,
    /// By stack.
    has_erlang_frame: Memo<bool>,
}

impl<'a> Viewer<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            kinds: profile.stacks.frames().iter().map(|it| it.kind).collect(),
            has_erlang_frame: Memo::new(profile.stacks.stacks().len()),
        }
    }

    pub fn has_erlang_frame(&mut self, row: &Row) -> bool {
        self.has_erlang_frame.get(row.stack, || {
            let mut frames = self.profile.stacks.stack(row.stack).iter();
            frames.any(|&it| self.kinds[it as usize] == FrameKind::Beam)
        })
    }

    /// Work that no Erlang function asked for. Another program's profile has no activities, and
    /// so none of this.
    pub fn is_vms_own(&mut self, row: &Row) -> bool {
        let labels = self.profile.labels(row);
        !self.has_erlang_frame(row) && (labels.has(ACTIVITY) || labels.has(STATUS))
    }

    pub fn shown(&mut self, row: &Row, view: StackView) -> Shown {
        match view {
            StackView::Recorded => Shown::Stack(row.stack),
            StackView::Erlang if self.has_erlang_frame(row) => Shown::ErlangPartOf(row.stack),
            StackView::Erlang if self.is_vms_own(row) => {
                let activity = activity(self.profile.labels(row));
                Shown::StandIn(smol_str::format_smolstr!("[{activity}]"))
            }
            _ if self.profile.stacks.stack(row.stack).is_empty() => {
                Shown::StandIn(Text::new_static(marks::UNKNOWN))
            }
            _ => Shown::Stack(row.stack),
        }
    }

    /// None for a stand-in, which is in no table.
    pub fn frames(&self, shown: &Shown) -> impl Iterator<Item = u32> + Clone {
        let (frames, is_whole) = match *shown {
            Shown::Stack(stack) => (self.profile.stacks.stack(stack), true),
            Shown::ErlangPartOf(stack) => (self.profile.stacks.stack(stack), false),
            Shown::StandIn(_) => (&[][..], true),
        };
        let kind = |frame: &u32| self.kinds[*frame as usize];
        // A marker before any Erlang frame can be about the native part, so look past it.
        (frames.iter().copied())
            .skip_while(move |it| !is_whole && kind(it) != FrameKind::Beam)
            .filter(move |it| is_whole || matches!(kind(it), FrameKind::Beam | FrameKind::Marker))
    }
}

impl Profile {
    /// The same rows with the stacks that `view` shows. Its tables have only the entries that rows
    /// use, in the order of their first use.
    pub fn viewed(&self, view: StackView) -> Self {
        let (mut dictionary, mut viewer) = (Dictionary::default(), Viewer::new(self));
        let mut import = Import::new(self, &mut dictionary);
        let rows = self.rows.iter().map(|row| {
            let stack = match viewer.shown(row, view) {
                Shown::StandIn(name) => {
                    let stacks = &mut import.into.stacks;
                    let marker = stacks.add_frame(&Frame::named(FrameKind::Marker, name));
                    stacks.add_stack(&[marker])
                }
                shown => import.part_of_stack(row, viewer.frames(&shown)),
            };
            Row {
                resource: import.resource(row),
                stack,
                labels: import.labels(row),
                ..row.clone()
            }
        });
        let mut result = self.with_rows(rows.collect());
        dictionary.give_to(&mut result);
        result
    }
}
