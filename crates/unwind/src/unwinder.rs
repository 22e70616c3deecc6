//! From a thread's registers to a sample: native frames, the running process, its stack.

use bytemuck::{Pod, Zeroable};

use crate::collector::Collector;
use crate::cpu::{Cpu, Registers};
use crate::identity::{self, LabelCopy};
use crate::memory::{Memory, PageCache, opaque};
use crate::native::Frame;
use crate::sample::{CodeVersion, Header, MAX_NATIVE_FRAMES, Outcome, Place, Sample};
use crate::scan::{Scan, UNKNOWN_END};
use crate::span::ContextSearch;
use crate::tables::{Rule, Search, Tables};
use crate::target::{Scheduler, VmLayout};

/// JIT code on the C stack has pushed at most a few arguments or frame records.
const MAX_JIT_FRAME_BYTES: u64 = 64;
/// Counted from a scheduler's C stack pointer.
const FIRST_SCRATCH_SLOT: u64 = 8;
/// Where a system task has the atom that it replies with. It is one word on in later patches.
const TASK_REPLY_TAG: u64 = 32;
/// In words from a process's current function. The old heap's start follows.
const OLD_HEAP_TOP: u32 = 5;

/// All state of one unwind. It is too large for a BPF stack, and lives in a per-CPU map.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Unwinder {
    layout: VmLayout,
    scheduler: Scheduler,
    frame: Frame,
    collector: Collector,
    search: Search,
    scan: Scan,
    label: LabelCopy,
    context: ContextSearch,
    /// The address of the process in `process`, or 0.
    process_address: u64,
    process: [u64; VmLayout::PROCESS_WORDS],
    page: PageCache,
    pub sample: Sample,
}

impl Unwinder {
    /// Starts a sample, whose first `kernel_frames` words the caller fills in.
    #[inline(always)]
    pub fn begin(&mut self, layout: &VmLayout, scheduler: Scheduler, kernel_frames: u16) {
        self.layout = *layout;
        self.scheduler = scheduler;
        self.process_address = 0;
        self.collector.is_at_work = 0;
        self.page.clear();
        self.sample.header = Header {
            kernel_frames,
            length: kernel_frames.into(),
            native_outcome: Outcome::NoRegisters as u8,
            ..Header::zeroed()
        };
    }

    /// The registers to start from, to be filled in after [`Self::begin`].
    #[inline(always)]
    pub fn registers(&mut self) -> &mut Registers {
        &mut self.frame.registers
    }

    /// In place of the steps, for a thread that has no user stack.
    #[inline(always)]
    pub fn end_in_kernel(&mut self) {
        self.sample.header.native_outcome = Outcome::Complete as u8;
    }

    /// Finds the running process. True if there are native frames to unwind.
    #[inline(always)]
    pub fn enter_thread(&mut self, memory: &impl Memory) -> bool {
        let cpu = self.layout.cpu();
        self.frame.begin(cpu);
        self.sample.header.native_outcome = Outcome::Complete as u8;
        if self.scheduler.data == 0 {
            return true;
        }
        match self.scheduler.read_state(memory, &mut self.sample.header) {
            Some(0) => {}
            Some(address) => self.load_process(memory, address),
            None => self.sample.header.erlang_outcome = Outcome::Unreadable as u8,
        }

        self.sample.header.third_argument = self.frame.registers.general[Cpu::THIRD_ARGUMENT];
        // Unwinding changes the registers.
        if self.process_address != 0 && self.sample.header.is_collecting() {
            let [old_top, old_start] = [OLD_HEAP_TOP, OLD_HEAP_TOP + 1]
                .map(|it| self.field(self.layout.current_function.wrapping_add(it)));
            let young = [self.layout.heap_start, self.layout.heap_end].map(|it| self.field(it));
            self.collector.is_at_work = 1;
            self.collector.settled = [young, [old_start, old_top]];
            self.collector.registers = self.frame.registers.general;
        }
        let stack_pointer = self.frame.stack_pointer(cpu);
        let place = if self.scheduler.runtime_stack == 0 {
            Place::DirtyScheduler
        } else if self.process_address != 0 && self.is_in_heap(stack_pointer) {
            self.sample.header.jit_address = self.frame.registers.program_counter;
            self.sample.header.second_argument = self.frame.registers.general[Cpu::SECOND_ARGUMENT];
            Place::ErlangStack
        } else {
            Place::RuntimeStack
        };
        self.sample.header.place = place as u8;
        place != Place::ErlangStack
    }

