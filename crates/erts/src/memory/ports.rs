//! Ports: their names, the output that they could not write yet, and the senders that wait.

use beamprof_process::{Memory, Pages};
use beamprof_unwind::term;

use super::senders::suspended_senders;
use super::{Gap, c_string, is_size};
use crate::census::ProcessTable;
use crate::layout::{PidFormat, id_format};
use crate::walk::{require, visit_sorted};
use crate::{Image, Layout, Release};

/// The VM opens this port first, and never closes it.
const FIRST_PORT: u64 = 0x7;
const FIRST_NAME: &str = "forker";
const MAX_NAME_BYTES: u64 = 200;

// Word indices into a port. It has a lock, whose size depends on the C library, before these.
const WORDS: usize = 66;
const OWNER_BEFORE_NAME: usize = 30;
const QUEUED_BEFORE_NAME: usize = 24;
const SENDERS_AFTER_NAME: usize = 4;

pub struct Port {
    pub id: u64,
    pub text: String,
    pub name: Option<String>,
    /// A pid term.
    pub owner: u64,
    pub queued_bytes: u64,
}

pub(crate) fn is_port(term: u64) -> bool {
    term & 0xf == FIRST_PORT
}

/// It is built like the table of processes.
#[derive(Clone, Copy)]
pub struct PortTable {
    table: ProcessTable,
    release: Release,
    format: PidFormat,
    /// Where a port has its name.
    name: usize,
}

impl PortTable {
    pub fn find(image: &Image, layout: &Layout) -> Result<Self, Gap> {
        let memory = image.memory;
        let found = image.heap_pointers().find_map(|(variable, words)| {
            let format = id_format(layout.release, words)?;
            let first: [u64; WORDS] = memory.value(memory.word(words[0])?)?;
            let name = (OWNER_BEFORE_NAME..WORDS)
                .filter(|_| first[0] == FIRST_PORT)
                .find(|&at| {
                    c_string(memory, first[at], 8).is_some_and(|it| it == FIRST_NAME)
                    && term::is_pid(first[at - OWNER_BEFORE_NAME])
                    && is_size(first[at - QUEUED_BEFORE_NAME])
                    // The queue goes on with the bounds of its array, which starts out within the port.
                    && image.is_heap(first[at - QUEUED_BEFORE_NAME + 1])
                })?;
            Some(Self {
                table: ProcessTable::at(variable),
                release: layout.release,
                format,
                name,
            })
        });
        found.ok_or(Gap::FailedCheck)
    }

    pub fn table(&self) -> ProcessTable {
        self.table
    }

    /// `#Port<0.5>`
    pub fn text(&self, id: u64) -> String {
        format!("#Port<0.{}>", self.format.number(id).0)
    }

    /// Its driver or program, without the arguments.
    pub fn name(&self, memory: &dyn Memory, id: u64) -> Option<String> {
        let port = self.table.element(memory, self.release, id)?;
        let name = c_string(
            memory,
            memory.field(port, 8 * self.name as u64)?,
            MAX_NAME_BYTES,
        )?;
        name.split_whitespace().next().map(str::to_owned)
    }

    pub fn with_queued_output(&self, memory: &dyn Memory) -> Result<Vec<Port>, Gap> {
        let mut ports = Vec::new();
        self.visit(memory, |memory, _, words| {
            let (id, queued_bytes) = (words[0], words[self.name - QUEUED_BEFORE_NAME]);
            ports.extend((queued_bytes > 0).then(|| Port {
                id,
                text: self.text(id),
                name: self.name(memory, id),
                owner: words[self.name - OWNER_BEFORE_NAME],
                queued_bytes,
            }));
        })?;
        Ok(ports)
    }

    /// The pid term of each process that a busy port has suspended, with the port's term.
    pub fn senders(&self, memory: &dyn Memory) -> Result<Vec<(u64, u64)>, Gap> {
        let mut all = Vec::new();
        self.visit(memory, |memory, address, words| {
            let first = memory.field(address, 8 * (self.name + SENDERS_AFTER_NAME) as u64);
            // A list that is changing belongs to a port that has just resumed its senders.
            let senders = suspended_senders(memory, first.unwrap_or(0)).unwrap_or_default();
            all.extend(senders.into_iter().map(|it| (it, words[0])));
        })?;
        Ok(all)
    }

    fn visit(
        &self,
        memory: &dyn Memory,
        mut visit: impl FnMut(&dyn Memory, u64, &[u64; WORDS]),
    ) -> Result<(), Gap> {
        let listing = self.table.read(memory);
        require(listing.is_whole)?;
        let mut addresses: Vec<u64> = listing.entries.iter().map(|it| it.address).collect();
        addresses.sort_unstable();
        addresses.dedup();

        // One that has been closed can be anything by now.
        let is_open = |words: &[u64; WORDS]| {
            is_port(words[0])
                && term::is_pid(words[self.name - OWNER_BEFORE_NAME])
                && is_size(words[self.name - QUEUED_BEFORE_NAME])
        };
        let pages = Pages::new(memory);
        let memory: &dyn Memory = &pages;
        visit_sorted(&pages, &addresses, 8 * WORDS as u64, |address| {
            if let Some(words) = memory.value(address).filter(is_open) {
                visit(memory, address, &words);
            }
        });
        Ok(())
    }
}
