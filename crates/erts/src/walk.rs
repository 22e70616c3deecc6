//! Bounds on the walks of a VM's linked structures, which can be changing or damaged.

use std::time::{Duration, Instant};

use beamprof_process::Pages;

/// The longest list, and the largest tree, that is followed.
pub const MAX_STEPS: u64 = 100_000_000;
/// Their pages stay in the CPU's cache.
const ADDRESSES_PER_FETCH: usize = 256;

/// Why a figure is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// This VM does not lay it out in a way that we know.
    FailedCheck,
    /// It changed while it was read, or is damaged.
    Changing,
    /// The walk reached its cap.
    TooLong,
}

pub trait OrGap<T> {
    fn or_changing(self) -> Result<T, Gap>;
}

impl<T> OrGap<T> for Option<T> {
    fn or_changing(self) -> Result<T, Gap> {
        self.ok_or(Gap::Changing)
    }
}

pub fn require(holds: bool) -> Result<(), Gap> {
    holds.then_some(()).or_changing()
}

/// Reads again for as long as it fails because of a change.
pub fn retry<T>(attempts: usize, mut read: impl FnMut() -> Result<T, Gap>) -> Result<T, Gap> {
    let mut results = (0..attempts).map(|_| read());
    (results.find(|it| !matches!(it, Err(Gap::Changing)))).unwrap_or(Err(Gap::Changing))
}

/// As [`retry`], for a structure that is seldom at rest for as long as a reading takes.
pub fn retry_for<T>(
    patience: Duration,
    mut read: impl FnMut() -> Result<T, Gap>,
) -> Result<T, Gap> {
    let deadline = Instant::now() + patience;
    loop {
        match read() {
            Err(Gap::Changing) if Instant::now() < deadline => {}
            result => return result,
        }
    }
}

/// Ends the walk of a list that is too long, or that leads in a circle.
#[derive(Default)]
pub struct CircleGuard {
    steps: u64,
    landmark: u64,
}

impl CircleGuard {
    pub fn step(&mut self, address: u64) -> Result<(), Gap> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(Gap::TooLong);
        }
        require(address != self.landmark)?;
        if self.steps.is_power_of_two() {
            self.landmark = address;
        }
        Ok(())
    }
}

/// Visits scattered structures of so many bytes, with one system call for many of them.
pub fn visit_sorted(pages: &Pages, addresses: &[u64], bytes: u64, mut visit: impl FnMut(u64)) {
    for some in addresses.chunks(ADDRESSES_PER_FETCH) {
        // A few are cheaper from the pages that are at hand.
        if some.len() > 8 {
            pages.forget();
            (some.iter()).for_each(|&it| pages.want(it..it.saturating_add(bytes)));
            pages.fetch();
        }
        some.iter().copied().for_each(&mut visit);
    }
}

#[test]
fn a_circle_is_left_within_a_few_rounds() {
    let mut guard = CircleGuard::default();
    let walk = (1..=100).chain((101..=110).cycle());
    assert!((110..400).contains(&walk.take_while(|&it| guard.step(it).is_ok()).count()));
}

#[test]
fn a_walk_that_reaches_the_cap_says_so_and_is_not_tried_again() {
    let mut attempts = 0;
    let result = retry(5, || {
        attempts += 1;
        let mut guard = CircleGuard {
            steps: MAX_STEPS - 3,
            landmark: 0,
        };
        (1..10).try_for_each(|it| guard.step(it))
    });
    assert_eq!((result, attempts), (Err(Gap::TooLong), 1));
}
