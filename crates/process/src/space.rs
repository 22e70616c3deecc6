use std::fs::File;
use std::io;

use crate::{LiveProcess, Memory, Region, Root};

/// The memory of a process, live or in a core file, with the files that it maps.
pub trait AddressSpace: Memory + Sync {
    fn pid(&self) -> u32;

    /// Sorted by address.
    fn regions(&self) -> io::Result<Vec<Region>>;

    /// The very file that `region` maps, never another of the same name.
    fn open_mapped(&self, region: &Region) -> io::Result<File>;

    /// True if `region` is known to map something else now.
    fn has_unmapped(&self, region: &Region) -> bool;

    fn root(&self) -> io::Result<Root>;
}

impl AddressSpace for LiveProcess {
    fn pid(&self) -> u32 {
        self.pid()
    }

    fn regions(&self) -> io::Result<Vec<Region>> {
        self.regions()
    }

    fn open_mapped(&self, region: &Region) -> io::Result<File> {
        self.open_mapped(region)
    }

    fn has_unmapped(&self, region: &Region) -> bool {
        self.has_unmapped(region)
    }

    fn root(&self) -> io::Result<Root> {
        self.root()
    }
}
