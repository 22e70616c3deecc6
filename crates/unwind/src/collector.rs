//! Tells which terms a GC that was interrupted may have left half copied.
//!
//! GC points to a term's new place before it has copied the term there, and what that place held
//! before can look as good. But during the copy, several of the thread's registers point into it.

use bytemuck::{Pod, Zeroable};

use crate::cpu::{Cpu, Registers};
use crate::memory::{Memory, opaque};

/// One alone is often left over from earlier work.
const POINTERS_OF_A_COPY: u64 = 2;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Collector {
    /// 0 outside GC, and then the rest means nothing.
    pub is_at_work: u64,
    /// The start and end of the young and the old terms, as they were before the GC. It copies
    /// nothing there, although its registers can point there.
    pub settled: [[u64; 2]; 2],
    /// As they were sampled.
    pub registers: [u64; Registers::COUNT],
}

impl Collector {
    #[inline(always)]
    pub fn heap<'a, M>(&'a self, memory: &'a M, cpu: Cpu) -> Heap<'a, M> {
        Heap {
            memory,
            collector: self,
            cpu,
        }
    }
}

/// The memory of a process whose terms GC may be moving.
pub struct Heap<'a, M> {
    memory: &'a M,
    collector: &'a Collector,
    cpu: Cpu,
}

impl<M: Memory> Memory for Heap<'_, M> {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u64]) -> bool {
        self.memory.read(address, into)
    }

    #[inline(always)]
    fn is_being_copied(&self, address: u64, words: u64) -> bool {
        let Collector {
            is_at_work,
            settled: [young, old],
            registers,
        } = self.collector;
        let term = [address, address.wrapping_add(words.wrapping_mul(8))];
        let registers = registers[..self.cpu.general_registers()].iter();
        *is_at_work != 0 && {
            // Or the compiler would keep them all on the small stack of a BPF program.
            let pointers: u64 = registers.map(|it| lies_in(opaque(it), term)).sum();
            let is_settled = lies_in(address, *young) | lies_in(address, *old);
            pointers >= POINTERS_OF_A_COPY && is_settled == 0
        }
    }
}

/// 1 or 0. Branches would multiply the verifier's work.
#[inline(always)]
fn lies_in(address: u64, [start, end]: [u64; 2]) -> u64 {
    (address.wrapping_sub(end) & !address.wrapping_sub(start)) >> 63
}

#[test]
fn a_new_term_is_being_copied_while_two_registers_point_into_it() {
    struct Nothing;
    impl Memory for Nothing {
        fn read(&self, _: u64, _: &mut [u64]) -> bool {
            false
        }
    }
    let is_copied = |is_at_work, old_end, register| {
        let collector = Collector {
            is_at_work,
            settled: [[0x8000, 0x9000], [0x800, old_end]],
            registers: std::array::from_fn(|it| [register, 0x1002].get(it).copied().unwrap_or(0)),
        };
        (collector.heap(&Nothing, Cpu::X86_64)).is_being_copied(0x1000, 3)
    };
    let found = [0xff8, 0x1000, 0x1010, 0x1018, u64::MAX].map(|it| is_copied(1, 0x1000, it));
    assert_eq!(found, [false, true, true, false, false]);
    assert!(!is_copied(0, 0x1000, 0x1008) && !is_copied(1, 0x1018, 0x1008));
}
