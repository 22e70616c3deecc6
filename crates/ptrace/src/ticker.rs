//! When to sample.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The golden ratio's fraction of 2^32. Its multiples spread evenly and never repeat.
const GOLDEN_FRACTION: u32 = 0x9e37_79b9;

/// The clock of the samples' times, in nanoseconds.
pub fn sample_clock() -> u64 {
    nanoseconds(ClockId::Monotonic)
}

/// In nanoseconds.
pub fn thread_cpu_time() -> u64 {
    nanoseconds(ClockId::ThreadCPUTime)
}

fn nanoseconds(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Ticks once in each period, each time at another point of it, so that no loop or timer of the
/// target can fall into step with it.
pub struct Ticker {
    start: u64,
    period: u64,
    /// The periods that have had their tick.
    done: u64,
    /// The period of the next tick.
    next: u64,
}

impl Ticker {
    /// `period` is in nanoseconds. The first tick is due at once.
    pub fn new(period: u64) -> Self {
        Self {
            start: sample_clock(),
            period,
            done: 0,
            next: 0,
        }
    }

    pub fn time_to_next(&self) -> Duration {
        let fraction = (self.next as u32).wrapping_mul(GOLDEN_FRACTION);
        let within = (u128::from(self.period) * u128::from(fraction)) >> 32;
        let due = self.start + self.next * self.period + within as u64;
        Duration::from_nanos(due.saturating_sub(sample_clock()))
    }

    /// Takes a tick that is due. Gives the periods that it stands for: those that had none too.
    pub fn tick(&mut self) -> u64 {
        self.next = (sample_clock() - self.start) / self.period + 1;
        self.next - std::mem::replace(&mut self.done, self.next)
    }

    pub fn skip(&mut self, periods: u64) {
        self.next += periods;
    }
}
