//! The events and gauges of many profiles as one, within limits that a file and a report can bear.

use std::cmp::Reverse;

use crate::value_type::with_commas;
use crate::{Event, Gauge, IndexMap, Labels, Text, Timeline};

const MAX_READINGS: usize = 200_000;
/// Of one name. Each process that is ever among the largest has a gauge of its own.
const MAX_GAUGES: usize = 500;
/// Of one kind.
const MAX_EVENTS: usize = 2_000;
/// So few readings of a gauge are never thinned.
const FEW_READINGS: usize = 16;

/// A name, a unit, a resource and labels.
type GaugeKey = (Text, Text, Labels, Labels);
type Readings = Vec<(u64, i64)>;

#[derive(Default)]
pub(crate) struct TimelineSum {
    /// Each without its duration, and that. What lasts is in several profiles, each time longer.
    events: IndexMap<Event, u64>,
    gauges: IndexMap<GaugeKey, Readings>,
    /// Since the limits were last applied.
    added: usize,
    /// Of the readings within so long a time, the lowest and the highest are kept.
    grain_ns: u64,
    dropped_events: IndexMap<Text, u64>,
}

impl TimelineSum {
    pub fn add(&mut self, timeline: &Timeline) {
        for mut event in timeline.events.iter().cloned() {
            self.added += 8 * (1 + event.stack.len());
            let duration_ns = std::mem::take(&mut event.duration_ns);
            let longest = self.events.entry(event).or_default();
            *longest = duration_ns.max(*longest);
        }
        for it in timeline.gauges.iter().cloned() {
            self.added += it.readings.len();
            let key = (it.name, it.unit, it.resource, it.labels);
            self.gauges.entry(key).or_default().extend(it.readings);
        }
        if self.added > 2 * MAX_READINGS {
            self.apply_limits();
        }
    }

    /// With a warning for each kind of event of which some were left out.
    pub fn finish(mut self) -> (Timeline, Vec<String>) {
        self.apply_limits();
        let events = (self.events.into_iter()).map(|(it, duration_ns)| Event { duration_ns, ..it });
        let mut events: Vec<_> = events.collect();
        events.sort_by_key(|it| it.start_ns);
        let gauges = self.gauges.into_iter();
        let gauges = gauges.map(|((name, unit, resource, labels), readings)| Gauge {
            name,
            unit,
            resource,
            labels,
            readings,
        });
        let warnings = self.dropped_events.iter().map(|(kind, count)| {
            format!(
                "{} events of the kind {kind} are left out: only the {} longest, or else latest, \
                 are kept. Choose a shorter time",
                with_commas(*count),
                with_commas(MAX_EVENTS as u64)
            )
        });
        let timeline = Timeline {
            spans: Vec::new(),
            events,
            gauges: gauges.collect(),
        };
        (timeline, warnings.collect())
    }

    fn apply_limits(&mut self) {
        self.added = 0;
        self.limit_events();
        self.limit_gauges();
        for readings in self.gauges.values_mut() {
            readings.sort();
            readings.dedup();
        }
        loop {
            (self.gauges.values_mut()).for_each(|it| thin(it, self.grain_ns));
            let count: usize = self.gauges.values().map(Vec::len).sum();
            if count <= MAX_READINGS || self.grain_ns == u64::MAX {
                break;
            }
            self.grain_ns = self.grain_ns.saturating_mul(2).max(1_000_000_000);
        }
    }

    fn limit_events(&mut self) {
        if self.events.len() <= MAX_EVENTS {
            return;
        }
        (self.events).sort_by_cached_key(|event, duration| Reverse((*duration, event.start_ns)));
        let mut counts = IndexMap::<Text, usize>::default();
        self.events.retain(|event, _| {
            let is_kept = counted(&mut counts, &event.kind) <= MAX_EVENTS;
            if !is_kept {
                *self.dropped_events.entry(event.kind.clone()).or_default() += 1;
            }
            is_kept
        });
    }

    /// Only gauges with labels can be many. Those with the highest peaks stay.
    fn limit_gauges(&mut self) {
        if self.gauges.len() <= MAX_GAUGES {
            return;
        }
        (self.gauges).sort_by_cached_key(|_, it| Reverse(it.iter().map(|it| it.1).max()));
        let mut counts = IndexMap::default();
        self.gauges.retain(|(name, _, _, labels), _| {
            *labels == Labels::default() || counted(&mut counts, name) <= MAX_GAUGES
        });
    }
}

/// Counts one more, and tells how many that makes.
fn counted(counts: &mut IndexMap<Text, usize>, key: &Text) -> usize {
    let count = counts.entry(key.clone()).or_default();
    *count += 1;
    *count
}

/// Peaks stay, and so do both ends, between which a counter is read.
fn thin(readings: &mut Readings, grain_ns: u64) {
    if grain_ns == 0 || readings.len() <= FEW_READINGS {
        return;
    }
    let runs = readings.chunk_by(|a, b| a.0 / grain_ns == b.0 / grain_ns);
    let extremes = runs.flat_map(|run| {
        let by_value = |it: &&(u64, i64)| it.1;
        [
            run.iter().min_by_key(by_value),
            run.iter().max_by_key(by_value),
        ]
    });
    let ends = [readings.first(), readings.last()];
    let mut kept: Readings = extremes.chain(ends).flatten().copied().collect();
    kept.sort();
    kept.dedup();
    *readings = kept;
}
