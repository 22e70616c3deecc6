use std::io;
use std::ops::Range;
use std::path::PathBuf;

use procfs::FromBufRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMaps};

/// One line of `/proc/PID/maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub range: Range<u64>,
    pub executable: bool,
    pub shared: bool,
    pub offset: u64,
    pub device: (i32, i32),
    pub inode: u64,
    /// Without the kernel's ` (deleted)`. `None` for anonymous memory.
    pub path: Option<PathBuf>,
}

impl Region {
    pub(crate) const VDSO: &str = "[vdso]";

    pub(crate) fn parse_all(maps: &[u8]) -> io::Result<Vec<Self>> {
        let text = String::from_utf8_lossy(maps);
        let maps = MemoryMaps::from_buf_read(text.as_bytes()).map_err(crate::io_error)?;
        let regions = maps.into_iter().filter_map(|map| {
            let path = match map.pathname {
                MMapPath::Path(path) => {
                    let path = path.to_string_lossy();
                    Some(path.strip_suffix(" (deleted)").unwrap_or(&path).into())
                }
                MMapPath::Vdso => Some(Self::VDSO.into()),
                MMapPath::Vsyscall => return None,
                _ => None,
            };
            Some(Self {
                range: map.address.0..map.address.1,
                executable: map.perms.contains(MMPermissions::EXECUTE),
                shared: map.perms.contains(MMPermissions::SHARED),
                offset: map.offset,
                device: map.dev,
                inode: map.inode,
                path,
            })
        });
        Ok(regions.collect())
    }

    pub fn is_vdso(&self) -> bool {
        self.path.as_deref() == Some(Self::VDSO.as_ref())
    }

    /// Code from an executable or a library.
    pub fn is_native_code(&self) -> bool {
        self.executable && !self.is_generated_code()
    }

    /// Code made at run time: anonymous, or one view of memory that is mapped twice.
    pub fn is_generated_code(&self) -> bool {
        self.executable && (self.shared || self.path.is_none())
    }
}

pub fn overlap(first: &Range<u64>, second: &Range<u64>) -> bool {
    first.start < second.end && second.start < first.end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_native_from_generated_code() {
        let maps = b"1000-2000 r-xp 00001000 fe:00 7 /opt/caf\xe9 x/beam.smp (deleted)\n\
            3000-4000 r-xs 00000000 00:01 8 /memfd:vmem (deleted)\n\
            5000-6000 rwxp 00000000 00:00 0 \n\
            7000-8000 rw-p 00000000 00:00 0 \n\
            9000-a000 r-xp 00000000 00:00 0 [vdso]\n";
        let regions = Region::parse_all(maps).unwrap();
        let native: Vec<_> = regions.iter().map(Region::is_native_code).collect();
        let generated: Vec<_> = regions.iter().map(Region::is_generated_code).collect();
        assert_eq!(native, [true, false, false, false, true]);
        assert_eq!(generated, [false, true, true, false, false]);
        assert_eq!(regions[0].path, Some("/opt/caf\u{fffd} x/beam.smp".into()));
    }
}
