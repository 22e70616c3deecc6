//! The longest mailboxes and the largest processes. A sweep of all processes, which can be spread
//! over any number of calls, finds them. Following them then takes a read each.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use beamprof_erts::census::{Glance, Listing, ProcessTable};
use beamprof_process::Pages;
use beamprof_profile::Labels;
use foldhash::HashMap;

use super::{Figure, LEADERS, StateReader, now_ns};
use crate::inspect::BATCH;

#[derive(Clone, Copy)]
enum Measure {
    Mailbox,
    Memory,
}

impl Measure {
    const ALL: [Self; 2] = [Self::Mailbox, Self::Memory];

    fn name(self) -> &'static str {
        match self {
            Self::Mailbox => "process.mailbox",
            Self::Memory => "process.memory",
        }
    }

    /// Less is not worth a gauge, and is not remembered.
    fn least(self) -> u64 {
        match self {
            Self::Mailbox => 10,
            Self::Memory => 100_000,
        }
    }

    fn of(self, process: &Glance, all_binaries: u64) -> Option<u64> {
        match self {
            Self::Mailbox => process.mailbox,
            Self::Memory => {
                Some(process.heap_bytes? + process.binary_bytes.unwrap_or(0).min(all_binaries))
            }
        }
    }
}

#[derive(Default)]
struct Ranking {
    /// The largest that the sweep has met since the leaders were last read: a value and an address.
    nominees: Vec<(u64, u64)>,
    /// By pid term, with its address.
    leaders: HashMap<u64, (u64, Labels)>,
    /// What this sweep found, and the one before it, by pid term.
    values: [HashMap<u64, u64>; 2],
}

#[derive(Default)]
pub(super) struct Processes {
    listing: Option<Listing>,
    /// Sorted.
    addresses: Vec<u64>,
    swept: usize,
    /// When this sweep began, and the one before it.
    began_at: [Option<u64>; 2],
    rankings: [Ranking; 2],
}

impl StateReader {
    /// Goes on for about `time`, or to the end of the processes. The next call then starts anew.
    pub fn sweep(&mut self, time: Duration) {
        let deadline = Instant::now() + time;
        if self.processes.swept >= self.processes.addresses.len() {
            self.begin_sweep();
        }
        let (vm, processes) = (&self.dumper.vm, &mut self.processes);
        let pages = Pages::new(&vm.process);
        for addresses in processes.addresses[processes.swept..].chunks(BATCH) {
            processes.swept += addresses.len();
            for process in self.census.glance(&pages, vm.resolver.layout(), addresses) {
                for (measure, ranking) in Measure::ALL.into_iter().zip(&mut processes.rankings) {
                    let value = measure.of(&process, self.binary_bytes);
                    if let Some(value) = value.filter(|&it| it >= measure.least()) {
                        ranking.values[0].insert(process.id, value);
                        ranking.nominees.push((value, process.address));
                    }
                }
                self.deadlocks.consider(&process);
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        for ranking in &mut processes.rankings {
            ranking.nominees.sort_unstable_by_key(|it| Reverse(*it));
            ranking.nominees.truncate(LEADERS);
        }
    }

    /// Tells the sweep of the processes that have started. The table is large however few there are.
    pub fn list_processes(&mut self) {
        let (vm, processes) = (&mut self.dumper.vm, &mut self.processes);
        let table = ProcessTable::of(vm.resolver.layout());
        if (processes.listing.as_ref()).is_some_and(|it| table.is_still(&vm.process, it)) {
            return;
        }
        vm.resolver.find_dictionary_keys(&vm.process, false);
        let next = (processes.addresses.get(processes.swept)).map_or(u64::MAX, |it| *it);
        let mut listing = table.read(&vm.process);
        let entries = std::mem::take(&mut listing.entries);
        processes.addresses = entries.iter().map(|it| it.address).collect();
        processes.addresses.sort_unstable();
        processes.addresses.dedup();
        processes.swept = processes.addresses.partition_point(|&it| it < next);
        processes.listing = Some(listing);
    }

    fn begin_sweep(&mut self) {
        let processes = &mut self.processes;
        processes.swept = 0;
        processes.began_at = [Some(now_ns()), processes.began_at[0]];
        for ranking in &mut processes.rankings {
            ranking.values = [HashMap::default(), std::mem::take(&mut ranking.values[0])];
        }
    }

    /// One that is no longer among them gets a last reading, which is 0 if it has ended.
    pub fn leaders(&mut self) -> Option<Vec<Figure>> {
        let mut rankings = std::mem::take(&mut self.processes.rankings);
        let mut addresses = Vec::new();
        for ranking in &mut rankings {
            addresses.extend(ranking.nominees.drain(..).map(|it| it.1));
            addresses.extend(ranking.leaders.values().map(|it| it.0));
        }
        let processes = self.glance(addresses);
        let mut figures = Vec::new();
        for (measure, ranking) in Measure::ALL.into_iter().zip(&mut rankings) {
            figures.extend(self.rank(measure, ranking, &processes));
        }
        self.processes.rankings = rankings;
        self.unless_gone(figures)
    }

    pub(super) fn glance(&self, mut addresses: Vec<u64>) -> Vec<Glance> {
        addresses.sort_unstable();
        addresses.dedup();
        let pages = Pages::new(self.process());
        let batches = addresses.chunks(BATCH);
        (batches.flat_map(|it| self.census.glance(&pages, self.layout(), it))).collect()
    }

    fn rank(
        &mut self,
        measure: Measure,
        ranking: &mut Ranking,
        processes: &[Glance],
    ) -> Vec<Figure> {
        let mut former = std::mem::take(&mut ranking.leaders);
        let measured = (processes.iter()).map(|it| (measure.of(it, self.binary_bytes), it));
        let mut measured: Vec<_> = measured.collect();
        measured.sort_by_key(|it| Reverse(it.0));
        let figure = |labels, value, earlier| Figure {
            name: measure.name(),
            labels,
            value,
            earlier,
        };
        let mut figures = Vec::new();
        for (place, (value, process)) in measured.into_iter().enumerate() {
            let known = former.remove(&process.id).map(|it| it.1);
            let leads = value.map_or(known.is_some(), |it| {
                place < LEADERS && it >= measure.least()
            });
            let earlier = (self.processes.began_at[1].filter(|_| known.is_none()))
                .map(|time| (time, *ranking.values[1].get(&process.id).unwrap_or(&0)));
            let Some(labels) = known.or_else(|| leads.then(|| self.labels_of(process))?) else {
                continue;
            };
            figures.extend(value.map(|it| figure(labels.clone(), it, earlier)));
            if leads {
                (ranking.leaders).insert(process.id, (process.address, labels));
            }
        }
        figures.extend(former.into_values().map(|it| figure(it.1, 0, None)));
        figures
    }

    /// The pid terms of those that are being followed.
    pub(super) fn leader_ids(&self) -> impl Iterator<Item = u64> {
        (self.processes.rankings.iter()).flat_map(|it| it.leaders.keys().copied())
    }
}
