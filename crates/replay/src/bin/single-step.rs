//! `single-step PID STEPS`, driven by `tests/support/stepping.py`.
//!
//! Runs a VM's first scheduler one instruction at a time, and unwinds it after each. So a test
//! meets the states that last for one instruction, which a sampler meets only by luck. Each
//! distinct result is printed as a line of JSON.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context, Result, bail, ensure};
use beamprof_engine::Target;
use beamprof_erts::{Frame, Resolver};
use beamprof_process::{ThreadRegisters, WordReader};
use beamprof_ptrace::{Thread, sample_clock};
use beamprof_replay::RecordingTables;
use beamprof_unwind::{SampleView, Unwinder};
use bytemuck::Zeroable;

#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
struct Unwound {
    pid: String,
    activity: &'static str,
    /// A function and its line, or a mark in brackets.
    frames: Vec<(String, Option<u32>)>,
}

#[derive(Default, serde::Serialize)]
struct Occurrences {
    count: u64,
    /// The first program counters, to look up in a debugger.
    addresses: Vec<u64>,
}

const MAX_ADDRESSES: usize = 8;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, pid, steps] = &arguments[..] else {
        bail!("usage: single-step PID STEPS")
    };
    let target = Target::open(pid.parse()?)?;
    let (process, layout) = (&target.process, target.layout()?);
    let tables = RecordingTables::of(process)?;
    let name = layout.scheduler_thread_name(0);
    let mut threads = Thread::all_of(process.pid())?.into_iter();
    let thread = (threads.find(|it| it.name().as_ref() == Some(&name))).context("no scheduler")?;

    let mut resolver = Resolver::new(layout.clone(), sample_clock);
    resolver.begin_batch(process, &[]);
    let mut unwinder = Box::new(Unwinder::zeroed());
    let mut results = BTreeMap::<_, Occurrences>::new();
    let stepper = Stepper::stop(thread.tid)?;
    for _ in 0..steps.parse::<u64>()? {
        let registers = stepper.step()?;
        let scheduler = layout.schedulers[0].for_unwinder();
        unwinder.begin(&resolver.unwinder_layout(), scheduler, 0);
        unwinder.sample.header.time = sample_clock();
        (unwinder.registers()).load_of(layout.release.cpu, &registers.general);
        unwinder.run(&WordReader(process), &tables);
        let sample = SampleView::parse(unwinder.sample.bytes()).context("half a sample")?;
        if sample.header.process_id == 0 {
            continue;
        }
        let stack = resolver.stack(process, &sample);
        let unwound = Unwound {
            pid: layout.pid_text(sample.header.process_id),
            activity: stack.activity.name(),
            frames: stack.frames.iter().filter_map(described).collect(),
        };
        let occurrences = results.entry(unwound).or_default();
        occurrences.count += 1;
        let (known, address) = (&mut occurrences.addresses, registers.program_counter());
        if known.len() < MAX_ADDRESSES && !known.contains(&address) {
            known.push(address);
        }
    }
    stepper.release()?;
    for result in &results {
        println!("{}", serde_json::to_string(&result)?);
    }
    Ok(())
}

fn described(frame: &Frame) -> Option<(String, Option<u32>)> {
    Some(match frame {
        Frame::Erlang(location) | Frame::Receive(location) => {
            (location.function.to_string(), location.line)
        }
        Frame::NativeFunction(name) => (name.to_string(), None),
        Frame::SharedCode => return None,
        Frame::Unknown => ("[unknown]".into(), None),
        Frame::Truncated => ("[truncated]".into(), None),
        Frame::Failed(failure) => (format!("[unwind failed: {failure:?}]"), None),
    })
}

/// A thread that is stopped between steps.
struct Stepper(u32);

impl Stepper {
    fn stop(tid: u32) -> Result<Self> {
        let stepper = Self(tid);
        stepper.request(libc::PTRACE_SEIZE as _, 0, 0)?;
        stepper.request(libc::PTRACE_INTERRUPT as _, 0, 0)?;
        stepper.await_stop()?;
        Ok(stepper)
    }

    fn step(&self) -> Result<ThreadRegisters> {
        self.request(libc::PTRACE_SINGLESTEP as _, 0, 0)?;
        self.await_stop()?;
        let registers = ThreadRegisters::from_sets(|set, into| {
            let mut buffer = libc::iovec {
                iov_base: into.as_mut_ptr().cast(),
                iov_len: size_of_val(into),
            };
            let buffer = &raw mut buffer as usize;
            (self.request(libc::PTRACE_GETREGSET as _, set as usize, buffer)).ok()
        });
        registers.context("the thread has no registers")
    }

    fn release(self) -> io::Result<()> {
        self.request(libc::PTRACE_DETACH as _, 0, 0)
    }

    fn request(&self, request: libc::c_long, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: the one request that writes to our memory is given a buffer and its length.
        match unsafe { libc::ptrace(request as _, self.0, address, data) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn await_stop(&self) -> Result<()> {
        let mut status = 0;
        // SAFETY: `status` is there to be written.
        let found = unsafe { libc::waitpid(self.0 as i32, &mut status, libc::__WALL) };
        ensure!(found > 0 && libc::WIFSTOPPED(status), "the thread is gone");
        Ok(())
    }
}
