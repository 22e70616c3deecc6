//! Sizes over several readings, which tell a leak from the ups and downs of garbage.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde::Serialize;

use super::Holdings;
use crate::dump::vm_memory::Split;

/// After the first reading, a process is remembered only from this size on. There can be millions.
const SMALLEST_REMEMBERED: u64 = 32_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    /// By its pid term.
    Process(u64),
    Kind(Arc<str>),
    /// By its address and its name, as a new table can take the place of a deleted one.
    Table(u64, String),
    Port(u64),
    Node(Arc<str>),
    PersistentTerms,
}

/// How a size changed from the first reading to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Growth {
    pub amount: i64,
    /// Whether it rose by more than it ever fell, and stayed there.
    pub is_steady: bool,
}

impl Growth {
    /// Readings in which the size was not known are passed over.
    pub fn of(sizes: impl IntoIterator<Item = Option<u64>>) -> Option<Self> {
        let known = sizes.into_iter().flatten();
        let sizes: Vec<i64> = known.map(|it| it.min(1 << 62) as i64).collect();
        let [first, .., last] = sizes[..] else {
            return None;
        };
        let third = sizes.len().div_ceil(3);
        let rise = sizes[sizes.len() - third..].iter().min()? - sizes[..third].iter().max()?;
        let largest_fall = sizes.windows(2).map(|it| it[0] - it[1]).max()?;
        Some(Self {
            amount: last - first,
            is_steady: rise > largest_fall.max(0),
        })
    }
}

pub struct Moment {
    pub time: Duration,
    pub split: Split,
    pub atom_count: Option<u32>,
    /// One that is not here did not exist, or was small. `None` is one that could not be read.
    sizes: HashMap<Key, Option<u64>>,
    knows_tables: bool,
    knows_ports: bool,
    knows_nodes: bool,
}

#[derive(Default)]
pub struct History(pub Vec<Moment>);

impl History {
    pub fn add(&mut self, time: Duration, holdings: &Holdings) {
        let Holdings { dump, holders, .. } = holdings;
        let mut sizes = HashMap::default();
        let mut kinds = vec![0u64; holders.kind_names.len()];
        for (index, process) in dump.processes.iter().enumerate() {
            let size = holdings.filled_bytes(index);
            let kind = &mut kinds[holders.kinds[index] as usize];
            *kind = kind.saturating_add(size.unwrap_or(0));
            if self.0.is_empty() || size.is_none_or(|it| it >= SMALLEST_REMEMBERED) {
                sizes.insert(Key::Process(process.id), size);
            }
        }
        let kinds = holders.kind_names.iter().zip(kinds);
        sizes.extend(kinds.map(|(name, size)| (Key::Kind(name.clone()), Some(size))));
        let tables = dump
            .memory
            .ets
            .iter()
            .flat_map(|it| &it.tables)
            .zip(&holders.tables);
        sizes.extend(tables.map(|(table, share)| {
            // A table whose binaries can never be read still shows how it grows.
            let size = table
                .bytes
                .map(|it| it.saturating_add(share.map_or(0, |it| it.part)));
            (Key::Table(table.address, table.name.clone()), size)
        }));
        let ports = holdings.ports.iter().flatten();
        sizes.extend(ports.map(|it| (Key::Port(it.id), Some(it.queued_bytes))));
        let nodes = holdings.nodes.iter().flatten();
        sizes.extend(nodes.map(|it| (Key::Node(it.name.clone()), Some(it.queued_bytes))));
        sizes.insert(Key::PersistentTerms, holdings.term_bytes());
        self.0.push(Moment {
            time,
            split: dump.memory.split,
            atom_count: dump.memory.atoms.map(|it| it.count),
            sizes,
            knows_tables: dump.memory.ets.is_some(),
            knows_ports: holdings.ports.is_some(),
            knows_nodes: holdings.nodes.is_some(),
        });
    }

    /// `None` with only one reading.
    pub fn duration(&self) -> Option<Duration> {
        let [first, .., last] = &self.0[..] else {
            return None;
        };
        Some(last.time - first.time)
    }

    pub fn sizes<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = Option<u64>> + 'a {
        self.0.iter().map(move |moment| match key {
            Key::Table(..) if !moment.knows_tables => None,
            Key::Port(_) if !moment.knows_ports => None,
            Key::Node(_) if !moment.knows_nodes => None,
            _ => moment.sizes.get(key).copied().unwrap_or(Some(0)),
        })
    }

    pub fn growth(&self, key: &Key) -> Option<Growth> {
        self.duration().and_then(|_| Growth::of(self.sizes(key)))
    }

    /// `now` is its size in the last reading, also if that was too small to be remembered.
    pub fn process_growth(&self, id: u64, now: Option<u64>) -> Option<Growth> {
        let (key, earlier) = (Key::Process(id), self.duration().map(|_| self.0.len() - 1)?);
        if now.is_some_and(|it| it < SMALLEST_REMEMBERED) {
            let growth = Growth::of(self.sizes(&key).take(1).chain([now]))?;
            return Some(Growth {
                is_steady: false,
                ..growth
            });
        }
        Growth::of(self.sizes(&key).take(earlier).chain([now]))
    }

    pub fn growth_by(&self, size: impl Fn(&Moment) -> Option<u64>) -> Option<Growth> {
        Growth::of(self.0.iter().map(size))
    }
}

impl Holdings {
    /// A process's size without the room in its heaps, which comes and goes in large steps.
    pub(super) fn filled_bytes(&self, index: usize) -> Option<u64> {
        let process = &self.dump.processes[index];
        // A figure that is missing only now and then would look like a fall.
        if process.usage.was_changing() {
            return None;
        }
        let free = process.usage.own.map_or(0, |it| it.free_bytes);
        Some(self.holders.process_bytes(process, index)? - free)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn growth(sizes: &[u64]) -> (i64, bool) {
        let growth = Growth::of(sizes.iter().copied().map(Some)).unwrap();
        (growth.amount, growth.is_steady)
    }

    #[test]
    fn a_leak_is_steady_also_under_some_garbage() {
        assert_eq!(growth(&[10, 20]), (10, true));
        assert_eq!(growth(&[10, 24, 21, 38, 52, 49, 66, 81, 77]), (67, true));
    }

    #[test]
    fn garbage_that_comes_and_goes_is_not() {
        assert_eq!(growth(&[2, 30, 12, 41, 5, 22, 35, 44, 50]), (48, false));
        assert_eq!(growth(&[10, 10, 10]), (0, false));
        assert_eq!(growth(&[30, 20, 10]), (-20, false));
    }

    #[test]
    fn a_reading_that_failed_is_no_fall() {
        assert!(Growth::of([Some(10), None, Some(30)]).unwrap().is_steady);
        assert_eq!(Growth::of([None, Some(30)]), None);
    }
}
