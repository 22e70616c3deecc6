//! The connections to other nodes, with the output that waits for each.

use std::sync::Arc;

use beamprof_process::Memory;
use beamprof_unwind::term::{self, NIL};

use super::ports::is_port;
use super::senders::suspended_senders;
use super::{ATTEMPTS, is_size};
use crate::walk::{CircleGuard, Gap, OrGap, require, retry};
use crate::{Image, Layout};

/// A longer list of nodes is not followed.
const MAX_NODES: usize = 100_000;

// Word indices into a node's entry.
const WORDS: usize = 48;
const NEXT: usize = 2;
const PREVIOUS: usize = 3;
/// The name follows a lock, whose size depends on the C library.
const NAME_PLACES: std::ops::Range<usize> = 8..24;
// Counted from the name.
const CONTROLLER: usize = 3;
const STATE: usize = 4;
const TIES: usize = 9;
/// Counted from the size of the queue. Later patches have a second size between them.
const SENDERS: [usize; 2] = [5, 6];

const STATES: [Option<&str>; 4] = [None, Some("connecting"), Some("connected"), Some("closing")];

#[derive(Clone)]
pub struct Node {
    pub name: Arc<str>,
    pub state: &'static str,
    /// What the socket has not taken yet.
    pub queued_bytes: u64,
    /// The pid terms of the processes that are suspended until the queue shrinks.
    pub senders: Vec<u64>,
}

/// The variables that lead to the VM's lists of nodes. A list that was empty is not among them.
#[derive(Clone)]
pub struct NodeLists {
    variables: Vec<u64>,
    name: usize,
}

impl NodeLists {
    /// The VM's own node is always in one.
    pub fn find(image: &Image, layout: &Layout) -> Result<Self, Gap> {
        let heads = image.heap_pointers().filter_map(|(variable, words)| {
            let entry: [u64; WORDS] = image.memory.value(words[0])?;
            let mut places = NAME_PLACES.filter(|_| entry[PREVIOUS] == 0);
            let name = places.find(|&at| name_in(image.memory, layout, &entry[at..]).is_some())?;
            Some((variable, name))
        });
        let heads: Vec<_> = heads.collect();
        // A small block that lies just before an entry seems to have the name too, further on.
        let name = heads.iter().map(|it| it.1).min().ok_or(Gap::FailedCheck)?;
        let heads = heads.into_iter().filter(|it| it.1 == name);
        let variables = heads.map(|it| it.0).collect();
        Ok(Self { variables, name })
    }

    /// In the order of their names.
    pub fn read(&self, memory: &dyn Memory, layout: &Layout) -> Result<Vec<Node>, Gap> {
        let mut nodes = Vec::new();
        for &variable in &self.variables {
            nodes.extend(retry(ATTEMPTS, || self.list(memory, layout, variable))?);
        }
        nodes.sort_by(|first, second| first.name.cmp(&second.name));
        nodes.dedup_by(|first, second| first.name == second.name);
        Ok(nodes)
    }

    fn list(&self, memory: &dyn Memory, layout: &Layout, variable: u64) -> Result<Vec<Node>, Gap> {
        let (mut nodes, mut guard) = (Vec::new(), CircleGuard::default());
        let mut address = memory.word(variable).or_changing()?;
        for _ in 0..MAX_NODES {
            if address == 0 {
                return Ok(nodes);
            }
            guard.step(address)?;
            let entry: [u64; WORDS] = memory.value(address).or_changing()?;
            let fields = &entry[self.name..];
            let name = name_in(memory, layout, fields).or_changing()?;
            if let Some(state) = STATES[state_in(fields)].filter(|_| fields[TIES] != 0) {
                // A lock, and a word of flags.
                let size = TIES + 1 + lock_words(memory, fields).or_changing()? + 1;
                require(is_size(fields[size]))?;
                let mut lists = SENDERS.map(|it| fields[size + it]).into_iter();
                let first = lists.find(|&it| memory.word(it).is_some_and(term::is_pid));
                nodes.push(Node {
                    name: name.into(),
                    state,
                    queued_bytes: fields[size],
                    senders: suspended_senders(memory, first.unwrap_or(0))?,
                });
            }
            address = entry[NEXT];
        }
        Err(Gap::TooLong)
    }
}

fn state_in(fields: &[u64]) -> usize {
    (fields[STATE] >> 32) as usize
}

/// `fields` start where the name should be.
fn name_in(memory: &dyn Memory, layout: &Layout, fields: &[u64]) -> Option<String> {
    let controller = fields[CONTROLLER];
    let has_controller = controller == NIL || term::is_pid(controller) || is_port(controller);
    (has_controller && state_in(fields) < STATES.len()).then_some(())?;
    layout.node_called(memory, fields[0])
}

/// The record of a connection's links has its name, two words, a lock, and then a 1 while it lasts.
fn lock_words(memory: &dyn Memory, fields: &[u64]) -> Option<usize> {
    let ties: [u64; 10] = memory.value(fields[TIES])?;
    (5..=6).find(|lock| ties[0] == fields[0] && ties[3 + lock] as u32 == 1)
}

impl Layout {
    /// The text of an atom that can be a node's name.
    pub(crate) fn node_called(&self, memory: &dyn Memory, atom: u64) -> Option<String> {
        (self.atoms.text(memory, term::atom_index(atom)?)).filter(|it| it.contains('@'))
    }
}
