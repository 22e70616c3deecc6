//! All the memory that a process holds: its own, and the binaries that it keeps alive.

use std::cell::Cell;
use std::sync::Arc;

use beamprof_process::{Memory, Pages};
use foldhash::HashMap;

use super::heap::HeapFields;
use super::mailbox::{MailboxSize, QueueFields};
use super::process::Process;
use super::ties::TieFields;
use super::{Census, ProcessTable};
use crate::Layout;
use crate::layout::ProcessFields;
use crate::memory::binaries::BinaryFormat;
use crate::memory::{Binary, is_size};
use crate::walk::{CircleGuard, Gap, OrGap, require};

// Counted back from a process's state.
const BINARIES_BEFORE: usize = 13;
const WRITABLE_BINARIES_BEFORE: usize = 11;
const FRAGMENTS_BEFORE: usize = 10;
/// Of the young heap, and of the old.
const BINARY_WORDS_BEFORE: [usize; 2] = [12, 3];
const RARE_DATA_BEFORE: usize = 6;
const DICTIONARY_HEADER_BYTES: u64 = 24;
const READS_PER_CHECK: u32 = 32;

#[derive(Clone)]
pub struct Usage {
    pub own: Result<OwnMemory, Gap>,
    pub binaries: Result<Binaries, Gap>,
}

#[derive(Clone, Copy)]
pub struct OwnMemory {
    /// As `process_info(memory)`.
    pub bytes: u64,
    /// Of those, the messages that no GC has moved to its heap.
    pub mailbox_bytes: u64,
    /// Of those, the room in its heaps that it has not filled yet.
    pub free_bytes: u64,
}

#[derive(Clone)]
pub struct Binaries {
    /// Each counts once, however many terms refer to it.
    pub bytes: u64,
    /// Only if the census lists binaries, and there are any.
    pub each: Option<Arc<[Binary]>>,
}

impl Usage {
    pub fn missing(gap: Gap) -> Self {
        Self {
            own: Err(gap),
            binaries: Err(gap),
        }
    }

    pub fn memory_bytes(&self) -> Option<u64> {
        self.own.ok().map(|it| it.bytes)
    }

    pub fn binary_bytes(&self) -> Option<u64> {
        self.binaries.as_ref().ok().map(|it| it.bytes)
    }

    /// Whether another attempt could add to it.
    pub fn was_changing(&self) -> bool {
        matches!(self.own, Err(Gap::Changing)) || matches!(self.binaries, Err(Gap::Changing))
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            own: self.own.or(other.own),
            binaries: self.binaries.or(other.binaries),
        }
    }
}

/// What the lists that start in a process's structure led to.
pub(super) struct Walked {
    pub mailbox: Result<MailboxSize, Gap>,
    /// Its links, monitors and dictionary.
    other_bytes: Result<u64, Gap>,
    /// Sorted, each once.
    pub binaries: Result<Vec<u64>, Gap>,
}

#[derive(Clone, Copy)]
pub(super) struct UsageFields {
    process: ProcessFields,
    queues: QueueFields,
    heap: HeapFields,
    ties: TieFields,
    pub format: BinaryFormat,
    /// `None` if the check of what only a process's own memory needs has failed.
    pub structure_bytes: Option<u64>,
    pub knows_binaries: bool,
    rare_data_bytes: u64,
}

impl UsageFields {
    /// `agreed` tells whether something holds for most processes.
    pub fn check(
        memory: &dyn Memory,
        layout: &Layout,
        (queues, heap): (QueueFields, HeapFields),
        agreed: impl Fn(&dyn Fn(&Process) -> bool) -> bool,
    ) -> Self {
        let mut fields = Self {
            process: layout.process,
            queues,
            heap,
            ties: TieFields::of(layout),
            format: BinaryFormat::of(layout.release),
            structure_bytes: None,
            knows_binaries: false,
            rare_data_bytes: match layout.release.otp {
                ..=25 => 88,
                26 | 27 => 96,
                _ => 112,
            },
        };
        fields.structure_bytes = (ProcessTable::of(layout).sizes(memory, layout.release))
            .filter(|_| agreed(&|it| starts_well(memory, |memory| fields.other_bytes(memory, it))))
            .map(|it| it.element_bytes);
        fields.knows_binaries = agreed(&|it| {
            starts_well(memory, |memory| {
                fields.heap_binaries(memory, it, &mut Vec::new())
            })
        });
        fields
    }

    fn before_state(&self, process: &Process, words: usize) -> u64 {
        process.word(self.process.state as usize - words)
    }

    /// From its structure alone: its heaps, and the VM's own estimate of their binaries.
    pub fn rough_bytes(&self, process: &Process) -> u64 {
        let binaries = BINARY_WORDS_BEFORE.map(|it| self.before_state(process, it));
        let words =
            (binaries.into_iter()).fold(self.heap.words(process).unwrap_or(0), u64::saturating_add);
        words.saturating_mul(8)
    }

    pub fn walk(&self, memory: &dyn Memory, process: &Process) -> Walked {
        // The lists that change fastest come first.
        let mut binaries = Vec::new();
        let mut listed = match self.knows_binaries {
            true => self.heap_binaries(memory, process, &mut binaries),
            false => Err(Gap::FailedCheck),
        };
        let mailbox = self.queues.size(memory, process, |list| {
            listed = listed.and_then(|()| self.format.list(memory, list, &mut binaries));
        });
        binaries.sort_unstable();
        binaries.dedup();
        Walked {
            mailbox,
            other_bytes: self.other_bytes(memory, process),
            binaries: listed.and(mailbox).map(|_| binaries),
        }
    }

