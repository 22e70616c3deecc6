use std::os::fd::{AsFd, BorrowedFd};

use aya::maps::{Array, HashMap, MapData, MapError, PerCpuArray, RingBuf};
use beamprof_unwind::kernel::{MAX_SCHEDULERS, MAX_VMS, SchedulerKey, Vm, VmKey};
use beamprof_unwind::{MAX_MAPPINGS, Mapping, Scheduler, VmLayout};
use bytemuck::Zeroable;

use crate::hotplug::Hotplug;
use crate::plain::Plain;
use crate::privileges::check_capabilities;
use crate::program::{Program, SharedProgram};
use crate::{Error, MAX_RATE, Trigger, UnwindStore, clock, kernel_layout};

/// The most that one VM can have: 1,024 of each kind.
const SCHEDULERS_OF_A_LARGE_VM: u32 = 3 * 1024;
const DEFAULT_DIRTY_IO_SCHEDULERS: u32 = 10;

/// The ring buffer holds about a second of samples of this size from all CPUs.
const TYPICAL_SAMPLE_BYTES: u64 = 1024;
const RING_BYTES: std::ops::RangeInclusive<u64> = 1 << 20..=64 << 20;

/// Starts and stops the eBPF program's clocks.
pub struct Sampler {
    program: SharedProgram,
    hotplug: Option<Hotplug>,
}

/// What the program knows of the VMs that it samples.
pub struct VmMaps {
    vms: HashMap<MapData, Plain<VmKey>, Plain<Vm>>,
    schedulers: HashMap<MapData, Plain<SchedulerKey>, Plain<Scheduler>>,
    room_for_schedulers: u32,
    pub unwind_store: UnwindStore,
}

/// The samples that the kernel has taken. Readable while there are any.
pub struct SampleQueue {
    ring: RingBuf<MapData>,
    urgent_events: RingBuf<MapData>,
    lost: PerCpuArray<MapData, u64>,
    reader_waits: Array<MapData, u32>,
}

impl Sampler {
    /// Loads the program. Nothing is sampled before [`Self::start`].
    pub fn load(trigger: Trigger, reads_spans: bool) -> Result<(Self, VmMaps, SampleQueue), Error> {
        let rate = trigger.rate();
        if !(1..=MAX_RATE).contains(&rate) {
            return Err(Error::Rate(rate));
        }
        kernel_layout::check_kernel()?;
        check_capabilities()?;
        let layout = std::thread::spawn(kernel_layout::read);

        let cpus = clock::online_cpus()?.len() as u32;
        let per_second = u64::from(rate) * u64::from(cpus) * TYPICAL_SAMPLE_BYTES;
        let ring_bytes = per_second
            .next_power_of_two()
            .clamp(*RING_BYTES.start(), *RING_BYTES.end());
        // By default a VM has a normal and a dirty scheduler for each CPU.
        let room_for_schedulers = (MAX_VMS * (2 * cpus + DEFAULT_DIRTY_IO_SCHEDULERS))
            .clamp(SCHEDULERS_OF_A_LARGE_VM, MAX_SCHEDULERS);

        let shared = SharedProgram::new(Program::new(trigger, reads_spans));
        let unwind_store = UnwindStore::new(shared.clone())?;
        let mut program = shared.lock();
        let queue = SampleQueue {
            ring: program.make_map("SAMPLES", Some(ring_bytes as u32))?,
            urgent_events: program.make_map("URGENT", None)?,
            lost: program.make_map("LOST", None)?,
            reader_waits: program.make_map("READER_WAITS", None)?,
        };
        let maps = VmMaps {
            vms: program.make_map("VMS", None)?,
            // Each has two keys.
            schedulers: program.make_map("SCHEDULERS", Some(2 * room_for_schedulers))?,
            room_for_schedulers,
            unwind_store,
        };
        let mut layout_map: Array<_, _> = program.make_map("KERNEL_LAYOUT", None)?;
        program.load()?;
        let layout = (layout.join()).unwrap_or_else(|it| std::panic::resume_unwind(it))?;
        layout_map.set(0, Plain(layout), 0)?;
        let sampler = Self {
            program: shared.clone(),
            hotplug: Hotplug::listen(),
        };
        Ok((sampler, maps, queue))
    }

