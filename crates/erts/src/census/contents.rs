//! What a process's heaps consist of, and what is in its mailbox. Only sums and atoms are kept.
//!
//! A heap has no gaps, so it is scanned from its start. That counts garbage too.

use std::ops::Range;

use beamprof_process::{Memory, Pages};
use beamprof_unwind::term;
use foldhash::HashMap;

use super::Census;
use super::heap::HeapFields;
use super::process::Process;
use crate::memory::tags::Tag;
use crate::walk::{Gap, OrGap, require, retry};
use crate::{Layout, notation};

/// The largest heap that is scanned.
pub const MAX_HEAP_BYTES: u64 = 16_000_000_000;
/// Only the oldest messages are looked at.
pub const MAX_TAGGED_MESSAGES: u64 = 100_000;
/// Past this many distinct names, further ones are not counted.
pub const MAX_NAMES: usize = 10_000;
const ATTEMPTS: usize = 8;
const WORDS_PER_READ: u64 = 1 << 17;
const MAX_FLAT_MAP_KEYS: u64 = 32;
/// As far into a term as a scan looks.
const LOOK_AHEAD: u64 = 3 + MAX_FLAT_MAP_KEYS;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Lists,
    Tuples,
    Maps,
    Binaries,
    Funs,
    /// Floats, large integers, references, and the pids of other nodes.
    Other,
}

const KIND_NAMES: [&str; 6] = ["lists", "tuples", "maps", "binaries", "funs", "other"];

/// So many terms of one sort. A list counts once for each element.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub count: u64,
    pub bytes: u64,
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
    }
}

pub struct HeapContents {
    pub kinds: Vec<(String, Amount)>,
    /// Records and structs, without the terms in their fields.
    pub names: Vec<(String, Amount)>,
    /// The young heap, if it never held still for a scan.
    pub unread_bytes: u64,
    pub stack_bytes: u64,
    pub free_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Record(Tag),
    Struct(u32),
}

struct Scan<'a> {
    layout: &'a Layout,
    /// For the keys of maps, which lie anywhere. `None` if names are not wanted.
    pages: Option<Pages<'a>>,
    kinds: [Amount; KIND_NAMES.len()],
    names: HashMap<Name, Amount>,
    /// Whether an atom is `__struct__`.
    struct_keys: HashMap<u64, bool>,
}

impl<'a> Scan<'a> {
    fn of(
        memory: &'a dyn Memory,
        layout: &'a Layout,
        heap: Range<u64>,
        wants_names: bool,
    ) -> Result<Self, Gap> {
        require(heap.start <= heap.end && (heap.end - heap.start).is_multiple_of(8))?;
        if heap.end - heap.start > MAX_HEAP_BYTES {
            return Err(Gap::TooLong);
        }
        let mut scan = Self {
            layout,
            pages: wants_names.then(|| Pages::new(memory)),
            kinds: Default::default(),
            names: HashMap::default(),
            struct_keys: HashMap::default(),
        };
        let mut address = heap.start;
        while address < heap.end {
            let left = (heap.end - address) / 8;
            let words: Vec<u64> =
                (memory.array(address, left.min(WORDS_PER_READ + LOOK_AHEAD))).or_changing()?;
            let mut at = 0;
            while at < left.min(WORDS_PER_READ) {
                let term = &words[at as usize..];
                let (kind, size) = measure(layout.release.otp, term).or_changing()?;
                require(size <= left - at)?;
                scan.add(kind, term, size);
                at += size;
            }
            address += 8 * at;
        }
        Ok(scan)
    }

    fn add(&mut self, kind: Kind, term: &[u64], words: u64) {
        let amount = Amount {
            count: 1,
            bytes: 8 * words,
        };
        self.kinds[kind as usize] += amount;
        if self.pages.is_some()
            && let Some(name) = self.name(kind, term)
            && (self.names.len() < MAX_NAMES || self.names.contains_key(&name))
        {
            *self.names.entry(name).or_default() += amount;
        }
    }

    fn name(&mut self, kind: Kind, term: &[u64]) -> Option<Name> {
        let memory: &dyn Memory = self.pages.as_ref()?;
        let mut is_struct_key = |key: u64| {
            let Some(index) = term::atom_index(key) else {
                return false;
            };
            let is_it = || {
                self.layout
                    .atoms
                    .text(memory, index)
                    .is_some_and(|it| it == "__struct__")
            };
            *self.struct_keys.entry(key).or_insert_with(is_it)
        };
        match (kind, term) {
            // The keys of a struct are a tuple too, but no record.
            (Kind::Tuples, &[header, first, ..]) if header != 0 && !is_struct_key(first) => {
                Some(Name::Record(Tag::Tuple {
                    size: header >> 6,
                    first: Some(term::atom_index(first)?),
                }))
            }
            (Kind::Maps, &[header, size, keys, ref values @ ..]) if header >> 6 & 3 == 0 => {
                let keys = term::boxed(keys)?;
                let place = (1..=size)
                    .position(|it| memory.field(keys, 8 * it).is_some_and(&mut is_struct_key))?;
                Some(Name::Struct(term::atom_index(*values.get(place)?)?))
            }
            _ => None,
        }
    }
}

