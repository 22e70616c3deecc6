use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use aya::maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray, RingBuf};
use aya::programs::PerfEvent;
use aya::{Ebpf, EbpfLoader};
use beamprof_unwind::kernel::{SchedulerKey, Vm, VmKey};
use beamprof_unwind::{MAX_MAPPINGS, Mapping, Scheduler, VmLayout};
use bytemuck::Zeroable;

use crate::hotplug::Hotplug;
use crate::plain::Plain;
use crate::privileges::{RaisedLockLimit, check_capabilities};
use crate::{Error, MAX_RATE, Trigger, UnwindStore, clock, kernel_layout};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../objects/x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../objects/aarch64.o");
const PROGRAM: &str = "sample";

/// The ring buffer holds about a second of samples of this size from all CPUs.
const TYPICAL_SAMPLE_BYTES: u64 = 1024;
const RING_BYTES: std::ops::RangeInclusive<u64> = 1 << 20..=64 << 20;

/// The eBPF program and its clocks. Dropping it removes both from the kernel.
pub struct Sampler {
    clocks: Vec<OwnedFd>,
    hotplug: Option<Hotplug>,
    program: Ebpf,
    trigger: Trigger,
}

/// What the program knows of the VMs that it samples.
pub struct VmMaps {
    vms: HashMap<MapData, Plain<VmKey>, Plain<Vm>>,
    schedulers: HashMap<MapData, Plain<SchedulerKey>, Plain<Scheduler>>,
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
    pub fn load(trigger: Trigger) -> Result<(Self, VmMaps, SampleQueue), Error> {
        let rate = trigger.rate();
        if !(1..=MAX_RATE).contains(&rate) {
            return Err(Error::Rate(rate));
        }
        kernel_layout::check_kernel()?;
        check_capabilities()?;
        // aya reads the kernel's types too, which takes as long.
        let layout = std::thread::spawn(kernel_layout::read);

        let _raised = RaisedLockLimit::new();
        let per_second = u64::from(rate) * online_cpus()?.len() as u64 * TYPICAL_SAMPLE_BYTES;
        let ring_bytes = per_second
            .next_power_of_two()
            .clamp(*RING_BYTES.start(), *RING_BYTES.end());
        let mut program = EbpfLoader::new()
            .btf(None)
            .map_max_entries("SAMPLES", ring_bytes as u32)
            .load(OBJECT)
            .map_err(|error| Error::from_load(&error))?;
        let event = program
            .program_mut(PROGRAM)
            .expect("the object has our program");
        (event.try_into().and_then(PerfEvent::load)).map_err(|error| Error::from_load(&error))?;

        let layout = layout
            .join()
            .unwrap_or_else(|it| std::panic::resume_unwind(it))?;
        take_map::<Array<_, _>>(&mut program, "KERNEL_LAYOUT")?.set(0, Plain(layout), 0)?;
        let queue = SampleQueue {
            ring: take_map(&mut program, "SAMPLES")?,
            urgent_events: take_map(&mut program, "URGENT")?,
            lost: take_map(&mut program, "LOST")?,
            reader_waits: take_map(&mut program, "READER_WAITS")?,
        };
        let maps = VmMaps {
            vms: take_map(&mut program, "VMS")?,
            schedulers: take_map(&mut program, "SCHEDULERS")?,
            unwind_store: UnwindStore::new(
                take_map(&mut program, "ROWS")?,
                take_map(&mut program, "RULES")?,
            ),
        };
        let sampler = Self {
            clocks: Vec::new(),
            hotplug: Hotplug::listen(),
            trigger,
            program,
        };
        Ok((sampler, maps, queue))
    }

    pub fn start(&mut self) -> Result<(), Error> {
        let program = self
            .program
            .program(PROGRAM)
            .expect("the object has our program");
        let program = program
            .fd()
            .map_err(|error| Error::from_load(&error))?
            .as_fd();
        self.clocks.clear();
        let clocks = (online_cpus()?.into_iter())
            .filter_map(|cpu| clock::start(cpu, self.trigger, program).transpose());
        self.clocks = clocks.collect::<Result<_, _>>()?;
        Ok(())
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
        self.clocks.clear();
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
            (self.schedulers.insert(key, Plain(scheduler), 0)).map_err(full_or_failed)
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
            .map_err(full_or_failed)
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

fn take_map<T: TryFrom<Map, Error = MapError>>(program: &mut Ebpf, name: &str) -> Result<T, Error> {
    Ok(program
        .take_map(name)
        .expect("the object has our maps")
        .try_into()?)
}

fn online_cpus() -> Result<Vec<u32>, Error> {
    aya::util::online_cpus().map_err(|(path, error)| Error::Load(format!("{path}: {error}")))
}

fn full_or_failed(error: MapError) -> Error {
    match &error {
        MapError::SyscallError(failed) if failed.io_error.raw_os_error() == Some(libc::E2BIG) => {
            Error::TooManyVms
        }
        _ => error.into(),
    }
}
