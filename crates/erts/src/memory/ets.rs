//! ETS tables. Each normal scheduler keeps a ring of the tables that were made on it.

use std::time::Duration;

use beamprof_process::Memory;
use beamprof_unwind::term;
use foldhash::HashMap;

use super::{ATTEMPTS, Gap, block_bytes, is_size};
use crate::census::SchedulerKind;
use crate::layout::only;
use crate::walk::{CircleGuard, OrGap, require, retry, retry_for};
use crate::{Image, Layout, notation};

/// The ring is at the end of a scheduler's data, which is about 41 KB.
const SCHEDULER_BYTES: u64 = 48 << 10;
/// How often a walk steps back because a table was deleted under it.
const MAX_STEPS_BACK: usize = 1000;
/// A ring whose tables all live for microseconds is read when it happens to be empty.
const RING_PATIENCE: Duration = Duration::from_millis(50);

// Word indices into a table. It has locks, whose size depends on the C library, before its name.
const NEXT: usize = 2;
const PREVIOUS: usize = 3;
const WORDS: usize = 52;
pub(super) const OWNER_BEFORE_NAME: usize = 4;
// Counted from its name.
const METHODS: usize = 2;
const COUNTERS: usize = 3;
const STATUS: usize = 9;

// Its status.
const ACCESS: u32 = 0b111;
const DELETED: u32 = 1 << 3;
const TYPE_SHIFT: u32 = 4;
const NAMED: u32 = 1 << 11;
const TYPES: [(&str, Structure); 5] = [
    ("set", Structure::Hash),
    ("bag", Structure::Hash),
    ("duplicate_bag", Structure::Hash),
    ("ordered_set", Structure::Tree),
    ("ordered_set", Structure::TreeOfTrees),
];

/// A decentralized counter is a header, then a cache line for each group of schedulers.
const COUNTER_HEADER_BYTES: u64 = 16;
const CACHE_LINE: u64 = 64;
/// A sum by `ets:info` waits for every scheduler, which on a busy machine takes time slices.
const COUNTER_ROUNDS: usize = 100;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(3);

type Words = [u64; WORDS];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Structure {
    Hash,
    Tree,
    /// An ordered set with `write_concurrency`.
    TreeOfTrees,
}

#[derive(Clone)]
pub struct Table {
    pub address: u64,
    /// As a process's name is written.
    pub name: String,
    /// A pid term.
    pub owner: u64,
    pub type_name: &'static str,
    pub rows: Option<u64>,
    /// Without the reference-counted binaries in it.
    pub bytes: Option<u64>,
    pub(super) structure: Structure,
    /// The index of its name.
    atom: u32,
    is_registered: bool,
}

pub struct Ets {
    pub tables: Vec<Table>,
    /// The size of the index of names.
    pub index_bytes: Result<u64, Gap>,
    pub(super) fields: Fields,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fields {
    /// In bytes, from a scheduler's data.
    ring: u64,
    pub name: usize,
    /// The number of slots of a decentralized counter.
    slots: u64,
}

impl Ets {
    pub fn read(image: &Image, layout: &Layout) -> Result<Self, Gap> {
        let schedulers = normal_schedulers(layout);
        let attempts = (0..ATTEMPTS).flat_map(|_| &schedulers);
        let fields = (attempts.into_iter())
            .find_map(|&data| Fields::find(image, data))
            .ok_or(Gap::FailedCheck)?;
        let mut ets = Self {
            tables: Vec::new(),
            index_bytes: Err(Gap::FailedCheck),
            fields,
        };
        ets.read_again(image, layout)?;
        ets.index_bytes =
            find_index_bytes(image, layout.release.otp, &ets.tables).ok_or(Gap::FailedCheck);
        Ok(ets)
    }

