//! Who the running process is. A worker can be gone a millisecond later, so it is read now.

use bytemuck::{Pod, Zeroable};

use crate::memory::{Memory, opaque};
use crate::sample::{LabelPart, Sample};
use crate::term::{self, NIL};

/// The longest run of colliding keys that is searched. Dictionaries grow before they have one.
const MAX_COLLISIONS: usize = 8;
/// The list cells, tuples and binaries of a label that are copied.
pub const MAX_LABEL_PARTS: usize = 32;
/// Enough to get past the short-lived processes between a worker and its supervisor.
pub const MAX_ANCESTORS: usize = 4;
const REGISTERED_NAME: u64 = 32;
const DICTIONARY_SLOTS: u64 = 24;

// The kinds of binary up to OTP 26, and from OTP 27 on.
const SHARED_BINARY: u64 = 0x20;
const HEAP_BINARY: u64 = 0x24;
const SUB_BINARY: u64 = 0x28;
const HEAP_BITS: u64 = 0x20;
const SUB_BITS: u64 = 0x24;

#[inline(always)]
pub fn registered_name(memory: &impl Memory, registration: u64) -> Option<u64> {
    if registration == 0 {
        Some(0)
    } else {
        memory.word(registration.wrapping_add(REGISTERED_NAME))
    }
}

/// The value of an atom in a process dictionary: 0 if it has none, `None` if that is not known.
#[inline(always)]
pub fn dictionary_value(memory: &impl Memory, dictionary: u64, key: u64) -> Option<u64> {
    if dictionary == 0 || key == 0 {
        return Some(0);
    }
    let sizes = memory.word(dictionary)?;
    let (mask, used_slots) = (sizes & 0xffff_ffff, sizes >> 32);
    let hash = key >> 6;
    let slot = if hash & mask < used_slots {
        hash & mask
    } else {
        hash & (mask >> 1)
    };

    // A slot is empty, one entry, or a list of entries.
    let mut rest = memory.word(dictionary.wrapping_add(DICTIONARY_SLOTS + 8 * slot))?;
    for _ in 0..MAX_COLLISIONS {
        if rest == NIL {
            return Some(0);
        }
        let entry;
        [entry, rest] = if term::list(rest).is_some() {
            object(memory, rest)?
        } else {
            [rest, NIL]
        };
        let [header, found, value] = object(memory, entry)?;
        if term::tuple_size(header) != Some(2) {
            return None;
        }
        if found == key {
            return Some(value);
        }
    }
    None
}

/// Copies the first pids and atoms of a list. Other terms could be the application's data.
#[inline(always)]
pub fn copy_ancestors(memory: &impl Memory, mut list: u64, into: &mut [u64; MAX_ANCESTORS]) {
    for slot in into {
        let Some([first, rest]) = term::list(list).and_then(|_| object(memory, list)) else {
            return;
        };
        if !term::is_pid(first) && term::atom_index(first).is_none() {
            return;
        }
        (*slot, list) = (first, rest);
    }
}

/// From `{Module, Function, Arity}`.
#[inline(always)]
pub fn function(memory: &impl Memory, tuple: u64) -> Option<[u64; 3]> {
    term::boxed(tuple)?;
    let [header, module, name, arity] = object(memory, tuple)?;
    let arity = term::small_integer(arity)? as u64;
    (term::tuple_size(header) == Some(3)).then_some([module, name, arity])
}

#[inline(always)]
pub(crate) fn object<const WORDS: usize>(
    memory: &impl Memory,
    pointer: u64,
) -> Option<[u64; WORDS]> {
    let mut words = [0; WORDS];
    read_object(memory, pointer, &mut words).then_some(words)
}

