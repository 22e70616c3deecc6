//! CPU time, sampled by pausing each running thread.

use std::os::fd::{AsFd, BorrowedFd};

use beamprof_profile::{Mode, ValueType};
use beamprof_ptrace::Sampler;

use super::{Source, queue};
use crate::Error;
use crate::recording::raw_profile::RawProfile;
use crate::vm::attached::AttachedVms;
use crate::vm::unwind_data::UnwindData;

pub struct Ptrace {
    sampler: Sampler,
    period: u64,
}

impl Ptrace {
    /// `period` is in nanoseconds.
    pub fn open(period: u64) -> Result<(Self, UnwindData), Error> {
        let sampler = Sampler::new(period).map_err(Error::starting_thread)?;
        let data = UnwindData::InProcess {
            tables: Default::default(),
            sampled: Some(sampler.vms()),
        };
        Ok((Self { sampler, period }, data))
    }
}

impl Source for Ptrace {
    fn start(&mut self, _: &mut AttachedVms) -> Result<ValueType, Error> {
        self.sampler.start().map_err(Error::starting_thread)?;
        Ok(ValueType {
            mode: Mode::Cpu,
            period: self.period,
        })
    }

    fn stop(&mut self) {
        self.sampler.stop();
    }

    fn collect(&mut self, vms: &mut AttachedVms, profile: &mut RawProfile) -> bool {
        queue::drain(|| self.sampler.pop().map(|it| it.0), vms, profile)
    }

    fn take_lost(&mut self) -> Result<u64, Error> {
        Ok(self.sampler.take_lost())
    }

    fn queue(&self) -> Option<BorrowedFd<'_>> {
        Some(self.sampler.as_fd())
    }
}