    /// Without the search: an [`Image::outline`] will do.
    pub fn read_again(&mut self, image: &Image, layout: &Layout) -> Result<(), Gap> {
        let (memory, schedulers) = (image.memory, normal_schedulers(layout));
        let names: HashMap<_, _> = self.tables.iter().map(|it| (it.atom, &it.name)).collect();
        let name_of = |atom| match names.get(&atom) {
            Some(&known) => known.clone(),
            None => (layout.atoms.text(memory, atom))
                .map_or("[unknown]".into(), |it| notation::process_name(&it).into()),
        };
        let mut fields = self.fields;
        let mut found = Vec::new();
        for data in &schedulers {
            let walk = || retry(ATTEMPTS, || fields.walk_ring(image, *data));
            found.extend(retry_for(RING_PATIENCE, walk)?);
        }
        // A block can be larger than was asked for, but never smaller.
        let slots = found
            .iter()
            .filter_map(|(_, words)| fields.room_for_slots(memory, words));
        fields.slots = slots.fold(schedulers.len() as u64 + 1, u64::min);
        let tables =
            (found.iter()).filter_map(|(address, words)| fields.table(*address, words, name_of));
        let mut tables: Vec<_> = tables.collect();
        for _ in 0..COUNTER_ROUNDS {
            let uncounted = tables.iter_mut().filter(|it| it.rows.is_none());
            if uncounted
                .map(|it| it.count(memory, fields))
                .filter(|it| !it)
                .count()
                == 0
            {
                break;
            }
            std::thread::sleep(BETWEEN_ROUNDS);
        }
        (self.tables, self.fields) = (tables, fields);
        Ok(())
    }
}

/// The address of each one's data.
fn normal_schedulers(layout: &Layout) -> Vec<u64> {
    let normal = (0..layout.schedulers.len())
        .filter(|&it| layout.scheduler_id(it).0 == SchedulerKind::Normal);
    (normal.map(|it| layout.schedulers[it].for_unwinder().data)).collect()
}

impl Table {
    /// False if its counters were changing.
    fn count(&mut self, memory: &dyn Memory, fields: Fields) -> bool {
        let counters = fields.counters(memory, self.address).ok();
        self.rows = counters.map(|it| it[0]);
        self.bytes = counters.map(|it| it[1].next_multiple_of(8));
        counters.is_some()
    }
}

impl Fields {
    /// A scheduler has the number of its tables just before the pointer to their ring.
    fn find(image: &Image, scheduler: u64) -> Option<Self> {
        let parts = (0..SCHEDULER_BYTES).step_by(256);
        let parts = parts.map_while(|it| image.memory.value::<[u64; 32]>(scheduler + it));
        let data: Vec<u64> = parts.flatten().collect();
        data.windows(2).zip(1..).find_map(|(pair, index)| {
            let is_pair = (1..1 << 32).contains(&pair[0]) && image.is_heap(pair[1]);
            let words: Words = is_pair.then(|| image.memory.value(pair[1]))??;
            let next: Words = image.memory.value(words[NEXT])?;
            let mut candidates =
                (PREVIOUS + 1 + OWNER_BEFORE_NAME..WORDS - STATUS).map(|name| Self {
                    ring: 8 * index,
                    name,
                    slots: 0,
                });
            (candidates.find(|it| it.is_table(image, &words) && it.is_table(image, &next)))
                .filter(|_| next[PREVIOUS] == pair[1])
        })
    }

    fn status(self, words: &Words) -> u32 {
        words[self.name + STATUS] as u32
    }

    fn is_table(self, image: &Image, words: &Words) -> bool {
        let status = self.status(words);
        term::atom_index(words[self.name]).is_some()
            && term::is_pid(words[self.name - OWNER_BEFORE_NAME])
            && image.is_variable(words[self.name + METHODS])
            && words[self.name + COUNTERS] as u32 == 2
            && (status >> TYPE_SHIFT & 0x1f).is_power_of_two()
            // A table that is deleted, or is taking a long insert, gives no access.
            && (status & ACCESS).count_ones() <= 1
    }