    /// In place of [`Self::enter_thread`], for a process whose stack is as it saved it.
    #[inline(always)]
    pub fn enter_saved_process(&mut self, memory: &impl Memory, address: u64) {
        self.frame.forget();
        self.sample.header.place = Place::DirtyScheduler as u8;
        self.sample.header.native_outcome = Outcome::Complete as u8;
        self.load_process(memory, address);
    }

    /// Records one native frame and moves to its caller.
    #[inline(always)]
    pub fn native_frame(&mut self, memory: &impl Memory, tables: &impl Tables) -> bool {
        match self.try_native_frame(memory, tables) {
            Ok(more) => more,
            Err(outcome) => {
                self.sample.header.native_outcome = outcome as u8;
                self.frame.forget();
                false
            }
        }
    }

    #[inline(always)]
    fn try_native_frame(
        &mut self,
        memory: &impl Memory,
        tables: &impl Tables,
    ) -> Result<bool, Outcome> {
        let address = self.frame.lookup_address();
        let Some(mapping) = self.search.mapping(tables, address) else {
            let stack_pointer = self.frame.stack_pointer(self.layout.cpu());
            let pushed = self.scheduler.runtime_stack.wrapping_sub(stack_pointer);
            if pushed > MAX_JIT_FRAME_BYTES {
                self.push_native_frame(address)?;
                return Err(Outcome::NoMapping);
            }
            self.sample.header.jit_address = self.frame.registers.program_counter;
            self.sample.header.called_from_jit = self.frame.is_caller().into();
            if self.layout.cpu() == Cpu::Aarch64 {
                self.sample.header.link = self.link(memory, pushed).unwrap_or(0);
            }
            return Ok(false);
        };
        self.push_native_frame(address)?;

        let rule = self
            .search
            .rule(tables, &mapping, address)
            .ok_or(Outcome::NoRule)?;
        if rule.flags & Rule::OUTERMOST != 0 {
            return Ok(false);
        }
        (self.frame).unwind(&self.layout, &rule, &mut self.page, memory)?;
        Ok(true)
    }

    /// The first thing that aarch64 JIT code ever pushes on the C stack is x30.
    #[inline(always)]
    fn link(&self, memory: &impl Memory, pushed: u64) -> Option<u64> {
        match pushed {
            0 => self.frame.register(Cpu::LINK_REGISTER),
            _ => memory.word(self.scheduler.runtime_stack.wrapping_sub(8)),
        }
    }

    #[inline(always)]
    fn push_native_frame(&mut self, address: u64) -> Result<(), Outcome> {
        if usize::from(self.sample.header.native_frames) >= MAX_NATIVE_FRAMES {
            return Err(Outcome::TooDeep);
        }
        self.sample.header.native_frames += 1;
        self.sample.push(address);
        Ok(())
    }

    /// Records the process's state. True if it has a stack to scan.
    #[inline(always)]
    pub fn enter_process(&mut self, memory: &impl Memory) -> bool {
        if self.sample.header.place == Place::RuntimeStack as u8 {
            self.recover_jit_caller(memory);
        }
        if self.process_address == 0 {
            return false;
        }

        self.sample.header.process_id = self.process[0];
        self.sample.header.group_leader = self.field(self.layout.group_leader);
        self.sample.header.parent = self.field(self.layout.parent);
        self.sample.header.reductions = self.field(self.layout.reductions);
        self.sample.header.received_messages = self.field(self.layout.received_messages);
        if self.sample.header.place != Place::ErlangStack as u8 {
            self.sample.header.resume_address = self.field(self.layout.resume_address);
            let current = self.field(self.layout.current_function);
            // A failed read leaves zeros, which name no function.
            if current != 0 {
                memory.read(current, &mut self.sample.header.current_function);
            }
        }
        self.read_scratch_slot(memory);
        self.read_system_task(memory);
        self.sample.header.code_version = self.code_version(memory).unwrap_or_default();
        self.begin_scan()
    }

