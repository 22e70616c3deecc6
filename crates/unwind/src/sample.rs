//! The record that leaves the kernel.

use bytemuck::{Pod, Zeroable};

use crate::identity::{MAX_ANCESTORS, MAX_LABEL_PARTS};
use crate::memory::opaque;
use crate::scan::MAX_ENTRIES;
use crate::span::SpanIds;

pub const MAX_KERNEL_FRAMES: usize = 127;
pub const MAX_NATIVE_FRAMES: usize = 128;
const MAX_WORDS: usize = MAX_KERNEL_FRAMES
    + MAX_NATIVE_FRAMES
    + (1 + LabelPart::WORDS) * MAX_LABEL_PARTS
    + 2 * MAX_ENTRIES;

/// How the walk of the native or the Erlang stack ended.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Complete,
    /// There were more native frames than a sample holds.
    TooDeep,
    NoRegisters,
    /// The code belongs to no file that the tables know, as just after a library is loaded.
    NoMapping,
    NoRule,
    /// The rule needs a register whose value is no longer known.
    LostRegister,
    Unreadable,
    NoProgress,
    /// The scheduler names a pseudo-process, and the real one was not recovered.
    NoProcess,
    /// The Erlang stack does not end where the process says, as while GC moves it.
    NoBottom,
    /// GC is moving the Erlang stack, and what the process points to may be neither copy.
    Overwritten,
}

impl Outcome {
    const ALL: [Self; 11] = [
        Self::Complete,
        Self::TooDeep,
        Self::NoRegisters,
        Self::NoMapping,
        Self::NoRule,
        Self::LostRegister,
        Self::Unreadable,
        Self::NoProgress,
        Self::NoProcess,
        Self::NoBottom,
        Self::Overwritten,
    ];
}

/// Which stack the thread was on.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    OtherThread,
    /// JIT code, on the stack of an Erlang process. On aarch64 it never is.
    ErlangStack,
    /// A normal scheduler, on its C stack.
    RuntimeStack,
    DirtyScheduler,
}

impl Place {
    const ALL: [Self; 4] = [
        Self::OtherThread,
        Self::ErlangStack,
        Self::RuntimeStack,
        Self::DirtyScheduler,
    ];
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Header {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    pub thread_name: [u8; 16],
    /// The thread's CPU time at the kernel's last tick or switch, in nanoseconds, or 0.
    pub thread_cpu_time: u64,
    /// The running process's pid term, or 0.
    pub process_id: u64,
    /// An atom, or 0.
    pub registered_name: u64,
    /// Module, name and arity: `$initial_call` where it is set, else what was spawned.
    pub initial_call: [u64; 3],
    /// A term whose parts follow the native frames, or 0.
    pub label: u64,
    /// Terms, or 0.
    pub group_leader: u64,
    pub parent: u64,
    /// The start of `$ancestors`: pids and registered names, the nearest first. The rest are 0.
    pub ancestors: [u64; MAX_ANCESTORS],
    pub span: SpanIds,
    /// They change only when the process is scheduled out, so they tell its turns apart.
    pub reductions: u64,
    /// The messages that a `receive` looks through.
    pub received_messages: u64,
    pub code_version: CodeVersion,
    /// The program counter in JIT code, or the address at which C code returns to it.
    pub jit_address: u64,
    /// A return address that may be off the Erlang stack, or 0. On aarch64, what x30 was when shared
    /// code was entered, or what it is in a function. On x86-64, shared code's first scratch slot.
    pub link: u64,
    /// On x86-64, rsi in JIT code. Shared code pops a return address into it for a moment.
    pub second_argument: u64,
    /// On x86-64, rdx. It has the resume address of a process that is being scheduled out.
    pub third_argument: u64,
    /// On a dirty scheduler, two words of the process's system task. One names its kind.
    pub system_task: [u64; 2],
    /// Where the process goes on when it is next scheduled in.
    pub resume_address: u64,
    /// Module, name and arity of the NIF or BIF that the process entered last.
    pub current_function: [u64; 3],
    /// The Erlang stack pointer as a register has it, or 0. Under C code either this or
    /// `saved_stack_pointer` is stale, and only the call site tells which.
    pub live_stack_pointer: u64,
    pub saved_stack_pointer: u64,
    /// The frame pointer of the JIT code, or 0 if there is none that can be trusted.
    pub frame_pointer: u64,
    /// The process's state flags.
    pub(crate) process_state: u64,
    /// The id that the loader gave to the VM.
    pub vm: u32,
    pub kernel_frames: u16,
    pub native_frames: u16,
    /// Words in use after the header.
    pub length: u32,
    /// 1 if `jit_address` is a return address.
    pub called_from_jit: u8,
    pub(crate) place: u8,
    pub(crate) native_outcome: u8,
    pub(crate) erlang_outcome: u8,
    pub(crate) label_parts: u32,
    /// 1 if the name, initial call or label could not be read.
    pub identity_is_partial: u8,
    /// 1 if the scheduler is in a port's driver.
    pub runs_port: u8,
    /// 1 if the scheduler has no work, and is looking for some instead of sleeping.
    pub is_spinning: u8,
    /// 1 if the scheduler is in a NIF.
    pub runs_nif: u8,
}

impl Header {
    #[inline(always)]
    pub fn is_exiting(&self) -> bool {
        self.process_state & (1 << 10 | 1 << 11) != 0
    }

