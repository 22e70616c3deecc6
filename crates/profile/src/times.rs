//! When samples were taken, and how their times are thinned.
//!
//! Past a limit, a run of a row's samples shares one time, which is that of one of them, chosen at
//! random. So thinning favours no part of a recording, and every sample still has a time.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// The times that a profile keeps.
pub(crate) const MAX_TIMES: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Since the Unix epoch.
    pub time_ns: u64,
    /// The samples that it stands for. It is 1 unless the times were thinned.
    pub count: u64,
}

impl Moment {
    /// Shares out `count` samples evenly among `times`.
    pub fn spread(times: impl IntoIterator<Item = u64>, count: u64) -> Vec<Self> {
        let single = |time_ns| Self { time_ns, count: 1 };
        let mut moments: Vec<_> = times.into_iter().map(single).collect();
        let given = moments.len() as u64;
        rescale(&mut moments, count, given);
        moments
    }
}

/// Adds `moment` to a run of at most `run_length` samples. True if it had to start a new one.
pub(crate) fn append(moments: &mut Vec<Moment>, moment: Moment, run_length: u64) -> bool {
    let has_room = |last: &&mut Moment| last.count.saturating_add(moment.count) <= run_length;
    let Some(last) = moments.last_mut().filter(has_room) else {
        // Most rows have one sample.
        moments.reserve_exact(usize::from(moments.is_empty()));
        moments.push(moment);
        return true;
    };
    last.count = last.count.saturating_add(moment.count);
    let lot = FixedState::default().hash_one((moment.time_ns, last.count));
    if lot % last.count.max(1) < moment.count {
        last.time_ns = moment.time_ns;
    }
    false
}

pub(crate) fn thin(moments: &mut Vec<Moment>, run_length: u64) {
    moments.sort_by_key(|it| it.time_ns);
    for moment in std::mem::take(moments) {
        append(moments, moment, run_length);
    }
}

/// Multiplies the counts by `numerator / denominator`, and drops those that become zero.
pub(crate) fn rescale(moments: &mut Vec<Moment>, numerator: u64, denominator: u64) {
    // Starting each row at the same phase would favour the same part of each.
    let phase = FixedState::default().hash_one(moments.first().map(|it| it.time_ns));
    let mut scaling = Scaling::new(numerator, denominator);
    scaling.remainder = u128::from(phase) % scaling.denominator;
    moments.retain_mut(|moment| {
        moment.count = scaling.next(moment.count);
        moment.count > 0
    });
}

/// Scales one count after another, and carries what rounding leaves, so that their sum is right.
pub(crate) struct Scaling {
    numerator: u128,
    denominator: u128,
    remainder: u128,
}

impl Scaling {
    pub fn new(numerator: u64, denominator: u64) -> Self {
        Self {
            numerator: numerator.into(),
            denominator: denominator.max(1).into(),
            remainder: (denominator / 2).into(),
        }
    }

    pub fn next(&mut self, count: u64) -> u64 {
        let exact = self.remainder + u128::from(count) * self.numerator;
        self.remainder = exact % self.denominator;
        (exact / self.denominator) as u64
    }
}
