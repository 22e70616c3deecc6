//! The walk of an Erlang stack.
//!
//! A return address is the only word on it whose two low bits are clear, so the walk needs no
//! list of JIT mappings; user space drops the few words that point elsewhere. Its cost is bounded
//! by cutting it into at most three segments: one from each of the two values that the stack
//! pointer can have, and the root end.

use bytemuck::{Pod, Zeroable};

use crate::memory::{Memory, PageCache, opaque};
use crate::sample::{Header, Outcome, Sample, StackWord};

/// The most words that are walked from the leaf end, not counting saved frame pointers.
pub const SEGMENT_WORDS: u64 = 4096;
/// The most return addresses that are kept from the leaf end.
pub const SEGMENT_ENTRIES: u64 = 400;
/// The words that are walked at the root end of a deeper stack; twice that with frame pointers.
pub const ROOT_WORDS: u64 = 256;
/// Shared routines that cannot GC are called without aligning the return address, and can nest.
pub const UNALIGNED_SLOTS: u64 = 4;
pub const MAX_ENTRIES: usize = (2 * (SEGMENT_ENTRIES + 1) + ROOT_WORDS) as usize;

const WORDS_PER_STEP: u64 = 32;
/// A step also ends early at the end of each page and segment.
pub const MAX_STEPS: u64 = (2 * SEGMENT_WORDS + ROOT_WORDS) / WORDS_PER_STEP + 48;

const LOWEST_ADDRESS: u64 = 1 << 16;
const HIGHEST_ADDRESS: u64 = 1 << 48;
/// Of the allocator. Terms are not multiples of 8, and JIT code and heaps lie far above this.
const LARGEST_BLOCK: u64 = 1 << 32;
/// The end of a stack that GC has moved, before the process says where to.
pub const UNKNOWN_END: u64 = u64::MAX;

