//! The running function, whose frame can be half made, or missing.

use beamprof_unwind::{Outcome, Place, StackWord, UNALIGNED_SLOTS};

use super::{Failure, Frame, Walk};
use crate::Activity;
use crate::code::{FUNCTION_BODY, Function, Lookup};
use crate::machine::{FrameSize, Link, Purpose, RuntimeCall, SavedIn};

/// From where a call of a fun starts, rounded down, to its return address.
const MAX_FUN_CALL_BYTES: u64 = 8;
/// With fewer messages, a `receive` is too quick to deserve a frame of its own.
const LONG_MAILBOX: u64 = 100;

impl Walk<'_> {
    /// Names the running function, and moves past its frame.
    pub(super) fn innermost(&mut self, place: Place, site: Lookup) -> Result<(), Failure> {
        let RuntimeCall {
            saved_in,
            purpose,
            link,
        } = self.runtime_call(place, &site)?;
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
                let address = match link {
                    Link::ThirdArgument => self.header.third_argument,
                    _ => self.header.resume_address,
                };
                self.push_resumed_function(address, place != Place::DirtyScheduler);
                // On a normal scheduler, that function has yielded or is yet to start.
                if place != Place::DirtyScheduler {
                    self.activity = Activity::Scheduler;
                }
            }
            // The C function that calls a NIF starts with the previous one as the current one.
            (Purpose::NativeFunction, _)
                if self.header.runs_nif == 0 && self.header.native_frames <= 1 => {}
            (Purpose::NativeFunction, _) => self.push_current_function(),
            (Purpose::Helper, Lookup::Function(function)) => {
                return self.running_function(
                    &function,
                    (self.address, self.is_return),
                    stack_pointer,
                );
            }
            (Purpose::Helper, Lookup::Trampoline) => return self.follow_link(link, stack_pointer),
            (Purpose::Helper, Lookup::Unknown) => self.frames.push(Frame::Unknown),
            (Purpose::Helper, Lookup::NoModule) => return Err(Failure::CallSite),
        }
        Ok(())
    }

    /// From shared code to the function that it works for.
    fn follow_link(&mut self, link: Link, stack_pointer: u64) -> Result<(), Failure> {
        let return_address = match link {
            Link::OnErlangStackAndResumeAddress if self.header.is_collecting() => {
                return self.caller_of_collector(stack_pointer);
            }
            Link::OnErlangStack | Link::OnErlangStackAndResumeAddress | Link::CallerOfTraced => {
                self.serves_traced_function = link == Link::CallerOfTraced;
                return self.caller_on_stack(stack_pointer);
            }
            Link::ResumeAddress => {
                self.push_resumed_function(self.header.resume_address, true);
                return Ok(());
            }
            Link::Register => {
                let link = self.header.link;
                return self.caller_of_shared_code(link, stack_pointer).map(drop);
            }
            Link::ScratchSlot => self.header.link,
            Link::SecondArgument => self.header.second_argument,
            Link::ThirdArgument => self.header.third_argument,
        };
        if Self::is_start_of_fun_call(return_address, self.words.first(), stack_pointer) {
            return self.caller_on_stack(stack_pointer);
        }
        let is_found = self.caller_of_shared_code(return_address, stack_pointer)?;
        is_found.then_some(()).ok_or(Failure::CallSite)
    }

    /// The return address of a GC is on top of the stack, and nowhere else, unless the stack is
    /// being moved. Moving it down overwrites the top first, and moving it up repeats the top.
    fn caller_of_collector(&mut self, stack_pointer: u64) -> Result<(), Failure> {
        let return_address = self.header.resume_address;
        let mut places = self.words.iter().filter(|it| it.value == return_address);
        match (places.next(), places.next()) {
            (Some(top), None) if top.location - stack_pointer < 8 * UNALIGNED_SLOTS => {
                (self.caller_of_shared_code(return_address, top.location + 8)).map(drop)
            }
            _ => {
                if let Lookup::Function(function) = self.lookup_caller(return_address) {
                    (self.frames).push(Frame::Erlang(function.location(return_address - 1)));
                }
                Err(Failure::Unwinder(Outcome::Overwritten))
            }
        }
    }

    /// A call of a fun that fails puts its own address on top of its return address, `next`.
    fn is_start_of_fun_call(address: u64, next: Option<&StackWord>, slot: u64) -> bool {
        next.is_some_and(|next| {
            // A frame pointer can lie between them.
            (next.location == slot || next.location == slot.wrapping_add(8))
                && (1..=MAX_FUN_CALL_BYTES).contains(&next.value.wrapping_sub(address))
        })
    }

    fn push_resumed_function(&mut self, address: u64, is_running: bool) {
        // It will not go on, and still points to where it last yielded, however long ago.
        if self.header.is_exiting() {
            // But a dirty NIF runs to its end, although its process has been killed.
            if self.header.runs_nif != 0 {
                self.push_current_function();
            }
            return;
        }
        match self.lookup(address) {
            Lookup::Function(function) if is_running => self.push_innermost(&function, address),
            Lookup::Function(function) => {
                self.frames.push(Frame::Erlang(function.location(address)))
            }
            Lookup::Unknown => self.frames.push(Frame::Unknown),
            // A dirty NIF, or a BIF that has yielded.
            Lookup::Trampoline | Lookup::NoModule => self.push_current_function(),
        }
    }

    fn push_innermost(&mut self, function: &Function, instruction: u64) {
        let location = function.location(instruction);
        if self.header.received_messages >= LONG_MAILBOX
            && (function.analysis(self.cpu, self.memory))
                .is_some_and(|it| it.is_in_receive(instruction))
        {
            // The compiler gives a `receive` no line, so its time would go to the one before.
            self.frames.push(Frame::Receive(location.clone()));
        }
        self.frames.push(Frame::Erlang(location));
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
            self.is_continuation =
                is_bif && !self.resolver.bifs.contains(&self.header.current_function);
            self.frames.push(Frame::NativeFunction(name));
        }
    }

    /// Shared code that was called has its return address on top, and not always aligned.
    /// Shared code that was jumped to is like a function in a tail call.
    fn caller_on_stack(&mut self, stack_pointer: u64) -> Result<(), Failure> {
        let words = self.words;
        let top = (words.iter()).take_while(|it| it.location - stack_pointer < 8 * UNALIGNED_SLOTS);
        for (index, word) in top.enumerate() {
            if word.value == self.resolver.layout.bottom_marker || word.value == StackWord::GAP {
                break;
            }
            let next_slot = word.location + 8;
            if !Self::is_start_of_fun_call(word.value, words.get(index + 1), next_slot)
                && self.caller_of_shared_code(word.value, next_slot)?
            {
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
                self.push_callee(&function, return_address);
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
        self.push_innermost(function, address - u64::from(is_return));
        // The code cannot be read once the VM has exited.
        let analysis = function.analysis(self.cpu, self.memory);
        let size = analysis.and_then(|it| it.frame_size(self.memory, address, is_return));
        let return_slot = match size.ok_or(Failure::FrameSize)? {
            FrameSize::Bytes(0) if is_return && address == function.range.start + FUNCTION_BODY => {
                self.return_slot_under_breakpoint(stack_pointer)
            }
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

    /// With frame pointers, the breakpoint's code saves one on top for most of its time.
    fn return_slot_under_breakpoint(&self, stack_pointer: u64) -> u64 {
        let has_word_on_top = self.words.iter().any(|it| it.location == stack_pointer);
        match self.resolver.layout.frame_pointers && !has_word_on_top {
            true => stack_pointer.wrapping_add(8),
            false => stack_pointer,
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
}
