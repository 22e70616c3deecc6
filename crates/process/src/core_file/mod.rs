//! A core file, from the kernel or from gcore. Its memory is read as it is needed.

mod images;
mod notes;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

pub use self::images::Likeness;
use self::notes::Notes;
use crate::{AddressSpace, Memory, Region, Root, ThreadRegisters};

/// The notes of a process with 10,000 threads take half of this.
const MAX_NOTE_BYTES: u64 = 256 << 20;
/// The kernel allows a process 65,530 mappings unless it is told otherwise.
const MAX_SEGMENTS: usize = 1 << 22;
/// Where the JIT's memory, which it maps twice, can come from.
const SHARED_MEMORY: [&str; 4] = ["/memfd:", "/dev/shm/", "/dev/zero", "/SYSV"];

type Header = elf::FileHeader64<LE>;

#[derive(Debug, thiserror::Error)]
pub enum CoreError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("is not a regular file. Save the core to a file first")]
    NotAFile,
    #[error("is empty. Cores are written only where `ulimit -c` allows it")]
    Empty,
    #[error("is compressed. Unpack it first, or get it with `coredumpctl dump --output FILE`")]
    Compressed,
    #[error("is an Erlang crash dump, not a core file. Open it with crashdump_viewer")]
    CrashDump,
    #[error("is not a core file. Give one that the kernel or gcore wrote")]
    NotACore,
    #[error("is from another kind of CPU. Read it on a machine like the one that wrote it")]
    OtherCpu,
    #[error("is cut short, and {0}. Check `ulimit -c` and the room on its disk, or copy it again")]
    Truncated(&'static str),
    #[error("is damaged: {0}")]
    Damaged(&'static str),
}

struct Segment {
    addresses: Range<u64>,
    file_offset: u64,
    /// The rest was not written.
    file_bytes: u64,
    executable: bool,
}

pub struct CoreFile {
    file: File,
    segments: Vec<Segment>,
    regions: Vec<Region>,
    notes: Notes,
    is_truncated: bool,
    /// Stands in for the executable at the path that the core names.
    executable: Option<File>,
}

impl CoreFile {
    pub fn open(path: &Path) -> Result<Self, CoreError> {
        // Opening a pipe would block.
        if !path.metadata()?.is_file() {
            return Err(CoreError::NotAFile);
        }
        let file = File::open(path)?;
        check_signature(&file)?;
        let length = file.metadata()?.len();
        let (segments, notes) = read_headers(&file, length)?;
        let mut core = Self {
            is_truncated: (segments.iter()).any(|it| it.file_offset + it.file_bytes > length),
            file,
            segments,
            regions: Vec::new(),
            notes,
            executable: None,
        };
        core.regions = core.find_regions();
        Ok(core)
    }

    pub fn is_truncated(&self) -> bool {
        self.is_truncated
    }

    /// The one that took the fatal signal comes first.
    pub fn threads(&self) -> &[ThreadRegisters] {
        &self.notes.threads
    }

    /// The signal that ended the process. A core that gcore wrote has none.
    pub fn fatal_signal(&self) -> Option<i32> {
        self.notes.fatal_signal
    }

    pub fn entry_point(&self) -> u64 {
        self.notes.entry_point
    }

    pub fn executable_path(&self) -> Option<&Path> {
        let mut files = self.notes.files.iter();
        let file = files.find(|it| it.addresses.contains(&self.notes.entry_point))?;
        Some(&file.path)
    }

    pub fn use_executable(&mut self, file: File) {
        self.executable = Some(file);
    }

    fn find_regions(&self) -> Vec<Region> {
        let region = |range: &Range<u64>, executable, offset, path: Option<PathBuf>| Region {
            range: range.clone(),
            executable,
            shared: (path.as_ref().and_then(|it| it.to_str()))
                .is_some_and(|path| SHARED_MEMORY.iter().any(|it| path.starts_with(it))),
            offset,
            device: (0, 0),
            inode: 0,
            path,
        };
        let of_files = self.notes.files.iter().map(|file| {
            // gcore has no segment for code that can be had from its file.
            let executable = (self.segment_at(file.addresses.start))
                .map_or_else(|| self.maps_code(file), |it| it.executable);
            let path = Some(file.path.clone());
            region(&file.addresses, executable, file.offset, path)
        });
        let others = self.segments.iter().map(|it| {
            let vdso = (it.addresses.start == self.notes.vdso).then(|| Region::VDSO.into());
            region(&it.addresses, it.executable, 0, vdso)
        });
        let mut regions: Vec<_> = of_files.chain(others).collect();
        regions.sort_by_key(|it| it.range.start);
        regions.dedup_by(|next, kept| next.range.start < kept.range.end);
        regions
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        let after = (self.segments).partition_point(|it| it.addresses.start <= address);
        (self.segments[..after].last()).filter(|it| it.addresses.contains(&address))
    }
}

fn check_signature(file: &File) -> Result<(), CoreError> {
    let mut start = [0; size_of::<Header>()];
    let length = file.read_at(&mut start, 0)?;
    match &start[..length] {
        [] => Err(CoreError::Empty),
        // gzip, zstd, xz and lz4
        [0x1f, 0x8b, ..] | [0x28, 0xb5, ..] | [0xfd, b'7', ..] | [0x04, 0x22, ..] => {
            Err(CoreError::Compressed)
        }
        text if text.starts_with(b"=erl_crash_dump") => Err(CoreError::CrashDump),
        bytes if !bytes.starts_with(&elf::ELFMAG) => Err(CoreError::NotACore),
        _ if length < start.len() => Err(CoreError::Truncated("its header is missing")),
        _ => Ok(()),
    }
}

fn read_headers(file: &File, length: u64) -> Result<(Vec<Segment>, Notes), CoreError> {
    let data = &ReadCache::new(file);
    let header = Header::parse(data).map_err(|_| CoreError::OtherCpu)?;
    if header.endian().is_err() {
        return Err(CoreError::OtherCpu);
    }
    if header.e_type(LE) != elf::ET_CORE {
        return Err(CoreError::NotACore);
    }
    if header.e_machine(LE) != crate::registers::MACHINE {
        return Err(CoreError::OtherCpu);
    }
    if header.phnum(LE, data).is_ok_and(|it| it > MAX_SEGMENTS) {
        return Err(CoreError::Damaged("it has too many segments"));
    }
    let headers = (header.program_headers(LE, data))
        .map_err(|_| CoreError::Truncated("its list of segments is missing"))?;

    let loaded = headers.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
    let segments = loaded.map(|it| {
        it.p_offset(LE).checked_add(it.p_filesz(LE))?;
        Some(Segment {
            addresses: it.p_vaddr(LE)..it.p_vaddr(LE).checked_add(it.p_memsz(LE))?,
            file_offset: it.p_offset(LE),
            file_bytes: it.p_filesz(LE).min(it.p_memsz(LE)),
            executable: it.p_flags(LE) & elf::PF_X != 0,
        })
    });
    let mut segments = (segments.collect::<Option<Vec<_>>>())
        .ok_or(CoreError::Damaged("a segment has an impossible size"))?;
    segments.sort_by_key(|it| it.addresses.start);

    let notes = (headers.iter().find(|it| it.p_type(LE) == elf::PT_NOTE))
        .filter(|it| it.p_filesz(LE) <= MAX_NOTE_BYTES)
        .ok_or(CoreError::Damaged("it has no notes on its threads"))?;
    if notes.p_offset(LE).saturating_add(notes.p_filesz(LE)) > length {
        return Err(CoreError::Truncated("its notes on threads are missing"));
    }
    let notes = (notes.notes(LE, data).ok().flatten().and_then(Notes::parse))
        .ok_or(CoreError::Damaged("its notes cannot be read"))?;
    Ok((segments, notes))
}

impl Memory for CoreFile {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        (self.read_written(address, into)).or_else(|| self.read_constants(address, into))
    }
}

