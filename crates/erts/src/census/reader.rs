//! Reads many processes at once: their structures, what those lead to, and the structures again.
//! What was read in between counts only if the process has not run.

use std::ops::Range;
use std::sync::Arc;

use beamprof_process::{Memory, Pages, WordReader};
use beamprof_profile::Labels;
use beamprof_unwind::{SampleView, Steps, Unwinder, VmLayout, drive};
use bytemuck::Zeroable;
use foldhash::HashMap;

use super::process::Process;
use super::usage::Walked;
use super::waits::Route;
use super::{Census, Status, Usage, Wait};
use crate::identity::SharedLabels;
use crate::layout::ProcessFields;
use crate::walk::Gap;
use crate::{Layout, Resolver, Stack};

/// Each follows one more pointer for all processes together. After them, each goes on alone.
const SHARED_ROUNDS: usize = 5;
/// The part of a stack, and the size of a heap, that is read without knowing that it is needed.
const LIKELY_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Wanted {
    pub stack: bool,
    pub mailbox: bool,
    /// Its heap, and all else that it holds.
    pub heap: bool,
}

/// One process. What was not wanted, or changed while it was read, is `None`.
#[derive(Clone)]
pub struct Reading {
    pub address: u64,
    /// Its pid term.
    pub id: u64,
    pub status: Status,
    pub names: Option<Arc<Labels>>,
    pub mailbox: Option<u64>,
    pub heap_bytes: Option<u64>,
    /// A process that was running is left for [`Census::usage_while_running`].
    pub usage: Usage,
    pub reductions: Option<u64>,
    /// An index into the stacks that come with it, such as [`Batch::stacks`].
    pub stack: Option<u32>,
    /// A suspended sender's is known only to its port or its node, and is not set here.
    pub wait: Option<Box<Wait>>,
}

#[derive(Default)]
pub struct Batch {
    /// Without the processes that have ended.
    pub readings: Vec<Reading>,
    pub stacks: Vec<Stack>,
    /// The number of processes whose structure could not be read.
    pub unreadable: usize,
}

/// What a process's structure led to.
#[derive(Default)]
struct Findings {
    /// Within [`Reader::samples`].
    sample: Range<usize>,
    mailbox: Option<u64>,
    /// `None` if it was not wanted, or the process was running.
    walked: Option<Walked>,
}

pub struct Reader<'a> {
    census: Census,
    memory: &'a dyn Memory,
    pages: Pages<'a>,
    unwinder: Box<Unwinder>,
    samples: Vec<u64>,
    /// By name and initial call, for processes without a label.
    names: SharedLabels,
}

impl<'a> Reader<'a> {
    pub fn new(census: Census, memory: &'a dyn Memory) -> Self {
        Self {
            census,
            memory,
            pages: Pages::new(memory),
            unwinder: Box::new(Unwinder::zeroed()),
            samples: Vec::new(),
            names: SharedLabels::default(),
        }
    }

    /// Those of `addresses` that may have messages or `large_bytes`, or whose pid is asked for.
    pub fn notable(
        &self,
        addresses: &[u64],
        large_bytes: u64,
        is_asked_for: impl Fn(u64) -> bool,
    ) -> Vec<u64> {
        let Census { queues, usage, .. } = &self.census;
        let processes = self.structures(addresses.iter().copied()).flatten();
        let notable = processes.filter(|it| {
            queues.is_some_and(|queues| queues.has_signals(it))
                || usage
                    .as_ref()
                    .is_some_and(|usage| usage.rough_bytes(it) >= large_bytes)
                || is_asked_for(it.id())
        });
        notable.map(|it| it.address).collect()
    }

