//! Whatever a VM's memory or a library holds, reading it ends soon, in little memory, without a panic.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::LazyLock;

use beamprof_elf::{Binary, Symbolizer, UnwindTable};
use beamprof_process::Memory;
use beamprof_replay::{Snapshot, unwind};
use beamprof_unwind::Cpu;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rustix::process::{Resource, Rlimit, setrlimit};

const MEMORY_BYTES: u64 = 1 << 30;
/// A loop that the input controls would go far past it.
const MOST_READS: usize = 200_000;

static SNAPSHOTS: LazyLock<Vec<Snapshot>> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("snapshots");
    let entries = directory.read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|it| Snapshot::load(it).unwrap()).collect()
});

/// The C library's mathematics: small enough, and with much hand-written unwind information.
static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let libc = maps
        .split_whitespace()
        .find(|it| it.ends_with("/libc.so.6"));
    std::fs::read(libc.unwrap().replace("libc.so", "libm.so")).unwrap()
});

/// `cargo xtask soak` asks for more cases, and another seed.
fn bounded(cases: u32) -> ProptestConfig {
    let (current, maximum) = (Some(MEMORY_BYTES), Some(MEMORY_BYTES));
    setrlimit(Resource::Data, Rlimit { current, maximum }).unwrap();
    let setting = |name| std::env::var(name).map_or(1, |it| it.parse().unwrap());
    ProptestConfig {
        cases: cases * setting("FUZZ_TIMES"),
        rng_seed: RngSeed::Fixed(setting("FUZZ_SEED").into()),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Debug, Clone, Copy)]
enum Damage {
    Set(u64),
    Flip(u32),
    Add(i64),
    /// Makes a cycle of a list or a chain of frames.
    PointNearby(i64),
}

impl Damage {
    fn any() -> impl Strategy<Value = Self> {
        let edges = vec![0, 1, u32::MAX.into(), i64::MAX as u64, 1 << 63, u64::MAX];
        prop_oneof![
            proptest::sample::select(edges).prop_map(Self::Set),
            any::<u64>().prop_map(Self::Set),
            (0..64u32).prop_map(Self::Flip),
            (-64..64i64).prop_map(Self::Add),
            (-24..24i64).prop_map(Self::PointNearby),
        ]
    }

    fn apply(self, address: u64, bytes: &mut [u8]) {
        let (mut word, length) = ([0; 8], bytes.len().min(8));
        word[..length].copy_from_slice(&bytes[..length]);
        let word = u64::from_le_bytes(word);
        let word = match self {
            Self::Set(value) => value,
            Self::Flip(bit) => word ^ 1 << bit,
            Self::Add(step) => word.wrapping_add_signed(step),
            Self::PointNearby(step) => address.wrapping_add_signed(step),
        };
        bytes[..length].copy_from_slice(&word.to_le_bytes()[..length]);
    }
}

struct Damaged<'a> {
    memory: &'a dyn Memory,
    words: &'a [(u64, Damage)],
    /// Every word that the snapshot lacks, or `None` if those cannot be read.
    elsewhere: Option<Damage>,
    reads: Cell<usize>,
    words_read: RefCell<Vec<u64>>,
}

impl Memory for Damaged<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        assert!(self.reads.replace(self.reads.get() + 1) < MOST_READS);
        let end = address.checked_add(into.len() as u64)?;
        if self.memory.read(address, into).is_none() {
            let filler = self.elsewhere?;
            for (at, word) in (address..end).step_by(8).zip(into.chunks_mut(8)) {
                filler.apply(at, word);
            }
        } else if self.words.is_empty() {
            let first_words = (address..end).step_by(8).take(32);
            self.words_read.borrow_mut().extend(first_words);
        }
        for (at, damage) in self
            .words
            .iter()
            .filter(|it| (address..end).contains(&it.0))
        {
            damage.apply(*at, &mut into[(at - address) as usize..]);
        }
        Some(())
    }
}

fn damages() -> impl Strategy<Value = Vec<(Index, Damage)>> {
    vec((any::<Index>(), Damage::any()), 1..8)
}

fn damage(bytes: &mut [u8], damages: &[(Index, Damage)]) {
    for (place, damage) in damages {
        let at = place.index(bytes.len());
        damage.apply(at as u64, &mut bytes[at..]);
    }
}

fn assert_usable(table: &UnwindTable) {
    assert!(table.rows.is_sorted_by_key(|row| row.address));
    assert!((table.rows.iter()).all(|row| (row.rule as usize) < table.rules.len()));
}

proptest! {
    #![proptest_config(bounded(4000))]

    #[test]
    fn a_vms_structures(
        choice: [Index; 3],
        damages in damages(),
        elsewhere in proptest::option::of(Damage::any()),
    ) {
        let snapshot = choice[0].get(&SNAPSHOTS);
        let stop = choice[2].get(&choice[1].get(&snapshot.workloads).stops);
        let words_read = |words, elsewhere| {
            let [stacks, names] = [&stop.memory, &snapshot.names].map(|memory| Damaged {
                memory,
                words,
                elsewhere,
                reads: Cell::default(),
                words_read: RefCell::default(),
            });
            unwind(&snapshot.layout, &snapshot.tables, stop, &stacks, &names);
            [stacks.words_read.take(), names.words_read.take()].concat()
        };
        let used = words_read(&[], None);
        let words: Vec<_> = damages.iter().map(|(at, it)| (*at.get(&used), *it)).collect();
        words_read(&words, elsewhere);
    }
}

proptest! {
    #![proptest_config(bounded(200))]

    #[test]
    fn unwind_information(damages in damages(), length in 30..20_000usize, is_arm: bool) {
        let library = Binary::from_bytes(LIBRARY.clone()).unwrap();
        let (address, mut bytes) = library.section(".eh_frame").unwrap();
        bytes.truncate(length);
        damage(&mut bytes, &damages);
        let cpu = if is_arm { Cpu::Aarch64 } else { Cpu::X86_64 };
        assert_usable(&UnwindTable::from_eh_frame(cpu, address, &bytes));
    }

    #[test]
    fn the_headers_of_a_library(at_start in damages(), at_end in damages(), address in 0..1u64 << 20) {
        let mut bytes = LIBRARY.clone();
        damage(&mut bytes[16..1024], &at_start);
        damage(&mut bytes[LIBRARY.len() - 2048..], &at_end);
        if let Some(library) = Binary::from_bytes(bytes) {
            let table = UnwindTable::of(&library);
            assert_usable(&table);
            library.bias(address, 0);
            let (none, places) = (Default::default(), [(address, table.functions.start_of(address))]);
            Symbolizer::new(&library, &none).frames(&library, &none, &places);
        }
    }
}
