//! The state of a recording: its VMs and their samples so far.

use std::time::{Duration, Instant, SystemTime};

use beamprof_erts::LayoutError;
use beamprof_profile::{Aggregate, Counters, Labels, Limits, Profile};
use beamprof_sampler::{SampleQueue, Sampler};
use beamprof_unwind::SampleView;

use crate::filter::ProcessFilter;
use crate::stack::{self, RawFrame};
use crate::symbolize::symbolize;
use crate::vm::{Shared, Vm};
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
    pub attached: u32,
    filter: ProcessFilter,
    samples: Aggregate<RawFrame>,
    pub counters: Counters,
    started: (SystemTime, Instant),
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
            samples: Aggregate::default(),
            counters: Counters::default(),
            started: (SystemTime::now(), Instant::now()),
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
        self.vms.push(Vm::attach(
            self.attached,
            target.process,
            layout,
            &mut self.shared,
        )?);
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
        self.shared.sampler.start()?;
        self.started = (SystemTime::now(), Instant::now());
        Ok(())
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

        self.counters.lost += (records.len() - samples.len()) as u64;
        for samples in samples.chunk_by(|first, second| first.header.vm == second.header.vm) {
            let Some(vm) = self.vms.iter_mut().find(|vm| vm.id == samples[0].header.vm) else {
                self.counters.lost += samples.len() as u64;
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
                    let is_whole =
                        self.samples
                            .add(&frames, &labels, RawFrame::Other, &Limits::default());
                    self.counters.folded += u64::from(!is_whole);
                    stack::count(&frames, &mut self.counters);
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
            vm.detach(&mut self.shared);
        }
        exited
    }

    fn drain_all(&mut self) {
        (0..MAX_BATCHES_IN_QUEUE).all(|_| self.drain() == MAX_BATCH);
    }

    pub fn finish(mut self) -> Result<Profile, Error> {
        self.shared.sampler.stop();
        let duration = self.started.1.elapsed();
        self.drain_all();
        self.counters.lost += self.queue.lost()?;
        let samples = symbolize(&self.samples, &self.shared.files, &mut self.shared.warnings);
        Ok(Profile {
            start: self.started.0,
            duration,
            period: Duration::from_nanos(self.shared.sampler.period()),
            samples,
            counters: self.counters,
            warnings: self.shared.warnings.into_iter().collect(),
        })
    }
}
