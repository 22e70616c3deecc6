//! Keeps the cost of a wall-clock profile within its share of a CPU.

use std::time::Duration;

use beamprof_ptrace::Ticker;

/// A tick may take one part in this many of the time until the next.
const TIME_PER_COST: u64 = 10;
/// The CPU time that can be saved up for a costly tick.
const MAX_SAVINGS: i64 = 30_000_000;
/// A tick that comes late stands for those that it missed, up to this time. The rest is lost.
const MAX_CATCH_UP: u64 = 1_000_000_000;

/// Times are in nanoseconds.
pub struct Pace {
    wanted_period: u64,
    pub period: u64,
    ticker: Ticker,
    savings: i64,
    /// The periods that the next tick is put off by.
    put_off: u64,
    /// Since the last reset: all periods, and those that were put off.
    counts: (u64, u64),
}

impl Pace {
    /// `cost` is that of a tick.
    pub fn new(wanted_period: u64, cost: u64) -> Self {
        let period = wanted_period.max(cost * TIME_PER_COST);
        Self {
            wanted_period,
            period,
            ticker: Ticker::new(period),
            savings: MAX_SAVINGS,
            put_off: 0,
            counts: (0, 0),
        }
    }

    pub fn time_to_next(&self) -> Duration {
        self.ticker.time_to_next()
    }

    /// Gives the periods that this tick stands for, and those that are lost.
    pub fn count_periods(&mut self) -> (u64, u64) {
        let periods = self.ticker.tick();
        self.counts = (self.counts.0 + periods, self.counts.1 + self.put_off);
        let earned = (periods * self.period / TIME_PER_COST) as i64;
        self.savings = (self.savings + earned).min(MAX_SAVINGS);
        let counted = periods.min(1 + self.put_off + MAX_CATCH_UP / self.period);
        (counted, periods - counted)
    }

    pub fn end_tick(&mut self, cost: u64) {
        self.savings -= cost as i64;
        self.put_off = self.savings.min(0).unsigned_abs() * TIME_PER_COST / self.period;
        self.ticker.skip(self.put_off);
    }

    /// Says so if the rate was lowered by more than a twentieth.
    pub fn notice(&self, processes: usize) -> Option<String> {
        let (periods, put_off) = (self.counts.0.max(1) as f64, self.counts.1 as f64);
        let rate = 1e9 / self.period as f64 * (1.0 - put_off / periods);
        let wanted = 1e9 / self.wanted_period as f64;
        let digits = if rate < 10.0 { 2 } else { 0 };
        (rate < 0.95 * wanted).then(|| {
            format!(
                "the rate was lowered from {wanted:.0} to {rate:.digits$} Hz, to keep the cost \
                 within {}% of one CPU among {processes} processes",
                100 / TIME_PER_COST
            )
        })
    }

    pub fn reset(&mut self) {
        self.counts = (0, 0);
    }
}
