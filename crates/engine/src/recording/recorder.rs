//! The state of a recording: its VMs and their samples so far.

use std::time::Duration;

use beamprof_erts::LayoutError;
use beamprof_profile::labels::ACTIVITY;
use beamprof_profile::{Mode, ValueType};
use beamprof_ptrace::sample_clock;
use beamprof_unwind::SampleView;

use crate::inspect::filter::{ProcessFilter, outermost_function};
use crate::recording::drain::Status;
use crate::recording::labels;
use crate::recording::raw_profile::RawProfile;
use crate::sources::backend::Backend;
use crate::sources::wall::{Scene, WallClock};
use crate::unwinding;
use crate::vm::{Shared, Vm};
use crate::{Error, Options, SamplerChoice, Target};

/// Ends a batch even if samples keep coming.
const MAX_BATCH: usize = 1 << 14;
/// Enough to empty the largest queue. Other VMs can keep filling it, so there must be an end.
const MAX_BATCHES_IN_QUEUE: usize = 32;

pub struct Recorder {
    shared: Shared,
    value_type: ValueType,
    wall: Option<WallClock>,
    pub vms: Vec<Vm>,
    /// How many VMs were ever attached.
    attached: u32,
    filter: ProcessFilter,
    profile: RawProfile,
    /// Samples that were taken and lost before this profile.
    earlier: (u64, u64),
}

/// What came of trying to attach.
pub enum Attempt {
    Attached,
    /// It failed, but may only be still starting.
    Booting,
}

