//! A copy of a process's structure.

use beamprof_process::Memory;
use beamprof_unwind::{VmLayout, term};

use crate::Layout;
use crate::layout::ProcessFields;

const MAX_VOTERS: usize = 48;

// Its state flags.
const FREE: u32 = 1 << 10;
const EXITING: u32 = 1 << 11;
/// It has work: its own, signals and other system tasks, or a dirty GC.
const ACTIVE: u32 = 1 << 13 | 1 << 20 | 1 << 28;
const SUSPENDED: u32 = 1 << 16;
const COLLECTING: u32 = 1 << 17;
const RUNNING_ITS_CODE: u32 = 1 << 15;
const RUNNING_DIRTY: u32 = 1 << 29;
const RUNNING_SYSTEM_TASKS: u32 = 1 << 21 | 1 << 30;

/// As `process_info` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exiting,
    Collecting,
    Suspended,
    Running,
    Runnable,
    Waiting,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exiting => "exiting",
            Self::Collecting => "garbage_collecting",
            Self::Suspended => "suspended",
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Waiting => "waiting",
        }
    }
}

/// The processes on which a field is checked.
pub(super) struct Voters(Vec<Process>);

impl Voters {
    pub fn among(
        memory: &dyn Memory,
        layout: &Layout,
        addresses: impl Iterator<Item = u64>,
    ) -> Self {
        let processes = addresses.filter_map(|it| Process::read(memory, it));
        let existing = processes.filter(|it| it.exists(&layout.process));
        Self(existing.take(MAX_VOTERS).collect())
    }

    /// A running process changes as it is read, so not all need to agree.
    pub fn agree(&self, holds: &dyn Fn(&Process) -> bool) -> bool {
        4 * self.0.iter().filter(|it| holds(it)).count() >= 3 * self.0.len()
    }
}

pub(super) struct Process {
    pub address: u64,
    pub words: [u64; VmLayout::PROCESS_WORDS],
}

impl Process {
    pub const BYTES: u64 = 8 * VmLayout::PROCESS_WORDS as u64;

    pub fn read(memory: &dyn Memory, address: u64) -> Option<Self> {
        let words = memory.value(address)?;
        Some(Self { address, words })
    }

    pub fn word(&self, index: usize) -> u64 {
        self.words.get(index).copied().unwrap_or(0)
    }

    pub fn field(&self, index: u32) -> u64 {
        self.word(index as usize)
    }

    pub fn address_of(&self, index: usize) -> u64 {
        self.address + 8 * index as u64
    }

    pub fn id(&self) -> u64 {
        self.words[0]
    }

    fn has(&self, fields: &ProcessFields, flags: u32) -> bool {
        self.field(fields.state) as u32 & flags != 0
    }

    /// False for one that was freed since it was listed, and for the table's placeholder.
    pub fn exists(&self, fields: &ProcessFields) -> bool {
        term::is_pid(self.id()) && self.field(fields.heap_start + 1) != 0 && !self.has(fields, FREE)
    }

    pub fn status(&self, fields: &ProcessFields) -> Status {
        let running = RUNNING_ITS_CODE | RUNNING_DIRTY | RUNNING_SYSTEM_TASKS;
        let by_precedence = [
            (EXITING, Status::Exiting),
            (COLLECTING, Status::Collecting),
            (SUSPENDED, Status::Suspended),
            (running, Status::Running),
            (ACTIVE, Status::Runnable),
        ];
        let found = by_precedence.iter().find(|it| self.has(fields, it.0));
        found.map_or(Status::Waiting, |it| it.1)
    }

    pub fn is_on_normal_scheduler(&self, fields: &ProcessFields) -> bool {
        self.has(fields, RUNNING_ITS_CODE)
    }

    /// Whether its heap is in order, and no terms are being moved.
    pub fn has_whole_heap(&self, fields: &ProcessFields) -> bool {
        !self.has(fields, FREE | EXITING | COLLECTING)
    }

    /// Whether its stack is as it saved it. A NIF, dirty or not, leaves the stack alone.
    pub fn has_saved_stack(&self, fields: &ProcessFields, is_in_nif: bool) -> bool {
        self.has_whole_heap(fields)
            && !self.has(fields, RUNNING_SYSTEM_TASKS)
            && (is_in_nif || !self.has(fields, RUNNING_ITS_CODE))
    }

    /// Running uses up reductions, and they are among what is compared.
    pub fn has_not_run_since(&self, earlier: &Self, fields: &ProcessFields) -> bool {
        let own = fields.saved_stack_pointer..=fields.resume_address + super::REDUCTIONS as u32;
        (own.chain([fields.current_function])).all(|it| self.field(it) == earlier.field(it))
    }

    pub fn has_same_names_as(&self, earlier: &Self, fields: &ProcessFields) -> bool {
        let places = [fields.registration, fields.dictionary, fields.heap_start];
        self.has_whole_heap(fields)
            && earlier.has_whole_heap(fields)
            && places.iter().all(|&it| self.field(it) == earlier.field(it))
    }
}