    /// It is quickest for a few hundred sorted addresses.
    pub fn read(&mut self, resolver: &mut Resolver, addresses: &[u64], wanted: Wanted) -> Batch {
        let fields = resolver.layout.process;
        let mut processes = Vec::with_capacity(addresses.len());
        processes.extend(self.structures(addresses.iter().copied()).flatten());
        let mut batch = Batch {
            unreadable: addresses.len() - processes.len(),
            ..Batch::default()
        };
        processes.retain(|it| it.exists(&fields));

        let mut in_nifs = self.in_nifs(&resolver.layout, &processes);
        let mut findings = self.follow_all(resolver, &processes, &in_nifs, wanted);
        let mut binary_sizes = HashMap::default();
        if wanted.heap {
            binary_sizes = self.walk_all(&fields, &processes, &in_nifs, &mut findings);
        }
        if !in_nifs.is_empty() {
            let still = self.in_nifs(&resolver.layout, &processes);
            in_nifs.retain(|it| still.contains(it));
        }
        let all_samples = std::mem::take(&mut self.samples);
        let sample = |it: &Findings| {
            SampleView::parse(bytemuck::cast_slice(&all_samples[it.sample.clone()]))
        };
        if wanted.stack {
            let first = findings.iter().find_map(sample);
            resolver.begin_batch(self.memory, first.as_slice());
        }

        let mut later = Vec::with_capacity(processes.len());
        later.extend(self.structures(processes.iter().map(|it| it.address)));
        let (mut stacks, mut resting) = (StackMemo::default(), Vec::new());
        for ((process, later), findings) in processes.iter().zip(&later).zip(&findings) {
            let Some(later) = later.as_ref().filter(|it| it.id() == process.id()) else {
                continue;
            };
            let is_in_nif = in_nifs.contains(&process.address);
            let was_still = process.has_saved_stack(&fields, is_in_nif)
                && later.has_saved_stack(&fields, is_in_nif)
                && later.has_not_run_since(process, &fields);
            let sample = sample(findings);
            let reading = Reading {
                address: process.address,
                id: process.id(),
                status: process.status(&fields),
                names: (sample.filter(|_| later.has_same_names_as(process, &fields)))
                    .and_then(|it| self.names(resolver, &it)),
                mailbox: self
                    .mailbox(process, findings, was_still)
                    .filter(|_| wanted.mailbox),
                heap_bytes: (self.heap_bytes(&fields, [process, later], findings, was_still))
                    .filter(|_| wanted.heap),
                usage: match findings.walked.as_ref().filter(|_| was_still) {
                    Some(walked) => self.census.usage(process, walked, &binary_sizes, false),
                    None => Usage::missing(Gap::Changing),
                },
                reductions: self.census.reductions.map(|at| process.word(at)),
                stack: (sample.filter(|_| wanted.stack && was_still))
                    .map(|it| stacks.index(&it, || resolver.stack(self.memory, &it))),
                wait: None,
            };
            let route = reading.stack.and_then(|it| stacks.routes[it as usize]);
            let may_wait = self.census.reads_waits && reading.status == Status::Waiting;
            resting
                .extend((route.filter(|_| may_wait)).map(|it| (batch.readings.len(), process, it)));
            batch.readings.push(reading);
        }
        self.samples = all_samples;
        batch.stacks = stacks.stacks;
        self.add_waits(&resolver.layout, &resting, &mut batch.readings);
        batch
    }

    /// `resting` are the processes that are in a known wait, with their places in `readings`.
    fn add_waits(
        &self,
        layout: &Layout,
        resting: &[(usize, &Process, Route)],
        readings: &mut [Reading],
    ) {
        let Some(waits) = self.census.waits.filter(|_| !resting.is_empty()) else {
            return;
        };
        self.pages.forget();
        self.in_rounds(resting.iter().collect(), |&mut &(index, process, route)| {
            let wait = waits.read(&self.pages, layout, process, (route, self.census.peeks));
            readings[index].wait = wait.map(Box::new);
        });
        let later = self.structures(resting.iter().map(|it| it.1.address));
        for (&(index, process, _), later) in resting.iter().zip(later) {
            let was_still = later.is_some_and(|it| {
                it.has_saved_stack(&layout.process, false)
                    && it.has_not_run_since(process, &layout.process)
            });
            readings[index].wait.take_if(|_| !was_still);
        }
    }

    /// Reads each item again until all pages that it needs are there.
    fn in_rounds<T>(&self, mut unfinished: Vec<T>, mut read: impl FnMut(&mut T)) {
        for _ in 0..SHARED_ROUNDS {
            self.pages.fetch();
            unfinished.retain_mut(|it| self.pages.try_without_fetching(|| read(it)).is_none());
        }
        self.pages.fetch();
        unfinished.iter_mut().for_each(read);
    }

