//! Who holds each binary, and which processes are of one kind.

use std::sync::Arc;

use beamprof_erts::census::Reading;
use beamprof_erts::memory::{Binary, Gap, PersistentTerm};
use beamprof_profile::labels::INITIAL_CALL;
use beamprof_profile::{Labels, process_name};
use foldhash::HashMap;

use crate::dump::Dump;

/// The binaries of one holder, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub all: u64,
    /// Of those, the ones that others hold too.
    pub shared: u64,
    /// With each shared one divided among its holders, so that parts can be added up.
    pub part: u64,
}

impl Share {
    fn add(&mut self, bytes: u64, holders: usize) {
        self.all = self.all.saturating_add(bytes);
        self.shared = self
            .shared
            .saturating_add(if holders > 1 { bytes } else { 0 });
        self.part = self.part.saturating_add(bytes / holders as u64);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    /// An index into the dump's processes.
    Process(u32),
    Table(u32),
    PersistentTerms,
}

pub struct Holders {
    /// In the order of the dump's.
    pub processes: Vec<Share>,
    /// `None` for one whose rows could not be read.
    pub tables: Vec<Option<Share>>,
    pub terms: Share,
    /// Each binary counts once.
    pub all: Share,
    pub binary_count: u64,
    /// For each process, an index into `kind_names`.
    pub kinds: Vec<u32>,
    pub kind_names: Vec<Arc<str>>,
    /// Sorted, so the holders of one binary are together.
    references: Vec<(Binary, Holder)>,
}

impl Holders {
    pub fn new(dump: &Dump, tables: &[Result<Vec<Binary>, Gap>], terms: &[PersistentTerm]) -> Self {
        let mut references = Vec::new();
        let mut add = |binaries: &[Binary], holder| {
            references.extend(binaries.iter().map(|&it| (it, holder)))
        };
        for (process, index) in dump.processes.iter().zip(0..) {
            let each = process
                .usage
                .binaries
                .as_ref()
                .ok()
                .and_then(|it| it.each.as_deref());
            add(each.unwrap_or_default(), Holder::Process(index));
        }
        for (binaries, index) in tables.iter().zip(0..) {
            add(
                binaries.as_deref().unwrap_or_default(),
                Holder::Table(index),
            );
        }
        (terms.iter()).for_each(|it| add(&it.binaries, Holder::PersistentTerms));
        references.sort_unstable();
        references.dedup();

        let (kinds, kind_names) = kinds(dump);
        let mut holders = Self {
            processes: vec![Share::default(); dump.processes.len()],
            tables: tables
                .iter()
                .map(|it| it.is_ok().then(Share::default))
                .collect(),
            terms: Share::default(),
            all: Share::default(),
            binary_count: 0,
            kinds,
            kind_names,
            references: Vec::new(),
        };
        for group in references.chunk_by(|first, second| first.0 == second.0) {
            let bytes = group[0].0.bytes;
            holders.all.add(bytes, group.len());
            holders.binary_count += 1;
            for (_, holder) in group {
                let share = match *holder {
                    Holder::Process(index) => Some(&mut holders.processes[index as usize]),
                    Holder::Table(index) => holders.tables[index as usize].as_mut(),
                    Holder::PersistentTerms => Some(&mut holders.terms),
                };
                share.into_iter().for_each(|it| it.add(bytes, group.len()));
            }
        }
        holders.references = references;
        holders
    }

    /// The binaries of each kind, without those of the processes at the indices `apart`.
    pub fn of_kinds(&self, apart: &[usize]) -> Vec<Share> {
        let mut shares = vec![Share::default(); self.kind_names.len()];
        let mut kinds = Vec::new();
        for group in self
            .references
            .chunk_by(|first, second| first.0 == second.0)
        {
            kinds.clear();
            kinds.extend(group.iter().filter_map(|it| match it.1 {
                Holder::Process(index) if !apart.contains(&(index as usize)) => {
                    Some(self.kinds[index as usize])
                }
                _ => None,
            }));
            kinds.sort_unstable();
            kinds.dedup();
            (kinds.iter()).for_each(|&it| shares[it as usize].add(group[0].0.bytes, group.len()));
        }
        shares
    }

    /// A process's own memory and its part of the binaries. `None` if neither is known.
    pub fn process_bytes(&self, process: &Reading, index: usize) -> Option<u64> {
        let own = process.usage.memory_bytes();
        let binaries = process
            .usage
            .binaries
            .is_ok()
            .then(|| self.processes[index].part);
        own.or(binaries)
            .map(|_| own.unwrap_or(0).saturating_add(binaries.unwrap_or(0)))
    }
}

/// A process's kind is what a profile would call it if it had no registered name.
fn kinds(dump: &Dump) -> (Vec<u32>, Vec<Arc<str>>) {
    let (mut names, mut by_name, mut known) = (Vec::new(), HashMap::default(), HashMap::default());
    let kinds = dump.processes.iter().map(|process| {
        let initial_call = process.names.as_ref().and_then(|it| it.text(INITIAL_CALL));
        let outermost = dump.outermost_function(process);
        *known.entry((initial_call, outermost)).or_insert_with(|| {
            let labels = Labels::default().with_optional(INITIAL_CALL, initial_call);
            let name: Arc<str> = process_name(&labels, outermost).as_str().into();
            *by_name.entry(name.clone()).or_insert_with(|| {
                names.push(name);
                names.len() as u32 - 1
            })
        })
    });
    (kinds.collect(), names)
}
