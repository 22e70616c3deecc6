//! A core keeps the first page of each executable and library, by which they can be told.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

use super::notes::MappedFile;
use super::{CoreFile, Header};
use crate::memory::PAGE_BYTES;

/// Words, so that the headers in it are aligned.
type FirstPage = [u64; PAGE_BYTES / 8];

/// How a file compares with the one that the process had mapped.
#[derive(Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// With the build id, in hex, of the one that it had.
    Different(Option<String>),
    /// The core has nothing to compare it with.
    Unknown,
}

impl CoreFile {
    /// `path` is the one that the core names.
    pub fn compare(&self, path: &Path, file: &File) -> Likeness {
        let Some(mapped) = self.first_page(path) else {
            return Likeness::Unknown;
        };
        let mapped: &[u8] = bytemuck::bytes_of(&mapped);
        let mut given: FirstPage = [0; _];
        let given = bytemuck::bytes_of_mut(&mut given);
        // A file that cannot be read leaves zeros, which differ.
        let _ = file.read_at(given, 0);
        let id = build_id(mapped);
        let is_same = match id {
            Some(id) => build_id(given) == Some(id),
            // The file header says where the sections are, which stripping changes.
            None => mapped[size_of::<Header>()..] == given[size_of::<Header>()..],
        };
        if is_same {
            return Likeness::Same;
        }
        Likeness::Different(id.map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect()))
    }

    pub(super) fn maps_code(&self, file: &MappedFile) -> bool {
        // Without its headers, it is enough to know that it is not data of the VM's.
        let Some(page) = self.first_page(&file.path) else {
            return true;
        };
        let length = file.addresses.end - file.addresses.start;
        let mapped = file.offset..file.offset.saturating_add(length);
        let mut segments = program_headers(bytemuck::bytes_of(&page)).iter();
        segments.any(|it| {
            it.p_type(LE) == elf::PT_LOAD
                && it.p_flags(LE) & elf::PF_X != 0
                && mapped.contains(&it.p_offset(LE).saturating_add(it.p_filesz(LE) / 2))
        })
    }

    /// A core leaves out what cannot have changed, such as the text of the built-in atoms.
    pub(super) fn read_constants(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let (path, end) = (
            self.executable_path()?,
            address.checked_add(into.len() as u64)?,
        );
        let mapped = (self.notes.files.iter())
            .find(|it| it.addresses.start <= address && end <= it.addresses.end)
            .filter(|it| it.path == path)?;
        let offset = mapped
            .offset
            .checked_add(address - mapped.addresses.start)?;
        let page = self.first_page(path)?;
        program_headers(bytemuck::bytes_of(&page))
            .iter()
            .find(|it| {
                it.p_type(LE) == elf::PT_LOAD
                    && it.p_flags(LE) & elf::PF_W == 0
                    && offset.wrapping_sub(it.p_offset(LE)) < it.p_filesz(LE)
            })?;
        self.executable.as_ref()?.read_exact_at(into, offset).ok()
    }

    fn first_page(&self, path: &Path) -> Option<FirstPage> {
        let mut files = self.notes.files.iter();
        let start = files.find(|it| it.offset == 0 && it.path == path)?;
        let mut page: FirstPage = [0; _];
        self.read_written(start.addresses.start, bytemuck::bytes_of_mut(&mut page))?;
        Some(page)
    }
}

fn program_headers(page: &[u8]) -> &[elf::ProgramHeader64<LE>] {
    let headers = Header::parse(page).and_then(|it| it.program_headers(LE, page));
    headers.unwrap_or_default()
}

fn build_id(page: &[u8]) -> Option<&[u8]> {
    let segments = program_headers(page).iter();
    let notes = segments.filter_map(|it| it.notes(LE, page).ok()?);
    notes
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|it| it.name() == elf::ELF_NOTE_GNU && it.n_type(LE) == elf::NT_GNU_BUILD_ID)
        .map(|it| it.desc())
}
