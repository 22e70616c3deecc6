//! Cutting a profile by time.

use std::collections::BTreeMap;

use crate::times::Scaling;
use crate::value_type::with_commas;
use crate::{Moment, Profile, Row, Span};

impl Profile {
    /// What was recorded within `window`. Samples without a time are shared out by length, with a
    /// warning if the window's edge goes through their recording.
    pub fn between(&self, window: Span) -> Self {
        let whole = self.spans();
        let spans: Vec<_> = (whole.iter().map(|it| it.intersection(window)))
            .filter(|it| it.duration_ns() > 0)
            .collect();
        let (inside, all) = match self.duration_ns {
            0 => (window.contains(self.start_ns).into(), 1),
            all => (Span::total_ns(&spans), all),
        };
        let (mut share, mut untimed) = (Scaling::new(inside, all), 0u64);
        let rows = self.rows.iter().filter_map(|row| {
            let without_time = row.count.saturating_sub(samples_of(&row.times));
            untimed = untimed.saturating_add(without_time);
            let times = row.times.iter().filter(|it| window.contains(it.time_ns));
            let times: Vec<_> = times.copied().collect();
            let count = samples_of(&times).saturating_add(share.next(without_time));
            (count > 0).then_some(Row {
                count,
                times,
                ..*row
            })
        });
        let mut result = self.with_rows(rows.collect()).recounted();
        result.counters.lost = if inside == 0 { 0 } else { self.counters.lost };
        result.set_timeline(spans, self.timeline.within(window));
        if untimed > 0 && (1..all).contains(&inside) {
            result.warnings.push(format!(
                "{} samples have no time, so the window has a share of them that fits its length",
                with_commas(untimed)
            ));
        }
        result
    }

    /// The samples in each step of time that has any, by the number of that step since the epoch.
    pub fn counts_by_time(&self, step_ns: u64) -> BTreeMap<u64, u64> {
        let mut counts = BTreeMap::<u64, u64>::new();
        for moment in self.rows.iter().flat_map(|it| &it.times) {
            let count = counts.entry(moment.time_ns / step_ns.max(1)).or_default();
            *count = count.saturating_add(moment.count);
        }
        counts
    }
}

fn samples_of(times: &[Moment]) -> u64 {
    times.iter().map(|it| it.count).fold(0, u64::saturating_add)
}
