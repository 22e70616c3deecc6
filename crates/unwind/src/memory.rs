use bytemuck::{Pod, Zeroable};

pub const PAGE_BYTES: u64 = 4096;
const PAGE_WORDS: usize = 512;

/// The memory of the sampled process.
pub trait Memory {
    /// Fills `into` from `address`. False if any of it cannot be read.
    fn read<const WORDS: usize>(&self, address: u64, into: &mut [u64; WORDS]) -> bool;

    #[inline(always)]
    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0];
        self.read(address, &mut word).then_some(word[0])
    }
}

/// The page read last. One read of a page costs less than two reads of a word.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PageCache {
    start: u64,
    words: [u64; PAGE_WORDS],
}

impl PageCache {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.start = u64::MAX;
    }

    /// Makes the page that holds `address` the cached one.
    #[inline(always)]
    pub fn load(&mut self, memory: &impl Memory, address: u64) -> bool {
        let start = address & !(PAGE_BYTES - 1);
        if start == self.start {
            return true;
        }
        let loaded = memory.read(start, &mut self.words);
        self.start = if loaded { start } else { u64::MAX };
        loaded
    }

    /// The word at `address`, whose page must have been loaded.
    #[inline(always)]
    pub fn loaded_word(&self, address: u64) -> u64 {
        self.words[(address / 8) as usize % PAGE_WORDS]
    }

    #[inline(always)]
    pub fn word(&mut self, memory: &impl Memory, address: u64) -> Option<u64> {
        (address.is_multiple_of(8) && self.load(memory, address)).then(|| self.loaded_word(address))
    }
}

/// Reads a field so that neither the compiler nor the verifier knows its value.
///
/// The verifier walks a loop once for each set of facts that it has about the registers. Going
/// through memory makes it forget them, so that paths merge instead of doubling at each branch.
#[inline(always)]
pub fn opaque<T: Copy>(field: &T) -> T {
    // SAFETY: a reference is valid and aligned for reading, and `T` is `Copy`.
    unsafe { core::ptr::read_volatile(field) }
}
