//! The size of a process's heaps.

use super::process::Process;
use crate::Layout;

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
}
