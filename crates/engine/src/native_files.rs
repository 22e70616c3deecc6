//! The executables and libraries of all VMs. Each is opened, and its rows stored, once.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use beamprof_elf::{Binary, Functions, UnwindTable, find_debug_file};
use beamprof_process::{LiveProcess, Memory, Region, Root};
use beamprof_profile::BinaryInfo;
use beamprof_sampler::{StoredRows, UnwindStore};

use crate::Error;

/// Stays open, so that it can be symbolized after its VM has exited or it has been replaced.
pub struct NativeFile {
    pub info: Arc<BinaryInfo>,
    pub binary: Binary,
    pub debug_file: Option<Binary>,
    pub functions: Functions,
    /// `None` if there was no room for them.
    pub rows: Option<StoredRows>,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// The same in every process.
    Vdso,
    File {
        device: u64,
        inode: u64,
        modified: (i64, i64),
    },
}

#[derive(Default)]
pub struct NativeFiles {
    files: Vec<NativeFile>,
    ids: HashMap<Identity, u32>,
}

impl NativeFiles {
    pub fn get(&self, id: u32) -> &NativeFile {
        &self.files[id as usize]
    }

    /// The id of the file that `region` maps. `None` if it cannot be opened or is not ELF.
    pub fn load(
        &mut self,
        process: &LiveProcess,
        region: &Region,
        store: &mut UnwindStore,
    ) -> Result<Option<u32>, Error> {
        let Some(((identity, binary), path)) = open(process, region).zip(region.path.as_ref())
        else {
            return Ok(None);
        };
        if let Some(&id) = self.ids.get(&identity) {
            return Ok(Some(id));
        }

        let table = UnwindTable::of(&binary);
        let id = self.files.len() as u32;
        self.files.push(NativeFile {
            info: Arc::new(BinaryInfo {
                path: path.to_string_lossy().into_owned(),
                build_id: binary.build_id.clone(),
            }),
            rows: store.add(&table)?,
            functions: table.functions,
            debug_file: debug_file(process, &binary, path),
            binary,
        });
        self.ids.insert(identity, id);
        Ok(Some(id))
    }
}

fn open(process: &LiveProcess, region: &Region) -> Option<(Identity, Binary)> {
    if region.is_vdso() {
        let memory: &dyn Memory = process;
        let bytes = memory.array(region.range.start, region.range.end - region.range.start)?;
        return Some((Identity::Vdso, Binary::from_bytes(bytes)?));
    }
    let file = process.open_mapped(region).ok()?;
    let facts = file.metadata().ok()?;
    let identity = Identity::File {
        device: facts.dev(),
        inode: facts.ino(),
        modified: (facts.mtime(), facts.mtime_nsec()),
    };
    Some((identity, Binary::from_file(file)?))
}

/// From the VM's file system, or else from ours: debug files are often only on the host.
fn debug_file(process: &LiveProcess, binary: &Binary, path: &Path) -> Option<Binary> {
    let mut roots = [process.root(), Root::at("/")].into_iter().flatten();
    roots.find_map(|root| find_debug_file(binary, path, |path| root.open(path).ok()))
}
