//! The walk of made-up Erlang stacks, for states in which a live VM is hard to catch.

use std::cell::Cell;

use beamprof_unwind::{
    Cpu, Mapping, Memory, Outcome, ROOT_WORDS, Row, Rule, SEGMENT_ENTRIES, SEGMENT_WORDS,
    SampleView, Scheduler, StackWord, Tables, Unwinder, VmLayout,
};
use bytemuck::Zeroable;

const BASE: u64 = 0x1000_0000;
const CURRENT_PROCESS: u64 = BASE + 8 * Scheduler::CURRENT_PROCESS as u64;
const PROCESS: u64 = BASE + 0x400;
const RUNTIME_STACK: u64 = BASE + 0x800;
const HEAP: u64 = BASE + 0x1000;
const CODE: u64 = 0x7000_0000_0000;
const MARKER: u64 = CODE + 0x10;
const NIL: u64 = 0x3b;

const LAYOUT: VmLayout = VmLayout {
    bottom_marker: MARKER,
    address_mask: u64::MAX,
    cpu: Cpu::X86_64 as u32,
    frame_pointers: 0,
    saved_stack_pointer: 1,
    heap_start: 2,
    heap_end: 3,
    resume_address: 6,
    current_function: 7,
    state: 9,
    dictionary: 10,
    registration: 11,
    initial_call: 12,
    code_index: BASE,
    module_lists: BASE,
    initial_call_key: 0,
    label_key: 0,
    ancestors_key: 0,
    span_terms: beamprof_unwind::SpanTerms {
        context: 0,
        otel_tracer: 0,
        span_ctx: 0,
        map_header: 0,
    },
    group_leader: VmLayout::NO_FIELD,
    parent: VmLayout::NO_FIELD,
    reductions: VmLayout::NO_FIELD,
    received_messages: VmLayout::NO_FIELD,
    sizes_binaries_in_bits: 0,
};

struct Vm {
    words: Vec<u64>,
    bytes_read: Cell<usize>,
    layout: VmLayout,
}

impl Memory for Vm {
    fn read(&self, address: u64, into: &mut [u64]) -> bool {
        self.bytes_read.set(self.bytes_read.get() + 8 * into.len());
        let words = self.words.get((address.wrapping_sub(BASE) / 8) as usize..);
        words
            .and_then(|words| words.get(..into.len()))
            .map(|words| into.copy_from_slice(words))
            .is_some()
    }
}

struct NoNativeCode;

impl Tables for NoNativeCode {
    fn mapping_count(&self) -> u32 {
        0
    }
    fn mapping(&self, _: u32) -> Option<Mapping> {
        None
    }
    fn row(&self, _: u32) -> Option<Row> {
        None
    }
    fn rule(&self, _: u32) -> Option<Rule> {
        None
    }
}

impl Vm {
    /// A process whose heap holds just `stack`.
    fn with_stack(stack: &[u64]) -> Self {
        let words = vec![0; (stack.len() + 2048).next_multiple_of(512)];
        let mut vm = Self {
            words,
            bytes_read: Cell::new(0),
            layout: LAYOUT,
        };
        vm.write(CURRENT_PROCESS, &[PROCESS]);
        let words = stack.len() as u64;
        vm.write(PROCESS, &[0x53, HEAP, HEAP, HEAP + 8 * words, 0, words]);
        vm.write(HEAP, stack);
        vm
    }

    fn in_gc_with_stack(stack: &[u64]) -> Self {
        let mut vm = Self::with_stack(stack);
        vm.write(PROCESS + 8 * u64::from(LAYOUT.state), &[1 << 17]);
        vm
    }

    fn write(&mut self, address: u64, words: &[u64]) {
        self.words[((address - BASE) / 8) as usize..][..words.len()].copy_from_slice(words);
    }

    fn sample(&self, stack_pointer: u64, frame_pointer: u64) -> (Outcome, Vec<u64>) {
        let mut unwinder = Unwinder::zeroed();
        let scheduler = Scheduler {
            data: BASE,
            runtime_stack: RUNTIME_STACK,
        };
        unwinder.begin(&self.layout, scheduler, 0);
        let registers = unwinder.registers();
        registers.program_counter = CODE;
        registers.general[Cpu::X86_64.stack_pointer()] = stack_pointer;
        registers.general[Cpu::X86_64.frame_pointer()] = frame_pointer;
        unwinder.run(self, &NoNativeCode);
        let sample = SampleView::parse(unwinder.sample.bytes()).unwrap();
        (
            sample.erlang_outcome,
            sample.stack_words.iter().map(|word| word.value).collect(),
        )
    }
}

fn call(number: u64) -> u64 {
    CODE + 0x1000 + 4 * number
}

#[test]
fn an_unaligned_word_counts_only_on_top() {
    let vm = Vm::with_stack(&[call(1) + 1, NIL, NIL, NIL, call(2) + 1, call(3), MARKER]);
    assert_eq!(
        vm.sample(HEAP, 0),
        (Outcome::Complete, vec![call(1) + 1, call(3), MARKER])
    );
}