    fn heap_binaries(
        &self,
        memory: &dyn Memory,
        process: &Process,
        into: &mut Vec<u64>,
    ) -> Result<(), Gap> {
        for list in [BINARIES_BEFORE, WRITABLE_BINARIES_BEFORE] {
            let first = self.before_state(process, list);
            // GC builds the list anew.
            require(first == 0 || process.has_whole_heap(&self.process))?;
            self.format.list(memory, first, into)?;
        }
        let mut fragment = self.before_state(process, FRAGMENTS_BEFORE);
        let mut guard = CircleGuard::default();
        while fragment != 0 {
            guard.step(fragment)?;
            let [next, list]: [u64; 2] = memory.value(fragment).or_changing()?;
            self.format.list(memory, list, into)?;
            fragment = next;
        }
        Ok(())
    }

    fn other_bytes(&self, memory: &dyn Memory, process: &Process) -> Result<u64, Gap> {
        let ties = self.ties.bytes(memory, process);
        let mut bytes =
            self.rare_data_bytes * u64::from(self.before_state(process, RARE_DATA_BEFORE) != 0);
        let dictionary = process.field(self.process.dictionary);
        if dictionary != 0 {
            let [_, used, slots]: [u32; 3] = memory.value(dictionary).or_changing()?;
            require(used <= slots)?;
            bytes += DICTIONARY_HEADER_BYTES + 8 * u64::from(slots);
        }
        Ok(bytes + ties?)
    }

    fn own(&self, process: &Process, walked: &Walked) -> Result<OwnMemory, Gap> {
        let structure_bytes = self.structure_bytes.ok_or(Gap::FailedCheck)?;
        let heap_bytes = (self.heap.words(process).and_then(|it| it.checked_mul(8)))
            .and_then(|it| it.checked_add(self.heap.stand_in_bytes(process)))
            .filter(|&it| is_size(it))
            .or_changing()?;
        let mailbox = walked.mailbox?;
        let mailbox_bytes = mailbox.bytes() + mailbox.markers * self.ties.node_bytes();
        Ok(OwnMemory {
            bytes: structure_bytes + heap_bytes + mailbox_bytes + walked.other_bytes?,
            mailbox_bytes,
            free_bytes: self.heap.free_bytes(process, &self.process).min(heap_bytes),
        })
    }
}

/// Whether a walk succeeds, or goes well for as long as a check needs to follow it.
fn starts_well<T>(memory: &dyn Memory, walk: impl FnOnce(&dyn Memory) -> Result<T, Gap>) -> bool {
    struct Rationed<'a>(&'a dyn Memory, Cell<u32>);
    impl Memory for Rationed<'_> {
        fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
            self.1.set(self.1.get().checked_sub(1)?);
            self.0.read(address, into)
        }
    }
    let rationed = Rationed(memory, Cell::new(READS_PER_CHECK));
    walk(&rationed).is_ok() || rationed.1.get() == 0
}

impl Census {
    /// `sizes` has the binaries that `walked` lists. Only a process that ran can have freed any.
    pub(super) fn usage(
        &self,
        process: &Process,
        walked: &Walked,
        sizes: &HashMap<u64, u64>,
        has_run: bool,
    ) -> Usage {
        let Some(fields) = &self.usage else {
            return Usage::missing(Gap::FailedCheck);
        };
        let binaries = walked
            .binaries
            .as_ref()
            .map_err(|it| *it)
            .and_then(|addresses| {
                let sized = |&address| sizes.get(&address).map(|&bytes| Binary { address, bytes });
                let found = addresses.iter().filter_map(sized);
                require(has_run || found.clone().count() == addresses.len())?;
                Ok(Binaries {
                    bytes: found
                        .clone()
                        .fold(0, |sum, it| it.bytes.saturating_add(sum)),
                    each: (self.lists_binaries && !addresses.is_empty()).then(|| found.collect()),
                })
            });
        Usage {
            own: fields.own(process, walked),
            binaries,
        }
    }

    /// One attempt at a process that may be running. `None` if it has ended.
    ///
    /// Each list is checked by its own shape, so this succeeds although the process goes on.
    pub fn usage_while_running(&self, memory: &dyn Memory, address: u64, id: u64) -> Option<Usage> {
        let Some(fields) = &self.usage else {
            return Some(Usage::missing(Gap::FailedCheck));
        };
        let read = || {
            Process::read(memory, address).filter(|it| it.id() == id && it.exists(&fields.process))
        };
        let pages = Pages::new(memory);
        let process = read()?;
        let mut walked = fields.walk(&pages, &process);
        let addresses = walked.binaries.clone().unwrap_or_default();
        let sizes = fields.format.sizes(&pages, addresses);
        let later = read()?;
        if fields.heap.old(&later).start != fields.heap.old(&process).start && !sizes.is_empty() {
            walked.binaries = Err(Gap::Changing);
        }
        let has_run = !later.has_saved_stack(&fields.process, false)
            || !later.has_not_run_since(&process, &fields.process);
        Some(self.usage(&process, &walked, &sizes, has_run))
    }
}
