//! What a core file says besides memory: threads, mapped files and the auxiliary vector.

use std::ops::Range;
use std::path::PathBuf;

use object::read::elf::NoteIterator;
use object::{LittleEndian as LE, elf};

use super::Header;
use crate::ThreadRegisters;

// Byte offsets into a thread's status, and into the information on the process.
const CURRENT_SIGNAL: usize = 12;
const REGISTERS: usize = 112;
const PID: usize = 24;

pub struct MappedFile {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Notes {
    pub pid: u32,
    pub fatal_signal: Option<i32>,
    pub threads: Vec<ThreadRegisters>,
    pub files: Vec<MappedFile>,
    pub entry_point: u64,
    pub vdso: u64,
}

impl Notes {
    pub fn parse(mut entries: NoteIterator<Header>) -> Option<Self> {
        let mut notes = Self::default();
        // A thread's other register sets follow its status.
        let mut threads: Vec<Vec<(u32, &[u8])>> = Vec::new();
        while let Some(note) = entries.next().ok()? {
            let content = note.desc();
            match (note.name(), note.n_type(LE)) {
                (elf::ELF_NOTE_CORE, elf::NT_PRSTATUS) => {
                    let registers = content.get(REGISTERS..)?;
                    if threads.is_empty() {
                        notes.fatal_signal = Some(content[CURRENT_SIGNAL].into())
                            .filter(|signal| ![0, libc::SIGSTOP].contains(signal));
                    }
                    threads.push(vec![(elf::NT_PRSTATUS, registers)]);
                }
                (elf::ELF_NOTE_CORE, elf::NT_PRPSINFO) => {
                    notes.pid = u32::from_le_bytes(*content.get(PID..)?.first_chunk()?);
                }
                (elf::ELF_NOTE_CORE, elf::NT_AUXV) => notes.read_auxiliary_vector(content),
                (elf::ELF_NOTE_CORE, elf::NT_FILE) => notes.files = mapped_files(content)?,
                (elf::ELF_NOTE_LINUX, set) => threads.last_mut()?.push((set, content)),
                _ => {}
            }
        }
        let threads = threads.iter().map(|sets| {
            ThreadRegisters::from_sets(|wanted, into| {
                let (_, content) = sets.iter().find(|(set, _)| *set == wanted)?;
                let into: &mut [u8] = bytemuck::cast_slice_mut(into);
                into.copy_from_slice(content.get(..into.len())?);
                Some(())
            })
        });
        notes.threads = threads.collect::<Option<_>>()?;
        Some(notes)
    }

    fn read_auxiliary_vector(&mut self, content: &[u8]) {
        for pair in content.chunks_exact(16) {
            match bytemuck::pod_read_unaligned::<[u64; 2]>(pair) {
                [libc::AT_ENTRY, address] => self.entry_point = address,
                [libc::AT_SYSINFO_EHDR, address] => self.vdso = address,
                _ => {}
            }
        }
    }
}

/// A count and a page size, then that many ranges with their offsets, then their paths.
fn mapped_files(content: &[u8]) -> Option<Vec<MappedFile>> {
    let (header, rest) = content.split_at_checked(16)?;
    let [count, page_bytes]: [u64; 2] = bytemuck::pod_read_unaligned(header);
    let (entries, paths) = rest.split_at_checked((count as usize).checked_mul(24)?)?;
    let entries = entries.chunks(24).zip(paths.split(|&byte| byte == 0));
    let files = entries.map(|(entry, path)| {
        let [start, end, pages]: [u64; 3] = bytemuck::pod_read_unaligned(entry);
        let path = String::from_utf8_lossy(path);
        Some(MappedFile {
            addresses: Some(start..end).filter(|it| !it.is_empty())?,
            offset: pages.checked_mul(page_bytes)?,
            path: path.strip_suffix(" (deleted)").unwrap_or(&path).into(),
        })
    });
    let mut files: Vec<_> = files.collect::<Option<_>>()?;
    files.sort_by_key(|it| it.addresses.start);
    Some(files)
}
