//! Who waits for whom: the chains of waits, and the cycles among them.

use beamprof_erts::census::{Census, Reader, Reading, Status, Wanted, is_known_wait};
use beamprof_process::AddressSpace;
use foldhash::HashMap;

use super::{BATCH, InspectedProcess, processes_of};
use crate::unwinding::RawFrame;
use crate::vm::Vm;

/// A member that a message has just woken is looked at so often.
const SECOND_READINGS: usize = 3;

/// Each process waits for at most one other. All figures are indices into the readings.
pub struct WaitGraph {
    /// The number of processes that wait for each, directly or through others, but not in a cycle.
    pub behind: Vec<u32>,
    /// The number of those that wait for it directly.
    pub callers: Vec<u32>,
    pub next: Vec<Option<u32>>,
    /// Those outside cycles that wait or are waited for, each before the one that it waits for.
    pub chained: Vec<u32>,
    /// Each starts with its first reading, and goes on with the one that this waits for.
    pub cycles: Vec<Vec<u32>>,
}

impl WaitGraph {
    pub fn of(readings: &[Reading]) -> Self {
        let awaited = |it: &Reading| it.wait.as_ref()?.process();
        let mut places: HashMap<u64, Option<u32>> =
            (readings.iter().filter_map(awaited).map(|it| (it, None))).collect();
        for (reading, index) in readings.iter().zip(0..) {
            if let Some(place) = places.get_mut(&reading.id) {
                *place = Some(index);
            }
        }
        Self::of_edges(readings.iter().map(|it| places[&awaited(it)?]).collect())
    }

    fn of_edges(next: Vec<Option<u32>>) -> Self {
        let (mut behind, mut callers) = (vec![0; next.len()], vec![0u32; next.len()]);
        (next.iter().flatten()).for_each(|&it| callers[it as usize] += 1);
        // Taking off those that nobody waits for, again and again, leaves the cycles.
        let mut left = callers.clone();
        let is_first = |&it: &u32| callers[it as usize] == 0 && next[it as usize].is_some();
        let mut ready: Vec<u32> = (0..next.len() as u32).filter(is_first).collect();
        let mut chained = Vec::new();
        while let Some(index) = ready.pop() {
            chained.push(index);
            if let Some(awaited) = next[index as usize] {
                behind[awaited as usize] += behind[index as usize] + 1;
                left[awaited as usize] -= 1;
                ready.extend((left[awaited as usize] == 0).then_some(awaited));
            }
        }
        let mut cycles = Vec::new();
        for first in 0..next.len() as u32 {
            let members = std::iter::successors(Some(first), |&it| next[it as usize]);
            let members = members.take_while(|&it| std::mem::take(&mut left[it as usize]) > 0);
            cycles.extend(Some(members.collect::<Vec<_>>()).filter(|it| !it.is_empty()));
        }
        Self {
            behind,
            callers,
            next,
            chained,
            cycles,
        }
    }
}

/// The processes with these pid terms that still exist, with their stacks and mailboxes.
pub fn inspect_pids<P: AddressSpace>(
    vm: &mut Vm<P>,
    census: Census,
    pids: &[u64],
) -> Vec<InspectedProcess> {
    if pids.is_empty() {
        return Vec::new();
    }
    let wanted = Wanted {
        stack: true,
        mailbox: true,
        heap: false,
    };
    let layout = vm.resolver.layout();
    let address = |&id| layout.process_with(&vm.process, id);
    let mut addresses: Vec<u64> = pids.iter().filter_map(address).collect();
    addresses.sort_unstable();
    addresses.dedup();
    let mut reader = Reader::new(census, &vm.process);
    let batches = addresses.chunks(BATCH);
    (batches.flat_map(|it| processes_of(reader.read(&mut vm.resolver, it, wanted)))).collect()
}

pub fn is_in_known_wait(stack: &[RawFrame]) -> bool {
    matches!(stack.first(), Some(RawFrame::Erlang(it)) if is_known_wait(&it.function))
}

/// Whether a process is in the very wait that it was in. `None` if `later` does not tell.
pub fn still_waits(earlier: &Reading, later: Option<&InspectedProcess>) -> Option<bool> {
    let Some(later) = later.filter(|it| it.reading.status != Status::Exiting) else {
        return Some(false);
    };
    match (earlier.wait.as_ref()?, &later.reading.wait) {
        (earlier, Some(later)) => Some(earlier.is_same_as(later)),
        _ => (!is_in_known_wait(later.stack.as_ref()?)).then_some(false),
    }
}

/// The cycles of one sweep. Its readings are of different moments, so two servers that call each
/// other in turn can look like one. A member that is seen again, resting in the same call, cannot
/// have had its answer when the sweep ended.
pub struct Suspects(Vec<Vec<(Reading, bool)>>);

impl Suspects {
    pub fn new(graph: &WaitGraph, readings: &[Reading]) -> Self {
        let cycles = graph.cycles.iter().map(|cycle| {
            let members = cycle
                .iter()
                .map(|&it| (readings[it as usize].clone(), false));
            members.collect::<Vec<_>>()
        });
        let is_bound = |it: &Reading| it.wait.as_ref().is_some_and(|it| !it.has_alternatives);
        Self(
            cycles
                .filter(|it| it.iter().all(|it| is_bound(&it.0)))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Drops those of which a member has moved on.
    pub fn look_again<P: AddressSpace>(&mut self, vm: &mut Vm<P>, census: Census) {
        let pids: Vec<u64> = self.0.iter().flatten().map(|it| it.0.id).collect();
        let later = by_pid(inspect_pids(vm, census, &pids));
        self.0.retain_mut(|cycle| {
            cycle.iter_mut().all(|(member, was_seen_again)| {
                let verdict = still_waits(member, later.get(&member.id));
                *was_seen_again |= verdict == Some(true);
                verdict != Some(false)
            })
        });
    }

    pub fn confirmed(self) -> Vec<Vec<Reading>> {
        let cycles = self.0.into_iter().filter(|it| it.iter().all(|it| it.1));
        (cycles.map(|cycle| cycle.into_iter().map(|it| it.0).collect())).collect()
    }
}

pub fn by_pid(processes: Vec<InspectedProcess>) -> HashMap<u64, InspectedProcess> {
    (processes.into_iter().map(|it| (it.reading.id, it))).collect()
}

/// Each cycle among `readings` once, confirmed by a second reading. It pauses nothing.
pub fn deadlocks<P: AddressSpace>(
    vm: &mut Vm<P>,
    census: Census,
    readings: &[Reading],
) -> Vec<Vec<Reading>> {
    let mut suspects = Suspects::new(&WaitGraph::of(readings), readings);
    for _ in 0..SECOND_READINGS {
        suspects.look_again(vm, census);
    }
    suspects.confirmed()
}

#[test]
fn a_ring_is_one_cycle_with_its_callers_behind_it() {
    let edges = [2, 9, 4, 2, 5, 2, 3, 1, 8].map(|it| Some(it).filter(|&it| it < 9));
    let graph = WaitGraph::of_edges(edges.into());
    assert_eq!(graph.cycles, [vec![2, 4, 5], vec![8]]);
    assert_eq!(graph.behind, [0, 1, 3, 1, 0, 0, 0, 0, 0]);
    assert_eq!(graph.callers, [0, 1, 3, 1, 1, 1, 0, 0, 1]);
}
