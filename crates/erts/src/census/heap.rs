//! The size of a process's heaps.

use std::ops::Range;

use super::process::Process;
use crate::Layout;
use crate::layout::ProcessFields;

/// Word indices into a process.
#[derive(Clone, Copy)]
pub(super) struct HeapFields {
    young_start: usize,
    /// The old heap's top and start are the next words.
    old_end: usize,
    fragment_words: usize,
}

impl HeapFields {
    pub fn of(layout: &Layout) -> Self {
        Self {
            young_start: layout.process.heap_start as usize,
            old_end: layout.process.current_function as usize + 4,
            fragment_words: layout.process.state as usize - 7,
        }
    }

    pub fn fit(&self, process: &Process) -> bool {
        let young = process.word(self.young_start)..=process.word(self.young_start + 1);
        let high_water = process.word(self.old_end - 1);
        let [fragments, _, message_fragments] =
            [3, 2, 1].map(|before| process.word(self.fragment_words - before));
        young.contains(&high_water)
            && self.words(process).is_some()
            && (fragments | message_fragments != 0 || process.word(self.fragment_words) == 0)
    }

    /// The young heap with the stack, the old heap and the fragments. `None` while GC swaps them.
    pub fn words(&self, process: &Process) -> Option<u64> {
        let [end, top, start] = [0, 1, 2].map(|after| process.word(self.old_end + after));
        if !(start <= top && top <= end && (start == 0) == (end == 0)) {
            return None;
        }
        (process.word(self.young_start + 3))
            .checked_add((end - start) / 8)?
            .checked_add(process.word(self.fragment_words))
    }

    /// While GC is put off, a process leaves its full heap for a small one.
    pub fn stand_in_bytes(&self, process: &Process) -> u64 {
        let [start, end, abandoned] = [0, 1, 2].map(|after| process.word(self.young_start + after));
        if abandoned == 0 {
            0
        } else {
            end.saturating_sub(start)
        }
    }

    /// The terms in the young heap. A running process has more, which it has not saved yet.
    pub fn young(&self, process: &Process, fields: &ProcessFields) -> Range<u64> {
        process.word(self.young_start)..process.field(fields.saved_stack_pointer - 1)
    }

    /// The terms in the old heap.
    pub fn old(&self, process: &Process) -> Range<u64> {
        process.word(self.old_end + 2)..process.word(self.old_end + 1)
    }

    pub fn stack_bytes(&self, process: &Process, fields: &ProcessFields) -> u64 {
        (process.word(self.young_start + 1))
            .saturating_sub(process.field(fields.saved_stack_pointer))
    }

    pub fn free_bytes(&self, process: &Process, fields: &ProcessFields) -> u64 {
        let stack = process.field(fields.saved_stack_pointer);
        let young = stack.saturating_sub(self.young(process, fields).end);
        young.saturating_add(
            process
                .word(self.old_end)
                .saturating_sub(self.old(process).end),
        )
    }

    /// Each GC moves the young heap, and sets the mark below which terms have survived one.
    pub fn has_not_collected(
        &self,
        earlier: &Process,
        later: &Process,
        fields: &ProcessFields,
    ) -> bool {
        let marks = [self.young_start, self.old_end - 1, self.old_end + 1];
        marks.iter().all(|&it| earlier.word(it) == later.word(it))
            && self.young(earlier, fields).end <= self.young(later, fields).end
    }
}