/// The first words of a list cell or a boxed term, also if GC has just moved it.
#[inline(always)]
fn read_object<const WORDS: usize>(
    memory: &impl Memory,
    pointer: u64,
    into: &mut [u64; WORDS],
) -> bool {
    let is_list = term::list(pointer).is_some();
    if !(is_list || term::boxed(pointer).is_some()) || !memory.read(pointer & !7, into) {
        return false;
    }
    let moved_to = match (is_list, into[0]) {
        (true, 0) => Some(term::list(into[1])),
        (false, header) if header & 3 != 0 => Some(term::boxed(header)),
        _ => None,
    };
    let place = match moved_to {
        Some(place) => place.filter(|&it| memory.read(it, into)),
        None => Some(pointer & !7),
    };
    // What follows a term is often the top of a heap, to which GC keeps a pointer.
    let words = if is_list {
        2
    } else {
        (into[0] >> 6).wrapping_add(1)
    };
    place.is_some_and(|it| !memory.is_being_copied(it, words.min(WORDS as u64)))
}

/// Copies a label, which can be any term, breadth first.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct LabelCopy {
    pointers: [u64; MAX_LABEL_PARTS],
    found: u64,
    copied: u64,
    words: [u64; LabelPart::WORDS],
}

impl LabelCopy {
    #[inline(always)]
    pub fn begin(&mut self, label: u64) {
        self.found = 0;
        self.copied = 0;
        self.add(label);
    }

    #[inline(always)]
    fn add(&mut self, term: u64) {
        let found = opaque(&self.found);
        if term::list(term).or(term::boxed(term)).is_some()
            && let Some(slot) = self.pointers.get_mut(found as usize)
        {
            *slot = term;
            self.found = found + 1;
        }
    }

    /// Copies one part. True if there may be more.
    #[inline(always)]
    pub fn step(&mut self, sample: &mut Sample, memory: &impl Memory, sized_in_bits: bool) -> bool {
        if self.copied >= self.found {
            return false;
        }
        let pointer = self.pointers[opaque(&self.copied) as usize % MAX_LABEL_PARTS];
        self.copied += 1;
        if !read_object(memory, pointer, &mut self.words) {
            sample.header.identity_is_partial = 1;
            return false;
        }

        let header = self.words[0];
        let (length, first_term) = match (term::list(pointer), term::tuple_size(header)) {
            (Some(_), _) => (2, 0),
            (None, Some(size)) => (size + 1, 1),
            (None, None) => (
                self.copy_binary(memory, sized_in_bits).unwrap_or(1),
                u64::MAX,
            ),
        };
        sample.header.label_parts += 1;
        sample.push(pointer);
        for index in 0..LabelPart::WORDS {
            // What lies behind the term is other data of the application, and stays there.
            let word = if (index as u64) < length {
                opaque(&self.words[index])
            } else {
                0
            };
            sample.push(word);
            if index as u64 >= first_term {
                self.add(word);
            }
        }
        true
    }

    /// Makes `words` a [`LabelPart::BINARY`] if it is any kind of binary, and gives their number.
    #[inline(always)]
    fn copy_binary(&mut self, memory: &impl Memory, sized_in_bits: bool) -> Option<u64> {
        let [header, first, second, third, fourth, ..] = self.words;
        let whole_bytes = |bits: u64| bits.is_multiple_of(8).then_some(bits / 8);
        // Its length, and where its bytes are if they do not follow.
        let (length, elsewhere) = match (sized_in_bits, header & 0x3f) {
            (true, HEAP_BITS) => (whole_bytes(first)?, None),
            (true, SUB_BITS) => {
                let start = (first & !3).wrapping_add(whole_bytes(second)?);
                (whole_bytes(third.wrapping_sub(second))?, Some(start))
            }
            (false, HEAP_BINARY) => (first, None),
            (false, SHARED_BINARY) => (first, Some(fourth)),
            (false, SUB_BINARY) if third & 0xffff == 0 => {
                let [header, _, _, _, bytes] = object(memory, fourth)?;
                let start = if header & 0x3f == SHARED_BINARY {
                    bytes
                } else {
                    (fourth & !7).wrapping_add(16)
                };
                (first, Some(start.wrapping_add(second)))
            }
            _ => return None,
        };
        let [header, size, content @ ..] = &mut self.words;
        if elsewhere.is_some_and(|address| !memory.read(address, content)) {
            return None;
        }
        (*header, *size) = (LabelPart::BINARY, length);
        Some(2 + length.div_ceil(8))
    }
}
