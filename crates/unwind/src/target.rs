//! What the unwinder is told about the VM and the sampled thread.

use bytemuck::{Pod, Zeroable};

use crate::{Cpu, Header, Memory, SpanTerms};

/// A scheduler thread. All zero for any other thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Scheduler {
    /// The address of the scheduler's data.
    pub data: u64,
    /// The C stack pointer of JIT code. Zero on dirty schedulers, which run none.
    pub runtime_stack: u64,
}

impl Scheduler {
    // Word indices into a scheduler's data.
    /// The upper half is 0 while a normal scheduler has nothing to do.
    pub const PROGRESS: usize = 13;
    pub const SLEEP_INFO: usize = 20;
    pub const CURRENT_PROCESS: usize = 21;
    pub const CURRENT_NIF: usize = 26;
    pub const CURRENT_PORT: usize = 28;
    /// Where its sleep information has its flags, and their value before it really sleeps.
    const SLEEP_FLAGS: u64 = 24;
    const ABOUT_TO_SLEEP: u64 = 0b1001;

    /// Notes what the scheduler is doing, and gives the address of its process, or 0.
    #[inline(always)]
    pub(crate) fn read_state(&self, memory: &impl Memory, header: &mut Header) -> Option<u64> {
        let mut words = [0; Self::CURRENT_PORT + 1 - Self::PROGRESS];
        memory
            .read(
                self.data.wrapping_add(8 * Self::PROGRESS as u64),
                &mut words,
            )
            .then_some(())?;
        let field = |index: usize| words[index - Self::PROGRESS];
        header.runs_nif = (field(Self::CURRENT_NIF) != 0).into();
        header.runs_port = (field(Self::CURRENT_PORT) != 0).into();

        // A waiting scheduler also runs timers and housekeeping, and says so while it does.
        let is_working = self.runtime_stack != 0 && field(Self::PROGRESS) >> 32 != 0;
        if field(Self::CURRENT_PROCESS) == 0 && !is_working {
            let flags = memory.word(field(Self::SLEEP_INFO).wrapping_add(Self::SLEEP_FLAGS))?;
            header.is_spinning = (flags & 0xf == Self::ABOUT_TO_SLEEP).into();
        }
        Some(field(Self::CURRENT_PROCESS))
    }
}

/// Facts about one VM. The fields after `frame_pointers` are word indices into a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct VmLayout {
    /// The return address at the bottom of every Erlang stack.
    pub bottom_marker: u64,
    /// The addresses of the active code index, and of the copies of the module list.
    pub code_index: u64,
    pub module_lists: u64,
    /// The atoms `$initial_call`, `$process_label` and `$ancestors`, or 0 while the VM has none.
    pub initial_call_key: u64,
    pub label_key: u64,
    pub ancestors_key: u64,
    pub span_terms: SpanTerms,
    /// The bits of an address. Pointer authentication puts a signature in the others.
    pub address_mask: u64,
    /// A [`Cpu`].
    pub cpu: u32,
    /// 1 from OTP 27 on.
    pub sizes_binaries_in_bits: u32,
    /// 1 where Erlang frames hold a frame pointer (`+JPperf true`).
    pub frame_pointers: u32,
    pub saved_stack_pointer: u32,
    pub heap_start: u32,
    pub heap_end: u32,
    pub resume_address: u32,
    pub current_function: u32,
    pub state: u32,
    pub dictionary: u32,
    pub registration: u32,
    pub initial_call: u32,
    /// Each of these can be [`Self::NO_FIELD`].
    pub group_leader: u32,
    pub parent: u32,
    pub reductions: u32,
    pub received_messages: u32,
}

impl VmLayout {
    /// It reads as 0.
    pub const NO_FIELD: u32 = u32::MAX;
    /// How much of a process is read with each sample. All fields must lie within it.
    pub const PROCESS_WORDS: usize = 88;
    /// All shared code lies within this many bytes of the bottom marker. It has about 10,000.
    pub const SHARED_CODE_REACH: u64 = 32 << 10;

    /// An eBPF object is for one CPU, and has no code for the other.
    #[inline(always)]
    pub(crate) fn cpu(&self) -> Cpu {
        if cfg!(target_arch = "bpf") {
            Cpu::NATIVE
        } else if self.cpu == Cpu::Aarch64 as u32 {
            Cpu::Aarch64
        } else {
            Cpu::X86_64
        }
    }
}
