//! A dump's waits, by name. Processes are given as columns, like all others of a dump.

use beamprof_engine::dump::{Dump, Reading};
use pyo3::prelude::*;
use pyo3::types::PyDict;

type Processes<'py> = Bound<'py, PyDict>;

#[derive(IntoPyObject)]
pub struct Waits<'a, 'py> {
    watched_ns: u64,
    deadlocks: Option<Vec<Processes<'py>>>,
    ends: Vec<ChainEnd<'py>>,
    outlets: Vec<Outlet<'a, 'py>>,
    nodes: Option<Vec<Node<'a>>>,
    full_nodes: Vec<&'a str>,
    run_queues: Option<RunQueues<'a>>,
    runnable: [u32; 3],
    held: &'a [usize],
}

#[derive(IntoPyObject)]
struct ChainEnd<'py> {
    process: Processes<'py>,
    crowded: Processes<'py>,
    callers: Processes<'py>,
    requests: u64,
    stuck: usize,
}

#[derive(IntoPyObject)]
struct Outlet<'a, 'py> {
    party: Option<String>,
    name: Option<&'a str>,
    count: usize,
    examples: Processes<'py>,
}

#[derive(IntoPyObject)]
struct Node<'a> {
    name: &'a str,
    state: &'static str,
    queued_bytes: u64,
    suspended: Vec<String>,
}

#[derive(IntoPyObject)]
struct RunQueues<'a> {
    normal: &'a [u32],
    dirty_cpu: u32,
    dirty_io: u32,
}

impl<'a, 'py> Waits<'a, 'py> {
    pub fn of(
        dump: &'a Dump,
        columns: impl Fn(&[Reading]) -> PyResult<Processes<'py>>,
    ) -> PyResult<Self> {
        let (waits, lasting) = (&dump.waits, &dump.waits.lasting);
        let deadlocks = lasting.deadlocks.iter().map(|it| columns(it));
        let ends = (waits.ends.iter().zip(&lasting.backlogs)).map(|(end, backlog)| {
            Ok(ChainEnd {
                process: columns(std::slice::from_ref(&end.process))?,
                crowded: columns(std::slice::from_ref(&end.crowded))?,
                callers: columns(&end.callers.1)?,
                requests: backlog.requests,
                stuck: backlog.stuck.len(),
            })
        });
        let outlets = waits.outlets.iter().map(|it| {
            Ok(Outlet {
                party: dump.party_text(&it.party),
                name: dump.party_name(&it.party),
                count: it.count,
                examples: columns(&it.examples)?,
            })
        });
        let nodes = waits.nodes.as_ref().map(|nodes| {
            let nodes = nodes.iter().map(|it| Node {
                name: &it.name,
                state: it.state,
                queued_bytes: it.queued_bytes,
                suspended: it.senders.iter().map(|&it| dump.pid_text(it)).collect(),
            });
            nodes.collect()
        });
        Ok(Self {
            watched_ns: lasting.watched.as_nanos() as u64,
            deadlocks: Some(deadlocks.collect::<PyResult<_>>()?).filter(|_| dump.knows_waits()),
            ends: ends.collect::<PyResult<_>>()?,
            outlets: outlets.collect::<PyResult<_>>()?,
            nodes,
            full_nodes: lasting.full_nodes.iter().map(|it| &**it).collect(),
            run_queues: lasting.run_queues.as_ref().map(|it| RunQueues {
                normal: &it.normal,
                dirty_cpu: it.dirty_cpu,
                dirty_io: it.dirty_io,
            }),
            runnable: lasting.runnable,
            held: &lasting.held,
        })
    }
}
