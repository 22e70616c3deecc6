//! When, within a batch, code may have been replaced.
//!
//! A new module becomes visible only through a commit, which moves the VM's code index on by one.
//! Every sample carries that index and the number of modules, so the samples date the commits.

use beamprof_unwind::CodeVersion;

use super::CODE_INDICES;

/// The index wraps after three commits, which with their purges take longer than this.
const TOO_SHORT_TO_WRAP: u64 = 500_000;

/// Times are in nanoseconds.
#[derive(Default)]
pub struct Commits {
    pub now: u64,
    pub version: CodeVersion,
    /// Commits in this batch that did more than add a module.
    pub replacing: u32,
    /// A sample from before this time can have been followed by such a commit.
    doubtful_until: u64,
    /// The time of the last batch before this one that had such a commit.
    pub last_replacing_batch: u64,
    pub last_seen: Option<u64>,
}

impl Commits {
    /// `samples` are times and versions, in order.
    pub fn advance(
        &mut self,
        samples: impl Iterator<Item = (u64, CodeVersion)>,
        now: u64,
        version: CodeVersion,
    ) {
        let is_first = self.version == CodeVersion::default();
        if std::mem::take(&mut self.replacing) > 0 {
            self.last_replacing_batch = self.now;
        }
        // A sample can be taken after a batch was drained, and before its modules were read.
        let previous = self.now;
        for (time, next) in samples
            .filter(|&(time, it)| time > previous && it != CodeVersion::default())
            .chain([(now, version)])
        {
            if next != self.version && !is_first {
                self.last_seen = Some(now);
                if !only_added(self.version, next) {
                    self.replacing += 1;
                    self.doubtful_until = time;
                }
            }
            (self.now, self.version) = (time, next);
        }
    }

    /// Whether the modules are certainly as they were when the sample was taken.
    pub fn none_since(&self, time: u64, version: CodeVersion) -> bool {
        version == self.version
            && self
                .now
                .checked_sub(time)
                .is_some_and(|age| age < TOO_SHORT_TO_WRAP)
    }

    /// The same, for a moment after the batch's time.
    pub fn none_until(&self, time: u64, version: CodeVersion) -> bool {
        version == self.version && time.saturating_sub(self.now) < TOO_SHORT_TO_WRAP
    }

    /// Whether `version` shows that a module was replaced after the batch's time.
    pub fn is_outdated_by(&self, version: CodeVersion) -> bool {
        version != CodeVersion::default() && !only_added(self.version, version)
    }

    pub fn replaced_since(&self, time: u64) -> bool {
        time < self.doubtful_until
    }
}

/// Purged modules leave the list at the next commit, which then does not lengthen it.
fn only_added(before: CodeVersion, after: CodeVersion) -> bool {
    let commits =
        (after.index % CODE_INDICES + CODE_INDICES - before.index % CODE_INDICES) % CODE_INDICES;
    after
        .modules
        .checked_sub(before.modules)
        .is_some_and(|added| added >= commits)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    fn after(samples: &[(u64, u32, u32)], now: (u64, u32, u32)) -> Commits {
        let observed = |&(time, index, modules): &(u64, u32, u32)| {
            (time * MILLISECOND, CodeVersion { index, modules })
        };
        let mut commits = Commits::default();
        commits.advance(
            [].into_iter(),
            0,
            CodeVersion {
                index: 0,
                modules: 100,
            },
        );
        commits.advance(
            samples.iter().map(observed),
            observed(&now).0,
            observed(&now).1,
        );
        commits
    }

    #[test]
    fn loading_new_modules_casts_no_doubt() {
        let commits = after(&[(1, 0, 100), (2, 2, 102)], (9, 0, 103));
        assert!(!commits.replaced_since(MILLISECOND));
    }

    #[test]
    fn a_replacement_casts_doubt_on_the_samples_before_it() {
        let commits = after(&[(1, 0, 100), (2, 0, 100), (3, 1, 100)], (9, 1, 100));
        assert!(commits.replaced_since(2 * MILLISECOND));
        assert!(!commits.replaced_since(3 * MILLISECOND));
        // The index may have come round since.
        assert!(!commits.none_since(3 * MILLISECOND, commits.version));
        assert!(commits.none_since(9 * MILLISECOND - 1000, commits.version));
    }
}