impl Recorder {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let (period, (backend, notice)) = (options.period()?, options.backend()?);
        let mut shared = Shared::new(backend);
        shared.warnings.extend(notice);
        let value_type = ValueType {
            mode: options.mode,
            period,
        };
        let may_pause = options.sampler != SamplerChoice::Ebpf;
        Ok(Self {
            shared,
            value_type,
            wall: (options.mode == Mode::Wall).then(|| WallClock::new(period, may_pause)),
            vms: Vec::new(),
            attached: 0,
            filter: ProcessFilter::new(&options.processes),
            profile: RawProfile::new(value_type, 0),
            earlier: (0, 0),
        })
    }

    pub fn attach(&mut self, pid: u32) -> Result<Attempt, Error> {
        if self.vms.iter().any(|vm| vm.process.pid() == pid) {
            return Ok(Attempt::Attached);
        }
        let target = Target::open(pid)?;
        let layout = match target.layout() {
            Err(error) if target.may_be_booting(&error) => return Ok(Attempt::Booting),
            layout => layout?,
        };
        self.vms
            .push(Vm::attach(self.attached, target, layout, &mut self.shared)?);
        self.attached += 1;
        Ok(Attempt::Attached)
    }

    /// For a VM that was found rather than asked for. False if it should be tried again.
    pub fn attach_found(&mut self, pid: u32) -> Result<bool, Error> {
        match self.attach(pid) {
            Ok(attempt) => Ok(matches!(attempt, Attempt::Attached)),
            Err(
                Error::NoSuchProcess(_)
                | Error::Layout {
                    source: LayoutError::NotBeam,
                    ..
                },
            ) => Ok(true),
            Err(error) => {
                self.shared.warnings.insert(error.to_string());
                Err(error)
            }
        }
    }

    pub fn start(&mut self) -> Result<(), Error> {
        if let Some((wall, mut scene, _)) = self.wall_clock() {
            wall.start(&mut scene);
            self.value_type.period = wall.pace.period;
        }
        self.profile = RawProfile::new(self.value_type, sample_clock());
        self.shared.backend.start()
    }

    fn wall_clock(&mut self) -> Option<(&mut WallClock, Scene<'_>, &mut RawProfile)> {
        let scene = Scene {
            vms: &mut self.vms,
            shared: &mut self.shared,
            filter: &self.filter,
        };
        Some((self.wall.as_mut()?, scene, &mut self.profile))
    }

    pub fn wake_on_samples(&mut self, wanted: bool) {
        self.shared.backend.wake_on_samples(wanted);
    }

    pub fn backend(&self) -> &Backend {
        &self.shared.backend
    }

    pub fn answer_backend(&mut self) {
        if let Err(error) = self.shared.backend.answer() {
            self.shared.warnings.insert(error.to_string());
        }
    }

    pub fn time_to_next_tick(&self) -> Option<Duration> {
        self.wall.as_ref().map(|wall| wall.pace.time_to_next())
    }

    pub fn tick_if_due(&mut self) {
        if let Some((wall, mut scene, profile)) = self.wall_clock() {
            wall.tick_if_due(&mut scene, profile);
        }
    }

    pub fn stop(&mut self) {
        self.shared.backend.stop();
    }

    pub fn status(&self) -> Status {
        Status {
            samples: self.earlier.0 + self.profile.sample_count(),
            attached: self.attached,
            vms: self.vms.iter().map(|vm| vm.info.clone()).collect(),
        }
    }

    /// Takes one batch of samples, and gives their number.
    fn drain(&mut self) -> usize {
        let records: Vec<_> = std::iter::from_fn(|| self.shared.backend.pop())
            .take(MAX_BATCH)
            .collect();
        let mut samples: Vec<_> = records
            .iter()
            .filter_map(|it| SampleView::parse(bytemuck::cast_slice(it)))
            .collect();
        samples.sort_by_key(|sample| (sample.header.vm, sample.header.time));

        self.profile.lost += (records.len() - samples.len()) as u64;
        for samples in samples.chunk_by(|first, second| first.header.vm == second.header.vm) {
            let Some(vm) = self.vms.iter_mut().find(|vm| vm.id == samples[0].header.vm) else {
                self.profile.lost += samples.len() as u64;
                continue;
            };
            if let Err(error) = vm.begin_batch(samples, &mut self.shared) {
                self.shared.warnings.insert(error.to_string());
            }
            for sample in samples {
                let labels = labels::of_sample(vm, sample);
                if !self.filter.may_keep(&labels) {
                    continue;
                }
                let (frames, activity) = unwinding::stack(vm, &self.shared.files, sample);
                if self.filter.keeps(&labels, outermost_function(&frames)) {
                    let labels = labels.with(ACTIVITY, activity.name());
                    self.profile
                        .add(vm.id, &frames, &labels, sample.header.time, 1);
                }
            }
        }
        records.len()
    }

    /// Takes the last samples of the VMs that have exited, and gives their pids.
    pub fn detach_exited(&mut self) -> Vec<u32> {
        let exited: Vec<u32> = self
            .vms
            .iter()
            .filter(|vm| vm.process.has_exited())
            .map(|vm| vm.process.pid())
            .collect();
        if !exited.is_empty() {
            self.drain_all();
        }
        for vm in self
            .vms
            .extract_if(.., |vm| exited.contains(&vm.process.pid()))
        {
            self.profile.vms.insert(vm.id, vm.info.clone());
            vm.detach(&mut self.shared);
        }
        exited
    }

    /// False if there were no samples.
    pub fn drain_all(&mut self) -> bool {
        let first = self.drain();
        if first == MAX_BATCH {
            (1..MAX_BATCHES_IN_QUEUE).all(|_| self.drain() == MAX_BATCH);
        }
        first > 0
    }

    /// With `reset`, the next profile starts where this one ends.
    pub fn snapshot(&mut self, reset: bool) -> Result<RawProfile, Error> {
        self.drain_all();
        let lost = self.shared.backend.lost()?;
        self.profile.end_at(sample_clock());
        let mut profile = if reset {
            let next = self.profile.successor();
            std::mem::replace(&mut self.profile, next)
        } else {
            self.profile.clone()
        };
        profile.lost += lost - self.earlier.1;
        profile.files = self.shared.files.all();
        profile.warnings = self.shared.warnings.clone();
        (profile.warnings).extend(self.wall.as_ref().and_then(WallClock::notice));
        (profile.vms).extend(self.vms.iter().map(|vm| (vm.id, vm.info.clone())));
        if reset {
            self.earlier = (self.earlier.0 + profile.sample_count(), lost);
            self.reset();
        }
        Ok(profile)
    }

    fn reset(&mut self) {
        let used = self.vms.iter().flat_map(Vm::file_ids).collect();
        let Shared {
            backend,
            files,
            warnings,
            ..
        } = &mut self.shared;
        files.keep_only(&used, backend);
        warnings.clear();
        if let Some(wall) = &mut self.wall {
            wall.pace.reset();
        }
    }
}
