//! What is asked of a recording.

use std::time::Duration;

use beamprof_profile::Mode;
use beamprof_sampler::{Error as SamplerError, MAX_RATE, Trigger};

use super::Source;
use super::ebpf::Ebpf;
use super::ptrace::Ptrace;
use super::wall::WallClock;
use crate::Error;
use crate::vm::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SamplerChoice {
    Auto,
    Ebpf,
    Ptrace,
}

impl SamplerChoice {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "auto" => Some(Self::Auto),
            "ebpf" => Some(Self::Ebpf),
            "ptrace" => Some(Self::Ptrace),
            _ => None,
        }
    }
}

pub struct Options {
    pub rate: u32,
    /// Only their samples are kept, if any are given.
    pub processes: Vec<String>,
    pub mode: Mode,
    pub sampler: SamplerChoice,
    /// Whether the caller starts the VMs. Only then are they paused without being asked for.
    pub starts_target: bool,
    /// A process that holds a scheduler for this long makes a stall.
    pub stall_threshold: Duration,
    /// Whether samples get the ids of OpenTelemetry's spans.
    pub spans: bool,
}

impl Options {
    /// In nanoseconds.
    pub(crate) fn period(&self) -> Result<u64, Error> {
        if !(1..=MAX_RATE).contains(&self.rate) {
            return Err(SamplerError::Rate(self.rate).into());
        }
        Ok(1_000_000_000 / u64::from(self.rate))
    }

    /// It also sets where `shared` keeps the unwinder's data, and warns of a second choice.
    pub(crate) fn open_source(&self, shared: &mut Shared) -> Result<Box<dyn Source>, Error> {
        let period = self.period()?;
        if self.mode == Mode::Wall {
            let may_pause = self.sampler != SamplerChoice::Ebpf;
            return Ok(Box::new(WallClock::new(period, may_pause)));
        }
        if self.mode == Mode::Growth {
            // Nothing else sees page faults, so there is no second choice to offer.
            let (faults, data) = Ebpf::open(Trigger::PageFaults, self.spans)?;
            shared.unwind_data = data;
            return Ok(Box::new(faults));
        }
        if self.sampler != SamplerChoice::Ptrace {
            match Ebpf::open(Trigger::Clock { rate: self.rate }, self.spans) {
                Ok((source, data)) => {
                    shared.unwind_data = data;
                    return Ok(Box::new(source));
                }
                Err(error) if self.sampler == SamplerChoice::Auto && self.starts_target => {
                    shared.warnings.insert(format!(
                        "sampled with ptrace, which pauses each running thread for a moment and \
                         sees no kernel frames, because {error}"
                    ));
                }
                Err(error) => return Err(Error::NoEbpf(error)),
            }
        }
        let (source, data) = Ptrace::open(period)?;
        shared.unwind_data = data;
        Ok(Box::new(source))
    }
}
