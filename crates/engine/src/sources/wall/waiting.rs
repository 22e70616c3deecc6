//! Whom the processes of one tick wait for, as labels.

use std::time::{Duration, Instant};

use beamprof_erts::census::{Census, Party};
use beamprof_process::Pages;
use beamprof_profile::labels::{Text, WAITING_FOR, WAITING_FOR_NAME};
use foldhash::{HashMap, HashSet};

use super::watch::Sample;
use crate::Target;
use crate::inspect::executable::Executable;
use crate::inspect::filter::outermost_function;
use crate::inspect::parties::{Outlets, party_text, short_name};
use crate::inspect::waits::inspect_pids;
use crate::vm::Vm;

/// Names change seldom, and so do the lists of nodes.
const KEPT_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Waiting {
    /// Looked for when a port or a suspended sender first needs them.
    outlets: Option<Outlets>,
    /// Whether they are too old for a sender that they do not explain.
    are_outlets_old: bool,
    names: HashMap<Party, Text>,
    since: Option<Instant>,
}

impl Waiting {
    pub fn label(&mut self, vm: &mut Vm, census: Census, samples: &mut [Sample]) {
        if self.since.is_none_or(|it| it.elapsed() > KEPT_FOR) {
            (self.since, self.are_outlets_old) = (Some(Instant::now()), true);
            self.names.clear();
        }
        let has_port = |it: &Sample| matches!(it.awaited, Some(Party::Port(_)));
        if self.outlets.is_none() && samples.iter().any(has_port) {
            self.find_outlets(vm);
        }
        if !self.explain_senders(vm, samples) && self.are_outlets_old {
            self.find_outlets(vm);
            self.explain_senders(vm, samples);
        }
        self.learn_names(vm, census, samples);

        let ports = self.outlets.as_ref().and_then(|it| it.ports.ok());
        for sample in samples {
            let Some(party) = &sample.awaited else {
                continue;
            };
            sample.labels = std::mem::take(&mut sample.labels)
                .with_optional(WAITING_FOR, party_text(party, vm.resolver.layout(), ports))
                .with_optional(WAITING_FOR_NAME, self.names.get(party).cloned());
        }
    }

    fn find_outlets(&mut self, vm: &Vm) {
        let opened = Target::open(vm.process.pid()).and_then(Executable::of);
        self.outlets = opened.ok().map(|(_, executable)| {
            executable.with_image(&vm.process, |it| Outlets::find(it, vm.resolver.layout()))
        });
        self.are_outlets_old = false;
    }

    /// False if a suspended process is left that no port or node has.
    fn explain_senders(&self, vm: &Vm, samples: &mut [Sample]) -> bool {
        let is_open = |it: &Sample| it.suspended.is_some() && it.awaited.is_none();
        if let Some(outlets) = self
            .outlets
            .as_ref()
            .filter(|_| samples.iter().any(is_open))
        {
            let nodes = outlets.nodes(&vm.process, vm.resolver.layout());
            let senders = outlets.senders(&vm.process, &nodes.unwrap_or_default());
            for sample in samples.iter_mut().filter(|it| is_open(it)) {
                let wait = sample.suspended.and_then(|it| senders.get(&it));
                sample.awaited = wait.map(|it| it.party.clone());
            }
        }
        !samples.iter().any(is_open)
    }

    fn learn_names(&mut self, vm: &mut Vm, census: Census, samples: &[Sample]) {
        let parties = samples.iter().filter_map(|it| it.awaited.as_ref());
        let new: HashSet<_> = parties.filter(|it| !self.names.contains_key(*it)).collect();
        let ports = self.outlets.as_ref().and_then(|it| it.ports.ok());
        let (pages, mut pids) = (Pages::new(&vm.process), Vec::new());
        for party in new {
            match *party {
                Party::Process(id) => pids.push(id),
                Party::Port(id) => {
                    let name = ports.and_then(|it| it.name(&pages, id));
                    self.names.extend(name.map(|it| (party.clone(), it.into())));
                }
                Party::Node(_) | Party::Socket => {}
            }
        }
        for process in inspect_pids(vm, census, &pids) {
            let outermost = process.stack.as_deref().and_then(outermost_function);
            let name = short_name(&process.reading, outermost);
            (self.names).extend(name.map(|it| (Party::Process(process.reading.id), it)));
        }
    }
}
