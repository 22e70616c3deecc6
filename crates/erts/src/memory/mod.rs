//! What holds a VM's memory besides its processes.
//!
//! Each table is found by a probe of its own, so one that fails its check spoils no other.

mod allocators;
mod atoms;
pub(crate) mod binaries;
mod ets;
mod ets_rows;
mod nodes;
mod persistent_terms;
pub(crate) mod ports;
mod senders;
pub(crate) mod tags;

pub use self::allocators::{Allocator, Allocators};
pub use self::atoms::AtomUse;
pub use self::binaries::Binary;
pub use self::ets::{Ets, Table};
pub use self::ets_rows::MAX_ROWS;
pub use self::nodes::{Node, NodeLists};
pub use self::persistent_terms::PersistentTerm;
pub use self::ports::{Port, PortTable};
pub use crate::walk::{Gap, MAX_STEPS};

use beamprof_process::Memory;

use crate::Layout;

/// How often a table that changes is read before it is given up.
const ATTEMPTS: usize = 10;

impl Layout {
    /// The machine code of all modules, which no allocator holds.
    pub fn code_bytes(&self, memory: &dyn Memory) -> Result<u64, Gap> {
        let (_, modules) = self.ranges.read(memory).ok_or(Gap::Changing)?;
        Ok(modules.iter().map(|it| it.end - it.start).sum())
    }
}

/// No machine has more memory. Sums of such sizes do not overflow.
pub(crate) fn is_size(bytes: u64) -> bool {
    bytes < 1 << 44
}

/// Up to `max_bytes` of a C string.
fn c_string(memory: &dyn Memory, address: u64, max_bytes: u64) -> Option<String> {
    let mut bytes = Vec::new();
    for offset in 0..max_bytes {
        match memory.value(address.checked_add(offset)?)? {
            0u8 => break,
            byte => bytes.push(byte),
        }
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The size of an allocator's block, from the header before it.
fn block_bytes(memory: &dyn Memory, block: u64) -> Option<u64> {
    Some(memory.word(block.checked_sub(8)?)? & 0xffff_fff8)
}
