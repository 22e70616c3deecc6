//! What a profile knows of time besides its samples: when it was recording, events and gauges.

use serde::{Deserialize, Serialize};

use crate::{Frame, Labels, Text};

/// From `start_ns` up to, but without, `end_ns`. Both are since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Span {
    pub fn lasting(start_ns: u64, duration_ns: u64) -> Self {
        let end_ns = start_ns.saturating_add(duration_ns);
        Self { start_ns, end_ns }
    }

    pub fn duration_ns(self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    pub(crate) fn contains(self, time_ns: u64) -> bool {
        (self.start_ns..self.end_ns).contains(&time_ns)
    }

    /// It lasts no time if they do not meet.
    pub(crate) fn intersection(self, other: Self) -> Self {
        Self {
            start_ns: self.start_ns.max(other.start_ns),
            end_ns: self.end_ns.min(other.end_ns),
        }
    }

    /// The same time, in order and without overlaps.
    pub(crate) fn union(mut spans: Vec<Self>) -> Vec<Self> {
        spans.sort_unstable();
        spans.dedup_by(|later, earlier| {
            let touches = later.start_ns <= earlier.end_ns;
            if touches {
                earlier.end_ns = earlier.end_ns.max(later.end_ns);
            }
            touches
        });
        spans
    }

    pub(crate) fn total_ns(spans: &[Self]) -> u64 {
        (spans.iter().map(|it| it.duration_ns())).fold(0, u64::saturating_add)
    }
}

/// Something that happened in a VM, such as a stall or its exit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event {
    pub kind: Text,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub resource: Labels,
    /// Those of its process, and its own figures.
    pub labels: Labels,
    /// Innermost first.
    pub stack: Vec<Frame>,
}

/// Readings of one figure over time, such as the length of a mailbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gauge {
    pub name: Text,
    pub unit: Text,
    pub resource: Labels,
    pub labels: Labels,
    /// A time in nanoseconds since the Unix epoch and a value, in order of time.
    pub readings: Vec<(u64, i64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// When it was recording. Empty if that was without a gap.
    pub spans: Vec<Span>,
    pub events: Vec<Event>,
    pub gauges: Vec<Gauge>,
}

impl Timeline {
    /// Empty if there is nothing in it.
    pub fn to_json(&self) -> String {
        let json = (*self != Self::default()).then(|| serde_json::to_string(self).ok());
        json.flatten().unwrap_or_default()
    }

    pub fn from_json(json: &[u8]) -> serde_json::Result<Self> {
        match json {
            [] => Ok(Self::default()),
            _ => serde_json::from_slice(json),
        }
    }

    /// The events that touch `window`, whole, and the readings within it.
    pub(crate) fn within(&self, window: Span) -> Self {
        let touches = |event: &&Event| {
            let span = Span::lasting(event.start_ns, event.duration_ns.max(1));
            span.intersection(window).duration_ns() > 0
        };
        let gauges = self.gauges.iter().cloned().filter_map(|mut gauge| {
            gauge.readings.retain(|it| window.contains(it.0));
            (!gauge.readings.is_empty()).then_some(gauge)
        });
        Self {
            spans: Vec::new(),
            events: self.events.iter().filter(touches).cloned().collect(),
            gauges: gauges.collect(),
        }
    }

    /// That of each event and gauge.
    pub(crate) fn resources(&self) -> impl Iterator<Item = &Labels> {
        let events = self.events.iter().map(|it| &it.resource);
        events.chain(self.gauges.iter().map(|it| &it.resource))
    }

    pub(crate) fn resources_mut(&mut self) -> impl Iterator<Item = &mut Labels> {
        let events = (self.events.iter_mut()).map(|it| &mut it.resource);
        events.chain((self.gauges.iter_mut()).map(|it| &mut it.resource))
    }
}
