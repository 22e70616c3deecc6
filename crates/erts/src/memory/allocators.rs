//! The VM's allocators. Each takes carriers from the OS and hands out blocks from them. Most have
//! an instance for each scheduler, and a carrier can move to an instance of another allocator.

use std::collections::{BTreeMap, BTreeSet};

use super::{ATTEMPTS, Gap, c_string, is_size};
use crate::census::ProcessTable;
use crate::walk::{OrGap, require, retry};
use crate::{Image, Layout};

const NAMES: [&str; 10] = [
    "binary_", "driver_", "eheap_", "ets_", "fix_", "literal_", "ll_", "sl_", "std_", "temp_",
];
/// One for each normal and dirty scheduler, and a few more.
const MAX_INSTANCES: u64 = 4096;
/// Statistics have room for this many allocators, numbered from 1.
const NUMBERS: usize = 12;

// Word indices into an instance. The later fields move from one patch release to the next.
const NAME: usize = 15;
const NUMBER: usize = 16;
const WORDS: usize = 320;
// Counted back from its pointer to the lists of blocks of fixed sizes.
const POOL_BEFORE: usize = 60;
const FIRST_METHOD_BEFORE: usize = 22;
/// Within the statistics of the pool, after the bytes and the number of blocks of each allocator.
const POOL_CARRIERS: usize = 2 * NUMBERS;

/// The statistics of one sort of carrier are pairs of a count and bytes: five for the carriers,
/// then three for the blocks of each allocator.
const STATISTICS_WORDS: usize = 10 + 6 * NUMBERS;

/// Of the lists of fixed sizes, those that `erlang:memory` counts for processes: their structures,
/// messages, three kinds of timer, monitors and links.
const LISTS_OF_PROCESSES: [usize; 7] = [0, 2, 3, 4, 5, 11, 12];
type FixedLists = [[u64; 8]; 13];
const BLOCKS_IN_LIST: usize = 5;

pub struct Allocator {
    /// As in `erlang:system_info(alloc_util_allocators)`.
    pub name: String,
    pub block_bytes: u64,
    pub carrier_bytes: u64,
}

pub struct Allocators {
    pub all: Vec<Allocator>,
    /// What processes have beside their heaps.
    process_bytes: u64,
    instances: Vec<u64>,
}

struct Instance {
    address: u64,
    name: &'static str,
    words: [u64; WORDS],
}

impl Instance {
    fn read(image: &Image, address: u64) -> Option<Self> {
        let [name, number]: [u64; 2] =
            (image.memory).value(address.checked_add(8 * NAME as u64)?)?;
        if !(1..=NUMBERS).contains(&(number as u32 as usize)) || image.is_heap(name) {
            return None;
        }
        let name = c_string(image.memory, name, 16)?;
        Some(Self {
            address,
            name: NAMES.into_iter().find(|it| *it == name)?,
            words: image.memory.value(address)?,
        })
    }

    /// From 0.
    fn index(&self) -> usize {
        (self.words[NUMBER] as u32 as usize).wrapping_sub(1) % NUMBERS
    }

    /// Those of single-block carriers, then those of multi-block carriers.
    fn statistics(&self, at: usize) -> impl Iterator<Item = &[u64]> {
        self.words[at..at + 2 * STATISTICS_WORDS].chunks(STATISTICS_WORDS)
    }

    fn has_statistics_at(&self, at: usize) -> bool {
        self.statistics(at).all(|words| {
            let is_pair = |it: &[u64]| (it[0] == 0) == (it[1] == 0) && it[0] <= it[1] / 8;
            let blocks = words[11..].iter().step_by(6);
            words.iter().all(|&it| is_size(it))
                && words.chunks(2).all(is_pair)
                // There is room for a third source of carriers, which does not exist.
                && words[4] == 0
                && blocks.sum::<u64>() <= words[1] + words[3]
        })
    }
}

impl Allocators {
    pub fn read(image: &Image, layout: &Layout) -> Result<Self, Gap> {
        let addresses = Vec::from_iter(find_instances(image));
        retry(ATTEMPTS, || Self::sum(image, layout, &addresses))
    }

    /// One attempt, without the search: an [`Image::outline`] will do.
    pub fn read_again(&self, image: &Image, layout: &Layout) -> Result<Self, Gap> {
        Self::sum(image, layout, &self.instances)
    }

