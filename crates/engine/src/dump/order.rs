//! The questions that are asked of a dump, which can hold millions of processes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Dump, Reading};

#[derive(Clone, Copy, Debug)]
pub enum Order {
    Mailbox,
    Memory,
    Binary,
    /// Its own memory and its binaries together.
    Held,
    Reductions,
}

/// The processes that have one stack.
pub struct Group<'a> {
    pub count: usize,
    /// The first few.
    pub examples: Vec<&'a Reading>,
}

const EXAMPLES: usize = 3;

impl Dump {
    /// Largest first, or else in the order of their pids.
    pub fn select(&self, order: Option<Order>, limit: usize) -> Vec<&Reading> {
        let Some(order) = order else {
            return self.processes.iter().take(limit).collect();
        };
        let size = |process: &Reading| -> Option<u64> {
            match order {
                Order::Mailbox => process.mailbox,
                Order::Memory => process.usage.memory_bytes().or(process.heap_bytes),
                Order::Binary => process.usage.binary_bytes(),
                Order::Held => {
                    let own = process.usage.memory_bytes().or(process.heap_bytes)?;
                    Some(own.saturating_add(process.usage.binary_bytes().unwrap_or(0)))
                }
                Order::Reductions => process.reductions,
            }
        };
        let keys = self.processes.iter().map(|it| Reverse(size(it)));
        let mut keys: Vec<_> = keys.zip(0usize..).collect();
        if limit < keys.len() {
            keys.select_nth_unstable(limit);
            keys.truncate(limit);
        }
        keys.sort_unstable();
        keys.iter().map(|it| &self.processes[it.1]).collect()
    }

    /// Largest first. Processes whose stack is not known form one.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut groups = BTreeMap::new();
        for process in &self.processes {
            let group = groups.entry(process.stack).or_insert_with(|| Group {
                count: 0,
                examples: Vec::new(),
            });
            group.count += 1;
            if group.count <= EXAMPLES {
                group.examples.push(process);
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|it| (Reverse(it.count), self.layout.pid_number(it.examples[0].id)));
        groups
    }

    pub fn status_counts(&self) -> BTreeMap<&'static str, usize> {
        let mut counts = BTreeMap::new();
        for process in &self.processes {
            *counts.entry(process.status.name()).or_default() += 1;
        }
        counts
    }
}
