//! Looks at processes whether they run or wait, for dumps and wall-clock profiles.
//!
//! A process that has saved its stack is read from memory. One that runs is read through its
//! scheduler's registers. One that goes from the one to the other meanwhile is tried again.

pub mod executable;
pub mod filter;
pub mod parties;
mod threads;
pub mod waits;

use std::io;
use std::sync::Arc;

use beamprof_erts::census::{Batch, Census, Reader, Reading, SchedulerState, Status, Wanted};
use beamprof_erts::{Activity, Layout};
use beamprof_process::AddressSpace;
use beamprof_profile::Labels;
use beamprof_ptrace::RawSample;
use beamprof_unwind::SampleView;

pub use self::threads::Threads;
use crate::Error;
use crate::inspect::filter::ProcessFilter;
use crate::unwinding::{self, Question, RawFrame};
use crate::vm::{Shared, Vm};

/// Few enough for their memory to stay in the CPU's cache.
pub const BATCH: usize = 256;
/// A small batch is over before its processes run again.
const RETRY_BATCH: usize = 8;
/// From this round on, a stack that is marked as failed or unknown is taken as it is.
const ROUNDS_FOR_A_CLEAN_STACK: usize = 3;

pub struct InspectedProcess {
    pub reading: Reading,
    /// `None` if it never held still.
    pub stack: Option<Arc<[RawFrame]>>,
    /// Set if it is on a scheduler, and that is known.
    pub activity: Option<Activity>,
    pub thread_name: Option<Arc<str>>,
}

pub struct InspectedThread {
    pub frames: Vec<RawFrame>,
    pub erlang_frames: Vec<RawFrame>,
    pub activity: Activity,
    /// Those of the process that it runs.
    pub names: Option<Arc<Labels>>,
}

pub struct Plan {
    pub wanted: Wanted,
    /// How often a process is tried again.
    pub rounds: usize,
    /// Whether the stack of a running process has its native frames.
    pub native_frames: bool,
}

pub struct Inspector {
    pub census: Census,
    pub threads: Threads,
    plan: Plan,
}

impl Inspector {
    pub fn new(census: Census, threads: Threads, plan: Plan) -> Self {
        Self {
            census,
            threads,
            plan,
        }
    }

    /// Gives `take` each process at `addresses` that `filter` keeps, or may keep because its names
    /// are unknown. Tells how many could not be read at all.
    pub fn sweep<P: AddressSpace>(
        &mut self,
        vm: &mut Vm<P>,
        shared: &mut Shared,
        addresses: &[u64],
        filter: &ProcessFilter,
        mut take: impl FnMut(&Layout, InspectedProcess),
    ) -> usize {
        let (mut unsettled, mut unreadable) = (Vec::new(), 0);
        let mut reader = Reader::new(self.census, &vm.process);
        for addresses in addresses.chunks(BATCH) {
            let batch = reader.read(&mut vm.resolver, addresses, self.plan.wanted);
            unreadable += batch.unreadable;
            let layout = vm.resolver.layout();
            for process in
                processes_of(batch).filter(|it| filter::may_keep(filter, layout, &it.reading))
            {
                if self.is_settled(&process, 0) {
                    take(layout, process);
                } else {
                    unsettled.push(process);
                }
            }
        }

        let mut refused = Vec::new();
        for round in 1..=self.plan.rounds {
            if unsettled.is_empty() {
                break;
            }
            self.catch_running(vm, shared, &mut unsettled, &mut refused, round);
            unsettled = self.read_again(vm, unsettled, round);
            let layout = vm.resolver.layout();
            unsettled.retain(|it| filter::may_keep(filter, layout, &it.reading));
            let settled = unsettled.extract_if(.., |it| self.is_settled(it, round));
            settled.for_each(|process| take(layout, process));
        }
        (unsettled.into_iter()).for_each(|process| take(vm.resolver.layout(), process));
        unreadable
    }

    fn is_settled(&self, process: &InspectedProcess, round: usize) -> bool {
        process.reading.status == Status::Exiting
            || has_stack_and_names(process, round)
                && (!self.plan.wanted.heap || self.census.has_sizes(&process.reading))
    }

    /// `refused` are the schedulers that could not be looked at.
    fn catch_running<P: AddressSpace>(
        &mut self,
        vm: &mut Vm<P>,
        shared: &mut Shared,
        unsettled: &mut [InspectedProcess],
        refused: &mut Vec<usize>,
        round: usize,
    ) {
        for index in 0..vm.resolver.layout().schedulers.len() {
            let state = vm.resolver.layout().scheduler_state(&vm.process, index);
            let is_wanted = state.filter(|it| it.process != 0).is_some_and(|state| {
                let mut wanted = unsettled
                    .iter()
                    .filter(|it| !has_stack_and_names(it, round));
                wanted.any(|it| state.hides_process || it.reading.address == state.process)
            });
            if !is_wanted || refused.contains(&index) {
                continue;
            }
            let Some(sample) = self.sample_scheduler(vm, shared, index) else {
                refused.push(index);
                continue;
            };
            let header = sample.view().header;
            let Some(process) =
                (unsettled.iter_mut()).find(|it| it.reading.id == header.process_id)
            else {
                continue;
            };
            let thread = inspect_thread(vm, shared, &sample);
            (process.reading.status, process.reading.wait) =
                (status_on_scheduler(&sample.view()), None);
            if let Some(names) = thread.names.filter(|_| header.identity_is_partial == 0) {
                process.reading.names = Some(names);
            }
            process.stack = Some(match self.plan.native_frames {
                true => thread.frames.into(),
                false => thread.erlang_frames.into(),
            });
            process.activity = Some(thread.activity);
            process.thread_name = Some(vm.resolver.layout().scheduler_thread_name(index).into());
        }
    }

