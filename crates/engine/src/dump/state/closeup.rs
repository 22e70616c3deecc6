//! All that is kept of a few processes: names, figures and stacks, and none of their data.

use std::sync::Arc;

use beamprof_erts::census::{Glance, Reader, Wanted};
use beamprof_profile::{Frame, Labels, labels, process_name};
use serde::Serialize;

use super::StateReader;
use crate::inspect::{InspectedProcess, processes_of};
use crate::symbols::Symbols;
use crate::unwinding::RawFrame;

/// A process that is running has no stack to read without a pause.
const ATTEMPTS: usize = 3;
const MAX_FRAMES: usize = 32;

#[derive(Clone, Serialize)]
pub struct Closeup {
    pub(super) labels: Labels,
    /// Innermost first.
    stack: Vec<Frame>,
}

impl StateReader {
    /// Of a process that is being followed, or that owns a table that is.
    pub fn dump_process(&mut self, pid: &str) -> Option<Closeup> {
        let layout = self.layout();
        let id = (self.leader_ids().chain(self.tables.owners()))
            .find(|&it| layout.pid_text(it) == pid)?;
        let address = layout.process_with(self.process(), id)?;
        self.closeup(address, id, true)
    }

    /// A spawned fun is named after its function, as it is in reports.
    pub(super) fn labels_of(&mut self, process: &Glance) -> Option<Labels> {
        let (labels, stack, _) = self.inspect(process.address, process.id, false)?;
        let call = labels.keeping(|it| it == labels::INITIAL_CALL);
        let call = process_name(&call, stack.last().and_then(Frame::erlang_function));
        Some(labels.with(labels::INITIAL_CALL, call))
    }

    /// `with_memory` takes a walk over all of its messages.
    pub(super) fn closeup(&mut self, address: u64, id: u64, with_memory: bool) -> Option<Closeup> {
        let (labels, mut stack, InspectedProcess { reading, .. }) =
            self.inspect(address, id, with_memory)?;
        let mut labels = labels.with(labels::STATUS, reading.status.name());
        let figures = [
            ("beamprof.mailbox", reading.mailbox),
            ("beamprof.memory_bytes", reading.usage.memory_bytes()),
            ("beamprof.binary_bytes", reading.usage.binary_bytes()),
        ];
        for (key, value) in figures {
            if let Some(value) = value {
                labels = labels.with_number(key, value.cast_signed());
            }
        }
        stack.truncate(MAX_FRAMES);
        Some(Closeup { labels, stack })
    }

    fn inspect(
        &mut self,
        address: u64,
        id: u64,
        heap: bool,
    ) -> Option<(Labels, Vec<Frame>, InspectedProcess)> {
        let vm = &mut self.dumper.vm;
        let wanted = Wanted {
            stack: true,
            mailbox: true,
            heap,
        };
        let mut reader = Reader::new(self.census, &vm.process);
        let mut best = None;
        for _ in 0..ATTEMPTS {
            let batch = reader.read(&mut vm.resolver, &[address], wanted);
            let found = processes_of(batch).find(|it| it.reading.id == id);
            best = found.filter(|it| it.reading.names.is_some()).or(best);
            if best.as_ref().is_some_and(|it| it.stack.is_some()) {
                break;
            }
        }
        let best = best?;
        let names = Labels::clone(best.reading.names.as_ref()?);
        let labels = names.with(labels::PID, self.layout().pid_text(id));
        let stack = best.stack.as_ref().map(|it| self.named(it));
        Some((labels, stack.unwrap_or_default(), best))
    }

    fn named(&self, stack: &Arc<[RawFrame]>) -> Vec<Frame> {
        let symbols = Symbols::new(
            stack.iter(),
            &self.dumper.shared.files.all(),
            &mut Default::default(),
            &mut Default::default(),
        );
        stack.iter().flat_map(|it| symbols.name(it)).collect()
    }
}
