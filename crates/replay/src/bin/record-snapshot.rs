//! `record-snapshot PID FILE`, driven by `tests/record_snapshots.py`.
//!
//! Each line of input is JSON that describes a running workload, and is answered once recorded.

use std::time::Duration;

use anyhow::{Result, bail};
use beamprof_engine::Target;
use beamprof_erts::{Layout, Resolver};
use beamprof_process::{LiveProcess, ThreadRegisters};
use beamprof_profile::labels::PID;
use beamprof_ptrace::{Thread, pause_from_this_thread};
use beamprof_replay::{
    OracleFrame, RecordedMemory, RecordingMemory, RecordingTables, Snapshot, Stop, Workload, unwind,
};

const STOPS_PER_WORKLOAD: usize = 4;
const MAX_ROUNDS: usize = 2000;
const PAUSE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(serde::Deserialize)]
struct Request {
    name: String,
    pid: String,
    initial_call: String,
    /// The name of the file in whose code it is to be stopped. Without one, in JIT code.
    in_file: Option<String>,
    oracle: Vec<Vec<OracleFrame>>,
}

struct Recorder<'a> {
    process: &'a LiveProcess,
    layout: Layout,
    dictionary_keys: [u64; 2],
    tables: RecordingTables,
    names: RecordingMemory<'a>,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, pid, path] = &arguments[..] else {
        bail!("usage: record-snapshot PID FILE")
    };
    record(pid.parse()?, path)
}

fn record(pid: u32, path: &str) -> Result<()> {
    let target = Target::open(pid)?;
    let process = &target.process;
    let mut resolver = Resolver::new(target.layout()?, || 1);
    resolver.find_dictionary_keys(process, true);
    let vm = resolver.unwinder_layout();
    let recorder = Recorder {
        process,
        layout: resolver.layout().clone(),
        dictionary_keys: [vm.initial_call_key, vm.label_key],
        tables: RecordingTables::of(process)?,
        names: RecordingMemory::new(process),
    };

    let mut workloads = Vec::new();
    for line in std::io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        workloads.push(Workload {
            stops: recorder.stops(&request)?,
            name: request.name,
            initial_call: request.initial_call,
            oracle: request.oracle,
        });
        println!("recorded");
    }
    let Recorder {
        layout,
        tables,
        names,
        ..
    } = recorder;
    Snapshot {
        layout,
        tables: tables.finish(),
        names: names.finish(),
        workloads,
    }
    .save(path.as_ref())
}

impl Recorder<'_> {
    /// The first stops of the wanted kind, whether or not they unwind well.
    fn stops(&self, request: &Request) -> Result<Vec<Stop>> {
        let mut stops = Vec::new();
        for _ in 0..MAX_ROUNDS {
            for thread in Thread::all_of(self.process.pid())? {
                let look = |it: &ThreadRegisters| self.stop(it, request);
                stops.extend(pause_from_this_thread(thread.tid, PAUSE_TIMEOUT, look)?);
                if stops.len() == STOPS_PER_WORKLOAD {
                    return Ok(stops);
                }
            }
            std::thread::sleep(Duration::from_millis(3));
        }
        bail!("{} was never seen running", request.name)
    }

    fn stop(&self, registers: &ThreadRegisters, request: &Request) -> Option<Stop> {
        let address = registers.program_counter();
        let regions = self.process.regions().ok()?;
        let region = regions.iter().find(|it| it.range.contains(&address))?;
        let is_there = match &request.in_file {
            Some(name) => region.path.as_ref().is_some_and(|it| it.ends_with(name)),
            None => region.is_generated_code(),
        };
        let mut schedulers = self.layout.schedulers.iter();
        let scheduler = schedulers.position(|it| it.has_thread_pointer(registers.thread_pointer));
        let stop = Stop {
            registers: registers.general.to_vec(),
            scheduler: scheduler.filter(|_| is_there)?,
            dictionary_keys: self.dictionary_keys,
            memory: RecordedMemory::default(),
        };
        let stacks = RecordingMemory::new(self.process);
        let unwound = unwind(&self.layout, &self.tables, &stop, &stacks, &self.names);
        (unwound.labels?.text(PID)? == request.pid).then(|| Stop {
            memory: stacks.finish(),
            ..stop
        })
    }
}
