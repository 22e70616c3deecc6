//! A process's messages: how many, and how large. Their content is never read.
//!
//! They are in three linked lists: received, fetched but behind other signals, and incoming. With
//! many senders, a process whose messages are off its heap has 64 more lists of incoming ones.

use beamprof_process::Memory;

use super::process::Process;
use crate::Layout;

/// The longest list that is followed.
const MAX_SIGNALS: u64 = 1 << 24;
const MAX_FRAGMENTS_PER_MESSAGE: usize = 1024;
const MESSAGES_ON_HEAP: u64 = 1 << 1;
const PROCESS_INFO_REQUEST: u64 = 11;
/// In place of the term of a message from another node that is not decoded yet.
const NO_TERM: [u64; 2] = [0, 0x18];
/// In place of a pointer to a message's fragment, which then follows it.
const OWN_FRAGMENT: u64 = 1;
const MESSAGE_BYTES: u64 = 40;

const BUFFERS: usize = 64;
const BUFFER_WORDS: usize = 16;
/// After a mutex, a flag and a counter.
const QUEUE_IN_BUFFER: usize = 7;

/// Word indices into a process.
#[derive(Clone, Copy)]
pub(super) struct QueueFields {
    received: usize,
    length: usize,
    fetched: usize,
    flags: usize,
    incoming: usize,
    /// From OTP 27 on, each other signal holds the number of the messages just before it, and a
    /// list counts only those after the last.
    counts_in_signals: bool,
}

/// A list of signals that the process has not handled yet.
struct Pending {
    first: u64,
    messages: u64,
    /// The links that lead to the first and the last signal that is not a message.
    others: [u64; 2],
}

impl Pending {
    fn incoming(words: &[u64]) -> Option<Self> {
        let &[first, _, messages, first_other, last_other] = words.first_chunk()?;
        Some(Self {
            first,
            messages,
            others: [first_other, last_other],
        })
    }

    /// Gives the tag and the count of each signal that is not a message.
    fn visit_others(&self, memory: &dyn Memory, mut visit: impl FnMut(u64, u64)) -> Option<()> {
        let [mut link, last] = self.others;
        if link == 0 {
            return Some(());
        }
        let mut guard = CircleGuard::default();
        loop {
            guard.step(link)?;
            let [_, next, tag, count]: [u64; 4] = memory.value(memory.word(link)?)?;
            is_other_signal(tag).then(|| visit(tag, count))?;
            if link == last {
                return Some(());
            }
            link = next;
        }
    }
}

impl QueueFields {
    pub fn of(layout: &Layout) -> Self {
        let counts_in_signals = layout.release.otp >= 27;
        let flags = layout.process.dictionary as usize - 2;
        let received = flags.saturating_sub(if counts_in_signals { 10 } else { 9 });
        Self {
            received,
            length: received + if counts_in_signals { 3 } else { 8 },
            fetched: received + if counts_in_signals { 4 } else { 3 },
            flags,
            incoming: layout.process.state as usize + 2,
            counts_in_signals,
        }
    }

    /// The end of a list points to its start if, and only if, it is empty.
    pub fn fit(&self, process: &Process) -> bool {
        let is_list =
            |at| (process.word(at) == 0) == (process.word(at + 1) == process.address_of(at));
        [self.received, self.fetched, self.incoming]
            .into_iter()
            .all(is_list)
            && self.buffers() < process.words.len()
            && (self.has_signals(process) || process.word(self.length) == 0)
    }

    fn buffers(&self) -> usize {
        self.incoming + 5
    }

    pub fn has_signals(&self, process: &Process) -> bool {
        let lists = [self.received, self.fetched, self.incoming, self.buffers()];
        lists.iter().any(|&at| process.word(at) != 0)
    }

    fn pending(&self, memory: &dyn Memory, process: &Process) -> Option<Vec<Pending>> {
        let fetched = Pending {
            first: process.word(self.fetched),
            messages: u64::from(self.counts_in_signals) * process.word(self.fetched + 4),
            others: [2, 3].map(|after| process.word(self.fetched + after)),
        };
        let mut lists = vec![fetched, Pending::incoming(&process.words[self.incoming..])?];
        let buffers = process.word(self.buffers());
        if buffers != 0 {
            let words: Vec<u64> = memory.array(buffers, (BUFFERS * BUFFER_WORDS) as u64)?;
            for at in (QUEUE_IN_BUFFER..words.len()).step_by(BUFFER_WORDS) {
                let is_empty = words[at + 1] == buffers.wrapping_add(8 * at as u64);
                lists.push(
                    Pending::incoming(&words[at..]).filter(|it| is_empty == (it.first == 0))?,
                );
            }
        }
        Some(lists)
    }

