//! OS processes: discovery, mappings and memory. Nothing here writes to a process.

mod cgroup;
mod core_file;
pub mod discovery;
mod live;
mod memory;
mod pages;
mod region;
mod registers;
mod resident;
mod root;
mod space;
mod stop;

pub use cgroup::Cgroups;
pub use core_file::{CoreError, CoreFile, Likeness};
pub use live::LiveProcess;
pub use memory::{Memory, WordReader};
pub use pages::Pages;
pub use region::{Region, overlap};
pub use registers::{ThreadRegisters, survives_a_pause};
pub use resident::{Resident, page_bytes};
pub use root::Root;
pub use space::AddressSpace;
pub use stop::{Stop, is_beyond_ptrace};

fn io_error(error: procfs::ProcError) -> std::io::Error {
    use std::io::ErrorKind;
    match error {
        procfs::ProcError::NotFound(_) => ErrorKind::NotFound.into(),
        procfs::ProcError::PermissionDenied(_) => ErrorKind::PermissionDenied.into(),
        procfs::ProcError::Io(error, _) => error,
        other => std::io::Error::other(other),
    }
}
