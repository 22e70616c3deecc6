//! Ports whose driver has output that it could not write yet.

use beamprof_process::{Memory, Pages};
use beamprof_unwind::term;

use super::{Gap, c_string, is_size};
use crate::census::ProcessTable;
use crate::layout::{PidFormat, id_format};
use crate::walk::visit_sorted;
use crate::{Image, Layout};

/// The VM opens this port first, and never closes it.
const FIRST_PORT: u64 = 0x7;
const FIRST_NAME: &str = "forker";
const MAX_NAME_BYTES: u64 = 200;

// Word indices into a port. It has a lock, whose size depends on the C library, before these.
const WORDS: usize = 66;
const OWNER_BEFORE_NAME: usize = 30;
const QUEUED_BEFORE_NAME: usize = 24;

pub struct Port {
    pub id: u64,
    /// `#Port<0.5>`
    pub text: String,
    /// Its driver or program, without the arguments.
    pub name: Option<String>,
    /// A pid term.
    pub owner: u64,
    pub queued_bytes: u64,
}

impl Port {
    pub fn table(image: &Image, layout: &Layout) -> Result<ProcessTable, Gap> {
        let (variable, ..) = find(image, layout).ok_or(Gap::FailedCheck)?;
        Ok(ProcessTable::at(variable))
    }

    pub fn read_queued(image: &Image, layout: &Layout) -> Result<Vec<Self>, Gap> {
        let (variable, format, name) = find(image, layout).ok_or(Gap::FailedCheck)?;
        let listing = ProcessTable::at(variable).read(image.memory);
        if !listing.is_whole {
            return Err(Gap::Changing);
        }
        let mut addresses: Vec<u64> = listing.entries.iter().map(|it| it.address).collect();
        addresses.sort_unstable();
        addresses.dedup();

        let (pages, mut ports) = (Pages::new(image.memory), Vec::new());
        let read = |memory: &dyn Memory, address| {
            let words: [u64; WORDS] = memory.value(address)?;
            let (id, owner) = (words[0], words[name - OWNER_BEFORE_NAME]);
            let queued_bytes = words[name - QUEUED_BEFORE_NAME];
            // One that has been closed can be anything by now.
            let is_open = id & 0xf == FIRST_PORT && term::is_pid(owner) && is_size(queued_bytes);
            (is_open && queued_bytes > 0).then(|| Self {
                id,
                text: format!("#Port<0.{}>", format.number(id).0),
                name: c_string(memory, words[name], MAX_NAME_BYTES)
                    .and_then(|it| it.split_whitespace().next().map(str::to_owned)),
                owner,
                queued_bytes,
            })
        };
        visit_sorted(&pages, &addresses, 8 * WORDS as u64, |it| {
            ports.extend(read(&pages, it))
        });
        Ok(ports)
    }
}

/// The table, which is built like that of the processes; its ids; and where a port has its name.
fn find(image: &Image, layout: &Layout) -> Option<(u64, PidFormat, usize)> {
    let memory = image.memory;
    image.heap_pointers().find_map(|(variable, words)| {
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
        Some((variable, format, name))
    })
}
