//! The unwinder, run in user space.

use beamprof_erts::SchedulerThread;
use beamprof_process::{Memory, ThreadRegisters, WordReader};
use beamprof_unwind::{SampleView, Scheduler, Unwinder, VmLayout};
use bytemuck::Zeroable;

use crate::{VmTables, sample_clock};

/// The same record that the kernel makes.
#[derive(Clone)]
pub struct RawSample(pub Vec<u64>);

impl From<&Unwinder> for RawSample {
    fn from(finished: &Unwinder) -> Self {
        Self(bytemuck::pod_collect_to_vec(finished.sample.bytes()))
    }
}

impl RawSample {
    pub fn view(&self) -> SampleView<'_> {
        SampleView::parse(bytemuck::cast_slice(&self.0)).expect("the unwinder writes whole samples")
    }
}

/// All that the kernel would be told of a VM.
pub struct VmUnwinder {
    pub id: u32,
    pub layout: VmLayout,
    pub schedulers: Vec<SchedulerThread>,
    pub tables: VmTables,
}

impl VmUnwinder {
    pub fn scheduler_of(&self, registers: &ThreadRegisters) -> Scheduler {
        let mut schedulers = self.schedulers.iter();
        let found = schedulers.find(|it| it.has_thread_pointer(registers.thread_pointer));
        found.map(SchedulerThread::for_unwinder).unwrap_or_default()
    }

    /// The thread must not be running.
    pub fn unwind(
        &self,
        memory: &dyn Memory,
        scheduler: Scheduler,
        registers: &ThreadRegisters,
        thread_name: &str,
    ) -> RawSample {
        RawSample::from(&self.run(memory, scheduler, registers, thread_name))
    }

    /// Like [`Self::unwind`], but it does not allocate, so a [`crate::Tracer`] may call it.
    pub fn run(
        &self,
        memory: &dyn Memory,
        scheduler: Scheduler,
        registers: &ThreadRegisters,
        thread_name: &str,
    ) -> Unwinder {
        let mut unwinder = Unwinder::zeroed();
        unwinder.begin(&self.layout, scheduler, 0);
        let header = &mut unwinder.sample.header;
        (header.vm, header.time) = (self.id, sample_clock());
        for (byte, given) in header.thread_name.iter_mut().zip(thread_name.bytes()) {
            *byte = given;
        }
        let saved = registers.general.first_chunk();
        (unwinder.registers()).load(saved.expect("ptrace gives all that the kernel saves"));
        unwinder.run(&WordReader(memory), &self.tables);
        unwinder
    }
}
