//! Dumps of a running VM.

use std::sync::Arc;
use std::time::Duration;

use beamprof_erts::Layout;
use beamprof_erts::census::{Census, ProcessTable, Reader, Wanted};
use beamprof_process::{LiveProcess, Stop};
use beamprof_profile::Labels;
use beamprof_ptrace::sample_clock;
use foldhash::HashSet;

use super::{Dump, Dumper, Executable, Survey, usage};
use crate::inspect::{BATCH, Threads};
use crate::vm::Vm;
use crate::vm::target::check_alive;
use crate::{Error, Target};

/// Two processes that trade messages as fast as they can are both caught within a third of these.
const ROUNDS: usize = 40;
/// A process is read for its size from this rough size on.
const LARGE_BYTES: u64 = 1_000_000;
/// The next reading is due soon.
const PATIENCE: Duration = Duration::from_millis(20);

pub(super) fn open(pid: u32) -> Result<Dumper<LiveProcess>, Error> {
    let target = Target::open(pid)?;
    let layout = target.wait_for_layout()?;
    let node_name_buffer = target.node_name_buffer();
    let (process, executable) = Executable::of(target)?;
    Ok(Dumper::new(process, executable, layout, node_name_buffer))
}

pub(super) fn survey_of(dumper: &Dumper<LiveProcess>) -> Survey {
    Survey {
        threads: Threads::live(true),
        rounds: ROUNDS,
        resident: dumper.vm.process.resident().ok(),
        is_for_memory: false,
        peeks: false,
    }
}

impl Dump {
    /// Only `processes` are kept, if any are given.
    pub fn of_vm(pid: u32, processes: &[String], peeks: bool) -> Result<Self, Error> {
        let mut dumper = open(pid)?;
        let survey = Survey {
            peeks,
            ..survey_of(&dumper)
        };
        let dump = dumper.dump(survey, processes, Stop::of(pid).is_none());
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
    /// Its own memory and its binaries.
    pub held_bytes: Option<u64>,
}

/// Reads only the mailboxes and the sizes of a VM's processes, as often as is wanted. It pauses nothing.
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

    /// Of the processes that have messages, that are large, or whose pid is in `pids`.
    pub fn read(&mut self, pids: &[String]) -> Result<Vec<Mailbox>, Error> {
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
            heap: true,
        };
        let pids = Pids::new(pids);
        let mut reader = Reader::new(self.census, process);
        let mut readings = Vec::new();
        for addresses in addresses.chunks(BATCH) {
            let layout = resolver.layout();
            let addresses = reader.notable(addresses, LARGE_BYTES, |id| pids.has(layout, id));
            if !addresses.is_empty() {
                readings.extend(reader.read(resolver, &addresses, wanted).readings);
            }
        }
        usage::complete(&self.census, process, &mut readings, Some(PATIENCE));
        let mailboxes = readings.into_iter().filter_map(|it| {
            let sizes = it.usage.memory_bytes().zip(it.usage.binary_bytes());
            Some(Mailbox {
                length: it.mailbox?,
                held_bytes: sizes.map(|(own, binaries)| own.saturating_add(binaries)),
                pid: resolver.layout().pid_text(it.id),
                names: it.names,
            })
        });
        let mailboxes = mailboxes.collect();
        check_alive(process)?;
        Ok(mailboxes)
    }
}

/// Pids as text, among which each of a million processes is looked up.
struct Pids<'a> {
    texts: HashSet<&'a str>,
    /// The low bits of their numbers, which spare most processes the making of their text.
    low_bits: HashSet<u64>,
}

impl<'a> Pids<'a> {
    const MASK: u64 = 0x7fff;

    fn new(texts: &'a [String]) -> Self {
        let numbers = texts
            .iter()
            .filter_map(|it| it.split('.').nth(1)?.parse::<u64>().ok());
        Self {
            texts: texts.iter().map(String::as_str).collect(),
            low_bits: numbers.map(|it| it & Self::MASK).collect(),
        }
    }

    fn has(&self, layout: &Layout, id: u64) -> bool {
        self.low_bits
            .contains(&(layout.pid_number(id) & Self::MASK))
            && self.texts.contains(layout.pid_text(id).as_str())
    }
}