    fn structures(
        &self,
        addresses: impl Iterator<Item = u64> + Clone,
    ) -> impl Iterator<Item = Option<Process>> {
        self.pages.forget();
        for address in addresses.clone() {
            (self.pages).want(address..address.saturating_add(Process::BYTES));
        }
        self.pages.fetch();
        addresses.map(|address| Process::read(&self.pages, address))
    }

    /// The addresses of the processes that are in a NIF on a normal scheduler.
    fn in_nifs(&self, layout: &Layout, processes: &[Process]) -> Vec<u64> {
        if !(processes.iter()).any(|it| it.is_on_normal_scheduler(&layout.process)) {
            return Vec::new();
        }
        let normal = layout.normal_schedulers();
        let states = normal.filter_map(|index| layout.scheduler_state(self.memory, index));
        (states.filter(|it| it.is_in_nif).map(|it| it.process)).collect()
    }

    fn follow_all(
        &mut self,
        resolver: &Resolver,
        processes: &[Process],
        in_nifs: &[u64],
        wanted: Wanted,
    ) -> Vec<Findings> {
        let (layout, fields) = (resolver.unwinder_layout(), resolver.layout.process);
        let time = (self.census.clock)();
        self.samples.clear();
        // A page that holds a structure can also hold a stack, which must be read after it.
        self.pages.forget();
        want_likely_pages(&self.pages, &layout, processes, wanted);

        let mut findings: Vec<_> = processes.iter().map(|_| Findings::default()).collect();
        let mut unfinished: Vec<usize> = (0..processes.len()).collect();
        for round in 0..=SHARED_ROUNDS {
            self.pages.fetch();
            unfinished.retain(|&index| {
                let process = &processes[index];
                let is_in_nif = in_nifs.contains(&process.address);
                let is_still = process.has_saved_stack(&fields, is_in_nif);
                let mut follow = || {
                    self.unwinder.begin(&layout, Zeroable::zeroed(), 0);
                    drive(&mut SavedProcess {
                        unwinder: &mut self.unwinder,
                        memory: &WordReader(&Overlay(process, &self.pages)),
                        address: process.address,
                        scans_stack: wanted.stack && is_still,
                    });
                    (self.census.queues.filter(|_| wanted.mailbox))
                        .and_then(|it| it.length(&self.pages, process))
                };
                let found = match round {
                    SHARED_ROUNDS => Some(follow()),
                    _ => self.pages.try_without_fetching(follow),
                };
                let Some(mailbox) = found else {
                    return true;
                };

                let header = &mut self.unwinder.sample.header;
                header.time = time;
                if is_in_nif {
                    (header.runs_nif, header.resume_address) = (1, 0);
                }
                let start = self.samples.len();
                (self.samples)
                    .extend_from_slice(bytemuck::cast_slice(self.unwinder.sample.bytes()));
                findings[index] = Findings {
                    sample: start..self.samples.len(),
                    mailbox,
                    walked: None,
                };
                false
            });
        }
        findings
    }

    /// Walks the lists of those that are not running. Gives the sizes of the binaries in them.
    fn walk_all(
        &self,
        fields: &ProcessFields,
        processes: &[Process],
        in_nifs: &[u64],
        findings: &mut [Findings],
    ) -> HashMap<u64, u64> {
        let Some(usage) = &self.census.usage else {
            return HashMap::default();
        };
        let is_still = |it: &Process| it.has_saved_stack(fields, in_nifs.contains(&it.address));
        let still = (processes.iter().zip(&mut *findings)).filter(|it| is_still(it.0));
        self.in_rounds(still.collect(), |(process, findings)| {
            findings.walked = Some(usage.walk(&self.pages, process));
        });
        let lists = findings
            .iter()
            .filter_map(|it| it.walked.as_ref()?.binaries.as_ref().ok());
        usage
            .format
            .sizes(&self.pages, lists.flatten().copied().collect())
    }

    fn names(&mut self, resolver: &mut Resolver, sample: &SampleView) -> Option<Arc<Labels>> {
        self.names.of(self.memory, resolver, sample)
    }

    fn mailbox(&self, process: &Process, findings: &Findings, was_still: bool) -> Option<u64> {
        let queues = self.census.queues?;
        (findings.mailbox).or_else(|| queues.received_length(process).filter(|_| !was_still))
    }

