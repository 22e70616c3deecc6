//! What is inside the holders. All that reads the application's atoms is here, and only if asked.

use std::cmp::Reverse;
use std::time::Duration;

use beamprof_erts::census::{Amount, MAX_HEAP_BYTES, MAX_NAMES, Reading};
use beamprof_erts::memory::{Gap, PersistentTerm};
use beamprof_process::Memory;
use foldhash::HashMap;

use super::report::{ROWS, Reporter};
use super::rows::{Part, ProcessRow};
use crate::dump::Dump;

/// Without `--process`, a peek looks into the heaps from this size on.
const LARGE_HEAP_BYTES: u64 = 10_000_000;
const NEWEST_ATOMS: u32 = 1000;
const ATTEMPTS: usize = 30;
/// A GC that is under way needs a moment.
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(30);

fn largest(parts: impl IntoIterator<Item = (String, Amount)>) -> Vec<Part> {
    let parts = parts
        .into_iter()
        .filter(|it| it.1.count > 0)
        .map(|(name, it)| Part {
            name,
            count: Some(it.count),
            bytes: Some(it.bytes).filter(|&it| it > 0),
        });
    let mut parts: Vec<_> = parts.collect();
    parts.sort_by_cached_key(|it| (Reverse((it.bytes, it.count)), it.name.clone()));
    parts.truncate(ROWS);
    parts
}

/// The commonest.
pub fn message_tags(dump: &Dump, memory: &dyn Memory, process: &Reading) -> Result<Vec<Part>, Gap> {
    let tags = (dump.census).message_tags(memory, &dump.layout, (process.address, process.id))?;
    let amounts = (tags.into_iter()).map(|(tag, count)| (tag, Amount { count, bytes: 0 }));
    Ok(largest(amounts))
}

impl Reporter<'_> {
    fn patiently<T>(&self, read: impl Fn() -> Result<T, Gap>) -> Result<T, Gap> {
        let is_live = self.holdings.dump.memory.resident.is_some();
        for _ in (1..ATTEMPTS).filter(|_| is_live) {
            match read() {
                Err(Gap::Changing) => std::thread::sleep(BETWEEN_ATTEMPTS),
                result => return result,
            }
        }
        read()
    }

    pub(super) fn look_inside(
        &self,
        process: &Reading,
        row: &mut ProcessRow,
        is_asked_for: bool,
        warnings: &mut Vec<String>,
    ) {
        let (census, layout) = (&self.holdings.dump.census, self.holdings.layout());
        let which = (process.address, process.id);
        let mut warn = |what, gap| {
            let why = match gap {
                Gap::FailedCheck => "this VM failed its check".to_owned(),
                Gap::Changing => "it was changing, has ended or could not be read".to_owned(),
                Gap::TooLong => format!("it is larger than {} GB", MAX_HEAP_BYTES / 1_000_000_000),
            };
            warnings.push(format!("the {what} of {} is left out: {why}", row.pid));
        };

        if self.peeks && process.mailbox > Some(0) {
            match self.patiently(|| message_tags(&self.holdings.dump, self.memory, process)) {
                Ok(tags) => row.message_tags = Some(tags),
                Err(gap) => warn("content of the mailbox", gap),
            }
        }
        let heap_bytes = process
            .usage
            .own
            .map_or(0, |it| it.bytes - it.mailbox_bytes);
        if !(is_asked_for || self.peeks && heap_bytes >= LARGE_HEAP_BYTES) {
            return;
        }
        match self.patiently(|| census.heap_contents(self.memory, layout, which, self.peeks)) {
            Ok(contents) => {
                let rest = [
                    ("stack", contents.stack_bytes),
                    ("free", contents.free_bytes),
                    ("unread", contents.unread_bytes),
                ];
                let rest = rest
                    .into_iter()
                    .filter(|it| it.1 > 0)
                    .map(|(name, bytes)| Part {
                        name: name.into(),
                        count: None,
                        bytes: Some(bytes),
                    });
                row.contents = Some(largest(contents.kinds).into_iter().chain(rest).collect());
                if contents.unread_bytes > 0 {
                    warn("young part of the heap", Gap::Changing);
                }
                if contents.names.len() >= MAX_NAMES {
                    warnings.push(format!(
                        "only the first {MAX_NAMES} names in the heap of {} are counted",
                        row.pid
                    ));
                }
                row.records = self.peeks.then(|| largest(contents.names));
            }
            Err(gap) => warn("content of the heap", gap),
        }
    }

    pub(super) fn term_keys(&self, terms: &[PersistentTerm]) -> Vec<Part> {
        let mut keys = HashMap::<_, Amount>::default();
        for term in terms {
            let binaries = term.binaries.iter().map(|it| it.bytes);
            let bytes = binaries.fold(term.bytes, u64::saturating_add);
            let key = term.key_text(self.memory, self.holdings.layout());
            *keys.entry(key).or_default() += Amount { count: 1, bytes };
        }
        largest(keys)
    }

    /// After several readings, only those that were made since the first.
    pub(super) fn newest_atoms(&self) -> Option<Vec<String>> {
        let atoms = self.holdings.dump.memory.atoms.filter(|_| self.peeks)?;
        let growth = self.history.growth_by(|it| it.atom_count.map(u64::from));
        let count = growth.map_or(NEWEST_ATOMS, |it| {
            it.amount.clamp(0, NEWEST_ATOMS.into()) as u32
        });
        Some(atoms.newest(self.memory, self.holdings.layout(), count))
    }
}
