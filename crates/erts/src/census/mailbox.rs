//! A process's messages: how many, and how large.
//!
//! They are in three linked lists: received, fetched but behind other signals, and incoming. With
//! many senders, a process whose messages are off its heap has 64 more lists of incoming ones.

use beamprof_process::Memory;

use super::process::Process;
use crate::Layout;
use crate::memory::is_size;
use crate::walk::{CircleGuard, Gap, OrGap, require};

const MAX_ENCODED_PARTS: u64 = 1 << 16;
const MAX_FRAGMENTS_PER_MESSAGE: usize = 1024;
const MESSAGES_ON_HEAP: u64 = 1 << 1;
const PROCESS_INFO_REQUEST: u64 = 11;
const RECEIVE_MARKER: u64 = 16;
/// In place of the term of a message from another node that is not decoded yet.
const NO_TERM: [u64; 2] = [0, 0x18];
/// In place of a pointer to a message's fragment, which then follows it.
const OWN_FRAGMENT: u64 = 1;
const MESSAGE_BYTES: u64 = 40;
const FRAGMENT_HEADER_BYTES: u64 = 40;

const BUFFERS: usize = 64;
const BUFFER_WORDS: usize = 16;
/// After a mutex, a flag and a counter.
const QUEUE_IN_BUFFER: usize = 7;

/// Word indices into a process.
#[derive(Clone, Copy)]
pub(super) struct QueueFields {
    received: usize,
    pub length: usize,
    fetched: usize,
    flags: usize,
    incoming: usize,
    /// From OTP 27 on, each other signal holds the number of the messages just before it, and a
    /// list counts only those after the last.
    counts_in_signals: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct MailboxSize {
    messages: u64,
    /// Of the terms that no GC has moved to the heap.
    pub words: u64,
    encoded_bytes: u64,
    /// The places that a `receive` has marked in the queue.
    pub markers: u64,
}

impl MailboxSize {
    /// The VM counts each message as if it had a fragment of one word more.
    pub fn bytes(&self) -> u64 {
        self.messages * (MESSAGE_BYTES + FRAGMENT_HEADER_BYTES + 8)
            + 8 * self.words
            + self.encoded_bytes
    }
}

struct Signal {
    address: u64,
    attached: u64,
    /// For a signal that is not a message, its tag.
    term: u64,
}

/// A list of signals that the process has not handled yet.
struct Pending {
    first: u64,
    last: u64,
    messages: u64,
    /// The links that lead to the first and the last signal that is not a message.
    others: [u64; 2],
}

impl Pending {
    fn incoming(words: &[u64]) -> Option<Self> {
        let &[first, last, messages, first_other, last_other] = words.first_chunk()?;
        Some(Self {
            first,
            last,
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
            guard.step(link).ok()?;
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
            last: process.word(self.fetched + 1),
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
            length = self.size(memory, process, |_| ()).ok()?.messages;
        }
        (length <= u32::MAX.into()).then_some(length)
    }

    /// For a process that handles its signals faster than they can be followed. Those few are
    /// still on their way, and the VM does not count them either.
    pub fn received_length(&self, process: &Process) -> Option<u64> {
        Some(process.word(self.length)).filter(|&length| length <= u32::MAX.into())
    }

    /// Whether the VM counts its messages as a part of its heap.
    pub fn keeps_messages_on_heap(&self, process: &Process) -> bool {
        process.word(self.flags) & MESSAGES_ON_HEAP != 0
    }

    /// `found` is given the start of each list of binaries in its messages.
    pub fn size(
        &self,
        memory: &dyn Memory,
        process: &Process,
        mut found: impl FnMut(u64),
    ) -> Result<MailboxSize, Gap> {
        let mut size = MailboxSize::default();
        if !self.has_signals(process) {
            return Ok(size);
        }
        let pending = self.pending(memory, process).or_changing()?;
        self.visit_signals(memory, process, &pending, |signal| {
            if is_other_signal(signal.term) {
                size.markers += u64::from(signal.term >> 6 & 0xff == RECEIVE_MARKER);
                return Ok(());
            }
            size.messages += 1;
            let mut fragment = match signal.attached {
                OWN_FRAGMENT => signal.address.wrapping_add(MESSAGE_BYTES),
                other => other,
            };
            for _ in 0..MAX_FRAGMENTS_PER_MESSAGE {
                if fragment == 0 {
                    return require(is_size(size.words) && is_size(size.encoded_bytes));
                }
                let [next, list, _, room, used]: [u64; 5] = memory.value(fragment).or_changing()?;
                require(used <= room && is_size(room) && is_size(size.words))?;
                if list != 0 {
                    found(list);
                }
                if NO_TERM.contains(&signal.term) {
                    let encoded = fragment.wrapping_add(FRAGMENT_HEADER_BYTES + 8 * used);
                    size.encoded_bytes += encoded_bytes(memory, encoded).unwrap_or(0);
                }
                (size.words, fragment) = (size.words + used, next);
            }
            Err(Gap::Changing)
        })?;
        Ok(size)
    }

    /// Gives the terms of its oldest messages.
    pub fn visit_terms(
        &self,
        memory: &dyn Memory,
        process: &Process,
        most: u64,
        mut visit: impl FnMut(u64),
    ) -> Result<(), Gap> {
        let pending = self.pending(memory, process).or_changing()?;
        let mut left = most;
        let result = self.visit_signals(memory, process, &pending, |signal| {
            if !is_other_signal(signal.term) {
                left = left.checked_sub(1).ok_or(Gap::TooLong)?;
                visit(signal.term);
            }
            Ok(())
        });
        result.or_else(|gap| if left == 0 { Ok(()) } else { Err(gap) })
    }

    /// Oldest first. Each list must lead to the signal that was its last, and is left there:
    /// a running process joins its lists, and frees what it has received.
    fn visit_signals(
        &self,
        memory: &dyn Memory,
        process: &Process,
        pending: &[Pending],
        mut visit: impl FnMut(Signal) -> Result<(), Gap>,
    ) -> Result<(), Gap> {
        let received = [0, 1].map(|after| process.word(self.received + after));
        let lists = [received]
            .into_iter()
            .chain(pending.iter().map(|it| [it.first, it.last]));
        for [mut address, last] in lists.filter(|it| it[0] != 0) {
            let mut guard = CircleGuard::default();
            loop {
                guard.step(address)?;
                let [next, attached, term]: [u64; 3] = memory.value(address).or_changing()?;
                visit(Signal {
                    address,
                    attached,
                    term,
                })?;
                if address == last {
                    break;
                }
                address = next;
            }
        }
        Ok(())
    }
}

/// A message from another node stays encoded, in parts, until a `receive` looks at it.
fn encoded_bytes(memory: &dyn Memory, encoded: u64) -> Option<u64> {
    let parts = memory.field(encoded, 24)?;
    let count = memory
        .field(parts, 8)
        .filter(|&it| it <= MAX_ENCODED_PARTS)?;
    let parts: Vec<[u64; 5]> = memory.array(parts, count.max(1))?;
    let lengths = parts
        .iter()
        .map(|&[_, _, start, end, _]| end.checked_sub(start).filter(|&it| it < 1 << 32));
    lengths.sum()
}

/// Its tag has the form of a header, which no term has.
fn is_other_signal(tag: u64) -> bool {
    tag & 3 == 0 && !NO_TERM.contains(&tag)
}
