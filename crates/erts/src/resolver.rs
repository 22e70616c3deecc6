//! All that is remembered about one VM in order to name its samples.

use std::ops::Range;
use std::sync::Arc;

use beamprof_process::Memory;
use beamprof_unwind::{SampleView, VmLayout};
use foldhash::HashSet;

use crate::Layout;
use crate::atoms::Atoms;
use crate::code::{CodeIndex, Function};
use crate::dictionary_keys::DictionaryKeys;
use crate::identity::RecentLabels;
use crate::machine::RuntimeCall;
use crate::owners::Owners;
use crate::recent::Recent;

/// Enough to find the dictionary keys at once in a VM that had them when it booted.
const SEARCHES_AT_ATTACH: usize = 4;
/// Enough for 16 times the atoms that a VM has room for by default.
const MAX_SEARCHES: usize = 4096;

type CallSite = (Option<Arc<Function>>, Option<RuntimeCall>);

pub struct Resolver {
    pub(crate) layout: Layout,
    pub(crate) atoms: Atoms,
    pub(crate) code: CodeIndex,
    pub(crate) jit_regions: Vec<Range<u64>>,
    pub(crate) bif_modules: HashSet<u64>,
    /// Module, name and arity of each.
    pub(crate) bifs: HashSet<[u64; 3]>,
    /// Whether the C code that starts at an address scans for literals.
    pub(crate) literal_handlers: Recent<u64, bool>,
    /// By address and by the function there, which can be purged and replaced.
    pub(crate) runtime_calls: Recent<(u64, bool), CallSite>,
    keys: DictionaryKeys,
    pub(crate) recent_labels: RecentLabels,
    pub(crate) owners: Owners,
}

impl Resolver {
    /// `clock` gives the time on the samples' clock.
    pub fn new(layout: Layout, clock: fn() -> u64) -> Self {
        Self {
            atoms: Atoms::new(layout.atoms),
            code: CodeIndex::new(layout.release, layout.ranges, clock),
            jit_regions: layout.jit_regions.clone(),
            bif_modules: layout.bifs.values().map(|[module, ..]| *module).collect(),
            bifs: layout.bifs.values().copied().collect(),
            literal_handlers: Recent::default(),
            runtime_calls: Recent::default(),
            keys: DictionaryKeys::default(),
            recent_labels: RecentLabels::default(),
            owners: Owners::default(),
            layout,
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// What the unwinder needs. [`Self::find_dictionary_keys`] can add to it.
    pub fn unwinder_layout(&self) -> VmLayout {
        self.layout.for_unwinder(self.keys.atoms)
    }

    /// Does a bounded piece of the search. True if it found one.
    pub fn find_dictionary_keys(&mut self, memory: &dyn Memory, is_attaching: bool) -> bool {
        let before = self.keys.atoms;
        let searches = if is_attaching { SEARCHES_AT_ATTACH } else { 1 };
        (0..searches).all(|_| self.keys.search(memory, &self.layout.atoms));
        let has_found = self.keys.atoms != before;
        if has_found {
            // Without the keys, a supervisor looked like any other process.
            self.owners = Owners::default();
        }
        has_found
    }

    /// Does all of the search, which takes a read of each atom.
    pub fn find_dictionary_keys_now(&mut self, memory: &dyn Memory) {
        (0..MAX_SEARCHES).all(|_| self.keys.search(memory, &self.layout.atoms));
    }

    /// From now on, samples get the ids of their spans.
    pub fn read_spans(&mut self, memory: &dyn Memory) {
        self.keys = DictionaryKeys::with_spans();
        self.find_dictionary_keys_now(memory);
    }

    /// Adds JIT memory, in which an address outside all modules is one of a purged module.
    pub fn add_jit_region(&mut self, region: &Range<u64>) {
        if !self.jit_regions.contains(region) {
            self.jit_regions
                .retain(|known| known.start < region.start || region.end < known.end);
            self.jit_regions.push(region.clone());
        }
    }

    /// To be called before `samples`, which are in the order of their times, are named.
    pub fn begin_batch(&mut self, memory: &dyn Memory, samples: &[SampleView]) {
        self.code
            .begin_batch(memory, samples.iter().map(|sample| sample.header));
    }

    /// Whether code was loaded a moment ago. Samples should then be named without delay.
    pub fn code_is_changing(&self) -> bool {
        self.code.is_changing()
    }

    /// The BIF whose C function starts at `address`.
    pub fn bif_name(&mut self, memory: &dyn Memory, address: u64) -> Option<Arc<str>> {
        self.atoms
            .function_name(memory, *self.layout.bifs.get(&address)?, None)
    }
}
