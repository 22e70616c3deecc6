//! The order of an unwind's steps.

use crate::identity::MAX_LABEL_PARTS;
use crate::memory::Memory;
use crate::sample::MAX_NATIVE_FRAMES;
use crate::span::MAX_CONTEXT_KEYS;
use crate::{Tables, Unwinder, scan};

/// The steps of an unwind, each of which tells whether to go on.
///
/// In the kernel each is a global BPF function that calls the [`Unwinder`] method of its name.
pub trait Steps {
    fn enter_thread(&mut self) -> bool;
    fn native_frame(&mut self) -> bool;
    fn enter_process(&mut self) -> bool;
    fn identify_process(&mut self) -> bool;
    fn read_ancestors(&mut self) -> bool;
    fn copy_label(&mut self) -> bool;
    fn find_context(&mut self) -> bool;
    fn search_context(&mut self) -> bool;
    fn scan_stack(&mut self) -> bool;
}

/// Takes the steps in order.
#[inline(always)]
pub fn drive(steps: &mut impl Steps) {
    if steps.enter_thread() {
        repeat(MAX_NATIVE_FRAMES + 1, || steps.native_frame());
    }
    if steps.enter_process() {
        if steps.identify_process() {
            repeat(MAX_LABEL_PARTS, || steps.copy_label());
        }
        steps.read_ancestors();
        if steps.find_context() {
            repeat(MAX_CONTEXT_KEYS, || steps.search_context());
        }
        repeat(scan::MAX_STEPS as usize, || steps.scan_stack());
    }
}

#[inline(always)]
fn repeat(at_most: usize, mut step: impl FnMut() -> bool) {
    for _ in 0..at_most {
        if !step() {
            break;
        }
    }
}

impl Unwinder {
    /// Takes all steps in user space.
    pub fn run(&mut self, memory: &impl Memory, tables: &impl Tables) {
        drive(&mut Direct {
            unwinder: self,
            memory,
            tables,
        });
    }
}

struct Direct<'a, M, T> {
    unwinder: &'a mut Unwinder,
    memory: &'a M,
    tables: &'a T,
}

impl<M: Memory, T: Tables> Steps for Direct<'_, M, T> {
    fn enter_thread(&mut self) -> bool {
        self.unwinder.enter_thread(self.memory)
    }
    fn native_frame(&mut self) -> bool {
        self.unwinder.native_frame(self.memory, self.tables)
    }
    fn enter_process(&mut self) -> bool {
        self.unwinder.enter_process(self.memory)
    }
    fn identify_process(&mut self) -> bool {
        self.unwinder.identify_process(self.memory)
    }
    fn read_ancestors(&mut self) -> bool {
        self.unwinder.read_ancestors(self.memory)
    }
    fn copy_label(&mut self) -> bool {
        self.unwinder.copy_label(self.memory)
    }
    fn find_context(&mut self) -> bool {
        self.unwinder.find_context(self.memory)
    }
    fn search_context(&mut self) -> bool {
        self.unwinder.search_context(self.memory)
    }
    fn scan_stack(&mut self) -> bool {
        self.unwinder.scan_stack(self.memory)
    }
}
