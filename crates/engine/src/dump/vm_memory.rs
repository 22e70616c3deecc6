//! The figures of a whole VM: the split of `erlang:memory()`, its atoms and its ETS tables.

use std::collections::BTreeSet;

use beamprof_erts::memory::{Allocators, AtomUse, Ets, Gap};
use beamprof_erts::{Image, Layout};
use beamprof_process::Resident;
use serde::Serialize;

/// What is missing is `None`, and has a warning.
pub struct VmMemory {
    pub split: Split,
    pub atoms: Option<AtomUse>,
    pub ets: Option<Ets>,
    pub allocators: Option<Allocators>,
    pub resident: Option<Resident>,
}

/// In bytes.
#[derive(Clone, Copy, Serialize)]
pub struct Split {
    pub total: Option<u64>,
    pub processes: Option<u64>,
    pub binary: Option<u64>,
    pub ets: Option<u64>,
    /// Only the machine code, without the tables of exports and funs.
    pub code: Option<u64>,
    pub resident: Option<u64>,
}

impl Split {
    /// `index_bytes` is the size of the index of ETS's names.
    pub(super) fn of(
        allocators: Option<&Allocators>,
        code: Option<u64>,
        index_bytes: Option<u64>,
        resident: Option<Resident>,
    ) -> Self {
        let sum = |first: Option<u64>, second: Option<u64>| first?.checked_add(second?);
        Self {
            total: sum(allocators.map(Allocators::total_bytes), code),
            processes: allocators.map(Allocators::process_bytes),
            binary: allocators.map(Allocators::binary_bytes),
            ets: sum(allocators.map(Allocators::ets_bytes), index_bytes),
            code,
            resident: resident.map(|it| it.bytes),
        }
    }
}

/// Takes a figure, or warns why `what` is left out.
pub fn known<T>(figure: Result<T, Gap>, what: &str, warnings: &mut BTreeSet<String>) -> Option<T> {
    let why = match figure {
        Ok(figure) => return Some(figure),
        Err(Gap::FailedCheck) => "this VM failed their check",
        Err(Gap::Changing) => "they were changing or could not be read",
        Err(Gap::TooLong) => "there are more than beamprof reads",
    };
    warnings.insert(format!("{what} are left out: {why}"));
    None
}

impl VmMemory {
    pub fn read(
        image: &Image,
        layout: &Layout,
        resident: Option<Resident>,
        warnings: &mut BTreeSet<String>,
    ) -> Self {
        let memory = image.memory();
        let allocators = Allocators::read(image, layout);
        let allocators = known(allocators, "the totals of the VM's allocators", warnings);
        let ets = known(Ets::read(image, layout), "the ETS tables", warnings);
        let code = known(layout.code_bytes(memory), "the sizes of modules", warnings);
        let atoms = known(AtomUse::read(memory, layout), "the atoms", warnings);

        let index_bytes = ets
            .as_ref()
            .and_then(|it| known(it.index_bytes, "the totals of ETS", warnings));
        let unsized_tables = ets
            .iter()
            .flat_map(|it| &it.tables)
            .filter(|it| it.bytes.is_none());
        if let count @ 1.. = unsized_tables.count() {
            warnings.insert(format!(
                "ETS tables whose sizes are left out, because they were changing or could not be \
                 read: {count}"
            ));
        }
        Self {
            split: Split::of(allocators.as_ref(), code, index_bytes, resident),
            atoms,
            ets,
            allocators,
            resident,
        }
    }
}
