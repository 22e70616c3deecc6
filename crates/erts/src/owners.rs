//! A process's application and its supervisor.
//!
//! A sample has only the pids of its group leader and its ancestors. Those live far longer than a
//! worker does, so they are read afterwards, once each.

use std::sync::Arc;

use beamprof_process::{Memory, WordReader};
use beamprof_profile::marks;
use beamprof_unwind::{Header, MAX_ANCESTORS, Unwinder, term};
use bytemuck::Zeroable;

use crate::recent::Recent;
use crate::{Resolver, notation};

const ATTEMPTS: usize = 3;
const MAX_GENERATIONS: usize = 32;
/// The modules of their initial calls. Elixir's supervisors give the first, and RabbitMQ's the last.
const SUPERVISORS: [&str; 3] = ["supervisor", "supervisor_bridge", "supervisor2"];
/// An application's master has its state in one of its two frames.
const MASTER_STACK_WORDS: u64 = 16;

/// `None` for a process that has none.
type Owner = Option<Arc<str>>;

/// A process that lives could not be read, as during its GC. It may work the next time.
struct Unreadable;

/// Processes that agree in these have the same supervisor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Descent {
    initial_call: [u64; 3],
    group_leader: u64,
    parent: u64,
    ancestors: [u64; MAX_ANCESTORS],
}

impl Descent {
    fn of(process: &Header) -> Self {
        Self {
            initial_call: process.initial_call,
            group_leader: process.group_leader,
            parent: process.parent,
            ancestors: process.ancestors,
        }
    }
}

#[derive(Default)]
pub struct Owners {
    by_group_leader: Recent<u64, Owner>,
    by_descent: Recent<Descent, Owner>,
    unwinder: Option<Box<Unwinder>>,
}

impl Resolver {
    /// Its application and its supervisor. One that cannot be found out is `[unknown]`.
    pub(crate) fn owners_of(&mut self, memory: &dyn Memory, process: &Header) -> [Owner; 2] {
        // A replayed snapshot has no process table.
        let owners = match (self.layout.process_table, self.layout.has_owners()) {
            (0, _) => [Ok(None), Ok(None)],
            (_, false) => [Err(Unreadable), Err(Unreadable)],
            (_, true) => [
                self.application(memory, process.group_leader),
                self.supervisor(memory, process),
            ],
        };
        owners.map(|it| it.unwrap_or_else(|Unreadable| Some(marks::UNKNOWN.into())))
    }

    /// As `application:get_application/1` has it: that whose master is the group leader.
    fn application(&mut self, memory: &dyn Memory, group_leader: u64) -> Result<Owner, Unreadable> {
        if let Some(known) = self.owners.by_group_leader.get(&group_leader) {
            return Ok(known.clone());
        }
        let name = self.application_of_master(memory, group_leader)?;
        (self.owners.by_group_leader).insert(group_leader, name.clone());
        Ok(name)
    }

    /// The nearest one among the process's living ancestors, by its name or its initial call.
    fn supervisor(&mut self, memory: &dyn Memory, process: &Header) -> Result<Owner, Unreadable> {
        let descent = Descent::of(process);
        if let Some(known) = self.owners.by_descent.get(&descent) {
            return Ok(known.clone());
        }
        let name = self.search_ancestors(memory, process)?;
        self.owners.by_descent.insert(descent, name.clone());
        Ok(name)
    }

    fn application_of_master(&mut self, memory: &dyn Memory, id: u64) -> Result<Owner, Unreadable> {
        for _ in 0..ATTEMPTS {
            let leader = self.relative(memory, id)?;
            let is_master = |it: &Header| self.was_started_in(memory, it, &["application_master"]);
            let Some(master) = leader.filter(is_master) else {
                return Ok(None);
            };
            let slots = (0..MASTER_STACK_WORDS).map(|it| master.saved_stack_pointer + 8 * it);
            let bottom_marker = self.layout.bottom_marker;
            let words = slots.map_while(|it| memory.word(it).filter(|&it| it != bottom_marker));
            for word in words {
                let data = self.record_field(memory, word, "state", 3);
                let name = data.and_then(|it| self.record_field(memory, it, "appl_data", 2));
                if let Some(name) = name.and_then(|it| self.atoms.text(memory, it)) {
                    return Ok(Some(name));
                }
            }
        }
        Err(Unreadable)
    }

