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
    fn read(&self, address: u64, into: &mut [u64]) -> bool {
        // SAFETY: the helper checks the source, and is given the size of the destination.
        unsafe {
            bpf_probe_read_user(
                into.as_mut_ptr().cast(),
                size_of_val(into) as u32,
                address as _,
            ) == 0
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

/// Declares each step as a global function, and [`GlobalFunctions`] as the way to call them.
macro_rules! global_steps {
    ($($step:ident: $body:expr;)*) => {
        $(
            #[unsafe(no_mangle)]
            #[inline(never)]
            pub extern "C" fn $step() -> i32 {
                state().is_some_and($body).into()
            }
        )*

        pub struct GlobalFunctions;

        impl Steps for GlobalFunctions {
            $(
                #[inline(always)]
                fn $step(&mut self) -> bool {
                    $step() != 0
                }
            )*
        }
    };
}

global_steps! {
    enter_thread: |state| state.unwinder.enter_thread(&UserMemory);
    native_frame: |state| {
        // SAFETY: the element is only read, and the kernel keeps it alive while the program runs.
        let vm = unsafe { VMS.get(state.task.key) };
        vm.is_some_and(|vm| state.unwinder.native_frame(&UserMemory, &MapTables(vm)))
    };
    enter_process: |state| state.unwinder.enter_process(&UserMemory);
    identify_process: |state| state.unwinder.identify_process(&UserMemory);
    read_ancestors: |state| state.unwinder.read_ancestors(&UserMemory);
    copy_label: |state| state.unwinder.copy_label(&UserMemory);
    find_context: |state| state.unwinder.find_context(&UserMemory);
    search_context: |state| state.unwinder.search_context(&UserMemory);
    scan_stack: |state| state.unwinder.scan_stack(&UserMemory);
}
