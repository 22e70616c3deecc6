//! The executables and libraries of all VMs. Each is opened, and its rows stored, once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use beamprof_elf::{Binary, DebugFiles, Functions, Symbolizer, UnwindTable};
use beamprof_process::{AddressSpace, Memory, Region, Root};
use beamprof_profile::BinaryInfo;
use beamprof_sampler::StoredRows;
use rustix::io::Errno;

use crate::Error;
use crate::vm::unwind_data::UnwindData;

/// Stays open, so that it can be symbolized after its VM has exited or it has been replaced.
pub struct NativeFile {
    pub info: Arc<BinaryInfo>,
    pub binary: Binary,
    pub debug_files: DebugFiles,
    pub functions: Functions,
    /// Made when a profile first needs it.
    pub symbolizer: Mutex<Option<Symbolizer>>,
    /// `None` if there was no room for them.
    pub rows: Option<StoredRows>,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// The same in every process.
    Vdso,
    /// Each container of an image has a device of its own for the same files.
    Build {
        id: String,
        hash: String,
        path: PathBuf,
    },
    File {
        device: u64,
        inode: u64,
        modified: (i64, i64),
    },
}

/// Why a mapped file cannot be read, with the cure.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it was deleted or replaced. Grant CAP_CHECKPOINT_RESTORE")]
    Gone,
    #[error("this user may not read it. Grant CAP_DAC_READ_SEARCH, and let any sandbox allow it")]
    Forbidden,
    #[error("too many files are open. Raise `ulimit -n`")]
    NoDescriptor,
    #[error("it is not a usable ELF file")]
    NotElf,
    #[error("it cannot be opened: {0}")]
    Other(String),
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Gone,
            io::ErrorKind::PermissionDenied => Self::Forbidden,
            _ if Errno::from_io_error(&error) == Some(Errno::MFILE) => Self::NoDescriptor,
            _ => Self::Other(error.to_string()),
        }
    }
}

#[derive(Default)]
pub struct NativeFiles {
    files: BTreeMap<u32, Arc<NativeFile>>,
    ids: HashMap<Identity, u32>,
    next_id: u32,
}

impl NativeFiles {
    pub fn get(&self, id: u32) -> &NativeFile {
        &self.files[&id]
    }

    pub fn all(&self) -> BTreeMap<u32, Arc<NativeFile>> {
        self.files.clone()
    }

    /// Closes the other files, and gives back the room of their rows.
    pub fn keep_only(&mut self, used: &HashSet<u32>, unwind_data: &mut UnwindData) {
        self.ids.retain(|_, id| used.contains(id));
        let unused = self.files.extract_if(.., |id, _| !used.contains(id));
        unused
            .filter_map(|(_, file)| file.rows)
            .for_each(|rows| unwind_data.remove_rows(rows));
    }

    /// The id of the file that `region` maps. The inner error is why it cannot be read.
    pub fn load(
        &mut self,
        process: &dyn AddressSpace,
        region: &Region,
        unwind_data: &mut UnwindData,
    ) -> Result<Result<u32, Unreadable>, Error> {
        let (identity, binary) = match open(process, region) {
            Ok(opened) => opened,
            Err(why) => return Ok(Err(why)),
        };
        let path = &region.path.clone().unwrap_or_default();
        if let Some(&id) = self.ids.get(&identity) {
            return Ok(Ok(id));
        }

        let table = UnwindTable::of(&binary);
        let file = NativeFile {
            info: Arc::new(BinaryInfo {
                path: path.to_string_lossy().into_owned(),
                build_id: binary.build_id.clone(),
                hash: binary.head_tail_hash(),
            }),
            rows: unwind_data.add_rows(&table)?,
            functions: table.functions,
            symbolizer: Mutex::default(),
            debug_files: debug_files(process, &binary, path),
            binary,
        };
        let id = self.next_id;
        self.next_id += 1;
        self.files.insert(id, Arc::new(file));
        self.ids.insert(identity, id);
        Ok(Ok(id))
    }
}

fn open(process: &dyn AddressSpace, region: &Region) -> Result<(Identity, Binary), Unreadable> {
    if region.is_vdso() {
        let memory: &dyn Memory = process;
        let bytes = memory.array(region.range.start, region.range.end - region.range.start);
        let binary = bytes.and_then(Binary::from_bytes);
        return Ok((Identity::Vdso, binary.ok_or(Unreadable::NotElf)?));
    }
    let file = process.open_mapped(region)?;
    let facts = file.metadata()?;
    let binary = Binary::from_file(file).ok_or(Unreadable::NotElf)?;
    let identity = match binary.build_id.clone().zip(binary.head_tail_hash()) {
        Some((id, hash)) => Identity::Build {
            id,
            hash,
            path: region.path.clone().unwrap_or_default(),
        },
        None => Identity::File {
            device: facts.dev(),
            inode: facts.ino(),
            modified: (facts.mtime(), facts.mtime_nsec()),
        },
    };
    Ok((identity, binary))
}

/// From the VM's file system, or else from ours: debug files are often only on the host.
fn debug_files(process: &dyn AddressSpace, binary: &Binary, path: &Path) -> DebugFiles {
    let roots = [process.root(), Root::at("/")];
    let open = |path: &Path| {
        roots
            .iter()
            .flatten()
            .flat_map(|it| it.open(path))
            .collect()
    };
    DebugFiles::find(binary, path, open)
}