    /// `None` if the lists changed under us.
    pub fn length(&self, memory: &dyn Memory, process: &Process) -> Option<u64> {
        if !self.has_signals(process) {
            return Some(0);
        }
        let pending = self.pending(memory, process)?;
        let (mut length, mut is_reliable) = (process.word(self.length), true);
        for list in &pending {
            length = length.wrapping_add(list.messages);
            list.visit_others(memory, |tag, count| {
                if self.counts_in_signals {
                    length = length.wrapping_add(count);
                } else {
                    // While one waits for its answer, the counters are only offsets.
                    is_reliable &= tag >> 6 & 0xff != PROCESS_INFO_REQUEST;
                }
            })?;
        }
        if !is_reliable {
            length = 0;
            self.visit_messages(memory, process, &pending, |_, _| {
                length += 1;
                Some(())
            })?;
        }
        (length <= u32::MAX.into()).then_some(length)
    }

    /// For a process that handles its signals faster than they can be followed. Those few are
    /// still on their way, and the VM does not count them either.
    pub fn received_length(&self, process: &Process) -> Option<u64> {
        Some(process.word(self.length)).filter(|&length| length <= u32::MAX.into())
    }

    /// The size of the messages that belong to its heap, but that no GC has moved there yet.
    pub fn words_outside_heap(&self, memory: &dyn Memory, process: &Process) -> Option<u64> {
        if !self.has_signals(process) || process.word(self.flags) & MESSAGES_ON_HEAP == 0 {
            return Some(0);
        }
        let mut words = 0u64;
        let pending = self.pending(memory, process)?;
        self.visit_messages(memory, process, &pending, |message, attached| {
            let mut fragment = match attached {
                OWN_FRAGMENT => message + MESSAGE_BYTES,
                other => other,
            };
            for _ in 0..MAX_FRAGMENTS_PER_MESSAGE {
                if fragment == 0 {
                    return Some(());
                }
                let [next, _, _, _, used]: [u64; 5] = memory.value(fragment)?;
                (words, fragment) = (words.checked_add(used)?, next);
            }
            None
        })?;
        Some(words)
    }

    /// Gives the address of each message, and what is attached to it.
    fn visit_messages(
        &self,
        memory: &dyn Memory,
        process: &Process,
        pending: &[Pending],
        mut visit: impl FnMut(u64, u64) -> Option<()>,
    ) -> Option<()> {
        let firsts = pending.iter().map(|it| it.first);
        for mut signal in firsts.chain([process.word(self.received)]) {
            let mut guard = CircleGuard::default();
            while signal != 0 {
                guard.step(signal)?;
                let [next, attached, tag]: [u64; 3] = memory.value(signal)?;
                if !is_other_signal(tag) {
                    visit(signal, attached)?;
                }
                signal = next;
            }
        }
        Some(())
    }
}

/// Its tag has the form of a header, which no term has.
fn is_other_signal(tag: u64) -> bool {
    tag & 3 == 0 && !NO_TERM.contains(&tag)
}

/// Ends the walk of a list that is too long, or that leads in a circle.
#[derive(Default)]
struct CircleGuard {
    steps: u64,
    landmark: u64,
}

impl CircleGuard {
    fn step(&mut self, address: u64) -> Option<()> {
        self.steps += 1;
        let goes_on = address != self.landmark && self.steps <= MAX_SIGNALS;
        if self.steps.is_power_of_two() {
            self.landmark = address;
        }
        goes_on.then_some(())
    }
}

#[test]
fn a_circle_is_left_within_a_few_rounds() {
    let mut guard = CircleGuard::default();
    let walk = (1..=100).chain((101..=110).cycle());
    assert!((110..400).contains(&walk.take_while(|&it| guard.step(it).is_some()).count()));
}