    fn sum(image: &Image, layout: &Layout, addresses: &[u64]) -> Result<Self, Gap> {
        let instances = addresses.iter().filter_map(|&it| Instance::read(image, it));
        let instances = &Vec::from_iter(instances);
        let table = ProcessTable::of(layout).sizes(image.memory, layout.release);
        let table = table.ok_or(Gap::FailedCheck)?;
        let indices: BTreeMap<_, _> = instances.iter().map(|it| (it.name, it.index())).collect();
        let (lists, statistics) = find_fields(image, instances, table.element_bytes)
            .filter(|_| indices.len() == NAMES.len())
            .ok_or(Gap::FailedCheck)?;

        let pool = lists - POOL_BEFORE;
        let all = indices.into_iter().map(|(name, index)| {
            let (mut block_bytes, mut carrier_bytes) = (0u64, 0u64);
            for instance in instances {
                let blocks = instance.statistics(statistics).map(|it| it[11 + 6 * index]);
                let pooled = instance.words[pool + index];
                block_bytes = blocks.chain([pooled]).fold(block_bytes, u64::wrapping_add);
                if instance.name == name {
                    let own = instance
                        .statistics(statistics)
                        .flat_map(|it| [it[1], it[3]]);
                    let pooled = instance.words[pool + POOL_CARRIERS];
                    carrier_bytes = own.chain([pooled]).fold(carrier_bytes, u64::wrapping_add);
                }
            }
            require(is_size(block_bytes) && is_size(carrier_bytes))?;
            Ok(Allocator {
                name: format!("{name}alloc"),
                block_bytes,
                carrier_bytes,
            })
        });

        // One instance can free what another handed out, so only the sum is a size.
        let mut process_bytes = table.table_bytes;
        for instance in instances.iter().filter(|it| it.name == "fix_") {
            let lists: FixedLists = image.memory.value(instance.words[lists]).or_changing()?;
            let bytes =
                LISTS_OF_PROCESSES.map(|it| lists[it][0].wrapping_mul(lists[it][BLOCKS_IN_LIST]));
            process_bytes = bytes.into_iter().fold(process_bytes, u64::wrapping_add);
        }
        require(is_size(process_bytes))?;
        Ok(Self {
            all: all.collect::<Result<_, _>>()?,
            process_bytes,
            instances: instances.iter().map(|it| it.address).collect(),
        })
    }

    fn blocks_of(&self, name: &str) -> u64 {
        let found = self.all.iter().find(|it| it.name == name);
        found.map_or(0, |it| it.block_bytes)
    }

    /// `erlang:memory(total)` without the machine code.
    pub fn total_bytes(&self) -> u64 {
        self.all.iter().map(|it| it.block_bytes).sum::<u64>() - self.blocks_of("temp_alloc")
    }

    pub fn process_bytes(&self) -> u64 {
        self.blocks_of("eheap_alloc") + self.process_bytes
    }

    pub fn binary_bytes(&self) -> u64 {
        self.blocks_of("binary_alloc")
    }

    /// `erlang:memory(ets)` without the index of names, which the VM counts a second time.
    pub fn ets_bytes(&self) -> u64 {
        self.blocks_of("ets_alloc")
    }
}

/// A variable points to each allocator that has one instance. For each of the others there is a
/// row with a flag that it is enabled, the number of its instances, and their array.
fn find_instances(image: &Image) -> BTreeSet<u64> {
    let pointers = image.variables().map(|(_, words)| words[0]);
    // Those that the VM needs first are among its variables.
    let single = pointers
        .filter(|&it| it.is_multiple_of(64) && (image.is_variable(it) || image.is_heap(it)));
    let arrays = image.variables().filter_map(|(_, words)| {
        let &[flags, counts, array] = words.first_chunk()?;
        let is_row = flags & !(1 << 32) == 1 && (1..=MAX_INSTANCES).contains(&(counts >> 32));
        is_row.then(|| image.memory.array::<u64>(array, counts >> 32))?
    });
    let candidates: BTreeSet<u64> = single.chain(arrays.flatten()).collect();
    let is_instance = |&it: &u64| Instance::read(image, it).is_some();
    candidates.into_iter().filter(is_instance).collect()
}

/// Where an instance has its pointer to the lists of fixed sizes, and its statistics.
fn find_fields(
    image: &Image,
    instances: &[Instance],
    process_bytes: u64,
) -> Option<(usize, usize)> {
    let fixed = instances.iter().find(|it| it.name == "fix_")?;
    let is_code = |address| image.code.iter().any(|it| it.contains(&address));
    let last = WORDS - 2 * STATISTICS_WORDS;
    let lists = (POOL_BEFORE..last).find(|&at| {
        let method = at - FIRST_METHOD_BEFORE;
        is_code(fixed.words[method])
            && !is_code(fixed.words[method - 1])
            && (image.memory.value::<FixedLists>(fixed.words[at])).is_some_and(|lists| {
                matches!(LISTS_OF_PROCESSES.map(|it| lists[it][0]),
                    [process, 40, _, _, _, 128..=160, 48..=64] if process == process_bytes)
            })
    })?;
    // The VM cannot boot without long-lived blocks. An instance at work changes as it is read.
    let statistics = (lists + 1..=last).find(|&at| {
        let agreeing = instances.iter().filter(|it| it.has_statistics_at(at));
        let mut long_lived = instances.iter().filter(|it| it.name == "ll_");
        4 * agreeing.count() >= 3 * instances.len()
            && long_lived.any(|it| {
                it.statistics(at)
                    .any(|words| words[11 + 6 * it.index()] > 0)
            })
    })?;
    Some((lists, statistics))
}
