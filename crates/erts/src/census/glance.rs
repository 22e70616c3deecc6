//! What a process's structure tells by itself, for a sweep that must cost next to nothing.

use beamprof_process::Pages;

use super::process::Process;
use super::{Census, Status};
use crate::Layout;
use crate::memory::is_size;

/// What was changing, or failed its check, is `None`.
#[derive(Clone, Copy)]
pub struct Glance {
    pub address: u64,
    /// Its pid term.
    pub id: u64,
    pub status: Status,
    pub mailbox: Option<u64>,
    pub heap_bytes: Option<u64>,
    /// The VM's own estimate, in which a binary counts once for each term that refers to it.
    pub binary_bytes: Option<u64>,
}

impl Census {
    /// Without those that have ended. It is quickest for a few hundred sorted addresses.
    pub fn glance(&self, pages: &Pages, layout: &Layout, addresses: &[u64]) -> Vec<Glance> {
        pages.forget();
        for &address in addresses {
            pages.want(address..address.saturating_add(Process::BYTES));
        }
        pages.fetch();
        let processes = addresses.iter().filter_map(|&it| Process::read(pages, it));
        let glances = processes.filter(|it| it.exists(&layout.process)).map(|it| {
            let heap_bytes = (self.heap.and_then(|heap| heap.words(&it)?.checked_mul(8)))
                .filter(|&bytes| is_size(bytes));
            let all_bytes = (self.usage.as_ref().map(|usage| usage.rough_bytes(&it)))
                .filter(|&bytes| is_size(bytes));
            Glance {
                address: it.address,
                id: it.id(),
                status: it.status(&layout.process),
                mailbox: self.queues.and_then(|queues| queues.length(pages, &it)),
                heap_bytes,
                binary_bytes: (all_bytes.zip(heap_bytes)).map(|it| it.0.saturating_sub(it.1)),
            }
        });
        glances.collect()
    }
}
