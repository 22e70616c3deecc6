//! The samples of one stretch of a recording, before native and kernel frames have names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use beamprof_profile::{Aggregate, Counters, Mode, Profile, VmInfo};

use crate::symbols::Symbols;
use crate::symbols::files::NativeFile;
use crate::symbols::kernel::KernelSymbols;
use crate::unwinding::RawFrame;

#[derive(Clone)]
pub struct Cut {
    pub start: SystemTime,
    pub duration: Duration,
    pub period: Duration,
    pub mode: Mode,
    pub samples: Aggregate<RawFrame>,
    pub counters: Counters,
    pub warnings: BTreeSet<String>,
    pub vms: BTreeMap<u32, VmInfo>,
    pub files: BTreeMap<u32, Arc<NativeFile>>,
}

impl Cut {
    /// Reads debug information, which would hold up the drain thread for too long.
    pub fn symbolize(&self, kernel: &mut KernelSymbols) -> Profile {
        let mut warnings = self.warnings.clone();
        let symbols = Symbols::new(self.samples.frames(), &self.files, kernel, &mut warnings);
        Profile {
            start: self.start,
            duration: self.duration,
            period: self.period,
            mode: self.mode,
            samples: self.samples.expand(|frame| symbols.name(frame)),
            counters: self.counters.clone(),
            warnings: warnings.into_iter().collect(),
            vms: self.vms.clone(),
        }
    }

    /// What comes after the last cut of a recording.
    pub fn empty_successor(&self) -> Self {
        Self {
            start: self.start + self.duration,
            duration: Duration::ZERO,
            period: self.period,
            mode: self.mode,
            samples: Aggregate::default(),
            counters: Counters::default(),
            warnings: BTreeSet::new(),
            vms: BTreeMap::new(),
            files: BTreeMap::new(),
        }
    }
}