/// The kind and the number of words of the term that `words` start with.
fn measure(otp: u32, words: &[u64]) -> Option<(Kind, u64)> {
    let header = words[0];
    if header & 3 != 0 {
        return Some((Kind::Lists, 2));
    }
    let stated = 1 + (header >> 6);
    Some(match (header & 0x3f, otp) {
        (0x00, _) => (Kind::Tuples, stated),
        (0x3c, ..=26) | (0x2c, 27..) => {
            let children = u64::from(((header >> 16) as u16).count_ones());
            let size = match header >> 6 & 3 {
                0 => 3 + words.get(1).filter(|&&it| it <= MAX_FLAT_MAP_KEYS)?,
                1 => 1 + children,
                2 => 18,
                _ => 2 + children,
            };
            (Kind::Maps, size)
        }
        // The variables that a fun has captured follow its header's words.
        (0x14, ..=26) => (Kind::Funs, stated + (words.get(3)? >> 8 & 0xff) + 1),
        (0x14, _) => (Kind::Funs, 2 + (header >> 16 & 0xff)),
        (0x04, 27..) => (Kind::Funs, stated),
        (0x28, ..=26) | (0x24, 27..) => (Kind::Binaries, 5),
        (0x04 | 0x20 | 0x24 | 0x28, _) => (Kind::Binaries, stated),
        _ => (Kind::Other, stated),
    })
}

impl Census {
    fn process(
        &self,
        memory: &dyn Memory,
        layout: &Layout,
        address: u64,
        id: u64,
    ) -> Result<Process, Gap> {
        let is_it = |it: &Process| it.id() == id && it.has_whole_heap(&layout.process);
        Process::read(memory, address).filter(is_it).or_changing()
    }

    /// With `wants_names`, it reads the application's atoms.
    pub fn heap_contents(
        &self,
        memory: &dyn Memory,
        layout: &Layout,
        (address, id): (u64, u64),
        wants_names: bool,
    ) -> Result<HeapContents, Gap> {
        let heap: HeapFields = self.heap.ok_or(Gap::FailedCheck)?;
        let read = || self.process(memory, layout, address, id);
        let scan = |range| Scan::of(memory, layout, range, wants_names);

        // Only a full GC moves what is in the old heap.
        let mut process = read()?;
        let mut scanned = heap.old(&process);
        let mut scans = vec![scan(scanned.clone())?];
        let young = retry(ATTEMPTS, || {
            process = read()?;
            let old = heap.old(&process);
            require(old.start == scanned.start || scanned.is_empty())?;
            scans.push(scan(
                if scanned.is_empty() {
                    old.start
                } else {
                    scanned.end
                }..old.end,
            )?);
            scanned = old;
            let young = scan(heap.young(&process, &layout.process))?;
            require(heap.has_not_collected(&process, &read()?, &layout.process)).map(|()| young)
        });
        let later = Process::read(memory, address).or_changing()?;
        require(young.is_ok() || heap.old(&later).start == scanned.start)?;
        let unread = heap.young(&process, &layout.process);
        let unread_bytes = young
            .as_ref()
            .map_or(unread.end.saturating_sub(unread.start), |_| 0);
        scans.extend(young);

        let mut kinds = [Amount::default(); KIND_NAMES.len()];
        let mut names = HashMap::<_, Amount>::default();
        for scan in scans {
            (kinds.iter_mut().zip(scan.kinds)).for_each(|(sum, it)| *sum += it);
            (scan.names.into_iter()).for_each(|(name, it)| *names.entry(name).or_default() += it);
        }
        let text = |name| match name {
            Name::Record(tag) => tag.text(memory, layout, None),
            Name::Struct(atom) => {
                let module = layout.atoms.text(memory, atom).unwrap_or("?".into());
                format!("%{}{{}}", notation::process_name(&module))
            }
        };
        Ok(HeapContents {
            kinds: KIND_NAMES
                .map(str::to_owned)
                .into_iter()
                .zip(kinds)
                .collect(),
            names: names
                .into_iter()
                .map(|(name, it)| (text(name), it))
                .collect(),
            unread_bytes,
            stack_bytes: heap.stack_bytes(&process, &layout.process),
            free_bytes: heap.free_bytes(&process, &layout.process),
        })
    }

    /// How many of its oldest messages have each tag. They are the application's atoms.
    pub fn message_tags(
        &self,
        memory: &dyn Memory,
        layout: &Layout,
        (address, id): (u64, u64),
    ) -> Result<Vec<(String, u64)>, Gap> {
        let queues = self.queues.ok_or(Gap::FailedCheck)?;
        let pages = Pages::new(memory);
        let process = self.process(memory, layout, address, id)?;
        let mut counts = HashMap::<_, u64>::default();
        let mut envelopes = HashMap::default();
        queues.visit_terms(&pages, &process, MAX_TAGGED_MESSAGES, |term| {
            let tag = Tag::of(&pages, term);
            let is_envelope = *envelopes
                .entry(tag)
                .or_insert_with(|| tag.is_envelope(&pages, layout));
            let inner = match tag {
                Tag::Tuple { size, .. } if is_envelope => {
                    Some(Tag::of_last_element(&pages, term, size))
                }
                _ => None,
            };
            *counts.entry((tag, inner)).or_default() += 1;
        })?;
        let named = counts
            .into_iter()
            .map(|((tag, inner), count)| (tag.text(&pages, layout, inner), count));
        Ok(named.collect())
    }
}
