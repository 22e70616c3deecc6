//! A function's flow of control, and what it does to the Erlang stack pointer.

use std::collections::BTreeMap;
use std::ops::Range;

use beamprof_process::Memory;
use foldhash::{HashMap, HashSet};

use super::code::{Code, Instruction};

const MAX_JUMP_TABLE_ENTRIES: u64 = 1 << 16;
const TYPICAL_INSTRUCTION_BYTES: usize = 4;
const MAX_RESERVED_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackEffect {
    None,
    /// By this many bytes; a negative number shrinks it.
    Grow(i64),
    /// Drops the whole frame, through the frame pointer.
    Leave,
    /// Gives its register over to the C stack.
    EnterRuntime,
    ReturnFromRegister,
    ReturnFromProcess,
    Unknown,
}

#[derive(Clone, Copy, Default)]
pub struct State {
    /// From the stack pointer up to the return address's slot.
    pub bytes: i64,
    on_c_stack: bool,
}

impl State {
    pub fn after(self, effect: StackEffect) -> Option<Self> {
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

pub struct Node {
    pub effect: StackEffect,
    pub next: u64,
    pub is_call: bool,
    pub is_padding: bool,
    /// Where an indirect jump can lead.
    pub jump_table: Vec<u64>,
    /// Code whose address is taken, such as where a `receive` goes on.
    pub label: Option<u64>,
    /// What a call is passed: for a BIF call, its function.
    pub constant: Option<u64>,
}

/// Describes instructions that follow each other, remembering the operands that it has seen.
pub trait Describer: Default {
    type Instruction: Instruction;
    fn describe(&mut self, memory: &dyn Memory, code: &Code, it: &Self::Instruction) -> Node;
}

pub fn jump_table(memory: &dyn Memory, address: Option<u64>, count: Option<u64>) -> Vec<u64> {
    let count = count.filter(|&count| count <= MAX_JUMP_TABLE_ENTRIES);
    let table = address.zip(count);
    (table.and_then(|(address, count)| memory.array(address, count))).unwrap_or_default()
}

struct Linked {
    address: u64,
    node: Node,
    falls_through: bool,
    jumps: Vec<u64>,
}

/// The instructions that can be reached from a function's entries.
#[derive(Default)]
pub struct Graph {
    nodes: Vec<Linked>,
    /// Indices into `nodes`, by address.
    places: HashMap<u64, usize>,
    jump_targets: HashSet<u64>,
}

/// An address, and the frame size there. The first is the function's header, the second its entry.
pub type Entries = [(u64, i64); 3];

impl Graph {
    pub fn discover<D: Describer>(memory: &dyn Memory, code: &Code, entries: &Entries) -> Self {
        let instructions = code.length().min(MAX_RESERVED_BYTES) / TYPICAL_INSTRUCTION_BYTES;
        let mut graph = Self::default();
        graph.nodes.reserve(instructions);
        graph.places.reserve(instructions);
        let mut pending = entries.map(|(address, _)| address).to_vec();
        while let Some(mut address) = pending.pop() {
            let mut describer = D::default();
            while !graph.places.contains_key(&address)
                && let Some(instruction) = code.decode::<D::Instruction>(address)
            {
                let mut node = describer.describe(memory, code, &instruction);
                let mut jumps = std::mem::take(&mut node.jump_table);
                jumps.extend(instruction.jump_target());
                pending.extend(jumps.iter().chain(&node.label));
                graph.jump_targets.extend(&jumps);
                // The header starts with the call that raises `function_clause`; data follows.
                let next = instruction
                    .fall_through()
                    .filter(|_| address != entries[0].0);
                let linked = Linked {
                    address,
                    node,
                    falls_through: next.is_some(),
                    jumps,
                };
                graph.places.insert(address, graph.nodes.len());
                graph.nodes.push(linked);
                let Some(next) = next else { break };
                address = next;
            }
        }
        graph
    }

    /// By the return address of the call.
    pub fn call_constants(&self) -> HashMap<u64, u64> {
        let nodes = self.nodes.iter().map(|it| &it.node);
        nodes
            .filter_map(|node| Some((node.next, node.constant?)))
            .collect()
    }

    /// The instructions from the start of a `receive` to its jump back there for the next message.
    pub fn receive_loops(&self) -> Vec<Range<u64>> {
        let mut in_loops = Vec::new();
        for last in &self.nodes {
            let back = last.jumps.iter().find(|&&target| target < last.address);
            let start = back.and_then(|&it| self.after_padding(it));
            // Only a `receive` starts by taking its own address.
            if let Some(start) = start.filter(|it| it.node.label == Some(it.address)) {
                in_loops.extend(self.leading_to(last, start.address));
            }
        }
        in_loops
    }

    /// Those from `start` on that can get to `last`. Tests of patterns only jump forward.
    fn leading_to(&self, last: &Linked, start: u64) -> Vec<Range<u64>> {
        let between = |it: &&Linked| (start..last.address).contains(&it.address);
        let mut earlier: Vec<_> = self.nodes.iter().filter(between).collect();
        earlier.sort_unstable_by_key(|it| it.address);
        let mut found = BTreeMap::from([(last.address, last.node.next)]);
        for it in earlier.into_iter().rev() {
            let raises = it.node.is_call && self.leads_to_jump_target(it.node.next);
            let next = (it.falls_through && !raises).then_some(&it.node.next);
            if it.jumps.iter().chain(next).any(|it| found.contains_key(it)) {
                found.insert(it.address, it.node.next);
            }
        }
        found.into_iter().map(|(start, end)| start..end).collect()
    }

    fn after_padding(&self, address: u64) -> Option<&Linked> {
        let at = |address: &u64| self.places.get(address).map(|&it| &self.nodes[it]);
        std::iter::successors(at(&address), |it| at(&it.node.next)).find(|it| !it.node.is_padding)
    }

    /// Each instruction's addresses, in order, and the frame size before it.
    ///
    /// A call that raises does not return, and the code after it can have another frame size.
    /// Such code is always jumped to, so where there is a jump, it is believed first.
    pub fn frame_sizes(&self, entries: &Entries) -> Vec<(Range<u64>, i64)> {
        let on_erlang_stack = |bytes| State {
            bytes,
            on_c_stack: false,
        };
        let mut sizes = vec![None; self.nodes.len()];
        let mut certain = (entries.map(|(at, bytes)| (at, on_erlang_stack(bytes)))).to_vec();
        let mut doubtful = BTreeMap::new();
        while let Some((address, before)) = certain.pop().or_else(|| doubtful.pop_first()) {
            let Some(&index) = self.places.get(&address).filter(|&&it| sizes[it].is_none()) else {
                continue;
            };
            let Linked {
                node,
                falls_through,
                jumps,
                ..
            } = &self.nodes[index];
            sizes[index] = Some(before.bytes);
            let Some(after) = before.after(node.effect) else {
                continue;
            };
            certain.extend(jumps.iter().map(|&target| (target, after)));
            doubtful.extend(node.label.map(|it| (it, on_erlang_stack(after.bytes))));
            if node.is_call && *falls_through && self.leads_to_jump_target(node.next) {
                doubtful.insert(node.next, after);
            } else if *falls_through
                && !(node.is_call && self.misses_entry(node.next, after, entries))
            {
                certain.push((node.next, after));
            }
        }
        let mut reached: Vec<_> = (self.nodes.iter().zip(sizes))
            .filter_map(|(it, bytes)| Some((it.address..it.node.next, bytes?)))
            .collect();
        reached.sort_by_key(|(addresses, _)| addresses.start);
        reached
    }

    /// Whether code goes straight to the function's entry, and would get there with a frame. Such
    /// code unpacks a fun's free variables, and only happens to follow a call that raises.
    fn misses_entry(&self, mut address: u64, mut state: State, entries: &Entries) -> bool {
        let (entry, bytes_at_entry) = entries[1];
        while let Some(linked) = self.places.get(&address).map(|&it| &self.nodes[it]) {
            let Some(after) = state.after(linked.node.effect) else {
                break;
            };
            if !linked.falls_through {
                return linked.jumps == [entry] && after.bytes != bytes_at_entry;
            }
            if linked.node.is_call || !linked.jumps.is_empty() {
                break;
            }
            (address, state) = (linked.node.next, after);
        }
        false
    }

    fn leads_to_jump_target(&self, mut address: u64) -> bool {
        while !self.jump_targets.contains(&address) {
            match self.places.get(&address).map(|&it| &self.nodes[it].node) {
                Some(node) if node.is_padding => address = node.next,
                _ => return false,
            }
        }
        true
    }
}
