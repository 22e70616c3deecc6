//! How many samples of young processes are missing.
//!
//! The process table tells how many there are, but one can end before it is read. Those that run
//! are therefore caught on their schedulers, a moment later, where others may run by then. So the
//! two counts agree only over many ticks.

/// Young processes are given up on once none was chosen for so many ticks.
const PATIENCE: u32 = 200;

/// The young processes of one tick.
#[derive(Default)]
pub struct YoungCounts {
    pub listed: u64,
    pub read: u64,
    /// Those that were read or listed with names, and among them those that the filter keeps.
    pub named: u64,
    pub chosen: u64,
}

#[derive(Default)]
pub struct Shortfall {
    /// Listed, less read.
    owed: i64,
    named: u64,
    chosen: u64,
    ticks_left: u32,
}

impl Shortfall {
    /// Whether to pause schedulers for the young processes that they run.
    pub fn is_open(&self, tick: &YoungCounts) -> bool {
        self.is_of_interest(tick) && self.owed + tick.listed as i64 > tick.read as i64
    }

    fn is_of_interest(&self, tick: &YoungCounts) -> bool {
        self.ticks_left > 0 || tick.chosen > 0
    }

    /// The tick stands for so many periods.
    pub fn add(&mut self, tick: &YoungCounts, periods: u64) {
        if self.is_of_interest(tick) {
            self.owed += (tick.listed as i64 - tick.read as i64) * periods as i64;
            self.named += tick.named;
            self.chosen += tick.chosen;
        }
        self.ticks_left = match tick.chosen {
            0 => self.ticks_left.saturating_sub(1),
            _ => PATIENCE,
        };
    }

    /// The missing samples that would have been kept, to judge by those that have names.
    pub fn take(&mut self) -> u64 {
        let owed = u64::try_from(self.owed).unwrap_or(0);
        let missing = (owed * self.chosen).checked_div(self.named);
        (self.owed, self.named, self.chosen) = (self.owed.min(0), 0, 0);
        missing.unwrap_or(owed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tick(listed: u64, read: u64, chosen: u64) -> YoungCounts {
        YoungCounts {
            listed,
            read,
            named: read,
            chosen,
        }
    }

    #[test]
    fn a_later_catch_makes_up_for_a_miss() {
        let mut shortfall = Shortfall::default();
        shortfall.add(&tick(3, 1, 1), 1);
        assert!(shortfall.is_open(&tick(0, 0, 0)));
        shortfall.add(&tick(0, 2, 2), 1);
        assert!(!shortfall.is_open(&tick(0, 0, 0)));
        assert_eq!(shortfall.take(), 0);
    }

    #[test]
    fn only_the_chosen_share_is_lost() {
        let mut shortfall = Shortfall::default();
        shortfall.add(&tick(12, 4, 1), 5);
        assert_eq!([shortfall.take(), shortfall.take()], [10, 0]);
    }

    #[test]
    fn processes_that_nobody_chose_cause_no_pause() {
        let mut shortfall = Shortfall::default();
        shortfall.add(&tick(9, 1, 0), 1);
        assert!(!shortfall.is_open(&tick(9, 1, 0)));
        assert_eq!(shortfall.take(), 0);
    }
}
