//! The largest ETS tables, and those that grow fastest.

use std::cmp::Reverse;

use beamprof_profile::{Labels, Text};
use foldhash::{HashMap, HashSet};

use super::{Figure, LEADERS, StateReader, now_ns, outline};

const GROWERS: usize = 2;
/// Smaller tables, and slower growth, are not worth a gauge.
const LEAST_BYTES: u64 = 100_000;
const MEMORY: &str = "table.memory";
const ROWS: &str = "table.rows";

/// A name and an owner. Tables that agree in both count as one.
type Key = (Text, u64);

#[derive(Clone, Copy, Default)]
struct Size {
    bytes: u64,
    rows: u64,
}

#[derive(Default)]
pub(super) struct TableSizes {
    sizes: HashMap<Key, Size>,
    read_at: Option<u64>,
    listed: HashSet<Key>,
}

impl TableSizes {
    /// Of the tables that are being followed, as pid terms.
    pub fn owners(&self) -> impl Iterator<Item = u64> {
        self.listed.iter().map(|it| it.1)
    }
}

impl StateReader {
    /// One that was listed the time before gets a last reading.
    pub fn tables(&mut self) -> Option<Vec<Figure>> {
        let vm = &self.dumper.vm;
        let layout = vm.resolver.layout();
        let image = outline(&vm.process, &self.regions, &self.dumper.executable);
        let ets = self.ets.as_mut()?;
        ets.read_again(&image, layout).ok()?;
        let before = std::mem::take(&mut self.tables);
        let (mut sizes, mut unknown) = (HashMap::<Key, Size>::default(), HashSet::default());
        for table in &ets.tables {
            let key = (Text::new(&table.name), table.owner);
            if let Some((bytes, rows)) = table.bytes.zip(table.rows) {
                let size = sizes.entry(key).or_default();
                (size.bytes, size.rows) = (size.bytes + bytes, size.rows + rows);
            } else {
                unknown.insert(key);
            }
        }
        // One whose counters were changing has not shrunk.
        for key in &unknown {
            sizes.extend(before.sizes.get(key).map(|it| (key.clone(), *it)));
        }

        let old = |key: &Key| before.sizes.get(key).copied().unwrap_or_default();
        let growth = |key: &Key, size: Size| size.bytes.saturating_sub(old(key).bytes);
        let listed: HashSet<Key> = (largest(&sizes, LEADERS, |_, size| size.bytes))
            .chain(largest(&sizes, GROWERS, growth))
            .collect();
        let mut figures =
            Vec::from_iter(Figure::of_vm("tables.count", Some(ets.tables.len() as u64)));
        for key in (listed.union(&before.listed)).filter(|it| !unknown.contains(*it)) {
            let labels = (Labels::default().with("beam.table.name", key.0.clone()))
                .with("beam.table.owner", layout.pid_text(key.1));
            let (size, old) = (sizes.get(key).copied().unwrap_or_default(), old(key));
            let last_seen = before.read_at.filter(|_| !before.listed.contains(key));
            let both = [(MEMORY, size.bytes, old.bytes), (ROWS, size.rows, old.rows)];
            figures.extend(both.map(|(name, value, old)| Figure {
                name,
                labels: labels.clone(),
                value,
                earlier: last_seen.map(|time| (time, old)),
            }));
        }
        self.tables = TableSizes {
            sizes,
            read_at: Some(now_ns()),
            listed,
        };
        self.unless_gone(figures)
    }
}

fn largest(
    sizes: &HashMap<Key, Size>,
    count: usize,
    measure: impl Fn(&Key, Size) -> u64,
) -> impl Iterator<Item = Key> {
    let measured = sizes.iter().map(|(key, size)| (measure(key, *size), key));
    let mut large: Vec<_> = measured.filter(|it| it.0 >= LEAST_BYTES).collect();
    large.sort_unstable_by_key(|it| (Reverse(it.0), it.1));
    large.into_iter().take(count).map(|it| it.1.clone())
}
