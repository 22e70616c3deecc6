//! The samples since the start of a recording or its last reset, before native and kernel frames
//! have names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use beamprof_profile::{
    Aggregate, Event, Gauge, Labels, Limits, Profile, Span, Value, ValueType, VmInfo,
};
use beamprof_ptrace::sample_clock;

use crate::recording::readings::{Figure, Readings, Series};
use crate::recording::stalls::{Stall, Stalls};
use crate::symbols::Symbols;
use crate::symbols::files::NativeFile;
use crate::symbols::kernel::KernelSymbols;
use crate::unwinding::RawFrame;

/// The one attribute of a [`Snapshot`]'s resources: a key of its `vms`.
const VM_KEY: &str = "beamprof.vm";
const SCHEDULER_KIND: &str = "beam.scheduler.kind";
const CPU_NS: &str = "beamprof.cpu_ns";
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
    /// `None` in a mode that has none.
    pub stalls: Option<Stalls>,
    pub readings: Readings,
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
            stalls: None,
            readings: Readings::default(),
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

    /// A figure of a VM as a whole, as it is now.
    pub fn add_reading(&mut self, vm: u32, figure: Figure, value: u64) {
        let labels = Labels::default();
        (self.readings).add(Series { vm, figure, labels }, sample_clock(), value);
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

    /// A successor that takes over what is still going on in the VMs that live on.
    pub fn continuation(&mut self, lives_on: impl Fn(u32) -> bool) -> Self {
        let next = self.successor();
        Self {
            stalls: self.stalls.as_mut().map(|it| it.successor(next.start)),
            readings: self.readings.successor(lives_on),
            ..next
        }
    }

    /// Reads debug information, which would hold up the drain thread for too long.
    pub fn symbolize(&self, kernel: &mut KernelSymbols) -> Snapshot {
        let mut warnings = self.warnings.clone();
        let (stalls, left_out) = self.stalls.clone().map(Stalls::finish).unwrap_or_default();
        if left_out > 0 {
            warnings.insert(format!(
                "the {left_out} shortest stalls are left out, for lack of room. A higher stall \
                 threshold keeps all that reach it"
            ));
        }
        if let count @ 1.. = self.samples.without_their_ids() {
            warnings.insert(format!(
                "{count} samples lack their trace ids, for lack of room. Record for a shorter time"
            ));
        }
        let frames = (self.samples.frames()).chain(stalls.iter().flat_map(|it| &it.stack));
        let symbols = Symbols::new(frames, &self.files, kernel, &mut warnings);
        let mut profile = self.samples.to_profile(
            self.value_type,
            self.span,
            |frame| symbols.name(frame),
            resource,
        );
        let timeline = Arc::make_mut(&mut profile.timeline);
        (timeline.events).extend(stalls.into_iter().map(|it| self.event(it, &symbols)));
        timeline.gauges.extend(self.gauges());
        profile.counters.lost = self.lost;
        profile.warnings = warnings.into_iter().collect();
        let vms = self.vms.clone();
        Snapshot { profile, vms }
    }

    fn event(&self, stall: Stall, symbols: &Symbols) -> Event {
        let mut labels = stall.labels.with(SCHEDULER_KIND, stall.scheduler.name());
        labels.set(CPU_NS.into(), Value::Number(stall.cpu_ns as i64));
        Event {
            kind: "stall".into(),
            start_ns: self.calendar_time(stall.start),
            duration_ns: stall.duration_ns,
            resource: resource(stall.vm),
            labels,
            stack: stall.stack.iter().flat_map(|it| symbols.name(it)).collect(),
        }
    }

    fn gauges(&self) -> impl Iterator<Item = Gauge> {
        let within_span = |time| {
            let last = self.span.end_ns.saturating_sub(1).max(self.span.start_ns);
            self.calendar_time(time).clamp(self.span.start_ns, last)
        };
        self.readings.iter().map(move |(series, readings)| Gauge {
            name: series.figure.name.into(),
            unit: series.figure.unit.into(),
            resource: resource(series.vm),
            labels: series.labels.clone(),
            readings: (readings.iter())
                .map(|&(time, value)| (within_span(time), value as i64))
                .collect(),
        })
    }

    /// From the samples' clock.
    fn calendar_time(&self, time: u64) -> u64 {
        (self.span.start_ns + time).saturating_sub(self.start)
    }
}

fn resource(vm: u32) -> Labels {
    Labels::default().with_number(VM_KEY, vm)
}
