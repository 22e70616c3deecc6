//! The VM's executable, whose variables lead to its tables.

use beamprof_elf::Binary;
use beamprof_erts::Image;
use beamprof_process::{AddressSpace, LiveProcess};

use crate::{Error, Target};

pub struct Executable {
    pub binary: Binary,
    /// The address of its first instruction.
    pub entry_point: u64,
}

impl Executable {
    pub fn of(target: Target) -> Result<(LiveProcess, Self), Error> {
        let unreadable = Error::reading(target.process.pid());
        let executable = Self {
            entry_point: target.process.entry_point().map_err(unreadable)?,
            binary: target.executable,
        };
        Ok((target.process, executable))
    }

    /// The VM's variables as they are now.
    pub fn with_image<T>(&self, process: &impl AddressSpace, read: impl FnOnce(&Image) -> T) -> T {
        // Without them every probe fails, and says so.
        let regions = process.regions().unwrap_or_default();
        let bias = self.entry_point.wrapping_sub(self.binary.entry_point);
        read(&Image::read(process, &regions, &self.binary, bias))
    }
}
