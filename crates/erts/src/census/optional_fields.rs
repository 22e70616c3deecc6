//! The fields of a process that a sample has where their checks hold, and does without elsewhere.

use beamprof_process::Memory;
use beamprof_unwind::term;

use super::REDUCTIONS;
use super::mailbox::QueueFields;
use super::process::{Process, Voters};
use crate::Layout;

/// Word indices into a process.
#[derive(Clone, Copy, Debug, Default)]
pub struct OptionalFields {
    pub reductions: Option<usize>,
    pub group_leader: Option<usize>,
    pub parent: Option<usize>,
    pub received_messages: Option<usize>,
}

impl OptionalFields {
    pub fn check(memory: &dyn Memory, layout: &Layout, processes: &[u64]) -> Self {
        let voters = Voters::among(memory, layout, processes.iter().copied());
        let reductions = layout.process.resume_address as usize + REDUCTIONS;
        let group_leader = reductions + if layout.release.otp >= 27 { 1 } else { 2 };
        let parent = layout.process.current_function as usize + 1;
        let queues = QueueFields::of(layout);

        // The pid of another node's process is boxed.
        let is_any_pid = |word| term::is_pid(word) || term::boxed(word).is_some();
        let has_reductions =
            voters.agree(&|it| it.word(reductions) < 1 << 56 && is_any_pid(it.word(group_leader)));
        // The VM's own processes have `undefined`.
        let has_parent = |it: &Process| {
            let parent = it.word(parent);
            is_any_pid(parent) || term::atom_index(parent).is_some() || parent == term::NIL
        };
        Self {
            reductions: has_reductions.then_some(reductions),
            group_leader: has_reductions.then_some(group_leader),
            parent: voters.agree(&has_parent).then_some(parent),
            received_messages: (voters.agree(&|it| queues.fit(it))).then_some(queues.length),
        }
    }
}
