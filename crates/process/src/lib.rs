//! OS processes: discovery, mappings and memory. Nothing here writes to a process.

pub mod discovery;
mod live;
mod memory;
mod region;
mod root;

pub use live::LiveProcess;
pub use memory::Memory;
pub use region::{Region, overlap};
pub use root::Root;

fn io_error(error: procfs::ProcError) -> std::io::Error {
    use std::io::ErrorKind;
    match error {
        procfs::ProcError::NotFound(_) => ErrorKind::NotFound.into(),
        procfs::ProcError::PermissionDenied(_) => ErrorKind::PermissionDenied.into(),
        procfs::ProcError::Io(error, _) => error,
        other => std::io::Error::other(other),
    }
}
