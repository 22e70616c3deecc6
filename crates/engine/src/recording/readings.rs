//! Figures that a recording reads now and then, which become its profile's gauges.

use beamprof_profile::Labels;
use foldhash::HashMap;

const MAX_SERIES: usize = 1024;
const MAX_READINGS: usize = 1024;
const SHORTEST_INTERVAL: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Figure {
    pub name: &'static str,
    pub unit: &'static str,
}

impl Figure {
    pub const RESIDENT: Self = Self::new("memory.resident", "bytes");
    pub const SCANNED_MAILBOX: Self = Self::new("process.scanned_mailbox", "count");
    /// These three only grow.
    pub const CPU: Self = Self::new("schedulers.cpu", "nanoseconds");
    pub const CPU_WAIT: Self = Self::new("schedulers.cpu_wait", "nanoseconds");
    pub const THROTTLED: Self = Self::new("cgroup.throttled", "nanoseconds");

    const fn new(name: &'static str, unit: &'static str) -> Self {
        Self { name, unit }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Series {
    pub vm: u32,
    pub figure: Figure,
    pub labels: Labels,
}

/// Each has its time on the samples' clock. The first and the latest are always kept.
#[derive(Clone, Default)]
pub struct Readings(HashMap<Series, Vec<(u64, u64)>>);

impl Readings {
    pub fn add(&mut self, series: Series, time: u64, value: u64) {
        if self.0.len() >= MAX_SERIES && !self.0.contains_key(&series) {
            return;
        }
        let readings = self.0.entry(series).or_default();
        if let [.., before, last] = readings[..]
            && last.0.saturating_sub(before.0) < SHORTEST_INTERVAL
        {
            readings.pop();
        }
        if readings.len() >= MAX_READINGS {
            *readings = readings.iter().copied().step_by(2).collect();
        }
        readings.push((time, value));
    }

    /// A VM's own figures go on from their latest readings, so that no change is lost between.
    pub fn successor(&self, lives_on: impl Fn(u32) -> bool) -> Self {
        let lasting =
            (self.0.iter()).filter(|it| it.0.labels == Labels::default() && lives_on(it.0.vm));
        let latest =
            lasting.map(|(series, it)| (series.clone(), Vec::from_iter(it.last().copied())));
        Self(latest.collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Series, &Vec<(u64, u64)>)> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(series, readings)| (series.vm, series.figure.name, readings[0]));
        all.into_iter()
    }
}
