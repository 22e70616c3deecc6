//! The labels that say who a process is. A new one is added to [`read`], and reaches samples,
//! filters and every output from there.

use std::sync::Arc;

use beamprof_process::Memory;
use beamprof_profile::labels::{
    APPLICATION, INITIAL_CALL, LABEL, NAME, SPAN_ID, SUPERVISOR, TRACE_ID,
};
use beamprof_profile::{Labels, marks};
use beamprof_unwind::{SampleView, SpanIds};
use foldhash::HashMap;

use crate::recent::Recent;
use crate::{Resolver, label, notation};

/// The terms that a process's labels are made from. Processes that agree in them share their
/// labels, unless one has a process label, which lies on its own heap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Terms {
    registered_name: u64,
    initial_call: [u64; 3],
    group_leader: u64,
    parent: u64,
}

impl Terms {
    fn of(sample: &SampleView) -> Self {
        Self {
            registered_name: sample.header.registered_name,
            initial_call: sample.header.initial_call,
            group_leader: sample.header.group_leader,
            parent: sample.header.parent,
        }
    }
}

/// Without its pid, so that many processes can share them.
fn read(memory: &dyn Memory, resolver: &mut Resolver, sample: &SampleView) -> Labels {
    let (header, terms) = (sample.header, Terms::of(sample));
    let [application, supervisor] = resolver.owners_of(memory, header);
    let Resolver { layout, atoms, .. } = resolver;
    let name = atoms.text(memory, terms.registered_name);
    let label = (header.label != 0 && header.identity_is_partial == 0)
        .then(|| label::text(memory, layout, atoms, header.label, sample.label_parts));
    let initial_call = atoms.function_name(memory, terms.initial_call, None);
    Labels::default()
        .with_optional(NAME, name.as_deref().map(notation::process_name))
        .with_optional(LABEL, label)
        .with_optional(INITIAL_CALL, initial_call)
        .with_optional(APPLICATION, application)
        .with_optional(SUPERVISOR, supervisor)
}

/// The last whole labels of recently sampled processes, for samples in which they could not be read.
pub type RecentLabels = Recent<u64, Arc<Labels>>;

impl Resolver {
    /// Those of the process that was running, without its pid. `None` if none was.
    pub fn process_labels(
        &mut self,
        memory: &dyn Memory,
        sample: &SampleView,
    ) -> Option<Arc<Labels>> {
        let header = Some(sample.header).filter(|it| it.process_id != 0)?;
        Some(with_span(self.lasting_labels(memory, sample), header.span))
    }

    fn lasting_labels(&mut self, memory: &dyn Memory, sample: &SampleView) -> Arc<Labels> {
        let (header, labels) = (sample.header, read(memory, self, sample));
        let known = self.recent_labels.get(&header.process_id);
        // An exiting process gives up its name and its dictionary on the way.
        if header.identity_is_partial != 0 || header.is_exiting() {
            return known.cloned().unwrap_or_else(|| Arc::new(salvaged(labels)));
        }
        if let Some(known) = known.filter(|it| ***it == labels) {
            return known.clone();
        }
        let labels = Arc::new(labels);
        self.recent_labels.insert(header.process_id, labels.clone());
        labels
    }
}

/// A span is of one moment, so it is never remembered with a process's other labels.
fn with_span(labels: Arc<Labels>, ids: SpanIds) -> Arc<Labels> {
    let SpanIds {
        trace: [low, high],
        span,
    } = ids;
    if span == 0 {
        return labels;
    }
    let labels = Arc::unwrap_or_clone(labels).with(TRACE_ID, format!("{high:016x}{low:016x}"));
    Arc::new(labels.with(SPAN_ID, format!("{span:016x}")))
}

/// Without the dictionary, all that is left of an initial call is the wrapper of `proc_lib`.
fn salvaged(labels: Labels) -> Labels {
    match labels.text(INITIAL_CALL) {
        Some(call) if !call.starts_with("proc_lib:init_p/") => labels,
        _ => labels.with(INITIAL_CALL, marks::UNKNOWN),
    }
}

/// Each distinct set of labels once, for a census of very many processes.
#[derive(Default)]
pub struct SharedLabels(HashMap<Terms, Arc<Labels>>);

impl SharedLabels {
    /// `None` unless they could be read whole.
    pub fn of(
        &mut self,
        memory: &dyn Memory,
        resolver: &mut Resolver,
        sample: &SampleView,
    ) -> Option<Arc<Labels>> {
        let header = Some(sample.header).filter(|it| it.identity_is_partial == 0)?;
        let shared_by = (header.label == 0).then(|| Terms::of(sample));
        if let Some(known) = shared_by.and_then(|it| self.0.get(&it)) {
            return Some(with_span(known.clone(), header.span));
        }
        let labels = Arc::new(read(memory, resolver, sample));
        if header.registered_name != 0 && !labels.has(NAME) {
            return None;
        }
        self.0.extend(shared_by.map(|it| (it, labels.clone())));
        Some(with_span(labels, header.span))
    }
}