    fn search_ancestors(
        &mut self,
        memory: &dyn Memory,
        start: &Header,
    ) -> Result<Owner, Unreadable> {
        let mut process = *start;
        for _ in 0..MAX_GENERATIONS {
            let Some(ancestor) = self.nearest_living_ancestor(memory, &process)? else {
                return Ok(None);
            };
            // A shell and an application's master start processes that are not their owners' work.
            if ancestor.group_leader != start.group_leader && ancestor.process_id != start.parent {
                return Ok(None);
            }
            if self.was_started_in(memory, &ancestor, &SUPERVISORS) {
                let name = self.atoms.text(memory, ancestor.registered_name);
                let name = name.as_deref().map(|it| notation::process_name(it).into());
                return Ok(name.or_else(|| {
                    self.atoms
                        .function_name(memory, ancestor.initial_call, None)
                }));
            }
            process = ancestor;
        }
        Err(Unreadable)
    }

    fn nearest_living_ancestor(
        &mut self,
        memory: &dyn Memory,
        process: &Header,
    ) -> Result<Option<Header>, Unreadable> {
        if let Some(parent) = self.relative(memory, process.parent)? {
            return Ok(Some(parent));
        }
        // A census leaves them out.
        let ancestors = match process.ancestors {
            [0, ..] => (self.relative(memory, process.process_id)?).map(|it| it.ancestors),
            ancestors => Some(ancestors),
        };
        // The first is the parent, whose name another process can have taken.
        let mut others = ancestors.iter().flatten().skip(1);
        (others.find_map(|&it| self.relative(memory, it).transpose())).transpose()
    }

    /// The process with a pid or a registered name, as a sample would describe it.
    fn relative(&mut self, memory: &dyn Memory, who: u64) -> Result<Option<Header>, Unreadable> {
        let layout = self.unwinder_layout();
        let words = WordReader(memory);
        let unwinder = (self.owners.unwinder).get_or_insert_with(|| Box::new(Unwinder::zeroed()));
        let mut read = |address| {
            unwinder.begin(&layout, Zeroable::zeroed(), 0);
            unwinder.enter_saved_process(&words, address);
            unwinder.enter_process(&words);
            unwinder.identify_process(&words);
            unwinder.read_ancestors(&words);
            unwinder.sample.header
        };
        let names = |it: &Header| {
            (
                it.process_id,
                it.initial_call,
                it.registered_name,
                it.ancestors,
            )
        };
        for _ in 0..ATTEMPTS {
            let address = match term::atom_index(who) {
                Some(_) => self.layout.process_named(memory, who),
                None => self.layout.process_with(memory, who),
            };
            let Some(address) = address else {
                // A VM that has exited has no process, which says nothing of who owned them.
                let is_readable = who == 0 || memory.word(self.layout.process_table).is_some();
                return is_readable.then_some(None).ok_or(Unreadable);
            };
            let [first, second] = [address; 2].map(&mut read);
            if second.is_exiting() {
                return Ok(None);
            }
            let is_whole = second.process_id != 0 && second.identity_is_partial == 0;
            if is_whole && names(&first) == names(&second) {
                return Ok(Some(second));
            }
        }
        Err(Unreadable)
    }

    fn was_started_in(&mut self, memory: &dyn Memory, process: &Header, modules: &[&str]) -> bool {
        let module = self.atoms.text(memory, process.initial_call[0]);
        module.is_some_and(|it| modules.contains(&&*it))
    }

    /// `position` counts as `element/2` does.
    fn record_field(
        &mut self,
        memory: &dyn Memory,
        record: u64,
        tag: &str,
        position: usize,
    ) -> Option<u64> {
        let words: [u64; 4] = memory.value(term::boxed(record)?)?;
        let has_field = term::tuple_size(words[0])? >= position as u64;
        (has_field && *self.atoms.text(memory, words[1])? == *tag).then(|| words[position])
    }
}
