//! What a VM's processes wait for: each other, ports and nodes.

use std::cmp::Reverse;

use beamprof_erts::census::{Party, Reading, Status};
use beamprof_erts::memory::{Node, PortTable};
use beamprof_process::{AddressSpace, Pages};
use beamprof_profile::labels::Text;
use foldhash::HashMap;

use super::lasting::{Lasting, Watch};
use super::vm_memory::known;
use super::{Dump, Dumper};
use crate::inspect::parties::{Outlets, party_text, short_name};
use crate::inspect::waits::WaitGraph;

/// Of the ends of chains, and of the ports and nodes with senders, so many are kept.
const MOST_AWAITED: usize = 20;
const EXAMPLES: usize = 32;
/// Past this many, the ports that are waited for have no names.
const MAX_NAMED_PORTS: usize = 10_000;

/// A process that others wait for, and that waits for no other process.
pub struct ChainEnd {
    pub process: Reading,
    /// Of all on the way to it, the one with the most requests in its mailbox.
    pub crowded: Reading,
    /// The number of processes that wait for that one directly, and the first few.
    pub callers: (u32, Vec<Reading>),
}

/// A port that does not take output, or a node, with the first few that wait for it.
pub struct Outlet {
    pub party: Party,
    /// Those that wait for it directly.
    pub count: usize,
    pub examples: Vec<Reading>,
}

#[derive(Default)]
pub struct Waits {
    /// Those with the most processes behind them first.
    pub ends: Vec<ChainEnd>,
    pub outlets: Vec<Outlet>,
    pub nodes: Option<Vec<Node>>,
    pub lasting: Lasting,
    /// By pid term. `None` if waits could not be read.
    behind: Option<HashMap<u64, u32>>,
    names: HashMap<Party, Text>,
    pub(super) ports: Option<PortTable>,
}

impl Dump {
    pub fn party_text(&self, party: &Party) -> Option<String> {
        party_text(party, &self.layout, self.waits.ports)
    }

    pub fn party_name(&self, party: &Party) -> Option<&str> {
        self.waits.names.get(party).map(Text::as_str)
    }

    /// The processes that wait for this one, directly or through others, but not in its cycle.
    pub fn waiters(&self, process: &Reading) -> Option<u32> {
        Some(*self.waits.behind.as_ref()?.get(&process.id).unwrap_or(&0))
    }

    pub fn knows_waits(&self) -> bool {
        self.waits.behind.is_some()
    }
}

impl<P: AddressSpace> Dumper<P> {
    /// `can_change` is false for a core and for a stopped VM.
    pub(super) fn add_waits(&mut self, dump: &mut Dump, can_change: bool) {
        let outlets = self.with_image(|image| Outlets::find(image, &dump.layout));
        let nodes = outlets.nodes(&self.vm.process, &dump.layout);
        let warnings = &mut self.shared.warnings;
        let nodes = known(nodes, "the connections to other nodes", warnings);
        let ports = known(outlets.ports, "the ports", warnings);
        let is_suspended = |it: &Reading| it.status == Status::Suspended;
        if dump.processes.iter().any(is_suspended) {
            let mut senders = outlets.senders(&self.vm.process, nodes.as_deref().unwrap_or(&[]));
            for process in dump.processes.iter_mut().filter(|it| is_suspended(it)) {
                process.wait = senders.remove(&process.id);
            }
        }

        let graph = WaitGraph::of(&dump.processes);
        let awaited = (dump.processes.iter().zip(&graph.behind)).filter(|it| *it.1 > 0);
        dump.waits = Waits {
            ends: chain_ends(dump, &graph),
            outlets: busy_outlets(&dump.processes),
            nodes,
            lasting: Lasting::default(),
            behind: (dump.census.knows_waits())
                .then(|| awaited.map(|(it, &behind)| (it.id, behind)).collect()),
            names: self.party_names(dump, &graph, ports),
            ports,
        };
        let watch = Watch::new(&self.vm, dump, &graph, &mut self.shared.warnings);
        dump.waits.lasting = watch.run(&mut self.vm, dump, &outlets, can_change);
    }

