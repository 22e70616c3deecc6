//! The VM's global variables, in which its tables are searched for.

use std::ops::Range;

use beamprof_elf::{Binary, Segment};
use beamprof_process::{Memory, Region};
use beamprof_unwind::Cpu;

/// A copy of the executable's writable segments, with the map of the process around it.
pub struct Image<'a> {
    pub(crate) cpu: Cpu,
    pub(crate) memory: &'a dyn Memory,
    regions: &'a [Region],
    pub(crate) code: Vec<Range<u64>>,
    data: Vec<Range<u64>>,
    variables: Vec<(u64, Vec<u64>)>,
}

impl<'a> Image<'a> {
    /// `bias` is what loading added to the executable's addresses.
    pub fn read(
        memory: &'a dyn Memory,
        regions: &'a [Region],
        executable: &Binary,
        bias: u64,
    ) -> Self {
        let mut image = Self::outline(memory, regions, executable, bias);
        let variables = image.data.iter().filter_map(|range| {
            let words = range.end.checked_sub(range.start)? / 8;
            Some((range.start, memory.array(range.start, words)?))
        });
        image.variables = variables.collect();
        image
    }

    /// Without the copy, for reading what has been found before.
    pub fn outline(
        memory: &'a dyn Memory,
        regions: &'a [Region],
        executable: &Binary,
        bias: u64,
    ) -> Self {
        let loaded = |keep: fn(&&Segment) -> bool| {
            let segments = executable.segments.iter().filter(keep);
            segments.map(move |it| {
                it.addresses.start.wrapping_add(bias)..it.addresses.end.wrapping_add(bias)
            })
        };
        Self {
            cpu: executable.cpu,
            memory,
            regions,
            code: loaded(|it| it.executable).collect(),
            data: (loaded(|it| it.writable).map(|it| it.start & !7..it.end & !7)).collect(),
            variables: Vec::new(),
        }
    }

    pub fn memory(&self) -> &'a dyn Memory {
        self.memory
    }

    /// Each variable's address, with the words from there to the end of its segment.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (u64, &[u64])> {
        self.variables.iter().flat_map(|(start, words)| {
            (0..words.len()).map(move |index| (start + 8 * index as u64, &words[index..]))
        })
    }

    /// The variables that point to memory that the VM allocated.
    pub(crate) fn heap_pointers(&self) -> impl Iterator<Item = (u64, &[u64])> {
        self.variables().filter(|(_, words)| self.is_heap(words[0]))
    }

    pub(crate) fn is_variable(&self, address: u64) -> bool {
        self.data.iter().any(|it| it.contains(&address))
    }

    pub(crate) fn region(&self, address: u64) -> Option<&Region> {
        let after = self
            .regions
            .partition_point(|region| region.range.start <= address);
        self.regions[..after]
            .last()
            .filter(|region| region.range.contains(&address))
    }

    /// The main stack is at the top of the address space, whose size the kernel's build chooses.
    pub(crate) fn address_mask(&self) -> u64 {
        match (self.cpu, self.regions.last()) {
            (Cpu::Aarch64, Some(top)) => u64::MAX >> (top.range.start | 1).leading_zeros(),
            _ => u64::MAX,
        }
    }

    pub(crate) fn is_heap(&self, address: u64) -> bool {
        address.is_multiple_of(8)
            && self
                .region(address)
                .is_some_and(|region| region.path.is_none() && !region.executable)
            && !self.is_variable(address)
    }

    pub(crate) fn is_jit_code(&self, address: u64) -> bool {
        self.region(address).is_some_and(Region::is_generated_code)
    }

    pub(crate) fn jit_regions(&self) -> Vec<Range<u64>> {
        let generated = self
            .regions
            .iter()
            .filter(|region| region.is_generated_code());
        generated.map(|region| region.range.clone()).collect()
    }
}

/// The one thing that a search found, however often. Two different ones are as bad as none.
pub(crate) fn only<T: PartialEq>(mut found: impl Iterator<Item = T>) -> Option<T> {
    let first = found.next()?;
    found.all(|other| other == first).then_some(first)
}
