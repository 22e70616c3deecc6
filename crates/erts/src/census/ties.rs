//! A process's links and monitors: the memory that they take, and whom a monitor is on.

use std::cmp::Ordering;

use beamprof_process::Memory;
use beamprof_unwind::term;

use super::process::Process;
use super::waits::Party;
use crate::Layout;
use crate::memory::ports::is_port;
use crate::walk::{CircleGuard, Gap, MAX_STEPS, OrGap, require};

// Types of monitor.
const DISTRIBUTED: [u64; 2] = [3, 4];
const OF_NODES: [u64; 2] = [6, 7];
const ALIAS: u64 = 9;
/// A reference, in a monitor that has no room for one.
const REFERENCE_BYTES: u64 = 24;
/// What a remote pid and its reference usually take.
const REMOTE_BYTES: u64 = 72;

/// The tree is balanced, so this is enough for 2^32 monitors.
const MAX_DEPTH: usize = 64;
// The low bits of headers.
const LOCAL_REFERENCE: u64 = 0x10;
const REMOTE_PID: u64 = 0x30;

/// The numbers of one of this node's references. The tree of monitors is sorted by these bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reference([u8; 12]);

impl Reference {
    pub fn of(memory: &dyn Memory, term: u64) -> Option<Self> {
        let address = term::boxed(term)?;
        (memory.word(address)? & 0x3f == LOCAL_REFERENCE).then_some(())?;
        memory.value(address.checked_add(12)?).map(Self)
    }
}

/// A node of the tree of monitors.
struct Monitor {
    address: u64,
    right: u64,
    left: u64,
    /// The party at the other end.
    other: u64,
    /// Whether the tree's owner is the one that watches.
    is_origin: bool,
    key: u64,
}

#[derive(Clone, Copy)]
pub(super) struct TieFields {
    /// The list of monitors on it and the tree of its own are the next words of a process.
    links: usize,
    /// One end of a link or a monitor. Its last word has its flags and its type.
    node_bytes: u64,
    extended_bit: u32,
    type_shift: u32,
}

impl TieFields {
    pub fn of(layout: &Layout) -> Self {
        let (node_bytes, extended_bit, type_shift) = match layout.release.otp {
            ..=26 => (40, 36, 48),
            27 => (48, 36, 48),
            _ => (48, 43, 32),
        };
        Self {
            links: layout.process.registration as usize + 1,
            node_bytes,
            extended_bit,
            type_shift,
        }
    }

    /// A marker of a `receive` is as large.
    pub fn node_bytes(&self) -> u64 {
        self.node_bytes
    }

    pub fn bytes(&self, memory: &dyn Memory, process: &Process) -> Result<u64, Gap> {
        let [links, watchers, monitors] = [0, 1, 2].map(|after| process.word(self.links + after));
        // All three are begun, so that their pages are fetched together.
        let parts = [
            self.tree(memory, links, |flags| self.link_bytes(flags)),
            self.ring(memory, watchers),
            self.tree(memory, monitors, |flags| self.monitor_bytes(flags)),
        ];
        parts.into_iter().sum()
    }

    fn monitor(&self, memory: &dyn Memory, address: u64) -> Option<Monitor> {
        let [_, right, left]: [u64; 3] = memory.value(address)?;
        let [other, offsets]: [u64; 2] =
            memory.value(address.checked_add(self.node_bytes - 16)?)?;
        Some(Monitor {
            address,
            right,
            left,
            other,
            is_origin: offsets as u16 == 0,
            key: memory.field(address, offsets >> 16 & 0xffff)?,
        })
    }

    /// The root of its monitors has no parent, and a term as its key.
    pub fn has_sound_root(&self, memory: &dyn Memory, process: &Process) -> bool {
        let root = process.word(self.links + 2);
        root == 0
            || memory.word(root).is_some_and(|parent| parent & !7 == 0)
                && self.monitor(memory, root).is_some_and(|it| it.key & 3 >= 2)
    }

