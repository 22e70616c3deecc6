//! A dump: every process and scheduler of a VM, live or in a core file.

mod core_file;
mod lasting;
mod live;
mod memory;
mod order;
mod peek;
mod state;
mod usage;
mod vm_memory;
mod waits;

use std::sync::Arc;

pub use beamprof_erts::census::Reading;
use beamprof_erts::census::{Census, ProcessTable, SchedulerKind, Status, Wanted};
use beamprof_erts::{Activity, Image, Layout};
use beamprof_process::{AddressSpace, Resident, Stop};
use beamprof_profile::{Frame, FrameKind, labels};
use beamprof_ptrace::{RawSample, sample_clock};
use foldhash::{HashMap, HashSet};

pub use self::core_file::CoreProblem;
pub use self::live::{Mailbox, Mailboxes};
pub use self::memory::{MemoryReport, MemoryWatch, Part};
pub use self::order::{Group, Order};
pub use self::state::StateReader;
pub use self::vm_memory::VmMemory;
pub use self::waits::Waits;
use crate::inspect::executable::Executable;
use crate::inspect::filter::{self, ProcessFilter};
use crate::inspect::waits::{by_pid, inspect_pids, is_in_known_wait};
use crate::inspect::{self, InspectedProcess, Inspector, Plan, Threads};
use crate::symbols::Symbols;
use crate::unwinding::RawFrame;
use crate::vm::{Shared, Vm};

const EVERYTHING: Wanted = Wanted {
    stack: true,
    mailbox: true,
    heap: true,
};

const ATTEMPTS_AT_REST: usize = 20;
const LONGEST_MAILBOXES: usize = 20;

pub struct Dump {
    pub pid: u32,
    pub node: Option<String>,
    /// In the order of their pids. Their stacks are indices into [`Dump::stacks`].
    pub processes: Vec<Reading>,
    pub schedulers: Vec<Scheduler>,
    pub crash: Option<Crash>,
    pub stop: Option<Stop>,
    pub memory: VmMemory,
    /// This and the next two are of the whole VM, whichever processes were asked for.
    pub waits: Waits,
    /// What holds its memory, without the binaries in tables and without persistent terms.
    pub holders: Option<MemoryReport>,
    pub longest_mailboxes: Vec<Reading>,
    /// By pid term. Only a peek has them.
    pub message_tags: HashMap<u64, Vec<Part>>,
    /// Innermost first.
    pub stacks: Vec<Vec<Frame>>,
    /// All that is missing, and why.
    pub warnings: Vec<String>,
    layout: Layout,
    census: Census,
    /// The pid terms of those that were asked for, unless all were.
    chosen: Option<HashSet<u64>>,
}

pub struct Scheduler {
    pub kind: SchedulerKind,
    pub number: u32,
    pub is_idle: bool,
    /// `None` if it is idle, or could not be looked at.
    pub work: Option<Work>,
}

/// The thread that took a fatal signal.
pub struct Crash {
    pub signal: i32,
    pub work: Work,
}

pub struct Work {
    pub activity: Activity,
    pub process: Option<Arc<str>>,
    pub name: Option<Arc<str>>,
    /// An index into [`Dump::stacks`].
    pub stack: u32,
}

impl Dump {
    pub fn otp_release(&self) -> u32 {
        self.layout.release.otp
    }

    /// If its stack ends in an Erlang function.
    fn outermost_function(&self, process: &Reading) -> Option<&str> {
        let frame = self.stacks[process.stack? as usize].last()?;
        (frame.kind == FrameKind::Beam).then_some(&*frame.function)
    }

    pub fn pid_text(&self, id: u64) -> String {
        self.layout.pid_text(id)
    }
}

/// How a dump is taken.
struct Survey {
    threads: Threads,
    /// How often a process is tried again.
    rounds: usize,
    /// A core has none.
    resident: Option<Resident>,
    /// Whether it leaves the schedulers and the waits out.
    is_for_memory: bool,
    /// Whether it reads the tags of messages and requests.
    peeks: bool,
}

/// A dump in the making.
struct Dumper<P> {
    vm: Vm<P>,
    executable: Executable,
    shared: Shared,
    stacks: Stacks,
}

impl<P: AddressSpace> Dumper<P> {
    fn new(
        process: P,
        executable: Executable,
        layout: Layout,
        node_name_buffer: Option<u64>,
    ) -> Self {
        let mut vm = Vm::new(0, process, layout, node_name_buffer);
        vm.resolver.find_dictionary_keys_now(&vm.process);
        Self {
            vm,
            executable,
            shared: Shared::default(),
            stacks: Stacks::default(),
        }
    }

