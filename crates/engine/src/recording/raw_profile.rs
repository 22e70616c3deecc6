//! The samples since the start of a recording or its last reset, before native and kernel frames
//! have names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use beamprof_profile::{Aggregate, Labels, Limits, Profile, Span, ValueType, VmInfo};

use crate::symbols::Symbols;
use crate::symbols::files::NativeFile;
use crate::symbols::kernel::KernelSymbols;
use crate::unwinding::RawFrame;

/// The one attribute of a [`Snapshot`]'s resources: a key of its `vms`.
const VM_KEY: &str = "beamprof.vm";
/// The two clocks are not read at the same moment.
const CLOCK_SLACK_NS: u64 = 50_000_000;

pub struct Snapshot {
    pub profile: Profile,
    /// From these the caller makes the profile's resources.
    pub vms: BTreeMap<u32, VmInfo>,
}

#[derive(Clone)]
pub struct RawProfile {
    value_type: ValueType,
    /// On the samples' clock.
    start: u64,
    /// By the calendar. It is set by [`Self::end_at`].
    span: Span,
    samples: Aggregate<RawFrame>,
    pub lost: u64,
    pub warnings: BTreeSet<String>,
    /// By their ids.
    pub vms: BTreeMap<u32, VmInfo>,
    pub files: BTreeMap<u32, Arc<NativeFile>>,
}

impl RawProfile {
    /// `start` is on the samples' clock.
    pub fn new(value_type: ValueType, start: u64) -> Self {
        Self {
            value_type,
            start,
            span: Span::lasting(0, 0),
            samples: Aggregate::new(Limits::default(), RawFrame::Other),
            lost: 0,
            warnings: BTreeSet::new(),
            vms: BTreeMap::new(),
            files: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, vm: u32, stack: &[RawFrame], labels: &Labels, time: u64, count: u64) {
        // One that was still on its way at a reset counts as the first after it.
        let time = time.saturating_sub(self.start);
        self.samples.add(vm, stack, labels, time, count);
    }

    pub fn sample_count(&self) -> u64 {
        self.samples.total()
    }

    /// `now` is on the samples' clock.
    pub fn end_at(&mut self, now: u64) {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let duration_ns = now - self.start;
        let start_ns = (since_epoch.as_nanos() as u64).saturating_sub(duration_ns);
        // It follows its predecessor without a gap, unless the calendar was set meanwhile.
        if start_ns.abs_diff(self.span.start_ns) > CLOCK_SLACK_NS {
            self.span.start_ns = start_ns;
        }
        self.span = Span::lasting(self.span.start_ns, duration_ns);
    }

    /// An empty one that starts where this one has ended.
    pub fn successor(&self) -> Self {
        Self {
            span: Span::lasting(self.span.end_ns, 0),
            ..Self::new(self.value_type, self.start + self.span.duration_ns())
        }
    }

    /// Reads debug information, which would hold up the drain thread for too long.
    pub fn symbolize(&self, kernel: &mut KernelSymbols) -> Snapshot {
        let mut warnings = self.warnings.clone();
        let symbols = Symbols::new(self.samples.frames(), &self.files, kernel, &mut warnings);
        let mut profile = self.samples.to_profile(
            self.value_type,
            self.span,
            |frame| symbols.name(frame),
            |vm| Labels::default().with_number(VM_KEY, vm),
        );
        profile.counters.lost = self.lost;
        profile.warnings = warnings.into_iter().collect();
        let vms = self.vms.clone();
        Snapshot { profile, vms }
    }
}
