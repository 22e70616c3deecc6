//! From the stack words of a sample to Erlang frames.

mod callers;
mod innermost;
mod site;

use std::sync::Arc;

use beamprof_process::Memory;
use beamprof_unwind::{Cpu, Header, Outcome, Place, SampleView, StackWord};

use crate::code::{FUNCTION_ENTRY, Lookup};
use crate::{Activity, Location, Resolver};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Erlang(Location),
    /// A `receive` in that function, which is looking through a long mailbox.
    Receive(Location),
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
            is_continuation: false,
            serves_traced_function: false,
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
    /// The only frame so far has the name under which the VM goes on with a BIF that has yielded.
    is_continuation: bool,
    /// Shared code is tracing a function that has no frame.
    serves_traced_function: bool,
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
            if innermost.is_ok() && outcome != Outcome::Overwritten {
                outcome = self.callers().unwrap_or(outcome);
            }
        }
        if outcome == Outcome::Complete {
            Ok(())
        } else {
            Err(Failure::Unwinder(outcome))
        }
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