    /// While a traced function is being entered, nothing else says which function that is.
    #[inline(always)]
    fn read_scratch_slot(&mut self, memory: &impl Memory) {
        let distance = (self.sample.header.jit_address).abs_diff(self.layout.bottom_marker);
        if self.layout.cpu() == Cpu::X86_64 && distance < VmLayout::SHARED_CODE_REACH {
            let slot = (self.scheduler.runtime_stack).wrapping_add(FIRST_SCRATCH_SLOT);
            self.sample.header.link = memory.word(slot).unwrap_or(0);
        }
    }

    #[inline(always)]
    fn read_system_task(&mut self, memory: &impl Memory) {
        let task = self.field(self.layout.state.wrapping_sub(1));
        if task != 0 && self.sample.header.runs_system_work() && self.scheduler.runtime_stack == 0 {
            let tag = task.wrapping_add(TASK_REPLY_TAG);
            memory.read(tag, &mut self.sample.header.system_task);
        }
    }

    #[inline(always)]
    fn code_version(&self, memory: &impl Memory) -> Option<CodeVersion> {
        let index = memory.word(self.layout.code_index)? as u32;
        let modules =
            memory.word((self.layout.module_lists).wrapping_add(32 * u64::from(index) + 8))? as u32;
        Some(CodeVersion { index, modules })
    }

    /// Records the process's names. True if it has a label.
    #[inline(always)]
    pub fn identify_process(&mut self, memory: &impl Memory) -> bool {
        self.sample.header.identity_is_partial = self.read_identity(memory).is_none().into();
        self.label.begin(self.sample.header.label);
        self.sample.header.label != 0
    }

    #[inline(always)]
    fn read_identity(&mut self, memory: &impl Memory) -> Option<()> {
        let memory = &self.collector.heap(memory, self.layout.cpu());
        self.sample.header.registered_name =
            identity::registered_name(memory, self.field(self.layout.registration))?;
        let dictionary = self.field(self.layout.dictionary);
        let declared =
            identity::dictionary_value(memory, dictionary, self.layout.initial_call_key)?;
        let spawned = |word: u32| self.field(self.layout.initial_call.wrapping_add(word));
        // Any code can put any term there.
        self.sample.header.initial_call = match identity::function(memory, declared) {
            Some(function) => function,
            None if declared != 0 && self.sample.header.is_collecting() => return None,
            None => [spawned(0), spawned(1), spawned(2)],
        };
        self.sample.header.label =
            identity::dictionary_value(memory, dictionary, self.layout.label_key)?;
        Some(())
    }

    /// Records the process's nearest ancestors. True if it has any.
    #[inline(always)]
    pub fn read_ancestors(&mut self, memory: &impl Memory) -> bool {
        let memory = &self.collector.heap(memory, self.layout.cpu());
        let dictionary = self.field(self.layout.dictionary);
        let list = identity::dictionary_value(memory, dictionary, self.layout.ancestors_key);
        identity::copy_ancestors(memory, list.unwrap_or(0), &mut self.sample.header.ancestors);
        self.sample.header.ancestors[0] != 0
    }

    /// True if spans are wanted, and the process has a context that may hold one.
    #[inline(always)]
    pub fn find_context(&mut self, memory: &impl Memory) -> bool {
        let memory = &self.collector.heap(memory, self.layout.cpu());
        let dictionary = self.field(self.layout.dictionary);
        (self.context).begin(memory, dictionary, &self.layout.span_terms)
    }

    /// Looks at one key of the context.
    #[inline(always)]
    pub fn search_context(&mut self, memory: &impl Memory) -> bool {
        let memory = &self.collector.heap(memory, self.layout.cpu());
        let ids = &mut self.sample.header.span;
        self.context.step(memory, &self.layout.span_terms, ids)
    }

    /// Copies one part of the label.
    #[inline(always)]
    pub fn copy_label(&mut self, memory: &impl Memory) -> bool {
        let memory = &self.collector.heap(memory, self.layout.cpu());
        self.label.step(
            &mut self.sample,
            memory,
            self.layout.sizes_binaries_in_bits != 0,
        )
    }

    #[inline(always)]
    fn recover_jit_caller(&mut self, memory: &impl Memory) {
        let cpu = self.layout.cpu();
        if self.sample.header.jit_address == 0 {
            self.frame.forget();
            self.sample.header.called_from_jit = 1;
            // There C code is always entered at one depth, so its caller is known without unwinding.
            if cpu == Cpu::X86_64 {
                let slot = self.scheduler.runtime_stack.wrapping_sub(8);
                self.sample.header.jit_address = memory.word(slot).unwrap_or(0);
            }
        }
        // While an ETS match specification runs, only the JIT code's register has the process.
        if self.sample.header.erlang_outcome == Outcome::NoProcess as u8
            && let Some(address) = self.frame.register(cpu.process())
        {
            self.load_process(memory, address);
        }
    }