impl CoreFile {
    fn read_written(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let segment = self.segment_at(address)?;
            let offset = address - segment.addresses.start;
            let left = segment
                .file_bytes
                .checked_sub(offset)
                .filter(|&it| it > 0)?;
            let (part, rest) = into.split_at_mut(left.min(into.len() as u64) as usize);
            (self.file.read_exact_at(part, segment.file_offset + offset)).ok()?;
            (address, into) = (address + part.len() as u64, rest);
        }
        Some(())
    }
}

impl AddressSpace for CoreFile {
    fn pid(&self) -> u32 {
        self.notes.pid
    }

    fn regions(&self) -> io::Result<Vec<Region>> {
        Ok(self.regions.clone())
    }

    fn open_mapped(&self, region: &Region) -> io::Result<File> {
        let path = region.path.as_deref().ok_or(io::ErrorKind::NotFound)?;
        let is_executable = Some(path) == self.executable_path();
        if let Some(file) = self.executable.as_ref().filter(|_| is_executable) {
            return file.try_clone();
        }
        let file = self.root()?.open(path)?;
        match self.compare(path, &file) {
            Likeness::Same => Ok(file),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn has_unmapped(&self, _: &Region) -> bool {
        false
    }

    fn root(&self) -> io::Result<Root> {
        Root::at("/")
    }
}
