//! Native unwind tables: mappings lead to rows, and rows to shared rules.

use bytemuck::{Pod, Zeroable};

use crate::memory::opaque;

/// Executable file mappings per VM.
pub const MAX_MAPPINGS: usize = 256;
const MAPPING_SEARCH_STEPS: u32 = MAX_MAPPINGS.ilog2();
const ROW_SEARCH_STEPS: u32 = crate::kernel::MAX_ROWS.ilog2();

/// An executable mapping and the rows of its file.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Address in the process minus address in the file.
    pub bias: u64,
    pub first_row: u32,
    pub row_count: u32,
}

/// A rule that holds from `address` in the file up to the next row.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Row {
    pub address: u32,
    pub rule: u32,
}

/// Where a function keeps its caller's value of a register.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Saved {
    pub base: u32,
    pub offset: i32,
}

impl Saved {
    pub const LOST: Self = Self { base: 0, offset: 0 };
    pub const UNCHANGED: Self = Self { base: 1, offset: 0 };
    /// In memory, at `offset` from the frame address, stack pointer or frame pointer.
    pub const AT_FRAME_ADDRESS: u32 = 2;
    pub const AT_STACK_POINTER: u32 = 3;
    pub const AT_FRAME_POINTER: u32 = 4;
}

/// How to get from a frame to its caller's.
///
/// The frame address, which is the caller's stack pointer, is `register + offset`, or with
/// [`Rule::INDIRECT`] the word at that address plus `addend`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Rule {
    pub flags: u16,
    /// A DWARF register number.
    pub register: u16,
    pub offset: i32,
    pub addend: i32,
    pub return_address: Saved,
    pub frame_pointer: Saved,
    /// The register in which JIT code keeps the running Erlang process.
    pub process: Saved,
    /// Its register for the Erlang stack pointer, where that is not the frame pointer's.
    pub erlang_stack: Saved,
}

impl Rule {
    /// Clear where the file has no information that we can use.
    pub const KNOWN: u16 = 1;
    pub const INDIRECT: u16 = 2;
    /// The first function of a thread.
    pub const OUTERMOST: u16 = 4;
    /// The caller was interrupted by a signal, so its address is not a return address.
    pub const SIGNAL: u16 = 8;

    pub const UNKNOWN: Self = Self {
        flags: 0,
        register: 0,
        offset: 0,
        addend: 0,
        return_address: Saved::LOST,
        frame_pointer: Saved::LOST,
        process: Saved::LOST,
        erlang_stack: Saved::LOST,
    };
}

/// The unwind tables of one VM. Mappings, and each file's rows, are sorted by address.
pub trait Tables {
    fn mapping_count(&self) -> u32;
    fn mapping(&self, index: u32) -> Option<Mapping>;
    fn row(&self, index: u32) -> Option<Row>;
    fn rule(&self, index: u32) -> Option<Rule>;
}

const ROW_HINTS: usize = 1024;

/// The bounds of a binary search, kept in memory for the sake of [`opaque`].
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Search {
    low: u32,
    high: u32,
    /// The rows that were last found, by a hash of the address. Each step of a search misses the
    /// CPU's cache, and most return addresses come again. A hint is checked before it is used.
    row_hints: [u32; ROW_HINTS],
}

impl Search {
    /// The last index in `low..high` that is `at_or_before` the goal, or else `low`.
    #[inline(always)]
    fn last<const STEPS: u32>(
        &mut self,
        low: u32,
        high: u32,
        at_or_before: impl Fn(u32) -> Option<bool>,
    ) -> Option<u32> {
        (self.low, self.high) = (low, high);
        for _ in 0..STEPS {
            let low = opaque(&self.low);
            let half = opaque(&self.high).wrapping_sub(low) / 2;
            if half == 0 {
                break;
            }
            let middle = low.wrapping_add(half);
            if at_or_before(middle)? {
                self.low = middle;
            } else {
                self.high = middle;
            }
        }
        Some(opaque(&self.low))
    }

    #[inline(always)]
    pub fn mapping(&mut self, tables: &impl Tables, address: u64) -> Option<Mapping> {
        let count = tables.mapping_count();
        if count == 0 {
            return None;
        }
        let index = self.last::<MAPPING_SEARCH_STEPS>(0, count, |index| {
            Some(tables.mapping(index)?.start <= address)
        })?;
        tables
            .mapping(index)
            .filter(|mapping| mapping.start <= address && address < mapping.end)
    }

    #[inline(always)]
    pub fn rule(&mut self, tables: &impl Tables, mapping: &Mapping, address: u64) -> Option<Rule> {
        let in_file = u32::try_from(address.wrapping_sub(mapping.bias)).ok()?;
        if mapping.row_count == 0 {
            return None;
        }
        let end = mapping.first_row.wrapping_add(mapping.row_count);
        let is_at_or_before = |index| Some(tables.row(index)?.address <= in_file);
        let slot = (in_file ^ in_file >> ROW_HINTS.ilog2()) as usize % ROW_HINTS;
        let mut index = self.row_hints[slot];
        let next = index.wrapping_add(1);
        let is_right = mapping.first_row <= index
            && next < end
            && is_at_or_before(index) == Some(true)
            && is_at_or_before(next) == Some(false);
        if !is_right {
            index = self.last::<ROW_SEARCH_STEPS>(mapping.first_row, end, is_at_or_before)?;
            self.row_hints[slot] = index;
        }
        let row = tables.row(index).filter(|row| row.address <= in_file)?;
        tables
            .rule(row.rule)
            .filter(|rule| rule.flags & Rule::KNOWN != 0)
    }
}
