//! Separate debug files, looked for where gdb looks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::Binary;
use crate::binary::hex;

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// The files that have a binary's debug information, where it does not have that itself.
#[derive(Debug, Default)]
pub struct DebugFiles {
    pub separate: Option<Binary>,
    /// What `dwz` found to be common to several binaries.
    pub shared: Option<Binary>,
}

impl DebugFiles {
    /// Those of `binary`, which is at `path`. One that belongs to another build is ignored.
    /// `open` gives the file at a path in each file system that is to be tried.
    pub fn find(binary: &Binary, path: &Path, open: impl Fn(&Path) -> Vec<File>) -> Self {
        let first = |paths: Vec<PathBuf>, fits: &dyn Fn(&Binary) -> bool| {
            paths.into_iter().find_map(|path| {
                let mut files = open(&path).into_iter().filter_map(Binary::from_file);
                Some((files.find(fits)?, path))
            })
        };
        let link = binary.parse(|elf| {
            let (name, checksum) = elf.gnu_debuglink().ok()??;
            Some((linked_paths(path, OsStr::from_bytes(name))?, checksum))
        });
        let (linked, checksum) = link.unzip();
        let by_id = binary.build_id.as_deref().and_then(path_by_build_id);
        let separate = first(
            by_id
                .into_iter()
                .chain(linked.unwrap_or_default())
                .collect(),
            &|it| {
                binary.build_id.is_some() && it.build_id == binary.build_id
                    || checksum.is_some() && crc32(it) == checksum
            },
        );

        let (holder, place) = separate
            .as_ref()
            .map_or((binary, path), |it| (&it.0, &it.1));
        let shared = holder.parse(|elf| {
            let (name, id) = elf.gnu_debugaltlink().ok()??;
            let (named, id) = (
                place.with_file_name("").join(OsStr::from_bytes(name)),
                hex(id),
            );
            let paths = path_by_build_id(&id).into_iter().chain([named]);
            first(paths.collect(), &|it| it.build_id.as_ref() == Some(&id))
        });
        Self {
            separate: separate.map(|it| it.0),
            shared: shared.map(|it| it.0),
        }
    }
}

fn path_by_build_id(id: &str) -> Option<PathBuf> {
    let (first, rest) = id.split_at_checked(2)?;
    Some(format!("{DEBUG_DIRECTORY}/.build-id/{first}/{rest}.debug").into())
}

fn linked_paths(binary: &Path, name: &OsStr) -> Option<Vec<PathBuf>> {
    let beside = binary.parent()?;
    let mirrored = Path::new(DEBUG_DIRECTORY).join(beside.strip_prefix("/").ok()?);
    Some(
        [beside, &beside.join(".debug"), &mirrored]
            .map(|it| it.join(name))
            .into(),
    )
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