    /// Without those that have ended.
    fn read_again<P: AddressSpace>(
        &self,
        vm: &mut Vm<P>,
        all: Vec<InspectedProcess>,
        round: usize,
    ) -> Vec<InspectedProcess> {
        let (mut result, mut rest): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| self.is_settled(it, round));
        if rest.is_empty() {
            return result;
        }
        let mut reader = Reader::new(self.census, &vm.process);
        while !rest.is_empty() {
            let mut earlier = rest.split_off(rest.len().saturating_sub(RETRY_BATCH));
            let addresses: Vec<_> = earlier.iter().map(|it| it.reading.address).collect();
            // It takes a walk over all of its messages.
            let heap = earlier.iter().any(|it| it.reading.heap_bytes.is_none());
            let wanted = Wanted {
                heap: self.plan.wanted.heap && heap,
                ..self.plan.wanted
            };
            for later in processes_of(reader.read(&mut vm.resolver, &addresses, wanted)) {
                let place = (earlier.iter()).position(|it| it.reading.id == later.reading.id);
                result.extend(place.map(|it| merge(earlier.swap_remove(it), later)));
            }
        }
        result
    }

    /// A failure is added to the warnings.
    pub fn sample_scheduler<P: AddressSpace>(
        &mut self,
        vm: &mut Vm<P>,
        shared: &mut Shared,
        index: usize,
    ) -> Option<RawSample> {
        self.catch_scheduler(vm, shared, index).map(|it| it.0)
    }

    /// Like [`Self::sample_scheduler`], with the scheduler's state at that moment.
    pub fn catch_scheduler<P: AddressSpace>(
        &mut self,
        vm: &mut Vm<P>,
        shared: &mut Shared,
        index: usize,
    ) -> Option<(RawSample, SchedulerState)> {
        let pid = vm.process.pid();
        let sample = vm.unwinder(shared).and_then(|unwinder| {
            let layout = vm.resolver.layout();
            match self
                .threads
                .sample(&vm.process, layout, &unwinder, &mut shared.tracer, index)
            {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
                sample => sample.map(Some).map_err(Error::pausing(pid)),
            }
        });
        sample.unwrap_or_else(|error| {
            if !matches!(error, Error::NoSuchProcess(_)) {
                let warning = format!("the stack of a running scheduler is missing: {error}");
                shared.warnings.insert(warning);
            }
            None
        })
    }
}

pub fn inspect_thread<P: AddressSpace>(
    vm: &mut Vm<P>,
    shared: &mut Shared,
    sample: &RawSample,
) -> InspectedThread {
    let sample = sample.view();
    if let Err(error) = vm.begin_batch(&[sample], shared) {
        shared.warnings.insert(error.to_string());
    }
    let (frames, activity) =
        unwinding::stack(vm, &shared.files, &sample, Question::WhereIsTheProcess);
    let erlang = vm.resolver.stack(&vm.process, &sample).frames.into_iter();
    InspectedThread {
        frames,
        erlang_frames: (erlang.map(RawFrame::from))
            .filter(|frame| *frame != RawFrame::SharedCode)
            .collect(),
        activity,
        names: vm.resolver.process_labels(&vm.process, &sample),
    }
}

pub fn status_on_scheduler(sample: &SampleView) -> Status {
    match (sample.header.is_exiting(), sample.header.is_collecting()) {
        (true, _) => Status::Exiting,
        (_, true) => Status::Collecting,
        _ => Status::Running,
    }
}

pub fn processes_of(batch: Batch) -> impl Iterator<Item = InspectedProcess> {
    let stacks = batch.stacks.into_iter().map(|stack| {
        let frames = stack.frames.into_iter().map(RawFrame::from);
        (frames.collect::<Arc<[_]>>(), stack.activity)
    });
    let stacks: Vec<_> = stacks.collect();
    batch.readings.into_iter().map(move |reading| {
        let stack = reading.stack.map(|index| &stacks[index as usize]);
        InspectedProcess {
            stack: stack.map(|it| it.0.clone()),
            activity: (stack.map(|it| it.1)).filter(|_| reading.status == Status::Running),
            thread_name: None,
            reading,
        }
    })
}

fn has_stack_and_names(process: &InspectedProcess, round: usize) -> bool {
    let is_marked = |frame: &RawFrame| matches!(frame, RawFrame::Failed(_) | RawFrame::Unknown);
    let is_usable =
        |stack: &Arc<[RawFrame]>| round >= ROUNDS_FOR_A_CLEAN_STACK || !stack.iter().any(is_marked);
    process.reading.names.is_some() && process.stack.as_ref().is_some_and(is_usable)
}

/// A stack keeps the status that it was seen with.
fn merge(earlier: InspectedProcess, later: InspectedProcess) -> InspectedProcess {
    let (old, new) = (earlier.reading.clone(), later.reading.clone());
    let base = if later.stack.is_none() && earlier.stack.is_some() {
        earlier
    } else {
        later
    };
    InspectedProcess {
        reading: Reading {
            names: new.names.or(old.names),
            mailbox: new.mailbox.or(old.mailbox),
            heap_bytes: old.heap_bytes.or(new.heap_bytes),
            usage: old.usage.or(new.usage),
            ..base.reading
        },
        ..base
    }
}
