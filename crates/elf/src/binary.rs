use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use beamprof_unwind::Cpu;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::read::{ReadCache, ReadCacheOps};
use object::{Architecture, CompressionFormat, LittleEndian, Object, ObjectSection};
use ruzstd::decoding::StreamingDecoder;
use sha2::{Digest, Sha256};

/// The largest section that is read, after decompression.
const MAX_SECTION_BYTES: u64 = 1 << 30;
const LARGEST_PAGE_BYTES: u64 = 64 << 10;
const READ_BYTES: usize = 64 << 10;
const HASHED_BYTES: u64 = 4096;

#[derive(Debug)]
enum Source {
    /// Read, not mapped: a mapped file that someone overwrites in place would kill us.
    File(File),
    Bytes(Vec<u8>),
}

pub(crate) struct Reader<'a> {
    source: &'a Source,
    position: u64,
}

impl ReadCacheOps for Reader<'_> {
    fn len(&mut self) -> Result<u64, ()> {
        match self.source {
            Source::File(file) => file.metadata().map(|it| it.len()).map_err(drop),
            Source::Bytes(bytes) => Ok(bytes.len() as u64),
        }
    }

    fn seek(&mut self, position: u64) -> Result<u64, ()> {
        self.position = position;
        Ok(position)
    }

    fn read(&mut self, into: &mut [u8]) -> Result<usize, ()> {
        io::Read::read(self, into).map_err(drop)
    }

    fn read_exact(&mut self, into: &mut [u8]) -> Result<(), ()> {
        io::Read::read_exact(self, into).map_err(drop)
    }
}

impl io::Read for Reader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = match self.source {
            Source::File(file) => file.read_at(into, self.position)?,
            Source::Bytes(bytes) => Read::read(
                &mut bytes.get(self.position as usize..).unwrap_or(&[]),
                into,
            )?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

pub(crate) type Elf<'a, 'b> = ElfFile64<'a, LittleEndian, &'a ReadCache<Reader<'b>>>;

/// A section that is read, and uncompressed, bit by bit.
pub(crate) struct Section<'a> {
    pub address: u64,
    pub size: usize,
    pub contents: Box<dyn Read + 'a>,
}

/// A loadable segment.
#[derive(Clone, Debug)]
pub struct Segment {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub executable: bool,
    pub writable: bool,
}

/// An x86-64 or aarch64 executable or library. It holds no contents, only the way to read them.
#[derive(Debug)]
pub struct Binary {
    source: Source,
    pub cpu: Cpu,
    /// The GNU build id, in hex.
    pub build_id: Option<String>,
    pub segments: Vec<Segment>,
    pub entry_point: u64,
}

impl Binary {
    pub fn from_file(file: File) -> Option<Self> {
        Self::new(Source::File(file))
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        Self::new(Source::Bytes(bytes))
    }

    fn new(source: Source) -> Option<Self> {
        let mut binary = Self {
            source,
            cpu: Cpu::NATIVE,
            build_id: None,
            segments: Vec::new(),
            entry_point: 0,
        };
        (
            binary.cpu,
            binary.build_id,
            binary.segments,
            binary.entry_point,
        ) = binary.parse(|elf| {
            let cpu = match elf.architecture() {
                Architecture::X86_64 => Cpu::X86_64,
                Architecture::Aarch64 => Cpu::Aarch64,
                _ => return None,
            };
            let build_id = elf.build_id().ok().flatten().map(hex);
            Some((cpu, build_id, segments(elf), elf.entry()))
        })?;
        Some(binary)
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader {
            source: &self.source,
            position: 0,
        }
    }

    pub(crate) fn parse<T>(&self, read: impl FnOnce(&Elf) -> Option<T>) -> Option<T> {
        read(&Elf::parse(&ReadCache::new(self.reader())).ok()?)
    }

    pub fn has_section(&self, name: &str) -> bool {
        (self.parse(|elf| elf.section_by_name(name).map(drop))).is_some()
    }

    /// The address and the uncompressed contents of a section.
    pub fn section(&self, name: &str) -> Option<(u64, Vec<u8>)> {
        let mut section = self.open_section(name)?;
        let mut bytes = vec![0; section.size];
        section.contents.read_exact(&mut bytes).ok()?;
        Some((section.address, bytes))
    }

    pub(crate) fn open_section(&self, name: &str) -> Option<Section<'_>> {
        let (address, place) = self.parse(|elf| {
            let section = elf.section_by_name(name)?;
            Some((section.address(), section.compressed_file_range().ok()?))
        })?;
        if !(1..=MAX_SECTION_BYTES).contains(&place.uncompressed_size) {
            return None;
        }
        let mut reader = self.reader();
        reader.position = place.offset;
        let stored = io::BufReader::with_capacity(READ_BYTES, reader.take(place.compressed_size));
        let contents: Box<dyn Read> = match place.format {
            CompressionFormat::None => Box::new(stored),
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
            CompressionFormat::Zstandard => Box::new(StreamingDecoder::new(stored).ok()?),
            _ => return None,
        };
        let size = place.uncompressed_size as usize;
        Some(Section {
            address,
            size,
            contents,
        })
    }

    /// OpenTelemetry's `htlhash`, by which its backends know a file that has no build id.
    pub fn head_tail_hash(&self) -> Option<String> {
        let mut reader = self.reader();
        let length = reader.len().ok()?;
        let mut part = vec![0; length.min(HASHED_BYTES) as usize];
        let mut hash = Sha256::new();
        for start in [0, length - part.len() as u64] {
            reader.position = start;
            Read::read_exact(&mut reader, &mut part).ok()?;
            hash.update(&part);
        }
        Some(hex(
            &hash.chain_update(length.to_be_bytes()).finalize()[..16]
        ))
    }

    /// Address in the process minus address in the file, given where code from `file_offset` is.
    pub fn bias(&self, mapped_at: u64, file_offset: u64) -> Option<u64> {
        // A mapping starts at a page, whose size the file does not tell, before its segment.
        let segment = self.segments.iter().filter(|it| it.executable).find(|it| {
            let end = it
                .file_offset
                .saturating_add(it.addresses.end - it.addresses.start);
            (it.file_offset & !(LARGEST_PAGE_BYTES - 1)..end).contains(&file_offset)
        })?;
        let address = segment
            .addresses
            .start
            .wrapping_sub(segment.file_offset)
            .wrapping_add(file_offset);
        Some(mapped_at.wrapping_sub(address))
    }
}

fn segments(elf: &Elf) -> Vec<Segment> {
    let headers = elf.elf_program_headers().iter();
    let loadable = headers.filter(|header| header.p_type(LittleEndian) == object::elf::PT_LOAD);
    let segments = loadable.map(|header| {
        let start = header.p_vaddr(LittleEndian);
        let flags = header.p_flags(LittleEndian);
        Segment {
            addresses: start..start.saturating_add(header.p_memsz(LittleEndian)),
            file_offset: header.p_offset(LittleEndian),
            executable: flags & object::elf::PF_X != 0,
            writable: flags & object::elf::PF_W != 0,
        }
    });
    segments.collect()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
