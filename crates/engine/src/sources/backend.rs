//! Who runs the unwinder: the kernel, a thread that pauses the VM's, or the caller.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use beamprof_elf::UnwindTable;
use beamprof_erts::Resolver;
use beamprof_ptrace::{TableStore, VmUnwinder};
use beamprof_sampler::{SampleQueue, Sampler, StoredRows};
use beamprof_unwind::Mapping;
use beamprof_unwind::kernel::VmKey;

use crate::Error;

pub enum Backend {
    Ebpf(Box<Sampler>, Box<SampleQueue>),
    Ptrace(beamprof_ptrace::Sampler, TableStore),
    /// It takes no samples of its own.
    OnDemand(TableStore),
}

/// A VM, as a backend is told of it.
pub struct VmView<'a> {
    pub id: u32,
    pub pid: u32,
    pub key: VmKey,
    pub resolver: &'a Resolver,
    /// Sorted.
    pub mappings: Vec<Mapping>,
}

impl Backend {
    pub fn ebpf(rate: u32) -> Result<Self, beamprof_sampler::Error> {
        let (mut sampler, queue) = Sampler::load(rate)?;
        // A refusal must come before the caller starts a command.
        sampler.start()?;
        sampler.stop();
        Ok(Self::Ebpf(Box::new(sampler), Box::new(queue)))
    }

    pub fn ptrace(period: u64) -> Result<Self, Error> {
        let sampler = beamprof_ptrace::Sampler::new(period).map_err(thread_failed)?;
        Ok(Self::Ptrace(sampler, TableStore::default()))
    }

    pub fn on_demand() -> Self {
        Self::OnDemand(TableStore::default())
    }

    pub fn start(&mut self) -> Result<(), Error> {
        match self {
            Self::Ebpf(sampler, _) => Ok(sampler.start()?),
            Self::Ptrace(sampler, _) => sampler.start().map_err(thread_failed),
            Self::OnDemand(_) => Ok(()),
        }
    }

    pub fn stop(&mut self) {
        match self {
            Self::Ebpf(sampler, _) => sampler.stop(),
            Self::Ptrace(sampler, _) => sampler.stop(),
            Self::OnDemand(_) => {}
        }
    }

    /// `None` if there is no room.
    pub fn add_rows(&mut self, table: &UnwindTable) -> Result<Option<StoredRows>, Error> {
        match self {
            Self::Ebpf(sampler, _) => Ok(sampler.unwind_store.add(table)?),
            Self::Ptrace(_, store) | Self::OnDemand(store) => {
                let count = table.rows.len() as u32;
                Ok(store.add(table).map(|first| StoredRows { first, count }))
            }
        }
    }

    pub fn remove_rows(&mut self, rows: StoredRows) {
        match self {
            Self::Ebpf(sampler, _) => sampler.unwind_store.remove(rows),
            Self::Ptrace(_, store) | Self::OnDemand(store) => store.remove(rows.first),
        }
    }

    /// Comes before the first [`Self::set_vm`].
    pub fn add_schedulers(&mut self, id: u32, resolver: &Resolver) -> Result<(), Error> {
        if let Self::Ebpf(sampler, _) = self {
            for thread in &resolver.layout().schedulers {
                sampler.add_scheduler(id, thread.thread_pointer, thread.for_unwinder())?;
            }
        }
        Ok(())
    }

    /// Starts to sample a VM, or replaces what is known of it.
    pub fn set_vm(&mut self, vm: &VmView) -> Result<(), Error> {
        match self {
            Self::Ebpf(sampler, _) => {
                Ok(sampler.set_vm(vm.key, vm.id, vm.resolver.unwinder_layout(), &vm.mappings)?)
            }
            Self::Ptrace(sampler, store) => (sampler.set_vm(vm.pid, Arc::new(unwinder(vm, store))))
                .map_err(Error::pausing(vm.pid)),
            Self::OnDemand(_) => Ok(()),
        }
    }

    pub fn remove_vm(&mut self, key: VmKey, id: u32) {
        match self {
            Self::Ebpf(sampler, _) => sampler.remove_vm(key, id),
            Self::Ptrace(sampler, _) => sampler.remove_vm(id),
            Self::OnDemand(_) => {}
        }
    }

    /// With eBPF it has no native tables, which are in the kernel.
    pub fn unwinder(&self, vm: &VmView) -> VmUnwinder {
        match self {
            Self::Ebpf(..) => unwinder(vm, &TableStore::default()),
            Self::Ptrace(_, store) | Self::OnDemand(store) => unwinder(vm, store),
        }
    }

    /// The next sample, in a buffer that is aligned for `SampleView::parse`.
    pub fn pop(&mut self) -> Option<Vec<u64>> {
        match self {
            Self::Ebpf(_, queue) => queue.pop(),
            Self::Ptrace(sampler, _) => sampler.pop().map(|sample| sample.0),
            Self::OnDemand(_) => None,
        }
    }

    /// Since it was made.
    pub fn lost(&self) -> Result<u64, Error> {
        match self {
            Self::Ebpf(_, queue) => Ok(queue.lost()?),
            Self::Ptrace(sampler, _) => Ok(sampler.lost()),
            Self::OnDemand(_) => Ok(0),
        }
    }

    /// Readable while samples should not wait. Without one, they never wait for long.
    pub fn bell(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Ebpf(_, queue) => Some(queue.bell()),
            _ => None,
        }
    }

    pub fn wake_on_samples(&mut self, wanted: bool) {
        if let Self::Ebpf(_, queue) = self {
            queue.wake_on_samples(wanted);
        }
    }

    pub fn cpu_changes(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Ebpf(sampler, _) => sampler.cpu_changes(),
            _ => None,
        }
    }

    /// Makes [`Self::bell`] and [`Self::cpu_changes`] quiet again.
    pub fn answer(&mut self) -> Result<(), Error> {
        if let Self::Ebpf(sampler, queue) = self {
            queue.silence_bell();
            sampler.follow_cpus()?;
        }
        Ok(())
    }

    /// Readable while there are samples.
    pub fn ready(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Ebpf(_, queue) => Some(queue.as_fd()),
            Self::Ptrace(sampler, _) => Some(sampler.as_fd()),
            Self::OnDemand(_) => None,
        }
    }
}

fn unwinder(vm: &VmView, store: &TableStore) -> VmUnwinder {
    VmUnwinder {
        id: vm.id,
        layout: vm.resolver.unwinder_layout(),
        schedulers: vm.resolver.layout().schedulers.clone(),
        tables: store.of_vm(&vm.mappings),
    }
}

fn thread_failed(source: std::io::Error) -> Error {
    Error::System {
        action: "start the sampling thread",
        source,
    }
}
