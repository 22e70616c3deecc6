//! The size of a function's stack frame at each instruction.
//!
//! A new frame's slots keep whatever was there until they are written, old return addresses too.
//! Knowing the size, the innermost frame is stepped over without looking at them.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use beamprof_process::Memory;
use beamprof_unwind::Cpu;
use foldhash::HashMap;

use super::code::Code;
use super::graph::{Graph, StackEffect, State};
use super::{aarch64, x86};
use crate::code::FUNCTION_ENTRY;

/// An aarch64 function is entered, and left, with its return address not on the stack.
pub(super) const NOT_PUSHED: i64 = -8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameSize {
    /// From the stack pointer to the return address.
    Bytes(u64),
    /// The return address is just above where the frame pointer points.
    UpToFramePointer,
    /// There is no frame, and the return address is in x30.
    InLinkRegister,
}

/// Instructions that follow each other and see the same frame size.
struct Run {
    addresses: Range<u64>,
    bytes: i64,
}

pub struct FrameAnalysis {
    cpu: Cpu,
    range: Range<u64>,
    siblings: Range<u64>,
    runs: Vec<Run>,
    call_constants: HashMap<u64, u64>,
    receive_loops: Vec<Range<u64>>,
}

impl FrameAnalysis {
    /// `siblings` are all functions of the module.
    pub fn new(
        cpu: Cpu,
        memory: &dyn Memory,
        range: &Range<u64>,
        siblings: &Range<u64>,
    ) -> Option<Self> {
        let code = Code::read(memory, range)?;
        // A breakpoint enables a call that the jump at a function's entry otherwise skips.
        let entry = range.start.wrapping_add(FUNCTION_ENTRY);
        let (at_entry, breakpoint_call) = match cpu {
            Cpu::X86_64 => (
                0,
                FUNCTION_ENTRY + x86::breakpoint_call_offset(&code, entry),
            ),
            Cpu::Aarch64 => (NOT_PUSHED, FUNCTION_ENTRY + 8),
        };
        let entries = [(0, 0), (FUNCTION_ENTRY, at_entry), (breakpoint_call, 0)]
            .map(|(offset, bytes)| (range.start.wrapping_add(offset), bytes));
        let graph = match cpu {
            Cpu::X86_64 => Graph::discover::<x86::Operands>(memory, &code, &entries),
            Cpu::Aarch64 => Graph::discover::<aarch64::Operands>(memory, &code, &entries),
        };
        let mut runs: Vec<Run> = Vec::new();
        for (addresses, bytes) in graph.frame_sizes(&entries) {
            match runs.last_mut() {
                Some(run) if run.addresses.end == addresses.start && run.bytes == bytes => {
                    run.addresses.end = addresses.end
                }
                _ => runs.push(Run { addresses, bytes }),
            }
        }
        Some(Self {
            cpu,
            range: range.clone(),
            siblings: siblings.clone(),
            runs,
            call_constants: graph.call_constants(),
            receive_loops: graph.receive_loops(),
        })
    }

    /// Whether that instruction fetches a message, or tests it against the patterns.
    pub fn is_in_receive(&self, address: u64) -> bool {
        self.receive_loops.iter().any(|it| it.contains(&address))
    }

    /// For a BIF call, its function.
    pub fn call_constant(&self, return_address: u64) -> Option<u64> {
        self.call_constants.get(&return_address).copied()
    }

    /// The size at a program counter or, with `is_return`, during the call that returns there.
    pub fn frame_size(
        &self,
        memory: &dyn Memory,
        address: u64,
        is_return: bool,
    ) -> Option<FrameSize> {
        match self.reached(address.wrapping_sub(is_return.into())) {
            Some(bytes) => self.in_bytes(bytes),
            None => self.infer_from_what_follows(memory, address),
        }
    }

    fn reached(&self, address: u64) -> Option<i64> {
        let after = self
            .runs
            .partition_point(|run| run.addresses.start <= address);
        self.runs[..after]
            .last()
            .filter(|run| run.addresses.contains(&address))
            .map(|run| run.bytes)
    }

    /// No jump leads to an exception handler, but it goes on to known code, a return or a tail call.
    fn infer_from_what_follows(&self, memory: &dyn Memory, address: u64) -> Option<FrameSize> {
        let code = Code::read(memory, &self.range)?;
        let is_sibling = |to: u64| self.siblings.contains(&to) && !code.contains(to);
        let step = |at: u64, on_leaving: Option<i64>, effect, state: State| match (
            self.reached(at).or(on_leaving),
            effect,
        ) {
            (Some(bytes), _) => Break(self.in_bytes(bytes.saturating_sub(state.bytes))),
            (None, StackEffect::Leave) => Break(Some(FrameSize::UpToFramePointer)),
            (None, effect) => Continue(state.after(effect)),
        };
        match self.cpu {
            Cpu::X86_64 => code.explore(address, State::default(), |it, state| {
                let on_leaving = x86::leaves_function(it, is_sibling).then_some(0);
                step(it.ip(), on_leaving, x86::stack_effect(it), state)
            }),
            Cpu::Aarch64 => code.explore(address, State::default(), |it, state| {
                let on_leaving = aarch64::size_on_leaving(memory, it);
                step(it.address, on_leaving, it.stack_effect(), state)
            }),
        }?
    }

    fn in_bytes(&self, bytes: i64) -> Option<FrameSize> {
        match (self.cpu, bytes) {
            (Cpu::Aarch64, NOT_PUSHED) => Some(FrameSize::InLinkRegister),
            _ => bytes.try_into().ok().map(FrameSize::Bytes),
        }
    }
}
