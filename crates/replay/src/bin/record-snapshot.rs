//! `record-snapshot PID FILE`, driven by `tests/record_snapshots.py`.
//!
//! Each line of input is JSON that describes a running workload, and is answered once recorded.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use beamprof_elf::{Binary, UnwindTable};
use beamprof_engine::Target;
use beamprof_erts::{Layout, Resolver};
use beamprof_process::LiveProcess;
use beamprof_replay::{
    OracleFrame, RecordedMemory, RecordingMemory, RecordingTables, Snapshot, Stop, Workload, unwind,
};
use beamprof_unwind::Place;
use nix::sys::{ptrace, wait};
use nix::unistd::Pid;

const STOPS_PER_WORKLOAD: usize = 4;
const MAX_ROUNDS: usize = 2000;

#[derive(serde::Deserialize)]
struct Request {
    name: String,
    pid: String,
    initial_call: String,
    /// Whether the workload is about time in C.
    in_native_code: bool,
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
    let target = Target::open(pid.parse()?)?;
    let process = &target.process;
    let mut resolver = Resolver::new(target.layout()?, || 1);
    resolver.find_dictionary_keys(process, true);
    let vm = resolver.unwinder_layout();
    let recorder = Recorder {
        process,
        layout: resolver.layout().clone(),
        dictionary_keys: [vm.initial_call_key, vm.label_key],
        tables: tables(process)?,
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

fn tables(process: &LiveProcess) -> Result<RecordingTables> {
    let mut tables = RecordingTables::default();
    for region in process
        .regions()?
        .into_iter()
        .filter(|it| it.is_native_code() && !it.is_vdso())
    {
        // With +JPperf the VM maps its jitdump file as code, for perf to notice.
        let Some(binary) = Binary::from_file(process.open_mapped(&region)?) else {
            continue;
        };
        let bias = binary
            .bias(region.range.start, region.offset)
            .context("a library has no such segment")?;
        tables.add(region.range, bias, UnwindTable::of(&binary));
    }
    Ok(tables)
}

impl Recorder<'_> {
    /// The first stops of the wanted kind, whether or not they unwind well.
    fn stops(&self, request: &Request) -> Result<Vec<Stop>> {
        let mut stops = Vec::new();
        for _ in 0..MAX_ROUNDS {
            for thread in std::fs::read_dir(format!("/proc/{}/task", self.process.pid()))? {
                let thread = Pid::from_raw(thread?.file_name().to_string_lossy().parse()?);
                ptrace::seize(thread, ptrace::Options::empty())?;
                ptrace::interrupt(thread)?;
                wait::waitpid(thread, Some(wait::WaitPidFlag::__WALL))?;
                let stop = self.stop(thread, request);
                ptrace::detach(thread, None)?;
                stops.extend(stop?);
                if stops.len() == STOPS_PER_WORKLOAD {
                    return Ok(stops);
                }
            }
            std::thread::sleep(Duration::from_millis(3));
        }
        bail!("{} was never seen running", request.name)
    }

    fn stop(&self, thread: Pid, request: &Request) -> Result<Option<Stop>> {
        let it = ptrace::getregs(thread)?;
        let Some(scheduler) = self
            .layout
            .schedulers
            .iter()
            .position(|known| known.thread_pointer == it.fs_base)
        else {
            return Ok(None);
        };
        let registers = vec![
            it.r15,
            it.r14,
            it.r13,
            it.r12,
            it.rbp,
            it.rbx,
            it.r11,
            it.r10,
            it.r9,
            it.r8,
            it.rax,
            it.rcx,
            it.rdx,
            it.rsi,
            it.rdi,
            it.orig_rax,
            it.rip,
            it.cs,
            it.eflags,
            it.rsp,
            it.ss,
        ];
        let stop = Stop {
            registers,
            scheduler,
            dictionary_keys: self.dictionary_keys,
            memory: RecordedMemory::default(),
        };
        let stacks = RecordingMemory::new(self.process);
        let unwound = unwind(&self.layout, &self.tables, &stop, &stacks, &self.names);

        let is_in_c = unwound.place != Place::ErlangStack && unwound.native_frames > 1;
        let is_wanted = unwound.identity.is_some_and(|it| *it.pid == request.pid)
            && if request.in_native_code {
                is_in_c
            } else {
                unwound.place == Place::ErlangStack
            };
        Ok(is_wanted.then(|| Stop {
            memory: stacks.finish(),
            ..stop
        }))
    }
}