    /// False if there is nothing to scan.
    #[inline(always)]
    fn begin_scan(&mut self) -> bool {
        let has_frame_pointers = self.layout.frame_pointers != 0;
        let saved = self.field(self.layout.saved_stack_pointer);
        let jit_register = match self.frame.register(self.layout.cpu().erlang_stack()) {
            Some(value) if self.sample.header.jit_address != 0 && self.is_in_heap(value) => value,
            _ => 0,
        };
        let mut stack_end = self.field(self.layout.heap_end);
        let (mut start, mut second_start, mut live) = (saved, 0, 0);

        if self.sample.header.place == Place::ErlangStack as u8 {
            live = self.frame.stack_pointer(self.layout.cpu());
            start = live;
        } else if !self.is_in_heap(saved) {
            stack_end = UNKNOWN_END;
        } else if !has_frame_pointers && jit_register != 0 {
            live = jit_register;
            if live != saved {
                (start, second_start) = (live.min(saved), live.max(saved));
            }
        }

        let header = &mut self.sample.header;
        header.live_stack_pointer = live;
        header.saved_stack_pointer = saved;
        header.frame_pointer = if has_frame_pointers { jit_register } else { 0 };
        if header.is_collecting()
            && let Some(outcome) = self.outcome_of_collected_stack(saved)
        {
            self.sample.header.erlang_outcome = outcome as u8;
            return false;
        }
        self.sample.header.erlang_outcome = Outcome::NoBottom as u8;
        let follow_from = if has_frame_pointers {
            jit_register
        } else {
            u64::MAX
        };
        (self.scan).begin(
            start,
            second_start,
            stack_end,
            follow_from,
            self.layout.bottom_marker,
        );
        true
    }

    /// The cases in which the process alone tells what a scan from `top` is worth.
    #[inline(always)]
    fn outcome_of_collected_stack(&mut self, top: u64) -> Option<Outcome> {
        let heap_field = |index: u32| self.field(self.layout.heap_start.wrapping_add(index));
        let [start, end, abandoned_heap, words] = [0, 1, 2, 3].map(heap_field);
        let marker_slot = end.wrapping_sub(8);
        // Hibernating leaves only the marker, and does not write that in its temporary heap.
        if top.wrapping_add(8 * u64::from(self.layout.frame_pointers)) == marker_slot {
            self.sample.push(self.layout.bottom_marker);
            self.sample.push(marker_slot);
            return Some(Outcome::Complete);
        }
        // The heap was resized in place, and `top` may be of the stack before it was moved.
        let is_torn = abandoned_heap == 0 && end.wrapping_sub(start) != words.wrapping_mul(8);
        (is_torn && self.is_in_heap(top)).then_some(Outcome::Overwritten)
    }

    /// Walks a few words of the Erlang stack.
    #[inline(always)]
    pub fn scan_stack(&mut self, memory: &impl Memory) -> bool {
        match self.scan.step(&mut self.sample, &mut self.page, memory) {
            Some(outcome) => {
                self.sample.header.erlang_outcome = outcome as u8;
                false
            }
            None => true,
        }
    }

    #[inline(always)]
    fn load_process(&mut self, memory: &impl Memory, address: u64) {
        let outcome = if !memory.read(address, &mut self.process) {
            Outcome::Unreadable
        } else if self.field(self.layout.heap_end) == 0 {
            Outcome::NoProcess
        } else {
            self.process_address = address;
            self.sample.header.process_state = self.field(self.layout.state);
            Outcome::Complete
        };
        self.sample.header.erlang_outcome = outcome as u8;
    }

    #[inline(always)]
    fn field(&self, index: u32) -> u64 {
        // Or the compiler may work out one address for two reads before it checks the bound.
        self.process
            .get(opaque(&index) as usize)
            .copied()
            .unwrap_or(0)
    }

    #[inline(always)]
    fn is_in_heap(&self, address: u64) -> bool {
        address.is_multiple_of(8)
            && self.field(self.layout.heap_start) <= address
            && address <= self.field(self.layout.heap_end)
    }
}
