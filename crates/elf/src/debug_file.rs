//! Separate debug files, looked for where gdb looks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::Binary;

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// The debug file of `binary`, which is at `path`. One that belongs to another build is ignored.
pub fn find_debug_file(
    binary: &Binary,
    path: &Path,
    open: impl Fn(&Path) -> Option<File>,
) -> Option<Binary> {
    let load = |path: &Path| Binary::from_file(open(path)?);
    let is_same_build =
        |debug: &Binary| binary.build_id.is_some() && debug.build_id == binary.build_id;

    let by_build_id = || {
        let (first, rest) = binary.build_id.as_ref()?.split_at_checked(2)?;
        load(format!("{DEBUG_DIRECTORY}/.build-id/{first}/{rest}.debug").as_ref())
            .filter(is_same_build)
    };
    let by_link = || {
        let (name, checksum) = binary.parse(|elf| {
            let (name, checksum) = elf.gnu_debuglink().ok()??;
            Some((PathBuf::from(OsStr::from_bytes(name)), checksum))
        })?;
        let beside = path.parent()?;
        let mirrored = Path::new(DEBUG_DIRECTORY).join(beside.strip_prefix("/").ok()?);
        [beside, &beside.join(".debug"), &mirrored]
            .into_iter()
            .filter_map(|directory| load(&directory.join(&name)))
            .find(|debug| is_same_build(debug) || crc32(debug) == Some(checksum))
    };
    by_build_id().or_else(by_link)
}

fn crc32(binary: &Binary) -> Option<u32> {
    let (mut reader, mut hasher) = (binary.reader(), crc32fast::Hasher::new());
    let mut buffer = vec![0; 1 << 16];
    loop {
        match reader.read(&mut buffer).ok()? {
            0 => return Some(hasher.finalize()),
            count => hasher.update(&buffer[..count]),
        }
    }
}
