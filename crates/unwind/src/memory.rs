use bytemuck::{Pod, Zeroable};

pub const PAGE_BYTES: u64 = 4096;
const PAGE_WORDS: usize = 512;

/// The memory of the sampled process.
pub trait Memory {
    /// Fills `into` from `address`. False if any of it cannot be read.
    fn read(&self, address: u64, into: &mut [u64]) -> bool;

    #[inline(always)]
    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0];
        self.read(address, &mut word).then_some(word[0])
    }

    /// Whether the term of so many words at `address` may be only half there.
    #[inline(always)]
    fn is_being_copied(&self, _address: u64, _words: u64) -> bool {
        false
    }
}

/// The page, or the part of one, that was read last.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PageCache {
    start: u64,
    end: u64,
    words: [u64; PAGE_WORDS],
}

impl PageCache {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.end = 0;
    }

    /// Makes sure of `address`, reading no further than its page or `limit`, which is above it.
    /// Gives the end of what is loaded.
    #[inline(always)]
    pub fn load_from(&mut self, memory: &impl Memory, address: u64, limit: u64) -> Option<u64> {
        if !self.holds(address) {
            let bytes = (PAGE_BYTES - address % PAGE_BYTES).min(limit.wrapping_sub(address));
            self.load(memory, address, bytes)?;
        }
        Some(self.end)
    }

    /// The word at `address`, which must have been loaded.
    #[inline(always)]
    pub fn loaded_word(&self, address: u64) -> u64 {
        self.words[(address.wrapping_sub(self.start) / 8) as usize % PAGE_WORDS]
    }

    /// Loads its whole page, which costs less than reading a few words one by one.
    #[inline(always)]
    pub fn word(&mut self, memory: &impl Memory, address: u64) -> Option<u64> {
        address.is_multiple_of(8).then_some(())?;
        if !self.holds(address) {
            self.load(memory, address & !(PAGE_BYTES - 1), PAGE_BYTES)?;
        }
        Some(self.loaded_word(address))
    }

    #[inline(always)]
    fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    #[inline(always)]
    fn load(&mut self, memory: &impl Memory, start: u64, bytes: u64) -> Option<()> {
        (self.start, self.end) = (start, 0);
        // The mask shows the verifier that it fits.
        let last = (opaque(&bytes).wrapping_sub(1) / 8) as usize % PAGE_WORDS;
        memory.read(start, &mut self.words[..=last]).then_some(())?;
        self.end = start.wrapping_add(bytes);
        Some(())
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
