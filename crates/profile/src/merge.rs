//! Several profiles as one. They are taken one at a time, so memory follows what is distinct in
//! them and not their number.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use crate::ownership::{VmIdentity, Vms};
use crate::profile::{Dictionary, Import};
use crate::rows::RowSums;
use crate::timeline_sum::TimelineSum;
use crate::times::{self, Scaling};
use crate::{Counters, IndexMap, IndexSet, Mode, Profile, Span, ValueType, activity};

/// Consecutive intervals of one recording can seem to overlap by this much, as clocks are adjusted.
const CLOCK_SLACK_NS: u64 = 100_000_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "{} and {} profiles cannot be merged. Give those of one mode",
    .0.adjective(),
    .1.adjective()
)]
pub struct MixedModes(Mode, Mode);

#[derive(Default)]
pub struct Merger {
    drops_times: bool,
    mode: Option<Mode>,
    dictionary: Dictionary,
    /// The lowest rate is known only at the end, so until then each period has its own rows.
    by_period: IndexMap<u64, (RowSums, Counters)>,
    warnings: IndexSet<String>,
    spans: Vec<Span>,
    timeline: TimelineSum,
    vms: IndexMap<VmIdentity, VmCoverage>,
}

impl Merger {
    /// For a result that nobody will save or cut.
    pub fn without_times() -> Self {
        Self {
            drops_times: true,
            ..Self::default()
        }
    }

    pub fn add(&mut self, profile: &Profile) -> Result<(), MixedModes> {
        let ValueType { mode, period } = profile.value_type;
        let first = *self.mode.get_or_insert(mode);
        if first != mode {
            return Err(MixedModes(first, mode));
        }
        let (rows, counters) = self.by_period.entry(period).or_default();
        let mut import = Import::new(profile, &mut self.dictionary);
        for row in &profile.rows {
            let times = if self.drops_times { &[] } else { &*row.times };
            rows.add(import.key(row), row.count, times.iter().copied());
        }
        counters.add(&profile.counters);
        self.warnings.extend(profile.warnings.iter().cloned());
        self.spans.extend(profile.spans());
        self.timeline.add(&profile.timeline);
        self.note_coverage(profile);
        Ok(())
    }

    /// At the lowest of the rates, over the time that they cover. `None` if none was added.
    pub fn finish(self) -> Option<Profile> {
        let value_type = ValueType {
            mode: self.mode?,
            period: *self.by_period.keys().max()?,
        };
        let mut merged = Profile::empty(value_type, Span::lasting(0, 0));
        self.dictionary.give_to(&mut merged);
        let parts = (self.by_period.into_iter()).map(|(period, (rows, counters))| {
            let mut part = merged.with_rows(rows.finish());
            (part.value_type.period, part.counters) = (period, counters);
            at_lower_rate(part, value_type)
        });
        let mut merged = joined(parts.collect())?;

        let overlaps = (self.vms.iter()).filter_map(|(vm, coverage)| coverage.warning(vm));
        let mut warnings = self.warnings;
        let (timeline, left_out) = self.timeline.finish();
        warnings.extend(merged.warnings.drain(..).chain(overlaps).chain(left_out));
        merged.warnings = warnings.into_iter().collect();
        // A profile that was cut down to an event has recorded no time.
        let mut spans = Span::union(self.spans);
        if Span::total_ns(&spans) > 0 {
            spans.retain(|it| it.duration_ns() > 0);
        }
        merged.set_timeline(spans, timeline);
        Some(merged)
    }

    fn note_coverage(&mut self, profile: &Profile) {
        let (vms, mut name_of) = (Vms::of(profile), profile.process_namer());
        let mut work = vec![HashSet::default(); vms.identities.len()];
        for (row, &vm) in profile.rows.iter().zip(&vms.of_rows) {
            let kind = (activity(profile.labels(row)), name_of(row));
            work[vm as usize].insert(FixedState::default().hash_one(kind));
        }
        let spans = profile.spans();
        // A merged profile of several VMs does not say which of them ran when.
        let is_certain = spans.len() == 1 || vms.identities.len() == 1;
        for (vm, work) in vms.identities.into_iter().zip(work) {
            if is_certain && vm.is_known() {
                self.vms.entry(vm).or_default().add(&spans, work);
            }
        }
    }
}

/// As if it had been recorded at that rate: the same amount, in fewer samples.
fn at_lower_rate(mut profile: Profile, lower: ValueType) -> Profile {
    let own = std::mem::replace(&mut profile.value_type, lower);
    if own == lower {
        return profile;
    }
    let scaling = || Scaling::new(own.period, lower.period);
    let mut counts = scaling();
    profile.rows.retain_mut(|row| {
        let count = counts.next(row.count);
        times::rescale(&mut row.times, count, row.count);
        row.count = count;
        count > 0
    });
    profile.counters.lost = scaling().next(profile.counters.lost);
    profile.warnings.push(format!(
        "samples taken at {} were thinned to {}, the lowest rate among the merged profiles",
        own.rate(),
        lower.rate()
    ));
    profile.recounted()
}

/// The parts share their tables.
fn joined(mut parts: Vec<Profile>) -> Option<Profile> {
    if parts.len() == 1 {
        return parts.pop();
    }
    let (mut rows, mut counters) = (RowSums::default(), Counters::default());
    for part in &parts {
        rows.add_rows(&part.rows, |row| [row.resource, row.stack, row.labels]);
        counters.add(&part.counters);
    }
    Some(Profile {
        counters,
        warnings: parts.iter().flat_map(|it| it.warnings.clone()).collect(),
        ..parts.first()?.with_rows(rows.finish())
    })
}

/// When one VM was recorded, to find time that is counted twice.
#[derive(Default)]
struct VmCoverage {
    spans: Vec<Span>,
    /// Hashes of an activity with a process's name.
    work: HashSet<u64>,
    /// False for profiles that each have other processes or activities of the same time.
    shares_work: bool,
}

impl VmCoverage {
    fn add(&mut self, spans: &[Span], work: HashSet<u64>) {
        self.spans.extend(spans);
        self.shares_work |= !self.work.is_disjoint(&work);
        self.work.extend(work);
    }

    fn warning(&self, vm: &VmIdentity) -> Option<String> {
        let mut spans = self.spans.clone();
        spans.sort_unstable();
        let (mut twice, mut reached, mut previous) = (0u64, 0, None);
        for span in spans {
            let again = span.intersection(Span::lasting(0, reached)).duration_ns();
            if previous.replace(span) == Some(span) || again > CLOCK_SLACK_NS {
                twice = twice.saturating_add(again);
            }
            reached = reached.max(span.end_ns);
        }
        (self.shares_work && twice > 0).then(|| {
            format!(
                "the profiles of VM {} overlap by {:.1} s, so that time is counted twice. \
                 Give each file once, and those of one profiler only",
                vm.name(1),
                twice as f64 / 1e9
            )
        })
    }
}
