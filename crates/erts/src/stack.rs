//! From the stack words of a sample to Erlang frames.

use std::sync::Arc;

use beamprof_process::Memory;
use beamprof_unwind::{Cpu, Header, Outcome, Place, SampleView, StackWord, UNALIGNED_SLOTS};

use crate::code::{FUNCTION_ENTRY, Function, Lookup};
use crate::machine::{FrameSize, Link, Purpose, RuntimeCall, SavedIn, aarch64};
use crate::{Activity, Location, Resolver};

/// Addresses whose analysis is remembered. Shared code has about 2,000 instructions.
const MAX_REMEMBERED_CALLS: usize = 1 << 12;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Erlang(Location),
    /// A NIF or a BIF.
    NativeFunction(Arc<str>),
    /// JIT code that belongs to no module.
    SharedCode,
    /// Code of a module that was gone before it could be named.
    Unknown,
    Truncated,
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    Unwinder(Outcome),
    /// It is not known where the JIT code put the Erlang stack pointer.
    CallSite,
    /// No return address is where the innermost frame should end.
    FrameSize,
}

/// The Erlang side of a sample.
pub struct Stack {
    /// Those that lie outside the sample's native frames, innermost first.
    pub frames: Vec<Frame>,
    pub activity: Activity,
}

impl Resolver {
    pub fn stack(&mut self, memory: &dyn Memory, sample: &SampleView) -> Stack {
        let mut walk = Walk {
            cpu: self.layout.release.cpu,
            resolver: self,
            address: sample.header.jit_address,
            is_return: sample.header.called_from_jit != 0,
            link: None,
            memory,
            header: sample.header,
            words: sample.stack_words,
            frames: Vec::with_capacity(sample.stack_words.len() + 2),
            activity: Activity::Erlang,
        };
        if sample.place != Place::OtherThread
            && let Err(failure) = walk.run(sample)
        {
            walk.frames.push(Frame::Failed(failure));
        }
        Stack {
            frames: walk.frames,
            activity: Activity::of(sample, walk.activity),
        }
    }
}

/// The naming of one sample.
struct Walk<'a> {
    resolver: &'a mut Resolver,
    memory: &'a dyn Memory,
    cpu: Cpu,
    header: &'a Header,
    /// Where the JIT code is, and whether that is a return address.
    address: u64,
    is_return: bool,
    /// A return address that comes before `words`, and is not on the stack.
    link: Option<u64>,
    /// The words that are still to be looked at.
    words: &'a [StackWord],
    frames: Vec<Frame>,
    /// What the stack alone says.
    activity: Activity,
}