#[inline(always)]
fn is_block_size(word: u64) -> bool {
    (1..LARGEST_BLOCK).contains(&word) && word.is_multiple_of(8)
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Scan {
    cursor: u64,
    segment_end: u64,
    entries_left: u64,
    /// The start of the second segment until it is reached, else 0.
    second_start: u64,
    stack_end: u64,
    bottom_marker: u64,
    unaligned_until: u64,
    /// Saved frame pointers are followed from here on. Below it slots can be uninitialised.
    follow_from: u64,
    /// Where to go on after the next return address, or 0.
    next_frame: u64,
    previous: u64,
    /// 1 if the last entry repeats the one before it.
    repeating: u64,
}

impl Scan {
    /// `second_start` is 0 or above `start`. `follow_from` is `u64::MAX` without frame pointers.
    #[inline(always)]
    pub fn begin(
        &mut self,
        start: u64,
        second_start: u64,
        stack_end: u64,
        follow_from: u64,
        bottom_marker: u64,
    ) {
        self.second_start = second_start;
        self.stack_end = stack_end;
        self.bottom_marker = bottom_marker;
        self.follow_from = follow_from;
        // A process that has returned from its last function has an empty stack.
        self.previous = if start == stack_end { bottom_marker } else { 0 };
        self.repeating = 0;
        self.begin_segment(start);
        self.unaligned_until = start.wrapping_add(8 * UNALIGNED_SLOTS);
    }

    #[inline(always)]
    fn begin_segment(&mut self, start: u64) {
        let next = if self.second_start == 0 {
            self.stack_end
        } else {
            self.second_start
        };
        self.cursor = start;
        self.segment_end = start.wrapping_add(8 * SEGMENT_WORDS).min(next);
        self.entries_left = SEGMENT_ENTRIES;
        self.next_frame = 0;
    }

    /// Walks a few words. Gives the outcome once there is one.
    #[inline(always)]
    pub fn step(
        &mut self,
        sample: &mut Sample,
        page: &mut PageCache,
        memory: &impl Memory,
    ) -> Option<Outcome> {
        if self.stack_end == UNKNOWN_END && self.previous == self.bottom_marker {
            return Some(Outcome::Complete);
        }
        if self.cursor >= self.stack_end {
            return Some(self.outcome_at_end(&sample.header, page, memory));
        }
        if self.cursor >= self.segment_end || self.entries_left == 0 {
            return self.next_segment(sample);
        }
        let Some(loaded_end) = page.load_from(memory, self.cursor, self.stack_end) else {
            // The lower stack pointer can be stale, and point at pages that were never touched.
            return if self.second_start == 0 {
                Some(Outcome::Unreadable)
            } else {
                self.next_segment(sample)
            };
        };

        let end = loaded_end.min(self.segment_end);
        for _ in 0..WORDS_PER_STEP {
            let location = opaque(&self.cursor);
            if location >= end {
                break;
            }
            self.cursor = location + 8;
            let value = page.loaded_word(location);
            if (value & 3 == 0 || location < self.unaligned_until)
                && !self.visit(sample, value, location)
            {
                break;
            }
        }
        None
    }

    /// False if the step must end here.
    #[inline(always)]
    fn visit(&mut self, sample: &mut Sample, value: u64, location: u64) -> bool {
        // No stack has such a word. The allocator has put it over the marker of a freed heap, and
        // what follows belongs to other processes, live or dead.
        if self.stack_end == UNKNOWN_END && is_block_size(value) {
            self.entries_left = 0;
            return false;
        }
        if !(LOWEST_ADDRESS..HIGHEST_ADDRESS).contains(&value) {
            return true;
        }
        if location < value && value < self.stack_end && self.stack_end != UNKNOWN_END {
            if location >= self.follow_from && value.is_multiple_of(8) {
                self.next_frame = value;
                self.segment_end = self.segment_end.wrapping_add(8).min(self.stack_end);
            }
            return true;
        }
        if self.next_frame > location {
            self.cursor = self.next_frame;
        }

        if value == self.previous && self.repeating != 0 {
            let last = (sample.header.length as usize).wrapping_sub(1);
            if let Some(last_location) = sample.words.get_mut(last) {
                *last_location = location;
            }
            return true;
        }
        self.repeating = u64::from(value == self.previous);
        self.previous = value;
        sample.push(value);
        sample.push(location);
        self.entries_left = self.entries_left.wrapping_sub(1);
        self.entries_left != 0 && (value != self.bottom_marker || self.stack_end != UNKNOWN_END)
    }

    /// When GC resizes a heap, the process names the old stack until the new one is in place. If
    /// the old heap is freed meanwhile, the allocator writes the block's size over the marker and
    /// leaves the rest alone. If it grows in place, the stack is moved onto itself, marker first.
    #[inline(always)]
    fn outcome_at_end(
        &self,
        header: &Header,
        page: &mut PageCache,
        memory: &impl Memory,
    ) -> Outcome {
        if self.previous == self.bottom_marker {
            return Outcome::Complete;
        }
        if !header.is_collecting() {
            return Outcome::NoBottom;
        }
        let last = page.word(memory, self.stack_end.wrapping_sub(8));
        if last.is_some_and(is_block_size) {
            Outcome::Complete
        } else {
            Outcome::Overwritten
        }
    }

    #[inline(always)]
    fn next_segment(&mut self, sample: &mut Sample) -> Option<Outcome> {
        if self.stack_end == UNKNOWN_END {
            return Some(Outcome::NoBottom);
        }

        let start = if self.second_start == 0 {
            let words = if self.follow_from == u64::MAX {
                ROOT_WORDS
            } else {
                2 * ROOT_WORDS
            };
            self.cursor.max(self.stack_end.wrapping_sub(8 * words))
        } else {
            self.unaligned_until = self.second_start.wrapping_add(8 * UNALIGNED_SLOTS);
            core::mem::take(&mut self.second_start)
        };
        if start != self.cursor {
            sample.push(StackWord::GAP);
            sample.push(start);
            self.previous = 0;
            self.repeating = 0;
        }
        self.begin_segment(start);
        None
    }
}
