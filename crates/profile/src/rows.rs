//! The table of rows, and the adding up of equal ones.

use foldhash::HashMap;

use crate::counters::add_to;
use crate::times::{self, MAX_TIMES, Moment};

/// The samples of one stack, with the same labels, in one VM. The first three are indices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub resource: u32,
    pub stack: u32,
    pub labels: u32,
    pub count: u64,
    /// Their counts add up to `count`, less the samples that never had a time.
    pub times: Vec<Moment>,
}

/// Rows, of which no two agree in resource, stack and labels.
#[derive(Clone)]
pub(crate) struct RowSums {
    rows: Vec<Row>,
    indices: HashMap<[u32; 3], u32>,
    max_times: usize,
    kept_times: usize,
    /// How many samples may share a time.
    run_length: u64,
}

impl Default for RowSums {
    fn default() -> Self {
        Self::new(MAX_TIMES)
    }
}

impl RowSums {
    pub fn new(max_times: usize) -> Self {
        Self {
            rows: Vec::new(),
            indices: HashMap::default(),
            max_times,
            kept_times: 0,
            run_length: 1,
        }
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The key is a resource, a stack and labels.
    pub fn has(&self, key: [u32; 3]) -> bool {
        self.indices.contains_key(&key)
    }

    pub fn add(&mut self, key: [u32; 3], count: u64, moments: impl IntoIterator<Item = Moment>) {
        let [resource, stack, labels] = key;
        let index = *self.indices.entry(key).or_insert_with(|| {
            self.rows.push(Row {
                resource,
                stack,
                labels,
                ..Row::default()
            });
            self.rows.len() as u32 - 1
        });
        let row = &mut self.rows[index as usize];
        add_to(&mut row.count, count);
        for moment in moments {
            self.kept_times += usize::from(times::append(&mut row.times, moment, self.run_length));
        }
        // Each row keeps at least one time.
        while self.kept_times > self.max_times.max(2 * self.rows.len()) {
            self.run_length = self.run_length.saturating_mul(2);
            (self.rows.iter_mut()).for_each(|it| times::thin(&mut it.times, self.run_length));
            self.kept_times = self.rows.iter().map(|it| it.times.len()).sum();
        }
    }

    /// Adds `rows`, each under the key that `key_of` gives.
    pub fn add_rows(&mut self, rows: &[Row], mut key_of: impl FnMut(&Row) -> [u32; 3]) {
        for row in rows {
            self.add(key_of(row), row.count, row.times.iter().copied());
        }
    }

    pub fn finish(mut self) -> Vec<Row> {
        (self.rows.iter_mut()).for_each(|row| row.times.sort_by_key(|it| it.time_ns));
        self.rows
    }
}

/// `rows` under new keys. Those that become equal are added up.
pub(crate) fn regrouped(rows: &[Row], key_of: impl FnMut(&Row) -> [u32; 3]) -> Vec<Row> {
    let mut sums = RowSums::default();
    sums.add_rows(rows, key_of);
    sums.finish()
}
