//! What the unwinder is told of the VMs, kept where the unwinder runs.

use std::sync::Arc;

use beamprof_elf::UnwindTable;
use beamprof_erts::Resolver;
use beamprof_ptrace::{SampledVms, TableStore, VmUnwinder};
use beamprof_sampler::{StoredRows, VmMaps};
use beamprof_unwind::Mapping;
use beamprof_unwind::kernel::VmKey;

use crate::Error;

pub enum UnwindData {
    InKernel(Box<VmMaps>),
    InProcess {
        tables: TableStore,
        /// Those of a sampling thread. Without one, threads are unwound on demand.
        sampled: Option<SampledVms>,
    },
}

/// A VM, as the unwinder is told of it.
pub struct VmView<'a> {
    pub id: u32,
    pub pid: u32,
    pub key: VmKey,
    pub resolver: &'a Resolver,
    /// Sorted.
    pub mappings: Vec<Mapping>,
}

impl Default for UnwindData {
    fn default() -> Self {
        Self::InProcess {
            tables: TableStore::default(),
            sampled: None,
        }
    }
}

impl UnwindData {
    /// `None` if there is no room.
    pub fn add_rows(&mut self, table: &UnwindTable) -> Result<Option<StoredRows>, Error> {
        match self {
            Self::InKernel(maps) => Ok(maps.unwind_store.add(table)?),
            Self::InProcess { tables, .. } => {
                let count = table.rows.len() as u32;
                Ok(tables.add(table).map(|first| StoredRows { first, count }))
            }
        }
    }

    pub fn remove_rows(&mut self, rows: StoredRows) {
        match self {
            Self::InKernel(maps) => maps.unwind_store.remove(rows),
            Self::InProcess { tables, .. } => tables.remove(rows.first),
        }
    }

    /// Comes before the first [`Self::set_vm`].
    pub fn add_schedulers(&mut self, id: u32, resolver: &Resolver) -> Result<(), Error> {
        if let Self::InKernel(maps) = self {
            for thread in &resolver.layout().schedulers {
                maps.add_scheduler(id, thread.thread_pointer, thread.for_unwinder())?;
            }
        }
        Ok(())
    }

    /// Starts to sample a VM, or replaces what is known of it.
    pub fn set_vm(&mut self, vm: &VmView) -> Result<(), Error> {
        match self {
            Self::InKernel(maps) => {
                Ok(maps.set_vm(vm.key, vm.id, vm.resolver.unwinder_layout(), &vm.mappings)?)
            }
            Self::InProcess { sampled: None, .. } => Ok(()),
            Self::InProcess {
                tables,
                sampled: Some(sampled),
            } => (sampled.set(vm.pid, Arc::new(unwinder(vm, tables))))
                .map_err(Error::pausing(vm.pid)),
        }
    }

    pub fn remove_vm(&mut self, key: VmKey, id: u32) {
        match self {
            Self::InKernel(maps) => maps.remove_vm(key, id),
            Self::InProcess { sampled, .. } => sampled.iter().for_each(|it| it.remove(id)),
        }
    }

    /// If the tables are in the kernel, it has none for native code.
    pub fn unwinder(&self, vm: &VmView) -> VmUnwinder {
        match self {
            Self::InKernel(_) => unwinder(vm, &TableStore::default()),
            Self::InProcess { tables, .. } => unwinder(vm, tables),
        }
    }
}

fn unwinder(vm: &VmView, tables: &TableStore) -> VmUnwinder {
    VmUnwinder {
        id: vm.id,
        layout: vm.resolver.unwinder_layout(),
        schedulers: vm.resolver.layout().schedulers.clone(),
        tables: tables.of_vm(&vm.mappings),
    }
}