    fn party_names(
        &self,
        dump: &Dump,
        graph: &WaitGraph,
        ports: Option<PortTable>,
    ) -> HashMap<Party, Text> {
        let awaited = (dump.processes.iter().zip(&graph.callers)).filter(|it| *it.1 > 0);
        let named = awaited.filter_map(|(it, _)| {
            Some((
                Party::Process(it.id),
                short_name(it, dump.outermost_function(it))?,
            ))
        });
        let mut names: HashMap<_, _> = named.collect();
        let (most, pages) = (names.len() + MAX_NAMED_PORTS, Pages::new(&self.vm.process));
        for wait in dump.processes.iter().filter_map(|it| it.wait.as_ref()) {
            if let Party::Port(id) = wait.party
                && names.len() < most
                && !names.contains_key(&wait.party)
                && let Some(name) = ports.and_then(|it| it.name(&pages, id))
            {
                names.insert(wait.party.clone(), name.into());
            }
        }
        names
    }
}

fn chain_ends(dump: &Dump, graph: &WaitGraph) -> Vec<ChainEnd> {
    let processes = &dump.processes;
    let queued = |index: u32| {
        let mailbox = processes[index as usize].mailbox.unwrap_or(0);
        mailbox.min(graph.callers[index as usize].into())
    };
    // For each process, the most crowded one of those behind it.
    let (mut crowded, mut ends) = (HashMap::<u32, u32>::default(), Vec::new());
    for &index in (graph.chained.iter()).filter(|&&it| graph.callers[it as usize] > 0) {
        let worst = crowded
            .remove(&index)
            .filter(|&it| queued(it) > queued(index));
        let worst = worst.unwrap_or(index);
        match graph.next[index as usize] {
            Some(next) => {
                let known = crowded.entry(next).or_insert(worst);
                *known = std::cmp::max_by_key(*known, worst, |&it| queued(it));
            }
            None => ends.push((index, worst)),
        }
    }
    ends.sort_unstable_by_key(|it| (Reverse((queued(it.1), graph.behind[it.0 as usize])), it.0));
    ends.truncate(MOST_AWAITED);
    ends.sort_by_key(|it| Reverse(graph.behind[it.0 as usize]));
    let end = |(index, worst): (u32, u32)| {
        let callers = (processes.iter().zip(&graph.next)).filter(|it| *it.1 == Some(worst));
        let count = graph.callers[worst as usize];
        let callers = callers.take(EXAMPLES.min(count as usize));
        ChainEnd {
            process: processes[index as usize].clone(),
            crowded: processes[worst as usize].clone(),
            callers: (count, callers.map(|it| it.0.clone()).collect()),
        }
    };
    ends.into_iter().map(end).collect()
}

/// To wait for a socket's input is the usual state of its reader, and is left out.
fn busy_outlets(processes: &[Reading]) -> Vec<Outlet> {
    let (mut outlets, mut places) = (Vec::new(), HashMap::default());
    for process in processes {
        let wait = process.wait.as_ref();
        let Some(wait) = wait.filter(|it| it.is_sending || matches!(it.party, Party::Node(_)))
        else {
            continue;
        };
        let place = *places.entry(&wait.party).or_insert_with(|| {
            outlets.push(Outlet {
                party: wait.party.clone(),
                count: 0,
                examples: Vec::new(),
            });
            outlets.len() - 1
        });
        let outlet = &mut outlets[place];
        outlet.count += 1;
        (outlet.examples).extend((outlet.count <= EXAMPLES).then(|| process.clone()));
    }
    outlets.sort_by_key(|it| Reverse(it.count));
    outlets.truncate(MOST_AWAITED);
    outlets
}
