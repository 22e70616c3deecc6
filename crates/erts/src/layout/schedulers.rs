//! The scheduler threads. The VM starts them all at boot, and none ever ends.

use std::collections::{BTreeMap, BTreeSet};

use beamprof_unwind::kernel::SchedulerKey;
use beamprof_unwind::{Cpu, Scheduler};

use super::Image;

const CACHE_LINE: u64 = 64;
/// The size of a scheduler's data, about 41 KB, is measured by looking this far for the second.
const MAX_STRIDE: u64 = 128 << 10;
const MAX_OF_A_KIND: u64 = 1024;

// Word indices into a scheduler's data.
const REGISTER_BLOCK: usize = 0;
const THREAD_ID: usize = 4;
const PROGRESS_ID: usize = 7;
const KIND: usize = 22;
const NORMAL_NUMBER: usize = 23;
const DIRTY_NUMBER: usize = 24;
const SHADOW_PROCESS: usize = Scheduler::CURRENT_PORT - 1;
const RUN_QUEUE: usize = Scheduler::CURRENT_PORT + 1;

const NORMAL: u32 = 0;
const KINDS: u32 = 3;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SchedulerThread {
    /// Its `pthread_t`. On x86-64 that is also its FS base.
    pub thread_pointer: u64,
    data: u64,
    pub(crate) kind: u32,
    register_block: u64,
}

impl SchedulerThread {
    /// The running scheduler with this number, if its data is at `data`.
    fn read(image: &Image, data: u64, number: u64) -> Option<Self> {
        let words: [u64; RUN_QUEUE + 1] = image.memory.value(data)?;
        let thread = Self {
            thread_pointer: words[THREAD_ID],
            data,
            kind: words[KIND] as u32,
            register_block: words[REGISTER_BLOCK],
        };
        let is_valid = thread.kind < KINDS
            && words[if thread.kind == NORMAL { NORMAL_NUMBER } else { DIRTY_NUMBER }] == number
            // The fields that tell its activity have no shape of their own, but their neighbours do.
            && (thread.kind != NORMAL || words[PROGRESS_ID] & 0xffff_ffff == number)
            && (thread.kind == NORMAL) == (words[SHADOW_PROCESS] == 0)
            && image.is_heap(words[RUN_QUEUE])
            && image.memory.word(words[Scheduler::SLEEP_INFO])? == data
            && image.is_heap(thread.register_block)
            && image.is_heap(thread.thread_pointer)
            // The x86-64 ABI has a thread's control block start with its own address.
            && (image.cpu != Cpu::X86_64 || image.memory.word(thread.thread_pointer)? == thread.thread_pointer);
        is_valid.then_some(thread)
    }

    /// Whether this is the thread with that FS base or TPIDR_EL0.
    pub fn has_thread_pointer(&self, register: u64) -> bool {
        register.wrapping_sub(self.thread_pointer) < SchedulerKey::THREAD_POINTER_REACH
    }

    pub fn for_unwinder(&self) -> Scheduler {
        Scheduler {
            data: self.data,
            runtime_stack: if self.kind == NORMAL {
                self.register_block
            } else {
                0
            },
        }
    }
}

/// `None` unless there are as many as the thread names say, which during boot there are not.
pub(super) fn find(image: &Image, thread_names: Option<&[String]>) -> Option<Vec<SchedulerThread>> {
    let arrays = image
        .heap_pointers()
        .map(|(_, words)| words[0])
        .filter(|it| it.is_multiple_of(CACHE_LINE));
    let firsts = arrays.filter_map(|data| SchedulerThread::read(image, data, 1));
    let firsts: BTreeMap<u32, SchedulerThread> = firsts.map(|first| (first.kind, first)).collect();
    let threads: Vec<_> = firsts
        .values()
        .flat_map(|&first| whole_array(image, first))
        .collect();

    let has_all_kinds = firsts.len() == KINDS as usize;
    let Some(thread_names) = thread_names else {
        return has_all_kinds.then_some(threads);
    };

    // A thread that a NIF starts inherits its scheduler's name, so count each name once.
    let named: BTreeSet<_> = thread_names
        .iter()
        .filter(|name| is_scheduler_name(name))
        .collect();
    let has_started_all = thread_names.iter().any(|name| name.contains("aux"));
    (has_started_all && has_all_kinds && threads.len() == named.len()).then_some(threads)
}

fn whole_array(image: &Image, first: SchedulerThread) -> Vec<SchedulerThread> {
    let nth = |index: u64, stride: u64| {
        SchedulerThread::read(image, first.data + index * stride, index + 1)
            .filter(|it| it.kind == first.kind)
    };
    let mut strides = (CACHE_LINE..MAX_STRIDE).step_by(CACHE_LINE as usize);
    match strides.find(|&stride| nth(1, stride).is_some()) {
        Some(stride) => (0..MAX_OF_A_KIND)
            .map_while(|index| nth(index, stride))
            .collect(),
        None => vec![first],
    }
}

/// `erts_sched_1`, `erts_dcpus_1` and `erts_dios_1`, or in OTP 25 `1_scheduler` and `1_dirty_…`.
fn is_scheduler_name(name: &str) -> bool {
    let unnumbered = name.trim_matches(|c: char| c.is_ascii_digit());
    ["erts_sched_", "erts_dcpus_", "erts_dios_", "_scheduler"].contains(&unnumbered)
        || unnumbered.starts_with("_dirty_")
}
