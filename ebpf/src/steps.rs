//! The unwinder's steps as global BPF functions.
//!
//! The verifier checks a global function once, however often it is called. That keeps the whole
//! unwind within the limits of Linux 5.10 with neither `bpf_loop` nor tail calls.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use beamprof_unwind::kernel::{ROWS_PER_BLOCK, Vm};
use beamprof_unwind::{MAX_MAPPINGS, Mapping, Memory, Row, Rule, Steps, Tables};

use crate::maps::{ROWS, RULES, VMS, state};

struct UserMemory;

impl Memory for UserMemory {
    #[inline(always)]
    fn read<const WORDS: usize>(&self, address: u64, into: &mut [u64; WORDS]) -> bool {
        // SAFETY: the helper checks the source, and is given the size of the destination.
        unsafe {
            bpf_probe_read_user(into.as_mut_ptr().cast(), 8 * WORDS as u32, address as _) == 0
        }
    }
}

struct MapTables<'a>(&'a Vm);

impl Tables for MapTables<'_> {
    #[inline(always)]
    fn mapping_count(&self) -> u32 {
        self.0.mapping_count
    }

    #[inline(always)]
    fn mapping(&self, index: u32) -> Option<Mapping> {
        Some(self.0.mappings[index as usize % MAX_MAPPINGS])
    }

    #[inline(always)]
    fn row(&self, index: u32) -> Option<Row> {
        Some(ROWS.get(index / ROWS_PER_BLOCK)?[(index % ROWS_PER_BLOCK) as usize])
    }

    #[inline(always)]
    fn rule(&self, index: u32) -> Option<Rule> {
        RULES.get(index).copied()
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn enter_thread() -> i32 {
    state()
        .is_some_and(|state| state.unwinder.enter_thread(&UserMemory))
        .into()
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn native_frame() -> i32 {
    let Some(state) = state() else { return 0 };
    // SAFETY: the element is only read, and the kernel keeps it alive while the program runs.
    let vm = unsafe { VMS.get(state.vm) };
    vm.is_some_and(|vm| state.unwinder.native_frame(&UserMemory, &MapTables(vm)))
        .into()
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn enter_process() -> i32 {
    state()
        .is_some_and(|state| state.unwinder.enter_process(&UserMemory))
        .into()
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn scan_stack() -> i32 {
    state()
        .is_some_and(|state| state.unwinder.scan_stack(&UserMemory))
        .into()
}

pub struct GlobalFunctions;

impl Steps for GlobalFunctions {
    #[inline(always)]
    fn enter_thread(&mut self) -> bool {
        enter_thread() != 0
    }

    #[inline(always)]
    fn native_frame(&mut self) -> bool {
        native_frame() != 0
    }

    #[inline(always)]
    fn enter_process(&mut self) -> bool {
        enter_process() != 0
    }

    #[inline(always)]
    fn scan_stack(&mut self) -> bool {
        scan_stack() != 0
    }
}