    /// The VM's variables as they are now.
    fn with_image<T>(&self, read: impl FnOnce(&Image) -> T) -> T {
        self.executable.with_image(&self.vm.process, read)
    }

    fn warn(&mut self, warning: impl Into<String>) {
        self.shared.warnings.insert(warning.into());
    }

    fn work(&mut self, sample: &RawSample) -> Work {
        let thread = inspect::inspect_thread(&mut self.vm, &mut self.shared, sample);
        let pid = || {
            self.vm
                .resolver
                .layout()
                .pid_text(sample.view().header.process_id)
                .into()
        };
        Work {
            activity: thread.activity,
            process: thread.names.is_some().then(pid),
            name: thread
                .names
                .and_then(|it| it.text(labels::NAME).map(Into::into)),
            stack: self.stacks.index(thread.frames.into()),
        }
    }

    /// `can_change` is false for a core and for a stopped VM.
    fn dump(&mut self, survey: Survey, wanted: &[String], can_change: bool) -> Dump {
        let mut dump = self.sweep(survey, wanted);
        self.add_waits(&mut dump, can_change);
        let mut dump = memory::with_holders(dump, &self.vm.process);
        let longest = dump.select(Some(Order::Mailbox), LONGEST_MAILBOXES);
        dump.longest_mailboxes = longest.into_iter().cloned().collect();
        if let Some(chosen) = &dump.chosen {
            dump.processes.retain(|it| chosen.contains(&it.id));
        }
        if dump.census.peeks {
            self.add_message_tags(&mut dump);
        }
        (dump.warnings).extend(std::mem::take(&mut self.shared.warnings));
        dump
    }

    fn sweep(&mut self, survey: Survey, wanted: &[String]) -> Dump {
        let layout = self.vm.resolver.layout().clone();
        let listing = ProcessTable::of(&layout).read(&self.vm.process);
        let mut census = Census::new(&self.vm.process, &layout, &listing.entries, sample_clock);
        census.lists_binaries = true;
        (census.reads_waits, census.peeks) = (!survey.is_for_memory, survey.peeks);
        for field in census.switched_off() {
            self.warn(format!("{field} are left out: this VM failed their check"));
        }
        if !listing.is_whole {
            self.warn("processes are missing: a part of their table cannot be read");
        }
        let plan = Plan {
            wanted: EVERYTHING,
            rounds: survey.rounds,
            native_frames: false,
        };
        let mut inspector = Inspector::new(census, survey.threads, plan);
        let mut addresses: Vec<u64> = listing.entries.iter().map(|it| it.address).collect();
        addresses.sort_unstable();
        addresses.dedup();

        let schedulers = (0..layout.schedulers.len())
            .filter(|_| !survey.is_for_memory)
            .map(|index| self.scheduler(&mut inspector, index))
            .collect();
        let (mut processes, chosen) =
            self.processes(&mut inspector, &addresses, &ProcessFilter::new(wanted));
        processes.sort_by_key(|it| layout.pid_number(it.id));
        let mut warnings = std::mem::take(&mut self.shared.warnings);
        let memory =
            self.with_image(|it| VmMemory::read(it, &layout, survey.resident, &mut warnings));
        let stacks = std::mem::take(&mut self.stacks);
        let stacks = stacks.symbolize(&Symbols::new(
            stacks.all.iter().flat_map(|it| it.iter()),
            &self.shared.files.all(),
            &mut Default::default(),
            &mut warnings,
        ));
        Dump {
            pid: self.vm.process.pid(),
            node: self.vm.info.node.clone(),
            processes,
            schedulers,
            crash: None,
            stop: None,
            stacks,
            memory,
            waits: Waits::default(),
            holders: None,
            longest_mailboxes: Vec::new(),
            message_tags: HashMap::default(),
            warnings: warnings.into_iter().collect(),
            layout,
            census,
            chosen,
        }
    }

    fn scheduler(&mut self, inspector: &mut Inspector, index: usize) -> Scheduler {
        let layout = self.vm.resolver.layout();
        let (kind, number) = layout.scheduler_id(index);
        let state = layout.scheduler_state(&self.vm.process, index);
        let is_idle = state.is_some_and(|it| it.is_idle);
        let sample = (!is_idle)
            .then(|| inspector.sample_scheduler(&mut self.vm, &mut self.shared, index))
            .flatten();
        Scheduler {
            kind,
            number,
            is_idle,
            work: sample.map(|it| self.work(&it)),
        }
    }

