//! All processes of a VM, read from outside while it runs.

mod contents;
mod glance;
mod heap;
mod mailbox;
mod optional_fields;
mod process;
mod reader;
mod run_queues;
mod schedulers;
mod table;
mod ties;
mod usage;
mod waits;

use beamprof_process::Memory;

pub use self::contents::{Amount, HeapContents, MAX_HEAP_BYTES, MAX_NAMES, MAX_TAGGED_MESSAGES};
pub use self::glance::Glance;
use self::heap::HeapFields;
use self::mailbox::QueueFields;
pub(crate) use self::optional_fields::OptionalFields;
pub use self::process::Status;
use self::process::{Process, Voters};
pub use self::reader::{Batch, Reader, Reading, Wanted};
pub use self::run_queues::{QueueLengths, RunQueues};
pub use self::schedulers::{SchedulerKind, SchedulerState};
pub use self::table::{Entry, Listing, ProcessTable};
use self::usage::UsageFields;
pub use self::usage::{Binaries, OwnMemory, Usage};
use self::waits::WaitFields;
pub use self::waits::{Party, Wait, is_known_wait};
use crate::Layout;

/// Counted from the resume address.
const REDUCTIONS: usize = 3;

/// The fields of a process that no sample needs. One that failed its check is `None`.
#[derive(Clone, Copy)]
pub struct Census {
    reductions: Option<usize>,
    queues: Option<QueueFields>,
    heap: Option<HeapFields>,
    usage: Option<UsageFields>,
    /// Whether a reading has each of its binaries, and not only their sum.
    pub lists_binaries: bool,
    waits: Option<WaitFields>,
    /// Whether a reading with a stack says whom it waits for.
    pub reads_waits: bool,
    /// Whether a wait has the tag of its request, which is the application's data.
    pub peeks: bool,
    clock: fn() -> u64,
}

impl Census {
    /// `clock` is that of the [`crate::Resolver`].
    pub fn new(
        memory: &dyn Memory,
        layout: &Layout,
        entries: &[Entry],
        clock: fn() -> u64,
    ) -> Self {
        let voters = Voters::among(memory, layout, entries.iter().map(|it| it.address));
        let agreed = |holds: &dyn Fn(&Process) -> bool| voters.agree(holds);
        let queues = Some(QueueFields::of(layout)).filter(|fields| agreed(&|it| fields.fit(it)));
        let heap = Some(HeapFields::of(layout))
            .filter(|fields| queues.is_some() && agreed(&|it| fields.fit(it)));
        Self {
            reductions: layout.optional_fields.reductions,
            queues,
            heap,
            usage: (queues.zip(heap)).map(|it| UsageFields::check(memory, layout, it, agreed)),
            lists_binaries: false,
            waits: Some(WaitFields::of(layout))
                .filter(|fields| agreed(&|it| fields.fit(memory, it))),
            reads_waits: false,
            peeks: false,
            clock,
        }
    }

    pub fn switched_off(&self) -> Vec<&'static str> {
        let fields = [
            ("mailbox lengths", self.queues.is_some()),
            ("heap sizes", self.heap.is_some()),
            (
                "the sizes of processes",
                self.usage.is_some_and(|it| it.structure_bytes.is_some()),
            ),
            (
                "the binaries of processes",
                self.usage.is_some_and(|it| it.knows_binaries),
            ),
            ("reductions", self.reductions.is_some()),
            (
                "the waits of processes",
                self.knows_waits() || !self.reads_waits,
            ),
        ];
        (fields.iter().filter(|it| !it.1).map(|it| it.0)).collect()
    }

    pub fn knows_waits(&self) -> bool {
        self.waits.is_some()
    }

    /// Whether a reading has all the sizes that can be had.
    pub fn has_sizes(&self, reading: &Reading) -> bool {
        reading.mailbox.is_some() == self.queues.is_some()
            && reading.heap_bytes.is_some() == self.heap.is_some()
    }
}
