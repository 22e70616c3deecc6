//! The state of a recording: its source, its VMs and their samples so far.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use beamprof_erts::{Layout, LayoutError};
use beamprof_profile::{Mode, ValueType};
use beamprof_ptrace::sample_clock;

use crate::inspect::filter::ProcessFilter;
use crate::recording::drain::Status;
use crate::recording::raw_profile::RawProfile;
use crate::recording::readings::Figure;
use crate::recording::stalls::Stalls;
use crate::sources::Source;
use crate::vm::attached::AttachedVms;
use crate::vm::{Shared, Vm};
use crate::{Error, Options, Target};

/// While samples come, the VMs are asked this often whether they are stopped, and once more this
/// long after the last: a stop takes a moment to reach every thread.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// While samples come, a VM's figures are read at this part of its time in the recording. The last
/// reading before an exit must be recent, and a long recording must be cheap.
const READINGS_PER_AGE: u32 = 10;
const READING_INTERVALS: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(10);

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
    mode: Mode,
    stall_threshold: Duration,
    next_reading: Instant,
}

impl Recorder {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let mut shared = Shared {
            reads_spans: options.spans,
            ..Shared::default()
        };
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
            mode: options.mode,
            stall_threshold: options.stall_threshold,
            next_reading: Instant::now(),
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
        if self.mode != Mode::Growth && !vm.resolver.layout().has_reductions() {
            let warning =
                format!("no stalls are found in VM {pid}: its reductions failed their check");
            self.vms.shared.warnings.insert(warning);
        }
        self.vms.all.push(vm);
        self.attached += 1;
        self.next_reading = Instant::now();
        Ok(true)
    }

    pub fn warn(&mut self, error: &Error) {
        self.vms.shared.warnings.insert(error.to_string());
    }

    pub fn start(&mut self) -> Result<(), Error> {
        self.vms.warn_of_stopped();
        let value_type = self.source.start(&mut self.vms)?;
        self.profile = RawProfile::new(value_type, sample_clock());
        let threshold = self.stall_threshold.as_nanos() as u64;
        self.profile.stalls =
            (self.mode != Mode::Growth).then(|| Stalls::new(threshold, value_type.period));
        self.read_figures();
        Ok(())
    }

    /// A VM that has exited has none.
    fn read_figures(&mut self) {
        for vm in &self.vms.all {
            let figures = if self.mode == Mode::Growth {
                let bytes = vm.process.resident().ok().map(|it| it.bytes);
                vec![(Figure::RESIDENT, bytes.filter(|&it| it > 0))]
            } else {
                let times = vm.cpu_times().in_all();
                vec![
                    (Figure::CPU, times.map(|it| it.running)),
                    (Figure::CPU_WAIT, times.map(|it| it.waiting)),
                    (Figure::THROTTLED, times.and(vm.cpu_times().throttled_ns())),
                ]
            };
            for (figure, value) in figures {
                value.inspect(|&it| self.profile.add_reading(vm.id, figure, it));
            }
        }
        let ages = self.vms.all.iter().map(|vm| vm.attached_at.elapsed());
        let interval = ages.min().unwrap_or_default() / READINGS_PER_AGE;
        self.next_reading =
            Instant::now() + interval.clamp(*READING_INTERVALS.start(), *READING_INTERVALS.end());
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
        if now >= self.next_reading {
            self.read_figures();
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
        self.end_profile()?;
        if !reset {
            return Ok(self.completed(self.profile.clone()));
        }
        let next = (self.profile).continuation(|id| self.vms.all.iter().any(|vm| vm.id == id));
        let profile = std::mem::replace(&mut self.profile, next);
        let profile = self.completed(profile);
        self.earlier_samples += profile.sample_count();
        self.reset();
        Ok(profile)
    }

    /// The last profile, and the status that stays.
    pub fn finish(mut self) -> (Result<RawProfile, Error>, Status) {
        self.source.stop();
        let ended = self.end_profile();
        let status = Status {
            vms: Vec::new(),
            ..self.status()
        };
        let empty = self.profile.successor();
        let profile = std::mem::replace(&mut self.profile, empty);
        (ended.map(|()| self.completed(profile)), status)
    }

    fn end_profile(&mut self) -> Result<(), Error> {
        self.next_reading = Instant::now();
        self.collect();
        self.vms.warn_of_stopped();
        self.profile.lost += self.source.take_lost()?;
        self.profile.end_at(sample_clock());
        Ok(())
    }

    fn completed(&self, mut profile: RawProfile) -> RawProfile {
        profile.files = self.vms.shared.files.all();
        profile.warnings = self.vms.shared.warnings.clone();
        profile.warnings.extend(self.source.warnings());
        (profile.vms).extend(self.vms.all.iter().map(|vm| (vm.id, vm.info.clone())));
        profile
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
