//! The state of a recording: its VMs and their samples so far.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use beamprof_erts::LayoutError;
use beamprof_profile::{Aggregate, Counters, Labels, Limits, VmInfo};
use beamprof_sampler::{SampleQueue, Sampler};
use beamprof_unwind::SampleView;

use crate::cut::Cut;
use crate::drain::Status;
use crate::filter::ProcessFilter;
use crate::stack::{self, RawFrame};
use crate::vm::{Shared, Vm, sample_clock};
use crate::{Error, Target};

/// Ends a batch even if samples keep coming.
const MAX_BATCH: usize = 1 << 14;
/// Enough to empty the largest queue. Other VMs can keep filling it, so there must be an end.
const MAX_BATCHES_IN_QUEUE: usize = 32;

pub struct Recorder {
    shared: Shared,
    pub queue: SampleQueue,
    pub vms: Vec<Vm>,
    /// How many VMs were ever attached.
    attached: u32,
    filter: ProcessFilter,
    stretch: Stretch,
    /// Samples that were taken and lost before this stretch.
    earlier: (u64, u64),
}

/// All since the start or the last reset.
#[derive(Clone, Default)]
struct Stretch {
    /// On the samples' clock.
    start: u64,
    samples: Aggregate<RawFrame>,
    counters: Counters,
    exited_vms: BTreeMap<u32, VmInfo>,
}

/// What came of trying to attach.
pub enum Attempt {
    Attached,
    /// It failed, but may only be still starting.
    Booting,
}

impl Recorder {
    pub fn new(rate: u32, processes: &[String]) -> Result<Self, Error> {
        let (mut sampler, queue) = Sampler::load(rate)?;
        // A refusal must come before the caller starts a command.
        sampler.start()?;
        sampler.stop();
        Ok(Self {
            shared: Shared {
                sampler,
                files: Default::default(),
                warnings: Default::default(),
            },
            queue,
            vms: Vec::new(),
            attached: 0,
            filter: ProcessFilter::new(processes),
            stretch: Stretch::default(),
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
        self.stretch.start = sample_clock();
        Ok(self.shared.sampler.start()?)
    }

    pub fn stop(&mut self) {
        self.shared.sampler.stop();
    }

    pub fn status(&self) -> Status {
        Status {
            samples: self.earlier.0 + self.stretch.counters.samples,
            attached: self.attached,
            vms: self.vms.iter().map(|vm| vm.info.clone()).collect(),
        }
    }

    /// Takes one batch of samples, and gives their number.
    pub fn drain(&mut self) -> usize {
        let records: Vec<_> = std::iter::from_fn(|| self.queue.pop())
            .take(MAX_BATCH)
            .collect();
        let mut samples: Vec<_> = records
            .iter()
            .filter_map(|it| SampleView::parse(bytemuck::cast_slice(it)))
            .collect();
        samples.sort_by_key(|sample| (sample.header.vm, sample.header.time));

        self.stretch.counters.lost += (records.len() - samples.len()) as u64;
        for samples in samples.chunk_by(|first, second| first.header.vm == second.header.vm) {
            let Some(vm) = self.vms.iter_mut().find(|vm| vm.id == samples[0].header.vm) else {
                self.stretch.counters.lost += samples.len() as u64;
                continue;
            };
            if let Err(error) = vm.begin_batch(samples, &mut self.shared) {
                self.shared.warnings.insert(error.to_string());
            }
            for sample in samples {
                let labels = stack::labels(vm, sample);
                if self.filter.keeps(&labels) {
                    let (frames, activity) = stack::stack(vm, &self.shared.files, sample);
                    let labels = Labels {
                        activity: activity.name(),
                        ..labels
                    };
                    // One that was still on its way at a reset counts as the first after it.
                    let time = sample.header.time.saturating_sub(self.stretch.start);
                    let is_whole = self.stretch.samples.add(
                        &frames,
                        &labels,
                        time,
                        RawFrame::Other,
                        &Limits::default(),
                    );
                    self.stretch.counters.folded += u64::from(!is_whole);
                    stack::count(&frames, &mut self.stretch.counters);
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
            self.stretch.exited_vms.insert(vm.id, vm.info.clone());
            vm.detach(&mut self.shared);
        }
        exited
    }

    fn drain_all(&mut self) {
        (0..MAX_BATCHES_IN_QUEUE).all(|_| self.drain() == MAX_BATCH);
    }

    /// With `reset`, the next cut starts where this one ends.
    pub fn cut(&mut self, reset: bool) -> Result<Cut, Error> {
        self.drain_all();
        let lost = self.queue.lost()?;
        let (now, end) = (SystemTime::now(), sample_clock());
        let files = self.shared.files.all();
        let newly_lost = lost - self.earlier.1;
        let (mut stretch, warnings) = if reset {
            self.earlier = (self.status().samples, lost);
            self.reset(end)
        } else {
            (self.stretch.clone(), self.shared.warnings.clone())
        };
        stretch.counters.lost += newly_lost;
        let duration = Duration::from_nanos(end - stretch.start);
        let running = self.vms.iter().map(|vm| (vm.id, vm.info.clone()));
        Ok(Cut {
            start: now - duration,
            duration,
            period: Duration::from_nanos(self.shared.sampler.period()),
            samples: stretch.samples,
            counters: stretch.counters,
            warnings,
            vms: stretch.exited_vms.into_iter().chain(running).collect(),
            files,
        })
    }

    fn reset(&mut self, start: u64) -> (Stretch, BTreeSet<String>) {
        let used = self.vms.iter().flat_map(Vm::file_ids).collect();
        let Shared {
            sampler,
            files,
            warnings,
        } = &mut self.shared;
        files.keep_only(&used, &mut sampler.unwind_store);
        let next = Stretch {
            start,
            ..Stretch::default()
        };
        (
            std::mem::replace(&mut self.stretch, next),
            std::mem::take(warnings),
        )
    }
}
