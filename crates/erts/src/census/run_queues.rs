//! How many processes and ports wait for a scheduler.

use beamprof_process::Memory;
use beamprof_unwind::Scheduler;

use super::SchedulerKind;
use crate::Layout;
use crate::walk::{Gap, OrGap};

/// Its locks come first, and their size depends on the C library.
const WORDS_TO_SEARCH: usize = 40;
/// The most processes and ports together.
const MAX_LENGTH: u32 = 1 << 28;

/// As `statistics(run_queue_lengths_all)`. All dirty schedulers of a kind share one queue.
#[derive(Clone, Debug, Default)]
pub struct QueueLengths {
    pub normal: Vec<u32>,
    pub dirty_cpu: u32,
    pub dirty_io: u32,
}

/// Where each queue's length is.
#[derive(Clone)]
pub struct RunQueues(Vec<(SchedulerKind, u64)>);

impl RunQueues {
    pub fn find(memory: &dyn Memory, layout: &Layout) -> Result<Self, Gap> {
        let queues = Self::search(memory, layout).filter(|it| it.lengths(memory).is_ok());
        queues.ok_or(Gap::FailedCheck)
    }

    fn search(memory: &dyn Memory, layout: &Layout) -> Option<Self> {
        let (mut places, mut length_at) = (Vec::new(), None);
        for (index, thread) in layout.schedulers.iter().enumerate() {
            let (kind, number) = layout.scheduler_id(index);
            if kind != SchedulerKind::Normal && number > 1 {
                continue;
            }
            let data = thread.for_unwinder().data;
            let queue = memory.field(data, 8 * (Scheduler::CURRENT_PORT as u64 + 1))?;
            if kind == SchedulerKind::Normal {
                // The length has no shape. It lies at a fixed distance from the queue's scheduler.
                let words: [u64; WORDS_TO_SEARCH] = memory.value(queue)?;
                let owner = 8 * words.iter().position(|&it| it == data)? as u64;
                let at = match layout.release.otp {
                    ..=27 => owner + 64,
                    _ => owner.checked_sub(60)?,
                };
                (*length_at.get_or_insert(at) == at).then_some(())?;
            }
            places.push((kind, queue.checked_add(length_at?)?));
        }
        Some(Self(places))
    }

    pub fn lengths(&self, memory: &dyn Memory) -> Result<QueueLengths, Gap> {
        let mut lengths = QueueLengths::default();
        for &(kind, address) in &self.0 {
            let length = memory.value(address).filter(|&it: &u32| it <= MAX_LENGTH);
            match kind {
                SchedulerKind::Normal => lengths.normal.push(length.or_changing()?),
                SchedulerKind::DirtyCpu => lengths.dirty_cpu = length.or_changing()?,
                SchedulerKind::DirtyIo => lengths.dirty_io = length.or_changing()?,
            }
        }
        Ok(lengths)
    }
}
