//! The process table, and the offsets within a process, which are inferred from live ones.

use beamprof_unwind::VmLayout;

use super::{Image, Release, only};
use beamprof_unwind::term;

/// The pid term of `<0.0.0>`, which is `init` and never exits.
pub(super) const FIRST_PID: u64 = 3;
/// The first processes are spread over this many slots of the table.
const SLOTS_TO_SEARCH: u64 = 1 << 17;
const MAX_VOTERS: usize = 48;
/// Even a VM that has only just started has more.
const MIN_VOTERS: usize = 4;

type ProcessWords = [u64; VmLayout::PROCESS_WORDS];

/// Word indices into a process.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ProcessFields {
    pub saved_stack_pointer: u32,
    /// The heap's end, where the stack starts, is the next word.
    pub heap_start: u32,
    pub resume_address: u32,
    pub current_function: u32,
    pub state: u32,
    pub dictionary: u32,
    pub registration: u32,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum PidFormat {
    Plain,
    /// The low bits of the number are swapped about, to spread processes over cache lines.
    Shuffled {
        slot_mask: u64,
        low_mask: u64,
        high_mask: u64,
        low_shift: u32,
        high_shift: u32,
    },
}

impl PidFormat {
    /// With the bits of it that are written before the last dot.
    pub fn number(&self, id: u64) -> (u64, u32) {
        match *self {
            Self::Plain => ((id & 0xffff_ffff) >> 4, 15),
            Self::Shuffled {
                slot_mask,
                low_mask,
                high_mask,
                low_shift,
                high_shift,
            } => {
                let data = id >> 4;
                (
                    data & !slot_mask
                        | data >> low_shift & low_mask
                        | (data & high_mask) << high_shift,
                    28,
                )
            }
        }
    }

    pub fn text(&self, id: u64) -> String {
        let (number, number_bits) = self.number(id);
        format!(
            "<0.{}.{}>",
            number & ((1 << number_bits) - 1),
            number >> number_bits
        )
    }
}

/// The variable that points to the table's slots, and those that follow it; then its address.
#[derive(PartialEq)]
pub(super) struct ProcessTable([u64; 7], u64);

/// For the table of ports, whose description starts at `words` and is like that of the processes.
pub fn id_format(release: Release, words: &[u64]) -> Option<PidFormat> {
    let table = ProcessTable(*words.first_chunk()?, 0);
    (table.slot_count().is_power_of_two()).then(|| table.pid_format(release))?
}

impl ProcessTable {
    pub fn find(image: &Image) -> Option<Self> {
        only(image.heap_pointers().filter_map(|(address, words)| {
            let table = Self(*words.first_chunk()?, address);
            if !table.slot_count().is_power_of_two() || table.slot_count() < 1024 {
                return None;
            }
            let first = image
                .memory
                .word(words[0])
                .filter(|&first| image.is_heap(first))?;
            (image.memory.word(first)? == FIRST_PID).then_some(table)
        }))
    }

    pub fn address(&self) -> u64 {
        self.1
    }

    fn slot_count(&self) -> u64 {
        self.0[2] & 0xffff_ffff
    }

    pub fn pid_format(&self, release: Release) -> Option<PidFormat> {
        if !release.shuffles_pids {
            return Some(PidFormat::Plain);
        }
        let [.., slot_mask, low_mask, high_mask, shifts] = self.0;
        let (low_shift, high_shift) = (shifts as u32, (shifts >> 32) as u32);
        let covers_the_slots = slot_mask == self.slot_count() - 1
            && low_shift.max(high_shift) < 32
            && low_mask | high_mask << high_shift == slot_mask;
        covers_the_slots.then_some(PidFormat::Shuffled {
            slot_mask,
            low_mask,
            high_mask,
            low_shift,
            high_shift,
        })
    }

    /// The addresses of the processes on which fields are checked.
    pub fn voters(&self, image: &Image) -> Option<Vec<u64>> {
        let count = self.slot_count().min(SLOTS_TO_SEARCH);
        let slots: Vec<u64> = image.memory.array(self.0[0], count)?;
        let processes = slots.into_iter().filter(|&slot| image.is_heap(slot));
        Some(processes.take(MAX_VOTERS).collect())
    }