    pub fn start(&mut self) -> Result<(), Error> {
        self.program.lock().start()
    }

    /// Readable when [`Self::follow_cpus`] may have work.
    pub fn cpu_changes(&self) -> Option<BorrowedFd<'_>> {
        self.hotplug.as_ref().map(AsFd::as_fd)
    }

    /// Starts clocks on the CPUs that have come online.
    pub fn follow_cpus(&mut self) -> Result<(), Error> {
        if self.hotplug.as_ref().is_some_and(Hotplug::has_new_cpu) {
            self.start()?;
        }
        Ok(())
    }

    pub fn stop(&mut self) {
        self.program.lock().stop();
    }
}

impl VmMaps {
    pub fn add_scheduler(
        &mut self,
        id: u32,
        thread_pointer: u64,
        scheduler: Scheduler,
    ) -> Result<(), Error> {
        let furthest = thread_pointer.wrapping_add(SchedulerKey::THREAD_POINTER_REACH - 1);
        [thread_pointer, furthest].into_iter().try_for_each(|it| {
            let key = Plain(SchedulerKey::new(id, it));
            (self.schedulers.insert(key, Plain(scheduler), 0)).map_err(|it| self.full_or_failed(it))
        })
    }

    /// Starts to sample a VM, or replaces its mappings, which must be sorted.
    pub fn set_vm(
        &mut self,
        key: VmKey,
        id: u32,
        layout: VmLayout,
        mappings: &[Mapping],
    ) -> Result<(), Error> {
        let count = mappings.len().min(MAX_MAPPINGS);
        let mut vm = Vm {
            id,
            layout,
            mapping_count: count as u32,
            ..Vm::zeroed()
        };
        vm.mappings[..count].copy_from_slice(&mappings[..count]);
        self.vms
            .insert(Plain(key), Plain(vm), 0)
            .map_err(|it| self.full_or_failed(it))
    }

    fn full_or_failed(&self, error: MapError) -> Error {
        match &error {
            MapError::SyscallError(it) if it.io_error.raw_os_error() == Some(libc::E2BIG) => {
                Error::TooManyVms(self.room_for_schedulers)
            }
            _ => error.into(),
        }
    }

    /// Forgets whatever was added of a VM.
    pub fn remove_vm(&mut self, key: VmKey, id: u32) {
        // A key that is absent is the only way in which a removal fails.
        if self.vms.get(&Plain(key), 0).is_ok_and(|vm| vm.0.id == id) {
            let _ = self.vms.remove(&Plain(key));
        }
        let keys = self.schedulers.keys().flatten();
        for key in keys
            .filter(|key| key.0.vm == u64::from(id))
            .collect::<Vec<_>>()
        {
            let _ = self.schedulers.remove(&key);
        }
    }
}

impl SampleQueue {
    /// The next sample, in a buffer that is aligned for `SampleView::parse`.
    pub fn pop(&mut self) -> Option<Vec<u64>> {
        let record = self.ring.next()?;
        Some(bytemuck::pod_collect_to_vec(&record))
    }

    /// Readable while samples should not wait: code has changed, or the queue is filling up.
    pub fn urgent_events(&self) -> BorrowedFd<'_> {
        self.urgent_events.as_fd()
    }

    /// Whether a new sample ends a `poll` that has begun.
    pub fn wake_on_samples(&mut self, wanted: bool) {
        // Setting an array's only element cannot fail.
        let _ = self.reader_waits.set(0, u32::from(wanted), 0);
    }

    pub fn clear_urgent_events(&mut self) {
        while self.urgent_events.next().is_some() {}
    }

    /// How many samples found the queue full, since the program was loaded.
    pub fn lost(&self) -> Result<u64, Error> {
        Ok(self.lost.get(&0, 0)?.iter().sum())
    }
}

impl AsFd for SampleQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}
