//! The size of a function's stack frame at each instruction.
//!
//! A new frame's slots keep whatever was there until they are written, old return addresses too.
//! Knowing the size, the innermost frame is stepped over without looking at them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use beamprof_process::Memory;
use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

use super::code::{Code, StackEffect, explore, fall_through, is_call, jump_target};
use crate::code::FUNCTION_ENTRY;

/// The call that a breakpoint enables, which the jump at a function's entry otherwise skips.
const BREAKPOINT_CALL: u64 = FUNCTION_ENTRY + 2;
const MAX_JUMP_TABLE_ENTRIES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameSize {
    /// From the stack pointer to the return address.
    Bytes(u64),
    /// The return address is just above where the frame pointer points.
    UpToFramePointer,
}

/// Instructions that follow each other and see the same frame size.
struct Run {
    addresses: Range<u64>,
    bytes: i64,
}

pub struct FrameAnalysis {
    range: Range<u64>,
    siblings: Range<u64>,
    runs: Vec<Run>,
    /// For a call's return address, the constant that was passed: for a BIF call, its function.
    call_constants: HashMap<u64, u64>,
}

impl FrameAnalysis {
    /// `siblings` are all functions of the module.
    pub fn new(memory: &dyn Memory, range: &Range<u64>, siblings: &Range<u64>) -> Option<Self> {
        let entries =
            [0, FUNCTION_ENTRY, BREAKPOINT_CALL].map(|offset| range.start.wrapping_add(offset));
        let graph = Graph::discover(memory, &Code::read(memory, range)?, range.start, entries);
        let mut runs: Vec<Run> = Vec::new();
        for (address, bytes) in graph.frame_sizes(entries) {
            let end = graph.nodes[&address].next;
            match runs.last_mut() {
                Some(run) if run.addresses.end == address && run.bytes == bytes => {
                    run.addresses.end = end
                }
                _ => runs.push(Run {
                    addresses: address..end,
                    bytes,
                }),
            }
        }
        Some(Self {
            range: range.clone(),
            siblings: siblings.clone(),
            runs,
            call_constants: graph.call_constants,
        })
    }

    pub fn call_constant(&self, return_address: u64) -> Option<u64> {
        self.call_constants.get(&return_address).copied()
    }

    /// The size before the instruction that holds `address` runs.
    pub fn frame_size(&self, memory: &dyn Memory, address: u64) -> Option<FrameSize> {
        self.reached(address)
            .map_or_else(|| self.infer_from_what_follows(memory, address), in_bytes)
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
        explore(&code, address, State::default(), |instruction, state| {
            let leaves = match instruction.flow_control() {
                FlowControl::Return => true,
                FlowControl::IndirectBranch => instruction.memory_index() == Register::R12,
                _ => jump_target(instruction)
                    .is_some_and(|to| self.siblings.contains(&to) && !code.contains(to)),
            };
            match (
                self.reached(instruction.ip()).or(leaves.then_some(0)),
                StackEffect::of(instruction),
            ) {
                (Some(bytes), _) => Break(in_bytes(bytes - state.bytes)),
                (None, StackEffect::Leave) => Break(Some(FrameSize::UpToFramePointer)),
                (None, effect) => Continue(state.after(effect)),
            }
        })?
    }
}

fn in_bytes(bytes: i64) -> Option<FrameSize> {
    bytes.try_into().ok().map(FrameSize::Bytes)
}

#[derive(Clone, Copy, Default)]
struct State {
    bytes: i64,
    on_c_stack: bool,
}

impl State {
    fn after(self, effect: StackEffect) -> Option<Self> {
        Some(match effect {
            StackEffect::ReturnFromRegister | StackEffect::ReturnFromProcess => Self {
                on_c_stack: false,
                ..self
            },
            StackEffect::EnterRuntime => Self {
                on_c_stack: true,
                ..self
            },
            _ if self.on_c_stack => self,
            StackEffect::None => self,
            StackEffect::Grow(bytes) => Self {
                bytes: self.bytes.checked_add(bytes)?,
                ..self
            },
            StackEffect::Leave => Self::default(),
            StackEffect::Unknown => return None,
        })
    }
}

struct Node {
    effect: StackEffect,
    next: u64,
    falls_through: bool,
    is_call: bool,
    is_padding: bool,
    jumps: Vec<u64>,
    /// Code whose address is taken, such as where a `receive` goes on.
    label: Option<u64>,
}

