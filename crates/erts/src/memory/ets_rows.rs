//! The binaries that an ETS table keeps alive, which takes a look at each of its rows.
//!
//! Rows lie anywhere, so all those at one depth are read together, in the order of their addresses.

use beamprof_process::{Memory, Pages};
use beamprof_unwind::{Cpu, term};

use super::binaries::BinaryFormat;
use super::ets::{OWNER_BEFORE_NAME, Structure};
use super::{Binary, Ets, Gap, Table};
use crate::Release;
use crate::walk::{CircleGuard, OrGap, require, retry, visit_sorted};

/// The largest table whose rows are read.
pub const MAX_ROWS: u64 = 20_000_000;
const ATTEMPTS: usize = 3;
const MAX_INNER_TREES: u64 = 1 << 20;

const FIRST_SEGMENT_BUCKETS: u64 = 256;
const SEGMENT_BUCKETS: u64 = 2048;
// In bytes, before a hash table's pointer to its segments. A tree's root is where that table starts.
const BUCKET_COUNT_BEFORE: u64 = 16;
const ROOT_BEFORE: u64 = 32;

/// Word indices into a row.
struct RowFormat {
    /// Its links to other rows come first.
    links: usize,
    /// The size of its tuple, and the tuple, come after it.
    list_of_binaries: usize,
}

impl Ets {
    /// For each of its tables.
    pub fn binaries(&self, memory: &dyn Memory, release: Release) -> Vec<Result<Vec<Binary>, Gap>> {
        let segments = self.find_segments_field(memory);
        let pages = Pages::new(memory);
        let read = |table: &Table| {
            let segments = segments.ok_or(Gap::FailedCheck)?;
            retry(ATTEMPTS, || {
                self.walk(memory, &pages, release, table, segments)
            })
        };
        self.tables.iter().map(read).collect()
    }

    /// A small hash table has its one segment listed just after its pointer to that list.
    fn find_segments_field(&self, memory: &dyn Memory) -> Option<u64> {
        let mut hashed = self
            .tables
            .iter()
            .filter(|it| it.structure == Structure::Hash);
        hashed.find_map(|table| {
            let mut offsets = (self.fields.name as u64..).take(24).map(|it| 8 * it);
            offsets.find(|&it| {
                let field = table.address + it;
                memory.word(field) == Some(field + 8)
                    && memory.word(field - BUCKET_COUNT_BEFORE) == Some(FIRST_SEGMENT_BUCKETS)
            })
        })
    }

    fn walk(
        &self,
        memory: &dyn Memory,
        pages: &Pages,
        release: Release,
        table: &Table,
        segments: u64,
    ) -> Result<Vec<Binary>, Gap> {
        let count = || {
            self.fields
                .counters(memory, table.address)
                .ok()
                .map(|it| it[0])
        };
        let before = count().or(table.rows).or_changing()?;
        match before {
            0 => return Ok(Vec::new()),
            1..=MAX_ROWS => pages.forget(),
            _ => return Err(Gap::TooLong),
        }
        let segments = table.address + segments;
        let root = || memory.word(segments - ROOT_BEFORE).or_changing();
        let (mut level, links, list_of_binaries) = match table.structure {
            Structure::Hash => (buckets(memory, segments)?, 1, 2),
            Structure::Tree => (vec![root()?], 2, 3),
            Structure::TreeOfTrees => (self.inner_trees(pages, release.cpu, root()?)?, 2, 3),
        };
        let row_format = RowFormat {
            links,
            list_of_binaries,
        };

        let (format, mut addresses) = (BinaryFormat::of(release), Vec::new());
        let (mut guard, mut rows) = (CircleGuard::default(), 0);
        loop {
            level.retain(|&it| it != 0);
            level.sort_unstable();
            level.dedup();
            let Some(&lowest) = level.first() else { break };
            guard.step(lowest)?;
            require(rows <= 2 * before + 1000)?;
            let mut below = Vec::new();
            visit_sorted(pages, &level, 48, |row| {
                // A row that was deleted meanwhile is passed over.
                if let Some(words) = row_format.read(pages, row) {
                    below.extend(&words[..row_format.links]);
                    let list = words[row_format.list_of_binaries];
                    rows += u64::from(format.list(pages, list, &mut addresses).is_ok());
                }
            });
            level = below;
        }
        require(100 * rows >= 98 * before.min(count().unwrap_or(before)))?;
        Ok(format.read(pages, addresses))
    }

    /// The roots of the trees that hang from the routing nodes below `root`.
    fn inner_trees(&self, memory: &dyn Memory, cpu: Cpu, root: u64) -> Result<Vec<u64>, Gap> {
        // A table has one lock of each kind, and 56 other bytes, before its owner.
        let both_locks = (8 * (self.fields.name - OWNER_BEFORE_NAME) as u64).saturating_sub(56);
        let mutex = if cpu == Cpu::Aarch64 && both_locks > 120 {
            48
        } else {
            40
        };
        let (children, tree) = (48 + mutex, 24 + both_locks.saturating_sub(mutex));

        let (mut nodes, mut trees, mut guard) = (vec![root], Vec::new(), CircleGuard::default());
        for _ in 0..2 * MAX_INNER_TREES {
            let Some(node) = nodes.pop() else {
                return Ok(trees);
            };
            guard.step(node)?;
            if memory.value::<u8>(node).or_changing()? == 0 {
                nodes.extend(memory.value::<[u64; 2]>(node + children).or_changing()?);
            } else {
                trees.push(memory.field(node, tree).or_changing()?);
            }
        }
        Err(Gap::Changing)
    }
}

impl RowFormat {
    fn read(&self, memory: &dyn Memory, row: u64) -> Option<[u64; 6]> {
        let words: [u64; 6] = memory.value(row).filter(|_| row.is_multiple_of(8))?;
        let [size, header] = [1, 2].map(|after| words[self.list_of_binaries + after]);
        let elements = term::tuple_size(header)?;
        (0 < elements && elements < size && size < 1 << 40).then_some(words)
    }
}

/// The first row of each bucket of a hash table, or 0.
fn buckets(memory: &dyn Memory, segments_field: u64) -> Result<Vec<u64>, Gap> {
    let [count, _, list]: [u64; 3] =
        (memory.value(segments_field - BUCKET_COUNT_BEFORE)).or_changing()?;
    require((FIRST_SEGMENT_BUCKETS..=4 * MAX_ROWS).contains(&count))?;
    let later = (count - FIRST_SEGMENT_BUCKETS).div_ceil(SEGMENT_BUCKETS);
    let segments: Vec<u64> = memory.array(list, 1 + later).or_changing()?;
    let mut rows: Vec<u64> = (memory.array(segments[0], FIRST_SEGMENT_BUCKETS)).or_changing()?;
    let firsts = (FIRST_SEGMENT_BUCKETS..).step_by(SEGMENT_BUCKETS as usize);
    for (first, &segment) in firsts.zip(&segments[1..]) {
        let slots: Vec<u64> = memory.array(segment, SEGMENT_BUCKETS).or_changing()?;
        let in_use = first..count.min(first + SEGMENT_BUCKETS);
        rows.extend(
            in_use
                .map(|it| slots[(it % SEGMENT_BUCKETS) as usize])
                .filter(|&it| it != 0),
        );
    }
    Ok(rows)
}