    fn walk_ring(self, image: &Image, scheduler: u64) -> Result<Vec<(u64, Words)>, Gap> {
        let read = |address| (image.memory.value(address)).filter(|it| self.is_table(image, it));
        let first = image.memory.field(scheduler, self.ring).or_changing()?;
        if first == 0 {
            return Ok(Vec::new());
        }
        let mut ring = vec![(first, read(first).or_changing()?)];
        let (mut guard, mut steps_back) = (CircleGuard::default(), 0);
        loop {
            let &(address, ref words) = ring.last().or_changing()?;
            let next = words[NEXT];
            match read(next).filter(|it| it[PREVIOUS] == address) {
                Some(_) if next == first => return Ok(ring),
                Some(words) => {
                    guard.step(next)?;
                    ring.push((next, words));
                }
                None => {
                    steps_back += 1;
                    require(steps_back < MAX_STEPS_BACK)?;
                    // Go on from the last table that is still there, with its link as it is now.
                    let stale = ring.pop().or_changing()?.1;
                    let fresh = read(address).filter(|it| it[NEXT] != stale[NEXT]);
                    let fresh =
                        fresh.filter(|it| it[PREVIOUS] == stale[PREVIOUS] || address == first);
                    ring.extend(fresh.map(|it| (address, it)));
                    guard = CircleGuard::default();
                }
            }
        }
    }

    fn is_decentralized(self, words: &Words) -> bool {
        (words[self.name + COUNTERS] >> 32) as u8 == 1
    }

    fn room_for_slots(self, memory: &dyn Memory, words: &Words) -> Option<u64> {
        let counter = (self.is_decentralized(words)).then(|| words[self.name + COUNTERS + 1])?;
        let block = (memory.word(counter)).filter(|it| counter.wrapping_sub(*it) <= CACHE_LINE)?;
        let room = block_bytes(memory, block)?.checked_sub(COUNTER_HEADER_BYTES + CACHE_LINE)?;
        Some(room / CACHE_LINE).filter(|&it| it > 0)
    }

    /// Its rows and its bytes, as they are now.
    pub fn counters(self, memory: &dyn Memory, table: u64) -> Result<[u64; 2], Gap> {
        retry(ATTEMPTS, || {
            let words: Words = memory.value(table).or_changing()?;
            let at = self.name + COUNTERS + 1;
            let mut sums = [words[at], words[at + 1]];
            if self.is_decentralized(&words) {
                let counter = words[at];
                let all: Vec<u64> = memory.array(counter, 2 + 8 * self.slots).or_changing()?;
                // `ets:info` puts a new counter in its place, and adds the old one to it later.
                require(all[1] == 0 && memory.field(table, 8 * at as u64) == Some(counter))?;
                let sum = |index: usize| {
                    all[2 + index..]
                        .iter()
                        .step_by(8)
                        .copied()
                        .fold(0, u64::wrapping_add)
                };
                sums = [sum(0), sum(1)];
            }
            require(is_size(sums[1]) && sums[0] <= sums[1] / 8).map(|()| sums)
        })
    }

    fn table(self, address: u64, words: &Words, name_of: impl Fn(u32) -> String) -> Option<Table> {
        let status = Some(self.status(words)).filter(|it| it & DELETED == 0)?;
        let (type_name, structure) = TYPES[(status >> TYPE_SHIFT).trailing_zeros() as usize];
        let atom = term::atom_index(words[self.name])?;
        Some(Table {
            address,
            name: name_of(atom),
            owner: words[self.name - OWNER_BEFORE_NAME],
            type_name,
            rows: None,
            bytes: None,
            structure,
            atom,
            is_registered: status & NAMED != 0,
        })
    }
}

/// The index has a power of two of entries, each a name and its table, placed by the name's atom.
fn find_index_bytes(image: &Image, otp: u32, tables: &[Table]) -> Option<u64> {
    let named = tables
        .iter()
        .filter_map(|it| it.is_registered.then_some((it.address, it.atom)));
    let named: Vec<_> = named.take(16).collect();
    // From OTP 29 on, an entry starts with the bounds of a list.
    let entry_bytes = if otp >= 29 { 32 } else { 16 };
    only(image.heap_pointers().filter_map(|(_, words)| {
        let entries =
            1u64 << (block_bytes(image.memory, words[0])? / entry_bytes).checked_ilog2()?;
        let is_listed = |&(table, atom): &(u64, u32)| {
            let end = words[0] + entry_bytes * (u64::from(atom) % entries + 1);
            image.memory.value(end - 16) == Some([term::atom(atom), table])
        };
        (entries >= 1024 && named.iter().any(is_listed)).then_some(entry_bytes * entries)
    }))
}