/// The instructions that can be reached from a function's entries.
#[derive(Default)]
struct Graph {
    nodes: HashMap<u64, Node>,
    jump_targets: BTreeSet<u64>,
    call_constants: HashMap<u64, u64>,
}

/// The operands last seen while going straight ahead.
#[derive(Default)]
struct Operands {
    address: Option<u64>,
    compared_with: Option<u64>,
    constant: Option<u64>,
}

impl Graph {
    fn discover(memory: &dyn Memory, code: &Code, header: u64, entries: [u64; 3]) -> Self {
        let mut graph = Self::default();
        let mut pending = entries.to_vec();
        while let Some(mut address) = pending.pop() {
            let mut operands = Operands::default();
            while let Some(instruction) = code
                .decode(address)
                .filter(|_| !graph.nodes.contains_key(&address))
            {
                let mut node = graph.node(memory, code, &instruction, &mut operands);
                // The header starts with the call that raises `function_clause`; data follows.
                node.falls_through &= address != header;
                pending.extend(node.jumps.iter().chain(&node.label));
                graph.jump_targets.extend(&node.jumps);
                let falls_through = node.falls_through;
                graph.nodes.insert(address, node);
                if !falls_through {
                    break;
                }
                address = instruction.next_ip();
            }
        }
        graph
    }

    fn node(
        &mut self,
        memory: &dyn Memory,
        code: &Code,
        instruction: &Instruction,
        operands: &mut Operands,
    ) -> Node {
        let mut jumps = Vec::from_iter(jump_target(instruction));
        let mut label = None;
        match instruction.mnemonic() {
            Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                let address = instruction.ip_rel_memory_address();
                operands.address = Some(address);
                let is_table = || {
                    memory
                        .word(address)
                        .is_some_and(|first| code.contains(first))
                };
                label = Some(address).filter(|&address| code.contains(address) && !is_table());
            }
            Mnemonic::Cmp => operands.compared_with = instruction.try_immediate(1).ok(),
            Mnemonic::Mov
                if matches!(
                    instruction.op0_register().full_register(),
                    Register::RAX | Register::RCX
                ) =>
            {
                operands.constant = instruction.try_immediate(1).ok();
            }
            Mnemonic::Jmp
                if ![Register::None, Register::R12].contains(&instruction.memory_index()) =>
            {
                let count = operands
                    .compared_with
                    .filter(|&count| count <= MAX_JUMP_TABLE_ENTRIES);
                let table = operands
                    .address
                    .zip(count)
                    .and_then(|(table, count)| memory.array(table, count));
                jumps = table.unwrap_or_default();
            }
            Mnemonic::Call => {
                let constant = operands.constant.take();
                self.call_constants
                    .extend(constant.map(|constant| (instruction.next_ip(), constant)));
            }
            _ => {}
        }
        Node {
            effect: StackEffect::of(instruction),
            next: instruction.next_ip(),
            falls_through: fall_through(instruction).is_some(),
            is_call: is_call(instruction),
            is_padding: instruction.mnemonic() == Mnemonic::Nop,
            jumps,
            label,
        }
    }

    /// A call that raises does not return, and the code after it can have another frame size.
    /// Such code is always jumped to, so where there is a jump, it is believed first.
    fn frame_sizes(&self, entries: [u64; 3]) -> BTreeMap<u64, i64> {
        let mut sizes = BTreeMap::new();
        let mut certain = entries.map(|entry| (entry, State::default())).to_vec();
        let mut doubtful = BTreeMap::new();
        while let Some((address, before)) = certain.pop().or_else(|| doubtful.pop_first()) {
            let Some(node) = self
                .nodes
                .get(&address)
                .filter(|_| !sizes.contains_key(&address))
            else {
                continue;
            };
            sizes.insert(address, before.bytes);
            let Some(after) = before.after(node.effect) else {
                continue;
            };
            certain.extend(node.jumps.iter().map(|&target| (target, after)));
            doubtful.extend(node.label.map(|label| {
                (
                    label,
                    State {
                        on_c_stack: false,
                        ..after
                    },
                )
            }));
            if node.is_call && node.falls_through && self.leads_to_jump_target(node.next) {
                doubtful.insert(node.next, after);
            } else if node.falls_through {
                certain.push((node.next, after));
            }
        }
        sizes
    }

    fn leads_to_jump_target(&self, mut address: u64) -> bool {
        while !self.jump_targets.contains(&address) {
            match self.nodes.get(&address) {
                Some(node) if node.is_padding => address = node.next,
                _ => return false,
            }
        }
        true
    }
}
