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
/// The handler has a few thousand. The function for all signals, into which a compiler can inline
/// it, has over twice this.
const MAX_HANDLER_BYTES: u64 = 6 << 10;
/// In that function only the call that scans the heap counts, which the answer follows this closely.
const BYTES_TO_THE_ANSWER: u64 = 96;

impl Resolver {
    /// `sample` is of system work, and `frames` are its native ones, each with its function.
    pub fn scans_for_literals(
        &mut self,
        memory: &dyn Memory,
        sample: &SampleView,
        frames: &[(u64, Range<u64>)],
    ) -> bool {
        let header = sample.header;
        if header.is_collecting() {
            return false;
        }
        if sample.place == Place::DirtyScheduler {
            return self.has_atom(memory, &header.system_task, ANSWER_OF_THE_TASK);
        }
        frames.iter().any(|(address, function)| {
            let after_call = address.wrapping_add(1);
            let code = match function.end.wrapping_sub(function.start) {
                ..=MAX_HANDLER_BYTES => function.clone(),
                _ => {
                    after_call
                        ..function
                            .end
                            .min(after_call.wrapping_add(BYTES_TO_THE_ANSWER))
                }
            };
            self.is_literal_handler(memory, &code)
        })
    }

    fn is_literal_handler(&mut self, memory: &dyn Memory, range: &Range<u64>) -> bool {
        if let Some(&known) = self.literal_handlers.get(&range.start) {
            return known;
        }
        let code = memory.array(range.start, range.end.wrapping_sub(range.start));
        let constants = machine::immediates(self.layout.release.cpu, &code.unwrap_or_default());
        let is_handler =
            (ANSWERS_OF_THE_HANDLER.iter()).any(|it| self.has_atom(memory, &constants, it));
        self.literal_handlers.insert(range.start, is_handler);
        is_handler
    }

    fn has_atom(&mut self, memory: &dyn Memory, words: &[u64], text: &str) -> bool {
        (words.iter()).any(|&word| self.atoms.text(memory, word).as_deref() == Some(text))
    }
}