    /// The fields, and the marker at the bottom of every stack.
    pub fn infer_fields(
        &self,
        image: &Image,
        release: Release,
        voters: &[u64],
    ) -> Option<(ProcessFields, u64)> {
        let memory = image.memory;
        let voters: Vec<ProcessWords> = voters.iter().filter_map(|&it| memory.value(it)).collect();
        if voters.len() < MIN_VOTERS {
            return None;
        }
        // A running process changes as it is read, so not all need to agree.
        let agreed = |holds: &dyn Fn(&ProcessWords) -> bool| {
            4 * voters.iter().filter(|process| holds(process)).count() >= 3 * voters.len()
        };
        let field = |holds: &dyn Fn(&ProcessWords, usize) -> bool| {
            (1..VmLayout::PROCESS_WORDS - 3).find(|&index| agreed(&|process| holds(process, index)))
        };

        let heap = field(&|it, at| {
            image.is_heap(it[at])
                && it[at + 3] > 0
                && it[at + 1].wrapping_sub(it[at]) / 8 == it[at + 3]
        })?;
        let last_word = |process: &ProcessWords| memory.word(process[heap + 1].wrapping_sub(8));
        let mut markers = voters
            .iter()
            .filter_map(last_word)
            .filter(|&it| image.is_jit_code(it));
        let bottom_marker = markers.find(|&marker| agreed(&|it| last_word(it) == Some(marker)))?;
        // The top of the heap comes just before the top of the stack.
        let stack = field(&|it, at| {
            it[heap] <= it[at - 1] && it[at - 1] < it[at] && it[at] < it[heap + 1]
        })?;
        let resume = field(&|it, at| image.is_jit_code(it[at]))?;
        // The initial call comes just before the current function.
        let current = 3 + field(&|it, at| {
            let is_function = |address| {
                memory
                    .value::<[u64; 3]>(address)
                    .is_some_and(|mfa| term::is_mfa(&mfa))
            };
            at > resume.max(4)
                && term::is_mfa(&it[at..])
                && (it[at + 3] == 0 || is_function(it[at + 3]))
        })?;

        // The first process is registered as `init`, in a record that points back to it.
        let init = memory.word(self.0[0])?;
        let registration = memory
            .value::<ProcessWords>(init)?
            .iter()
            .position(|&record| {
                let words = memory
                    .value::<[u64; 5]>(record)
                    .filter(|_| image.is_heap(record));
                words.is_some_and(|[_, _, owner, _, name]| {
                    owner == init && term::atom_index(name).is_some()
                })
            })?;
        // These two have no shape that could be searched for, so they are only checked.
        let (state, dictionary) = (
            current - 3 + release.state_after_initial_call,
            current - 3 - 4,
        );
        if !agreed(&|it| it.get(state).is_some_and(|&flags| is_state(flags as u32)))
            || !agreed(&|it| it[dictionary] == 0 || is_dictionary(image, it[dictionary]))
        {
            return None;
        }

        let fields = ProcessFields {
            saved_stack_pointer: stack as u32,
            heap_start: heap as u32,
            resume_address: resume as u32,
            current_function: current as u32,
            state: state as u32,
            registration: registration as u32,
            dictionary: dictionary as u32,
        };
        Some((fields, bottom_marker))
    }
}

/// A process runs at its own priority unless it is lent a higher one, and is not free or in GC.
fn is_state(flags: u32) -> bool {
    flags & 3 == flags >> 2 & 3 && flags & (1 << 10 | 1 << 17) == 0
}

fn is_dictionary(image: &Image, address: u64) -> bool {
    let header = image
        .memory
        .value::<[u32; 2]>(address)
        .filter(|_| image.is_heap(address));
    header.is_some_and(|[mask, used_slots]| {
        mask.wrapping_add(1).is_power_of_two() && used_slots <= mask.wrapping_add(1)
    })
}
