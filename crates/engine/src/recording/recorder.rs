//! The state of a recording: its source, its VMs and their samples so far.

use std::time::{Duration, Instant};

use beamprof_erts::{Layout, LayoutError};
use beamprof_profile::ValueType;
use beamprof_ptrace::sample_clock;

use crate::inspect::filter::ProcessFilter;
use crate::recording::drain::Status;
use crate::recording::raw_profile::RawProfile;
use crate::sources::Source;
use crate::vm::attached::AttachedVms;
use crate::vm::{Shared, Vm};
use crate::{Error, Options, Target};

/// While samples come, the VMs are asked this often whether they are stopped, and once more this
/// long after the last: a stop takes a moment to reach every thread.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Recorder {
    pub source: Box<dyn Source>,
    pub vms: AttachedVms,
    /// How many VMs were ever attached.
    attached: u32,
    profile: RawProfile,
    /// The samples of the profiles before this one.
    earlier_samples: u64,
    queue_was_busy: bool,
    last_stop_check: Instant,
    closing_stop_check: Option<Instant>,
}

impl Recorder {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let mut shared = Shared::default();
        let value_type = ValueType {
            mode: options.mode,
            period: options.period()?,
        };
        Ok(Self {
            source: options.open_source(&mut shared)?,
            vms: AttachedVms {
                all: Vec::new(),
                shared,
                filter: ProcessFilter::new(&options.processes),
            },
            attached: 0,
            profile: RawProfile::new(value_type, 0),
            earlier_samples: 0,
            queue_was_busy: false,
            last_stop_check: Instant::now(),
            closing_stop_check: None,
        })
    }

    /// Waits for a VM that is still booting.
    pub fn attach(&mut self, pid: u32) -> Result<(), Error> {
        self.attach_with(pid, |target| target.wait_for_layout().map(Some))
            .map(drop)
    }

    /// For a VM that was found rather than asked for. False if it should be tried again.
    pub fn attach_found(&mut self, pid: u32) -> Result<bool, Error> {
        match self.attach_with(pid, Target::layout_if_booted) {
            Err(
                Error::NoSuchProcess(_)
                | Error::Layout {
                    source: LayoutError::NotBeam,
                    ..
                },
            ) => Ok(true),
            result => result.inspect_err(|error| self.warn(error)),
        }
    }

    /// False if there was no layout yet.
    fn attach_with(
        &mut self,
        pid: u32,
        layout_of: impl FnOnce(&Target) -> Result<Option<Layout>, Error>,
    ) -> Result<bool, Error> {
        if self.vms.all.iter().any(|vm| vm.process.pid() == pid) {
            return Ok(true);
        }
        let target = Target::open(pid)?;
        let Some(layout) = layout_of(&target)? else {
            return Ok(false);
        };
        let vm = Vm::attach(self.attached, target, layout, &mut self.vms.shared)?;
        self.vms.all.push(vm);
        self.attached += 1;
        Ok(true)
    }

    pub fn warn(&mut self, error: &Error) {
        self.vms.shared.warnings.insert(error.to_string());
    }

    pub fn start(&mut self) -> Result<(), Error> {
        self.vms.warn_of_stopped();
        let value_type = self.source.start(&mut self.vms)?;
        self.profile = RawProfile::new(value_type, sample_clock());
        Ok(())
    }

    pub fn status(&self) -> Status {
        Status {
            samples: self.earlier_samples + self.profile.sample_count(),
            attached: self.attached,
            vms: self.vms.all.iter().map(|vm| vm.info.clone()).collect(),
        }
    }

    /// Takes the source's samples. True if any were queued.
    pub fn collect(&mut self) -> bool {
        let before = self.profile.sample_count();
        let is_busy = self.source.collect(&mut self.vms, &mut self.profile);
        let has_fallen_silent = std::mem::replace(&mut self.queue_was_busy, is_busy) && !is_busy;
        let now = Instant::now();
        let is_check_due = if self.profile.sample_count() > before {
            self.closing_stop_check = Some(now + STOP_CHECK_INTERVAL);
            now - self.last_stop_check >= STOP_CHECK_INTERVAL
        } else {
            (self.closing_stop_check.take_if(|due| *due <= now)).is_some()
        };
        if has_fallen_silent || is_check_due {
            self.last_stop_check = now;
            self.vms.warn_of_stopped();
        }
        is_busy
    }

    /// When [`Self::collect`] is due although no sample has come.
    pub fn closing_stop_check(&self) -> Option<Instant> {
        self.closing_stop_check
    }

    /// Takes the last samples of the VMs that have exited, and gives their pids.
    pub fn detach_exited(&mut self) -> Vec<u32> {
        let exited = self.vms.all.iter().filter(|vm| vm.process.has_exited());
        let exited: Vec<u32> = exited.map(|vm| vm.process.pid()).collect();
        if !exited.is_empty() {
            self.collect();
        }
        for vm in (self.vms.all).extract_if(.., |vm| exited.contains(&vm.process.pid())) {
            self.profile.vms.insert(vm.id, vm.info.clone());
            vm.detach(&mut self.vms.shared);
        }
        exited
    }

    /// With `reset`, the next profile starts where this one ends.
    pub fn snapshot(&mut self, reset: bool) -> Result<RawProfile, Error> {
        self.collect();
        self.vms.warn_of_stopped();
        self.profile.lost += self.source.take_lost()?;
        self.profile.end_at(sample_clock());
        let mut profile = if reset {
            let next = self.profile.successor();
            std::mem::replace(&mut self.profile, next)
        } else {
            self.profile.clone()
        };
        profile.files = self.vms.shared.files.all();
        profile.warnings = self.vms.shared.warnings.clone();
        profile.warnings.extend(self.source.warnings());
        (profile.vms).extend(self.vms.all.iter().map(|vm| (vm.id, vm.info.clone())));
        if reset {
            self.earlier_samples += profile.sample_count();
            self.reset();
        }
        Ok(profile)
    }

    fn reset(&mut self) {
        let used = self.vms.all.iter().flat_map(Vm::file_ids).collect();
        let shared = &mut self.vms.shared;
        shared.files.keep_only(&used, &mut shared.unwind_data);
        shared.warnings.clear();
        self.source.reset();
        self.vms.warn_of_stopped();
    }
}
