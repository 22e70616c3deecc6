//! Dumps of a running VM.

use std::sync::Arc;

use beamprof_erts::census::{Census, ProcessTable, Reader, Wanted};
use beamprof_process::{LiveProcess, Stop};
use beamprof_profile::Labels;
use beamprof_ptrace::sample_clock;

use super::{Dump, Dumper};
use crate::inspect::{BATCH, Threads};
use crate::vm::Vm;
use crate::vm::target::check_alive;
use crate::{Error, Target};

/// Two processes that trade messages as fast as they can are both caught within a third of these.
const ROUNDS: usize = 40;

fn open(pid: u32) -> Result<Dumper<LiveProcess>, Error> {
    let target = Target::open(pid)?;
    let layout = target.wait_for_layout()?;
    let node_name_buffer = target.node_name_buffer();
    Ok(Dumper::new(target.process, layout, node_name_buffer))
}

impl Dump {
    /// Only `processes` are kept, if any are given.
    pub fn of_vm(pid: u32, processes: &[String]) -> Result<Self, Error> {
        let mut dumper = open(pid)?;
        let dump = dumper.dump(Threads::live(true), ROUNDS, processes);
        check_alive(&dumper.vm.process)?;
        Ok(Self {
            stop: Stop::of(pid),
            ..dump
        })
    }
}

pub struct Mailbox {
    pub pid: String,
    pub names: Option<Arc<Labels>>,
    pub length: u64,
}

/// Reads only the lengths of a VM's mailboxes, as often as is wanted. It pauses nothing.
pub struct Mailboxes {
    vm: Vm,
    table: ProcessTable,
    census: Census,
}

impl Mailboxes {
    pub fn of_vm(pid: u32) -> Result<Self, Error> {
        let vm = open(pid)?.vm;
        let table = ProcessTable::of(vm.resolver.layout());
        let entries = table.read(&vm.process).entries;
        let census = Census::new(&vm.process, vm.resolver.layout(), &entries, sample_clock);
        Ok(Self { vm, table, census })
    }

    /// Those that are not empty.
    pub fn read(&mut self) -> Result<Vec<Mailbox>, Error> {
        let Vm {
            process, resolver, ..
        } = &mut self.vm;
        resolver.find_dictionary_keys(process, false);
        let entries = self.table.read(process).entries;
        let mut addresses: Vec<u64> = entries.iter().map(|it| it.address).collect();
        addresses.sort_unstable();
        let wanted = Wanted {
            stack: false,
            mailbox: true,
            heap: false,
        };
        let mut reader = Reader::new(self.census, process);
        let mut mailboxes = Vec::new();
        for addresses in addresses.chunks(BATCH) {
            let addresses = reader.with_signals(addresses);
            if addresses.is_empty() {
                continue;
            }
            let readings = reader.read(resolver, &addresses, wanted).readings;
            mailboxes.extend(readings.into_iter().filter_map(|it| {
                Some(Mailbox {
                    length: it.mailbox.filter(|&length| length > 0)?,
                    pid: resolver.layout().pid_text(it.id),
                    names: it.names,
                })
            }));
        }
        check_alive(process)?;
        Ok(mailboxes)
    }
}