impl Walk<'_> {
    fn run(&mut self, sample: &SampleView) -> Result<(), Failure> {
        let is_in_jit = sample.place != Place::DirtyScheduler && !self.is_return;
        let site = self.site(is_in_jit);
        if is_in_jit && matches!(site, Lookup::Trampoline) {
            self.frames.push(Frame::SharedCode);
        }

        let mut outcome = sample.erlang_outcome;
        if self.header.process_id != 0 {
            let innermost = self.innermost(sample.place, site);
            // A walk that lost its way has no frame sizes to blame.
            if outcome == Outcome::Complete {
                innermost?;
            }
            if innermost.is_ok() && outcome != Outcome::Overwritten && self.callers() {
                outcome = Outcome::Complete;
            }
        }
        if outcome == Outcome::Complete {
            Ok(())
        } else {
            Err(Failure::Unwinder(outcome))
        }
    }

    /// On aarch64, a veneer is as good as the code that it leads to.
    fn site(&mut self, is_in_jit: bool) -> Lookup {
        let site = self.lookup(self.address.wrapping_sub(self.is_return.into()));
        match (self.cpu, &site) {
            (_, Lookup::Unknown | Lookup::NoModule) => site,
            (Cpu::X86_64, Lookup::Function(function))
                if is_in_jit && function.is_trampoline(self.memory, self.address) =>
            {
                Lookup::Trampoline
            }
            (Cpu::Aarch64, _) if is_in_jit => {
                match aarch64::veneer_target(self.memory, self.address) {
                    Some(target) => {
                        self.address = target;
                        Lookup::Trampoline
                    }
                    None => site,
                }
            }
            _ => site,
        }
    }

    /// Names the running function, and moves past its frame.
    fn innermost(&mut self, place: Place, site: Lookup) -> Result<(), Failure> {
        let RuntimeCall {
            saved_in,
            purpose,
            link,
        } = match place {
            Place::ErlangStack => RuntimeCall::new(SavedIn::Register, Purpose::Helper),
            Place::RuntimeStack => self.runtime_call(&site)?,
            _ => RuntimeCall::new(SavedIn::Process, Purpose::Scheduler),
        };
        let stack_pointer = match saved_in {
            SavedIn::Register => self.header.live_stack_pointer,
            SavedIn::Process => self.header.saved_stack_pointer,
        };
        if stack_pointer == 0 {
            return Err(Failure::CallSite);
        }
        self.skip_to(stack_pointer);

        // Frames are clean wherever a process can be scheduled out or call a NIF.
        match (purpose, site) {
            (Purpose::Scheduler, _) => {
                self.activity = Activity::Scheduler;
                self.push_resumed_function();
                // On a normal scheduler, that function has yielded or is yet to start.
                if place != Place::DirtyScheduler {
                    self.activity = Activity::Scheduler;
                }
            }
            (Purpose::NativeFunction, _) => self.push_current_function(),
            (Purpose::Helper, Lookup::Function(function)) => {
                return self.running_function(
                    &function,
                    (self.address, self.is_return),
                    stack_pointer,
                );
            }
            (Purpose::Helper, Lookup::Trampoline) => {
                return match link {
                    // GC can have the stack in the middle of a move, where it cannot be read.
                    Link::OnErlangStackAndResumeAddress
                        if self.words.is_empty() && self.header.is_collecting() =>
                    {
                        let address = self.header.resume_address;
                        self.caller_of_shared_code(address, stack_pointer).map(drop)
                    }
                    Link::OnErlangStack | Link::OnErlangStackAndResumeAddress => {
                        self.caller_on_stack(stack_pointer)
                    }
                    Link::Register => self
                        .caller_of_shared_code(self.header.link, stack_pointer)
                        .map(drop),
                    Link::ResumeAddress => {
                        self.push_resumed_function();
                        Ok(())
                    }
                };
            }
            (Purpose::Helper, Lookup::Unknown) => self.frames.push(Frame::Unknown),
            (Purpose::Helper, Lookup::NoModule) => return Err(Failure::CallSite),
        }
        Ok(())
    }

    fn runtime_call(&mut self, site: &Lookup) -> Result<RuntimeCall, Failure> {
        if let Some(call) = self.evident_call(site) {
            return Ok(call);
        }
        let Resolver {
            layout,
            runtime_calls,
            ..
        } = &mut *self.resolver;
        let function = match site {
            Lookup::Function(function) => Some(function),
            Lookup::Trampoline => None,
            Lookup::Unknown | Lookup::NoModule => return Err(Failure::CallSite),
        };
        let address = (self.address, self.is_return);
        let is_current = |known: &Option<Arc<Function>>| {
            known.as_ref().map(Arc::as_ptr) == function.map(Arc::as_ptr)
        };
        let call = match runtime_calls.get(&address) {
            Some((known, call)) if is_current(known) => *call,
            _ => {
                let range = function.map_or(&layout.shared_code, |function| &function.range);
                let call = RuntimeCall::at(self.cpu, self.memory, range, address, &layout.process);
                if runtime_calls.len() >= MAX_REMEMBERED_CALLS {
                    runtime_calls.clear();
                }
                runtime_calls.insert(address, (function.cloned(), call));
                call
            }
        };
        call.ok_or(Failure::CallSite)
    }

    /// The cases on aarch64 in which the code need not, or cannot, be looked at.
    fn evident_call(&self, site: &Lookup) -> Option<RuntimeCall> {
        let in_register = RuntimeCall::new(SavedIn::Register, Purpose::Helper);
        let shared_code = &self.resolver.layout.shared_code;
        match site {
            _ if self.cpu != Cpu::Aarch64 => None,
            Lookup::Function(_) if !self.is_return && self.header.live_stack_pointer != 0 => {
                Some(in_register)
            }
            // A veneer that a function called to get to C.
            Lookup::Trampoline if !self.is_return && !shared_code.contains(&self.address) => {
                Some(RuntimeCall {
                    link: Link::Register,
                    ..in_register
                })
            }
            // The native frames ended early.
            Lookup::NoModule if self.header.runs_nif != 0 => {
                Some(RuntimeCall::new(SavedIn::Process, Purpose::NativeFunction))
            }
            _ => None,
        }
    }

    fn push_resumed_function(&mut self) {
        let address = self.header.resume_address;
        match self.lookup(address) {
            Lookup::Function(function) => {
                self.frames.push(Frame::Erlang(function.location(address)))
            }
            Lookup::Unknown => self.frames.push(Frame::Unknown),
            // A dirty NIF, or a BIF that has yielded.
            Lookup::Trampoline | Lookup::NoModule => self.push_current_function(),
        }
    }

    fn push_current_function(&mut self) {
        let name =
            self.resolver
                .atoms
                .function_name(self.memory, self.header.current_function, None);
        if let Some(name) = name {
            // A BIF that yields goes on under a name that is not in the table, but in its module.
            // Some modules, such as `prim_file`, have both kinds.
            let is_bif = self.header.runs_nif == 0
                && self
                    .resolver
                    .bif_modules
                    .contains(&self.header.current_function[0]);
            self.activity = if is_bif { Activity::Bif } else { Activity::Nif };
            self.frames.push(Frame::NativeFunction(name));
        }
    }

    /// Shared code that was called has its return address on top, and not always aligned.
    /// Shared code that was jumped to is like a function in a tail call.
    fn caller_on_stack(&mut self, stack_pointer: u64) -> Result<(), Failure> {
        let top = self
            .words
            .iter()
            .take_while(|word| word.location - stack_pointer < 8 * UNALIGNED_SLOTS);
        for word in top {
            if word.value == self.resolver.layout.bottom_marker || word.value == StackWord::GAP {
                break;
            }
            if self.caller_of_shared_code(word.value, word.location + 8)? {
                break;
            }
        }
        Ok(())
    }

    /// `stack_pointer` is the caller's. False if `return_address` is in no module.
    fn caller_of_shared_code(
        &mut self,
        return_address: u64,
        stack_pointer: u64,
    ) -> Result<bool, Failure> {
        match self.lookup_caller(return_address) {
            Lookup::Function(function) => {
                let constant = function
                    .analysis(self.cpu, self.memory)
                    .and_then(|it| it.call_constant(return_address));
                let bif = constant.and_then(|address| self.resolver.bif_name(self.memory, address));
                if let Some(name) = bif {
                    self.activity = Activity::Bif;
                    self.frames.push(Frame::NativeFunction(name));
                }
                self.running_function(&function, (return_address, true), stack_pointer)?;
            }
            Lookup::Unknown => {
                self.frames.push(Frame::Unknown);
                self.skip_to(stack_pointer);
            }
            Lookup::Trampoline | Lookup::NoModule => return Ok(false),
        }
        Ok(true)
    }

    fn running_function(
        &mut self,
        function: &Function,
        (address, is_return): (u64, bool),
        stack_pointer: u64,
    ) -> Result<(), Failure> {
        let location = function.location(address - u64::from(is_return));
        self.frames.push(Frame::Erlang(location));
        // The code cannot be read once the VM has exited.
        let size = function
            .analysis(self.cpu, self.memory)
            .and_then(|it| it.frame_size(self.memory, address, is_return));
        let return_slot = match size.ok_or(Failure::FrameSize)? {
            FrameSize::Bytes(bytes) => stack_pointer.wrapping_add(bytes),
            FrameSize::UpToFramePointer => self.frame_pointer_above(stack_pointer)?.wrapping_add(8),
            FrameSize::InLinkRegister if is_return || self.header.link == 0 => {
                return Err(Failure::FrameSize);
            }
            FrameSize::InLinkRegister => {
                self.link = Some(self.header.link);
                return Ok(());
            }
        };

        let skipped = self.skip_to(return_slot);
        // Only the two ends of a run of equal words are reported.
        let is_there = self.words.first().is_some_and(|word| {
            word.location == return_slot || skipped.is_some_and(|last| last.value == word.value)
        });
        if is_there {
            Ok(())
        } else {
            Err(Failure::FrameSize)
        }
    }

    fn frame_pointer_above(&self, stack_pointer: u64) -> Result<u64, Failure> {
        if self.header.frame_pointer >= stack_pointer {
            return Ok(self.header.frame_pointer);
        }
        // It is that of shared code, and following it has already skipped the function's slots.
        let next = self
            .words
            .iter()
            .find(|word| word.location >= stack_pointer);
        next.filter(|_| self.header.frame_pointer != 0)
            .map(|word| word.location - 8)
            .ok_or(Failure::FrameSize)
    }

    /// Gives the last word that it passed.
    fn skip_to(&mut self, location: u64) -> Option<StackWord> {
        // A gap that ends at the location lies before it.
        let is_before = |word: &&StackWord| {
            word.location < location || word.location == location && word.value == StackWord::GAP
        };
        let (skipped, rest) = self
            .words
            .split_at(self.words.iter().take_while(is_before).count());
        self.words = rest;
        skipped.last().copied()
    }

    /// Names the remaining words. True if they reach the bottom of the stack.
    fn callers(&mut self) -> bool {
        let mut previous = None;
        for value in self
            .link
            .into_iter()
            .chain(self.words.iter().map(|word| word.value))
        {
            let frame = match value {
                StackWord::GAP => Frame::Truncated,
                // While GC moves a stack within its heap, the old copy lies beyond this.
                address if address == self.resolver.layout.bottom_marker => return true,
                address if !address.is_multiple_of(4) || previous == Some(address) => continue,
                address => match self.lookup(address) {
                    // Tracing leaves pointers to function headers and entries on the stack.
                    Lookup::Function(function)
                        if address - function.range.start <= FUNCTION_ENTRY =>
                    {
                        continue;
                    }
                    Lookup::Function(function) => Frame::Erlang(function.location(address - 1)),
                    Lookup::Unknown => Frame::Unknown,
                    Lookup::Trampoline | Lookup::NoModule => continue,
                },
            };
            previous = Some(value);
            self.frames.push(frame);
        }
        false
    }

    /// A call that raises can be the last instruction of its function.
    fn lookup_caller(&mut self, return_address: u64) -> Lookup {
        match self.lookup(return_address.wrapping_sub(1)) {
            Lookup::Function(function)
                if return_address - function.range.start <= FUNCTION_ENTRY =>
            {
                Lookup::Trampoline
            }
            other => other,
        }
    }

    /// Shared code counts as a trampoline.
    fn lookup(&mut self, address: u64) -> Lookup {
        let Resolver {
            layout,
            atoms,
            code,
            jit_regions,
            ..
        } = &mut *self.resolver;
        match code.lookup(self.memory, atoms, self.header, address) {
            Lookup::NoModule if layout.shared_code.contains(&address) => Lookup::Trampoline,
            Lookup::NoModule if jit_regions.iter().any(|region| region.contains(&address)) => {
                Lookup::Unknown
            }
            found => found,
        }
    }
}