    /// All of them, since whom one waits for can be any other. Warnings are only of those that
    /// `filter` keeps, whose pid terms are given too.
    fn processes(
        &mut self,
        inspector: &mut Inspector,
        addresses: &[u64],
        filter: &ProcessFilter,
    ) -> (Vec<Reading>, Option<HashSet<u64>>) {
        let (census, mut incomplete) = (inspector.census, 0);
        let mut processes = Vec::with_capacity(addresses.len());
        let mut chosen = (!filter.keeps_all()).then(HashSet::default);
        let take = |layout: &Layout, InspectedProcess { reading, stack, .. }| {
            let is_whole = stack.is_some() && reading.names.is_some() && census.has_sizes(&reading);
            let is_missed = !is_whole && reading.status != Status::Exiting;
            incomplete += usize::from(is_missed && filter::may_keep(filter, layout, &reading));
            if let Some(chosen) = &mut chosen
                && filter::keeps(filter, layout, &reading, stack.as_deref())
            {
                chosen.insert(reading.id);
            }
            let stack = stack.map(|it| self.stacks.index(it));
            processes.push(Reading { stack, ..reading });
        };
        let all = ProcessFilter::default();
        let unreadable = inspector.sweep(&mut self.vm, &mut self.shared, addresses, &all, take);
        let is_live = !matches!(inspector.threads, Threads::Core(_));
        if is_live && census.reads_waits {
            self.catch_at_rest(census, &mut processes);
        }
        usage::complete(
            &census,
            &self.vm.process,
            &mut processes,
            is_live.then_some(usage::PATIENCE),
        );
        let is_chosen = |it: &&Reading| chosen.as_ref().is_none_or(|ids| ids.contains(&it.id));
        (self.shared.warnings).extend(usage::warnings(processes.iter().filter(is_chosen)));
        // Memory that is given back belonged to processes that have ended.
        if unreadable > 0 && !is_live {
            self.warn(format!("processes that are not in the core: {unreadable}"));
        }
        if incomplete > 0 {
            self.warn(format!(
                "processes with a stack, names or sizes left out, because they were changing or \
                 could not be read: {incomplete}"
            ));
        }
        (processes, chosen)
    }

    /// A server that waits for another is woken by each request that reaches it. If it was read
    /// just then, the chain of those that wait for it would end too early.
    fn catch_at_rest(&mut self, census: Census, processes: &mut [Reading]) {
        let waits = processes.iter().filter_map(|it| it.wait.as_ref());
        let awaited: HashSet<u64> = waits.filter_map(|it| it.process()).collect();
        let is_woken = |it: &&mut Reading| {
            let stack = it.stack.map(|it| &self.stacks.all[it as usize]);
            it.wait.is_none()
                && awaited.contains(&it.id)
                && stack.is_some_and(|it| is_in_known_wait(it))
        };
        let mut woken: Vec<_> = processes.iter_mut().filter(is_woken).collect();
        for _ in 0..ATTEMPTS_AT_REST {
            let pids: Vec<u64> = woken.iter().map(|it| it.id).collect();
            let mut later = by_pid(inspect_pids(&mut self.vm, census, &pids));
            woken.retain_mut(|process| match later.remove(&process.id) {
                Some(InspectedProcess { reading, stack, .. }) if reading.wait.is_some() => {
                    (process.status, process.wait) = (reading.status, reading.wait);
                    process.stack = stack.map(|it| self.stacks.index(it));
                    false
                }
                later => later.is_some_and(|it| it.stack.is_none_or(|it| is_in_known_wait(&it))),
            });
        }
    }
}

/// Each distinct stack once.
#[derive(Default)]
struct Stacks {
    all: Vec<Arc<[RawFrame]>>,
    indices: HashMap<Arc<[RawFrame]>, u32>,
    last: Option<(Arc<[RawFrame]>, u32)>,
}

impl Stacks {
    fn index(&mut self, stack: Arc<[RawFrame]>) -> u32 {
        if let Some((_, index)) = self.last.as_ref().filter(|it| Arc::ptr_eq(&it.0, &stack)) {
            return *index;
        }
        let index = *self.indices.entry(stack.clone()).or_insert_with(|| {
            self.all.push(stack.clone());
            self.all.len() as u32 - 1
        });
        self.last = Some((stack, index));
        index
    }

    fn symbolize(&self, symbols: &Symbols) -> Vec<Vec<Frame>> {
        let named =
            |stack: &Arc<[RawFrame]>| stack.iter().flat_map(|it| symbols.name(it)).collect();
        self.all.iter().map(named).collect()
    }
}
