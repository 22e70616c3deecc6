//! What is asked of a recording.

use beamprof_profile::Mode;
use beamprof_sampler::{Error as SamplerError, MAX_RATE};

use crate::Error;
use crate::sources::backend::Backend;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SamplerChoice {
    Auto,
    Ebpf,
    Ptrace,
}

pub struct Options {
    pub rate: u32,
    /// Only their samples are kept, if any are given.
    pub processes: Vec<String>,
    pub mode: Mode,
    pub sampler: SamplerChoice,
    /// Whether the caller starts the VMs. Only then are they paused without being asked for.
    pub starts_target: bool,
}

impl Options {
    /// In nanoseconds.
    pub(crate) fn period(&self) -> Result<u64, Error> {
        if !(1..=MAX_RATE).contains(&self.rate) {
            return Err(SamplerError::Rate(self.rate).into());
        }
        Ok(1_000_000_000 / u64::from(self.rate))
    }

    /// With a notice if it is not the first choice.
    pub(crate) fn backend(&self) -> Result<(Backend, Option<String>), Error> {
        let period = self.period()?;
        if self.mode == Mode::Wall {
            return Ok((Backend::on_demand(), None));
        }
        if self.sampler == SamplerChoice::Ptrace {
            return Ok((Backend::ptrace(period)?, None));
        }
        match Backend::ebpf(self.rate) {
            Ok(backend) => Ok((backend, None)),
            Err(error) if self.sampler == SamplerChoice::Auto && self.starts_target => {
                let notice = format!(
                    "sampled with ptrace, which pauses each running thread for a moment and sees \
                     no kernel frames, because {error}"
                );
                Ok((Backend::ptrace(period)?, Some(notice)))
            }
            Err(error) => Err(Error::NoEbpf(error)),
        }
    }
}
