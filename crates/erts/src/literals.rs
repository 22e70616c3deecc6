//! Tells when the VM is scanning a process for literals that it wants to free.
//!
//! The process has no state for that: it is handling a signal like any other. But only the C
//! function that handles this signal can ask for a GC in its answer, and has that atom in its code.

use std::ops::Range;

use beamprof_process::Memory;
use beamprof_unwind::{Place, SampleView};

use crate::{Resolver, machine};

/// OTP 25.0 has only the second, which a compiler may compute instead of storing it.
const ANSWERS_OF_THE_HANDLER: [&str; 2] = ["check_gc", "need_gc"];
/// A large process is scanned on a dirty scheduler instead, by a task that answers with this.
const ANSWER_OF_THE_TASK: &str = "copy_literals";
/// The handler has a few thousand.
const MAX_HANDLER_BYTES: u64 = 16 << 10;
const MAX_REMEMBERED_FUNCTIONS: usize = 1 << 12;

impl Resolver {
    /// `sample` is of system work, and `functions` are those of its native frames.
    pub fn scans_for_literals(
        &mut self,
        memory: &dyn Memory,
        sample: &SampleView,
        functions: &[Range<u64>],
    ) -> bool {
        let header = sample.header;
        if header.is_collecting() {
            return false;
        }
        if sample.place == Place::DirtyScheduler {
            return self.has_atom(memory, &header.system_task, ANSWER_OF_THE_TASK);
        }
        (functions.iter()).any(|function| self.is_literal_handler(memory, function))
    }

    fn is_literal_handler(&mut self, memory: &dyn Memory, function: &Range<u64>) -> bool {
        if let Some(&known) = self.literal_handlers.get(&function.start) {
            return known;
        }
        let length = Some(function.end.wrapping_sub(function.start));
        let code = (length.filter(|&it| it <= MAX_HANDLER_BYTES))
            .and_then(|length| memory.array(function.start, length));
        let constants = machine::immediates(self.layout.release.cpu, &code.unwrap_or_default());
        let is_handler =
            (ANSWERS_OF_THE_HANDLER.iter()).any(|it| self.has_atom(memory, &constants, it));
        if self.literal_handlers.len() >= MAX_REMEMBERED_FUNCTIONS {
            self.literal_handlers.clear();
        }
        self.literal_handlers.insert(function.start, is_handler);
        is_handler
    }

    fn has_atom(&mut self, memory: &dyn Memory, words: &[u64], text: &str) -> bool {
        (words.iter()).any(|&word| self.atoms.text(memory, word).as_deref() == Some(text))
    }
}
