//! The ports and nodes that processes wait for, and what all such parties are called.

use beamprof_erts::census::{Party, Reading, Wait};
use beamprof_erts::memory::{Gap, Node, NodeLists, PortTable};
use beamprof_erts::{Image, Layout};
use beamprof_process::Memory;
use beamprof_profile::labels::{LABEL, NAME, Text};
use beamprof_profile::process_name;
use foldhash::HashMap;

/// Each is a probe of its own.
pub struct Outlets {
    pub ports: Result<PortTable, Gap>,
    nodes: Result<NodeLists, Gap>,
}

impl Outlets {
    pub fn find(image: &Image, layout: &Layout) -> Self {
        Self {
            ports: PortTable::find(image, layout),
            nodes: NodeLists::find(image, layout),
        }
    }

    pub fn nodes(&self, memory: &dyn Memory, layout: &Layout) -> Result<Vec<Node>, Gap> {
        self.nodes.as_ref().map_err(|it| *it)?.read(memory, layout)
    }

    /// The waits of suspended senders, by their pid terms. It reads every port.
    pub fn senders(&self, memory: &dyn Memory, nodes: &[Node]) -> HashMap<u64, Box<Wait>> {
        let of_ports = self.ports.and_then(|it| it.senders(memory));
        let of_ports = (of_ports.into_iter().flatten()).map(|(pid, it)| (pid, Party::Port(it)));
        let of_nodes = nodes.iter().flat_map(|node| {
            (node.senders.iter()).map(|&pid| (pid, Party::Node(node.name.clone())))
        });
        let all = of_ports.chain(of_nodes);
        (all.map(|(pid, it)| (pid, Box::new(Wait::of_sender(it))))).collect()
    }
}

/// `None` for a port whose table was not found.
pub fn party_text(party: &Party, layout: &Layout, ports: Option<PortTable>) -> Option<String> {
    Some(match party {
        Party::Process(id) => layout.pid_text(*id),
        Party::Port(id) => ports?.text(*id),
        Party::Node(name) => name.to_string(),
        Party::Socket => "socket".into(),
    })
}

/// Its registered name, else its label, else its kind.
pub fn short_name(process: &Reading, outermost: Option<&str>) -> Option<Text> {
    let names = process.names.as_deref()?;
    let own = names.text(NAME).or(names.text(LABEL));
    Some(own.map_or_else(|| process_name(names, outermost), Text::new))
}
