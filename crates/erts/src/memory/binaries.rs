//! Reference-counted binaries. Each heap, message, ETS row and persistent term has a list of the
//! terms in it that point outside it. The content of a binary is never read.

use beamprof_process::{Memory, Pages};
use foldhash::HashMap;

use super::{Gap, is_size};
use crate::Release;
use crate::walk::{CircleGuard, OrGap, require, visit_sorted};

/// The other kinds of term in a list: a reference to a fun, a magic reference, a fun, and a pid,
/// port or reference of another node.
const OTHER_HEADERS: [u64; 6] = [0x04, 0x10, 0x14, 0x30, 0x34, 0x38];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Binary {
    /// All who share it have the same.
    pub address: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct BinaryFormat {
    header: u64,
    /// From the term to its pointer to the binary.
    pointer: u64,
    /// From the binary to its count of references. Its size is the next word.
    references: u64,
}

impl BinaryFormat {
    pub fn of(release: Release) -> Self {
        let (header, pointer, references) = match release.otp {
            ..=26 => (0x20, 24, 8),
            _ => (0x28, 8, 16),
        };
        Self {
            header,
            pointer,
            references,
        }
    }

    /// Adds the address of each binary in the list that starts at `term`.
    pub fn list(self, memory: &dyn Memory, mut term: u64, into: &mut Vec<u64>) -> Result<(), Gap> {
        let mut guard = CircleGuard::default();
        while term != 0 {
            guard.step(term)?;
            let [header, _, next]: [u64; 3] = memory.value(term).or_changing()?;
            if header & 0x3f == self.header {
                into.push(memory.field(term, self.pointer).or_changing()?);
            } else {
                // GC leaves a pointer in place of the header of a term that it has moved.
                require(OTHER_HEADERS.contains(&(header & 0x3f)))?;
            }
            term = next;
        }
        Ok(())
    }

    /// By address. One that has been freed since it was listed is left out.
    pub fn sizes(self, pages: &Pages, mut addresses: Vec<u64>) -> HashMap<u64, u64> {
        addresses.sort_unstable();
        addresses.dedup();
        let (memory, mut sizes) = (pages as &dyn Memory, HashMap::default());
        visit_sorted(pages, &addresses, self.references + 16, |address| {
            let words = memory.value::<[u64; 2]>(address.wrapping_add(self.references));
            if let Some([1..=0xffff_ffff, bytes]) = words.filter(|it| is_size(it[1])) {
                sizes.insert(address, bytes);
            }
        });
        sizes
    }

    /// Each of those at `addresses` once.
    pub fn read(self, pages: &Pages, addresses: Vec<u64>) -> Vec<Binary> {
        let sizes = self.sizes(pages, addresses).into_iter();
        (sizes.map(|(address, bytes)| Binary { address, bytes })).collect()
    }
}
