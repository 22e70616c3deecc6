//! How much of a process is in RAM.

use std::io;

use crate::{LiveProcess, io_error};

/// What one page fault makes resident, unless it brings a huge page.
pub fn page_bytes() -> u64 {
    procfs::page_size()
}

#[derive(Clone, Copy, Debug)]
pub struct Resident {
    pub bytes: u64,
    /// Without mapped files and shared memory.
    pub anonymous_bytes: u64,
}

impl LiveProcess {
    pub fn resident(&self) -> io::Result<Resident> {
        let sizes = procfs::process::Process::new(self.pid() as i32).and_then(|it| it.statm());
        let sizes = sizes.map_err(io_error)?;
        Ok(Resident {
            bytes: sizes.resident * page_bytes(),
            anonymous_bytes: sizes.resident.saturating_sub(sizes.shared) * page_bytes(),
        })
    }
}
