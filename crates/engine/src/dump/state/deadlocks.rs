//! Deadlocks without a dump of all processes. A server in one waits although it has a message, the
//! call of the member before it. The sweep meets those, and their waits are followed from there.

use beamprof_erts::census::{Glance, Reading, Status};
use foldhash::{HashMap, HashSet};

use super::StateReader;
use super::closeup::Closeup;
use crate::inspect::waits::{deadlocks, inspect_pids};

const MAX_SUSPECTS: usize = 1024;
const SUSPECTS_AT_ONCE: usize = 64;
/// The processes that one search reads.
const MAX_FOLLOWED: usize = 1024;
const MAX_CYCLES: usize = 8;
const KEPT_MEMBERS: usize = 8;

#[derive(Default)]
pub(super) struct Deadlocks {
    /// Addresses.
    suspects: HashSet<u64>,
    /// By the pid terms of the members.
    known: HashMap<Vec<u64>, Vec<Closeup>>,
}

impl Deadlocks {
    pub fn consider(&mut self, process: &Glance) {
        if is_suspect(process) && self.suspects.len() < MAX_SUSPECTS {
            self.suspects.insert(process.address);
        }
    }
}

fn is_suspect(process: &Glance) -> bool {
    process.status == Status::Waiting && process.mailbox.is_some_and(|it| it > 0)
}

impl StateReader {
    /// Those that were found before and still hold, and new ones. Each member waits for the next.
    pub fn deadlocks(&mut self) -> Option<Vec<Vec<Closeup>>> {
        let suspects = self.deadlocks.suspects.extract_if(|_| true);
        let suspects = suspects.take(SUSPECTS_AT_ONCE).collect();
        let mut known = std::mem::take(&mut self.deadlocks.known);
        let suspects = self.glance(suspects).into_iter().filter(is_suspect);
        let starts = (suspects.map(|it| it.id)).chain(known.keys().flatten().copied());
        let mut cycles = self.cycles_from(starts.collect());

        let ids = |cycle: &[Reading]| Vec::from_iter(cycle.iter().map(|it| it.id));
        cycles.sort_by_key(|it| !known.contains_key(&ids(it)));
        for cycle in cycles.iter().take(MAX_CYCLES) {
            let members = (known.remove(&ids(cycle))).or_else(|| self.members(cycle));
            (self.deadlocks.known).extend(members.map(|it| (ids(cycle), it)));
        }
        self.unless_gone(self.deadlocks.known.values().cloned().collect())
    }

    fn cycles_from(&mut self, mut next: Vec<u64>) -> Vec<Vec<Reading>> {
        let (vm, mut census) = (&mut self.dumper.vm, self.census);
        census.reads_waits = true;
        let (mut seen, mut readings) = (HashSet::default(), Vec::new());
        loop {
            next.retain(|&it| seen.len() < MAX_FOLLOWED && seen.insert(it));
            if next.is_empty() {
                break;
            }
            let found = inspect_pids(vm, census, &next).into_iter();
            let start = readings.len();
            readings.extend(found.map(|it| it.reading).filter(|it| it.wait.is_some()));
            let waits = readings[start..].iter().filter_map(|it| it.wait.as_ref());
            next = waits.filter_map(|it| it.process()).collect();
        }
        readings.sort_by_key(|it| vm.resolver.layout().pid_number(it.id));
        deadlocks(vm, census, &readings)
    }

    fn members(&mut self, cycle: &[Reading]) -> Option<Vec<Closeup>> {
        let members = cycle.iter().zip(0..).take(KEPT_MEMBERS);
        let members = members.map(|(member, place)| {
            let mut closeup = self.closeup(member.address, member.id, false)?;
            let wait = member.wait.as_ref()?;
            let awaited = self.layout().pid_text(wait.process()?);
            closeup.labels = (closeup.labels.with("beam.process.waiting_for", awaited))
                .with_number("beamprof.place", place)
                .with_number("beamprof.members", cycle.len() as i64)
                .with_number("beamprof.has_timeout", wait.has_timeout == Some(true));
            Some(closeup)
        });
        members.collect()
    }
}