#[test]
fn a_frame_of_the_largest_size_is_crossed() {
    let vm = Vm::with_stack(&[&[call(1)], &[NIL; 1024][..], &[call(2), MARKER]].concat());
    assert_eq!(
        vm.sample(HEAP, 0),
        (Outcome::Complete, vec![call(1), call(2), MARKER])
    );
}

#[test]
fn frame_pointers_are_followed_past_what_a_scan_would_take() {
    let mut vm = Vm::with_stack(&[call(1), HEAP + 32, call(2), call(99), 0, MARKER]);
    assert_eq!(
        vm.sample(HEAP, HEAP + 8).1,
        [call(1), call(2), call(99), MARKER]
    );
    vm.layout.frame_pointers = 1;
    assert_eq!(
        vm.sample(HEAP, HEAP + 8),
        (Outcome::Complete, vec![call(1), call(2), MARKER])
    );
}

#[test]
fn a_stack_that_gc_has_moved_is_read_up_to_its_marker() {
    let mut vm = Vm::with_stack(&[call(1), MARKER]);
    let moved = HEAP + 0x1000;
    vm.write(moved, &[call(1), NIL, MARKER, call(99)]);
    vm.write(PROCESS + 8, &[moved]);
    assert_eq!(
        vm.sample(RUNTIME_STACK, 0),
        (Outcome::Complete, vec![call(1), MARKER])
    );
}

#[test]
fn a_stack_without_its_marker_is_not_complete() {
    let vm = Vm::with_stack(&[call(1), call(2)]);
    assert_eq!(vm.sample(HEAP, 0).0, Outcome::NoBottom);
}

#[test]
fn the_marker_of_a_heap_that_gc_has_freed_can_be_overwritten() {
    let vm = Vm::in_gc_with_stack(&[call(1), call(2), 0x750]);
    assert_eq!(
        vm.sample(RUNTIME_STACK, 0),
        (Outcome::Complete, vec![call(1), call(2)])
    );
}

#[test]
fn a_stack_that_gc_is_moving_onto_itself_is_not_complete() {
    for over_the_marker in [call(1), NIL, 0] {
        let vm = Vm::in_gc_with_stack(&[call(1), call(2), over_the_marker]);
        assert_eq!(vm.sample(RUNTIME_STACK, 0).0, Outcome::Overwritten);
    }
}

#[test]
fn a_scan_without_an_end_stops_before_the_stack_of_a_dead_process() {
    let mut vm = Vm::in_gc_with_stack(&[call(1), MARKER]);
    let freed = HEAP + 0x1000;
    vm.write(freed, &[call(1), 0x750, NIL, call(99), MARKER]);
    vm.write(PROCESS + 8, &[freed]);
    assert_eq!(
        vm.sample(RUNTIME_STACK, 0),
        (Outcome::NoBottom, vec![call(1)])
    );
}

#[test]
fn a_heap_whose_end_and_size_disagree_is_not_scanned() {
    let mut vm = Vm::in_gc_with_stack(&[call(1), call(1), call(2), MARKER]);
    vm.write(PROCESS + 8 * u64::from(LAYOUT.heap_start + 3), &[3]);
    assert_eq!(vm.sample(RUNTIME_STACK, 0), (Outcome::Overwritten, vec![]));
}

#[test]
fn a_hibernating_process_has_its_marker_before_gc_writes_it() {
    let vm = Vm::in_gc_with_stack(&[NIL]);
    assert_eq!(
        vm.sample(RUNTIME_STACK, 0),
        (Outcome::Complete, vec![MARKER])
    );
}

#[test]
fn both_stack_pointers_are_covered_however_far_apart() {
    let stale = vec![NIL; 3 * SEGMENT_WORDS as usize];
    let vm = Vm::with_stack(&[&[call(1)], &stale[..], &[call(2), MARKER]].concat());
    let live = HEAP + 8 + 8 * stale.len() as u64;
    assert_eq!(
        vm.sample(RUNTIME_STACK, live),
        (
            Outcome::Complete,
            vec![call(1), StackWord::GAP, call(2), MARKER]
        )
    );
}

#[test]
fn depth_costs_nothing_past_a_bound() {
    let cost = |depth: u64, distinct: u64| {
        let frames = (0..depth).map(|frame| call(frame % distinct));
        let vm = Vm::with_stack(
            &[call(50)]
                .into_iter()
                .chain(frames)
                .chain([call(51), MARKER])
                .collect::<Vec<_>>(),
        );
        let (outcome, words) = vm.sample(HEAP, 0);
        assert_eq!((outcome, words[0]), (Outcome::Complete, call(50)));
        assert!(words.contains(&StackWord::GAP) && words.ends_with(&[call(51), MARKER]));
        assert!(words.len() as u64 <= SEGMENT_ENTRIES + 1 + ROOT_WORDS);
        vm.bytes_read.get()
    };
    for depth in [5_000, 1_000_000] {
        assert!(cost(depth, 2) <= 4 * 4096);
        assert!(cost(depth, 1) <= 11 * 4096);
    }
}