    /// Whom the process watches with this reference.
    pub fn monitored(
        &self,
        memory: &dyn Memory,
        layout: &Layout,
        process: &Process,
        reference: Reference,
    ) -> Option<Party> {
        let mut address = process.word(self.links + 2);
        for _ in 0..MAX_DEPTH {
            let monitor = self.monitor(memory, Some(address).filter(|&it| it != 0)?)?;
            // Keys that are no references come first, and the references of other nodes last.
            let order = match Reference::of(memory, monitor.key) {
                Some(key) => reference.cmp(&key),
                None if term::boxed(monitor.key).is_none() => Ordering::Greater,
                None => Ordering::Less,
            };
            address = match order {
                Ordering::Less => monitor.left,
                Ordering::Greater => monitor.right,
                // An alias alone has its owner at both ends.
                Ordering::Equal if !monitor.is_origin || monitor.other == process.id() => break,
                Ordering::Equal => return self.party(memory, layout, &monitor),
            };
        }
        None
    }

    fn party(&self, memory: &dyn Memory, layout: &Layout, monitor: &Monitor) -> Option<Party> {
        let name = match monitor.other {
            pid if term::is_pid(pid) => return Some(Party::Process(pid)),
            port if is_port(port) => return Some(Party::Port(port)),
            // A call by name, or a spawn that has no answer yet. Its connection has the node.
            atom if term::atom_index(atom).is_some() => {
                memory.word(memory.field(monitor.address, 2 * self.node_bytes + 32)?)?
            }
            remote => {
                let [header, node]: [u64; 2] = memory.value(term::boxed(remote)?)?;
                memory
                    .field(node, 24)
                    .filter(|_| header & 0x3f == REMOTE_PID)?
            }
        };
        Some(Party::Node(layout.node_called(memory, name)?.into()))
    }

    fn flags(&self, memory: &dyn Memory, node: u64) -> Option<u64> {
        memory.field(node, self.node_bytes - 8)
    }

    fn is_extended(&self, flags: u64) -> bool {
        flags >> self.extended_bit & 1 != 0
    }

    fn link_bytes(&self, flags: u64) -> u64 {
        self.node_bytes + if self.is_extended(flags) { 32 } else { 0 }
    }

    /// The two ends of a monitor have half of it each.
    fn monitor_bytes(&self, flags: u64) -> u64 {
        let both_ends = 2 * self.node_bytes + 16;
        let more = match flags >> self.type_shift & 0x1f {
            ALIAS => return both_ends,
            _ if !self.is_extended(flags) => 32,
            kind if OF_NODES.contains(&kind) => 24,
            kind if DISTRIBUTED.contains(&kind) => 24 + REMOTE_BYTES,
            _ => 24 + REFERENCE_BYTES,
        };
        (both_ends + more) / 2
    }

    /// Each node points back to its parent, so the walk cannot go in a circle.
    fn tree(&self, memory: &dyn Memory, root: u64, size: impl Fn(u64) -> u64) -> Result<u64, Gap> {
        if root == 0 {
            return Ok(0);
        }
        let (mut bytes, mut nodes, mut torn) = (0, 0, 0);
        let (mut next, mut waiting) = (Some((root, 0)), Vec::new());
        while let Some((node, parent)) = next {
            let links = memory
                .value::<[u64; 3]>(node)
                .filter(|it| it[0] & !7 == parent);
            match links.zip(self.flags(memory, node)) {
                Some(([_, right, left], flags)) => {
                    (bytes, nodes) = (bytes + size(flags), nodes + 1);
                    let children = [right, left].into_iter().filter(|&it| it != 0);
                    waiting.extend(children.filter(|_| right != left).map(|it| (it, node)));
                }
                None => torn += 1,
            }
            if nodes > MAX_STEPS {
                return Err(Gap::TooLong);
            }
            next = waiting.pop();
        }
        // A busy supervisor's tree never holds still for a whole walk, but it changes at its leaves.
        require(torn <= nodes / 1000).map(|()| bytes)
    }

    fn ring(&self, memory: &dyn Memory, first: u64) -> Result<u64, Gap> {
        let (mut node, mut bytes, mut guard) = (first, 0, CircleGuard::default());
        while node != 0 {
            guard.step(node)?;
            bytes += self.monitor_bytes(self.flags(memory, node).or_changing()?);
            node = memory.word(node).filter(|&it| it != 0).or_changing()?;
            if node == first {
                break;
            }
        }
        Ok(bytes)
    }
}