    /// Whether the VM handles its signals or does a task on it, in place of running its code.
    #[inline(always)]
    pub fn runs_system_work(&self) -> bool {
        self.process_state & (1 << 21 | 1 << 30) != 0
    }

    /// Whether it has code of its own to run, and does not wait for a message.
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.process_state & 1 << 13 != 0
    }

    #[inline(always)]
    pub fn met_unknown_code(&self) -> bool {
        self.native_outcome == Outcome::NoMapping as u8
    }

    /// Whether the process is being garbage collected.
    #[inline(always)]
    pub fn is_collecting(&self) -> bool {
        self.process_state & 1 << 17 != 0
    }
}

/// The state of the VM's list of modules. All zero if it is not known.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct CodeVersion {
    /// Which of the list's copies is in use.
    pub index: u32,
    pub modules: u32,
}

/// The start of a list cell or a boxed term of a label.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LabelPart {
    /// The tagged pointer to it.
    pub pointer: u64,
    pub words: [u64; LabelPart::WORDS],
}

impl LabelPart {
    /// Enough for the largest binary that is kept on a heap.
    pub const WORDS: usize = 10;
    /// In place of a header, for any kind of binary. Its length and its first bytes follow.
    pub const BINARY: u64 = 0xffff_fffc;
}

/// A word of the Erlang stack that may be a return address.
///
/// Of a run of equal words only the first and the last are kept.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct StackWord {
    pub value: u64,
    /// The address of its slot.
    pub location: u64,
}

impl StackWord {
    /// In place of a value: the slots before `location` were skipped.
    pub const GAP: u64 = 0;
}

/// A sample being built: kernel frames, native frames, label parts, then stack words.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Sample {
    pub header: Header,
    pub words: [u64; MAX_WORDS],
}

impl Sample {
    #[inline(always)]
    pub(crate) fn push(&mut self, word: u64) {
        let length = opaque(&self.header.length);
        if let Some(slot) = self.words.get_mut(length as usize) {
            *slot = word;
            self.header.length = length + 1;
        }
    }

    /// The part in use, as [`SampleView::parse`] takes it.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        let words = (self.header.length as usize).min(MAX_WORDS);
        &bytemuck::bytes_of(self)[..size_of::<Header>() + 8 * words]
    }
}

/// A finished sample.
#[derive(Clone, Copy, Debug)]
pub struct SampleView<'a> {
    pub header: &'a Header,
    pub place: Place,
    pub native_outcome: Outcome,
    pub erlang_outcome: Outcome,
    pub kernel_frames: &'a [u64],
    /// Addresses inside the executing instruction: for a caller, its return address minus one.
    pub native_frames: &'a [u64],
    pub label_parts: &'a [LabelPart],
    pub stack_words: &'a [StackWord],
}

impl<'a> SampleView<'a> {
    /// `bytes` must be aligned to 8.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, words) = bytes.split_at_checked(size_of::<Header>())?;
        let header: &Header = bytemuck::try_from_bytes(header).ok()?;
        let words: &[u64] = bytemuck::try_cast_slice(words).ok()?;
        let (kernel_frames, words) = words.split_at_checked(header.kernel_frames.into())?;
        let (native_frames, words) = words.split_at_checked(header.native_frames.into())?;
        let (label_parts, words) =
            words.split_at_checked(header.label_parts as usize * (1 + LabelPart::WORDS))?;
        Some(Self {
            header,
            label_parts: bytemuck::try_cast_slice(label_parts).ok()?,
            place: *Place::ALL.get(usize::from(header.place))?,
            native_outcome: *Outcome::ALL.get(usize::from(header.native_outcome))?,
            erlang_outcome: *Outcome::ALL.get(usize::from(header.erlang_outcome))?,
            kernel_frames,
            native_frames,
            stack_words: bytemuck::try_cast_slice(words).ok()?,
        })
    }
}