    fn heap_bytes(
        &self,
        fields: &ProcessFields,
        [process, later]: [&Process; 2],
        findings: &Findings,
        was_still: bool,
    ) -> Option<u64> {
        let heap = self.census.heap?;
        let words = (heap.words(process))
            .filter(|&it| process.has_whole_heap(fields) || heap.words(later) == Some(it))?;
        let messages = if was_still && self.census.queues?.keeps_messages_on_heap(process) {
            findings.walked.as_ref()?.mailbox.ok()?.words
        } else {
            0
        };
        words.checked_add(messages)?.checked_mul(8)
    }
}

fn want_likely_pages(pages: &Pages, layout: &VmLayout, processes: &[Process], wanted: Wanted) {
    let want = |start: u64, bytes: u64| pages.want(start..start.saturating_add(bytes));
    want(layout.code_index, 8);
    want(layout.module_lists, 96);
    for process in processes {
        let heap_end = process.field(layout.heap_end);
        let from = |start: u64| want(start, heap_end.saturating_sub(start).min(LIKELY_BYTES));
        if process.field(layout.dictionary) != 0 {
            from(process.field(layout.heap_start));
        }
        if wanted.stack {
            from(process.field(layout.saved_stack_pointer));
        }
    }
    for field in [
        layout.dictionary,
        layout.registration,
        layout.current_function,
    ] {
        let addresses = processes.iter().map(|it| it.field(field));
        addresses.filter(|&it| it != 0).for_each(|it| want(it, 40));
    }
}

/// Memory in which a process's structure is the copy that is checked afterwards.
struct Overlay<'a>(&'a Process, &'a Pages<'a>);

impl Memory for Overlay<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let structure: &[u8] = bytemuck::bytes_of(&self.0.words);
        let rest = structure.get(address.wrapping_sub(self.0.address) as usize..);
        match rest.and_then(|it| it.get(..into.len())) {
            Some(bytes) => {
                into.copy_from_slice(bytes);
                Some(())
            }
            None => self.1.read(address, into),
        }
    }
}

/// The unwinder's steps for a process that has no thread.
struct SavedProcess<'a> {
    unwinder: &'a mut Unwinder,
    memory: &'a WordReader<'a>,
    address: u64,
    scans_stack: bool,
}

impl Steps for SavedProcess<'_> {
    fn enter_thread(&mut self) -> bool {
        self.unwinder.enter_saved_process(self.memory, self.address);
        false
    }
    fn native_frame(&mut self) -> bool {
        false
    }
    fn enter_process(&mut self) -> bool {
        self.unwinder.enter_process(self.memory)
    }
    fn identify_process(&mut self) -> bool {
        self.unwinder.identify_process(self.memory)
    }
    /// The parent is nearly always enough, and the few others are read when they are needed.
    fn read_ancestors(&mut self) -> bool {
        false
    }
    fn copy_label(&mut self) -> bool {
        self.unwinder.copy_label(self.memory)
    }
    fn find_context(&mut self) -> bool {
        self.scans_stack && self.unwinder.find_context(self.memory)
    }
    fn search_context(&mut self) -> bool {
        self.unwinder.search_context(self.memory)
    }
    fn scan_stack(&mut self) -> bool {
        self.scans_stack && self.unwinder.scan_stack(self.memory)
    }
}

/// Most processes wait at one of a few places, so each place is named once per batch.
#[derive(Default)]
struct StackMemo {
    indices: HashMap<Vec<u64>, u32>,
    stacks: Vec<Stack>,
    /// For each stack, if it is a known wait.
    routes: Vec<Option<Route>>,
    key: Vec<u64>,
}

impl StackMemo {
    fn index(&mut self, sample: &SampleView, name: impl FnOnce() -> Stack) -> u32 {
        let header = sample.header;
        self.key.clear();
        (self.key).extend([header.resume_address, sample.erlang_outcome as u64]);
        self.key.extend(header.current_function);
        let words = sample.stack_words.iter().map(|word| word.value);
        self.key.extend(words.filter(|it| it.is_multiple_of(4)));
        if let Some(&index) = self.indices.get(&self.key) {
            return index;
        }
        let index = self.stacks.len() as u32;
        let stack = name();
        self.routes.push(Route::of_stack(&stack.frames));
        self.stacks.push(stack);
        self.indices.insert(self.key.clone(), index);
        index
    }
}
