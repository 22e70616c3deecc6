//! What holds a VM's memory, and what grows: one reading, or several over time.

mod holders;
mod inside;
mod report;
mod rows;
mod trend;

use std::path::Path;
use std::time::Instant;

use beamprof_erts::Layout;
use beamprof_erts::memory::{Gap, MAX_ROWS, Node, PersistentTerm, Port};
use beamprof_process::{AddressSpace, CoreFile, LiveProcess, Memory};

use self::holders::Holders;
pub(super) use self::inside::message_tags;
pub use self::rows::{MemoryReport, Part};
use self::trend::History;
use super::vm_memory::known;
use super::{Dump, Dumper, Survey, core_file, live};
use crate::Error;
use crate::inspect::parties::Outlets;
use crate::vm::target::check_alive;

/// All that was read at one time.
struct Holdings {
    dump: Dump,
    /// With the size of their table.
    terms: Option<(Vec<PersistentTerm>, u64)>,
    ports: Option<Vec<Port>>,
    nodes: Option<Vec<Node>>,
    holders: Holders,
}

enum Source {
    Live(Box<Dumper<LiveProcess>>),
    Core(Box<Dumper<CoreFile>>),
}

pub struct MemoryWatch {
    source: Source,
    started: Instant,
    history: History,
    latest: Holdings,
}

impl MemoryWatch {
    /// Takes the first reading.
    pub fn of_vm(pid: u32) -> Result<Self, Error> {
        Self::begin(Source::Live(Box::new(live::open(pid)?)))
    }

    pub fn of_core(path: &Path, executable: Option<&Path>) -> Result<Self, Error> {
        Self::begin(Source::Core(Box::new(core_file::open(path, executable)?)))
    }

    fn begin(mut source: Source) -> Result<Self, Error> {
        let started = Instant::now();
        let latest = source.read()?;
        let mut history = History::default();
        history.add(started.elapsed(), &latest);
        Ok(Self {
            source,
            started,
            history,
            latest,
        })
    }

    /// If it fails, the earlier readings stand.
    pub fn read_again(&mut self) -> Result<(), Error> {
        self.latest = self.source.read()?;
        self.history.add(self.started.elapsed(), &self.latest);
        Ok(())
    }

    /// With `processes`, it has only those, and what is in their heaps. Only with `peeks` does it
    /// have any of the application's atoms.
    pub fn report(&self, processes: &[String], peeks: bool) -> MemoryReport {
        let memory: &dyn Memory = match &self.source {
            Source::Live(dumper) => &dumper.vm.process,
            Source::Core(dumper) => &dumper.vm.process,
        };
        let reporter = report::Reporter {
            memory,
            holdings: &self.latest,
            history: &self.history,
            peeks,
        };
        reporter.report(processes)
    }
}

/// Adds the holders that a dump's own data show. The rows of tables are not read for it.
pub(super) fn with_holders(dump: Dump, memory: &dyn Memory) -> Dump {
    let tables = dump.memory.ets.iter().flat_map(|it| &it.tables);
    let unread: Vec<_> = tables.map(|_| Err(Gap::TooLong)).collect();
    let holdings = Holdings {
        holders: Holders::new(&dump, &unread, &[]),
        terms: None,
        ports: (dump.waits.ports).and_then(|it| it.with_queued_output(memory).ok()),
        nodes: dump.waits.nodes.clone(),
        dump,
    };
    let reporter = report::Reporter {
        memory,
        holdings: &holdings,
        history: &History::default(),
        peeks: false,
    };
    Dump {
        holders: Some(reporter.report(&[])),
        ..holdings.dump
    }
}

impl Source {
    fn read(&mut self) -> Result<Holdings, Error> {
        match self {
            Self::Live(dumper) => {
                let survey = live::survey_of(dumper);
                let holdings = Holdings::read(dumper, survey);
                check_alive(&dumper.vm.process).map(|()| holdings)
            }
            Self::Core(dumper) => {
                let survey = core_file::survey_of(dumper);
                Ok(Holdings::read(dumper, survey))
            }
        }
    }
}

impl Holdings {
    fn read<P: AddressSpace>(dumper: &mut Dumper<P>, survey: Survey) -> Self {
        let mut dump = dumper.sweep(
            Survey {
                is_for_memory: true,
                ..survey
            },
            &[],
        );
        let (layout, mut warnings) = (&dump.layout, dump.warnings.iter().cloned().collect());
        let (terms, outlets) = dumper.with_image(|image| {
            (
                PersistentTerm::read_all(image, layout),
                Outlets::find(image, layout),
            )
        });
        let terms = known(terms, "the persistent terms", &mut warnings);
        let ports = (outlets.ports).and_then(|it| it.with_queued_output(&dumper.vm.process));
        let ports = known(ports, "the ports", &mut warnings);
        let nodes = outlets.nodes(&dumper.vm.process, layout);
        let nodes = known(nodes, "the connections to other nodes", &mut warnings);
        let table_binaries =
            (dump.memory.ets.as_ref()).map(|it| it.binaries(&dumper.vm.process, layout.release));
        let table_binaries = table_binaries.unwrap_or_default();
        for (gap, why) in [
            (Gap::FailedCheck, "this VM failed their check".to_owned()),
            (
                Gap::Changing,
                "they were changing or could not be read".to_owned(),
            ),
            (Gap::TooLong, format!("they have more than {MAX_ROWS} rows")),
        ] {
            let missing = table_binaries
                .iter()
                .filter(|it| it.as_ref().err() == Some(&gap));
            if let count @ 1.. = missing.count() {
                warnings.insert(format!(
                    "ETS tables whose binaries are left out, because {why}: {count}"
                ));
            }
        }
        dump.warnings = warnings.into_iter().collect();
        let holders = Holders::new(
            &dump,
            &table_binaries,
            terms.as_ref().map_or(&[], |it| &it.0),
        );
        Self {
            dump,
            terms,
            ports,
            nodes,
            holders,
        }
    }

    fn layout(&self) -> &Layout {
        &self.dump.layout
    }

    /// The persistent terms together, with their table and their part of the binaries.
    fn term_bytes(&self) -> Option<u64> {
        let (terms, table_bytes) = self.terms.as_ref()?;
        let own: u64 = terms.iter().map(|it| it.bytes).sum();
        Some(own + table_bytes + self.holders.terms.part)
    }
}
