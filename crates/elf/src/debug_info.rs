//! Lines and inlined calls, from only those compilation units that samples have fallen in.
//!
//! A library has thousands of units, and a profile needs a few. The others are left out of our copy
//! of `.debug_info` as holes that take no memory, so that offsets into it stay true.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::sync::Arc;

use gimli::{DebugAranges, EndianReader, LittleEndian, SectionId};
use memmap2::MmapMut;

use crate::{Binary, SourceFrame};

type Reader = EndianReader<LittleEndian, Pages>;

/// After a unit's length: DWARF 5, a type unit, 8-byte addresses. Naming passes over those.
const HOLE_HEADER: [u8; 4] = [5, 0, gimli::DW_UT_type.0, 8];
/// The whole header of such a unit.
const SMALLEST_HOLE: usize = 24;
const LENGTH_BYTES: usize = 4;

/// Memory that is resident only where it was written, and goes back to the system when dropped.
#[derive(Clone, Debug, Default)]
struct Pages(Option<Arc<MmapMut>>);

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |it| it)
    }
}

// SAFETY: a mapping does not move, and all clones share it.
unsafe impl gimli::StableDeref for Pages {}
// SAFETY: as above.
unsafe impl gimli::CloneStableDeref for Pages {}

/// Which units are read besides those that samples have fallen in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    NoOthers,
    /// Those that the index of addresses does not list. `dwz` and LTO move names into such units.
    Unlisted,
    All,
}

pub struct DebugInfo {
    /// Sorted addresses, each with the offset of their unit.
    index: Vec<(Range<u64>, usize)>,
    wanted: BTreeSet<usize>,
    reach: Reach,
    /// `None` after a change to what is to be read.
    context: Option<Option<addr2line::Context<Reader>>>,
}

impl DebugInfo {
    pub fn new(file: &Binary) -> Self {
        let (_, bytes) = file.section(".debug_aranges").unwrap_or_default();
        let mut headers = DebugAranges::new(&bytes, LittleEndian).headers();
        let mut index = Vec::new();
        while let Ok(Some(header)) = headers.next() {
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                index.push((
                    entry.range().begin..entry.range().end,
                    header.debug_info_offset().0,
                ));
            }
        }
        index.retain(|it| !it.0.is_empty());
        index.sort_unstable_by_key(|it| it.0.start);
        Self {
            index,
            wanted: BTreeSet::new(),
            reach: Reach::NoOthers,
            context: None,
        }
    }

    /// Says that `address` is going to be asked for, so that the file is read once for many.
    /// Code that is in no function, such as a linkage table's, is in no unit either.
    pub fn expect(&mut self, address: u64, is_in_function: bool) {
        let after = self.index.partition_point(|it| it.0.start <= address);
        match self.index[..after]
            .last()
            .filter(|it| it.0.contains(&address))
        {
            Some(&(_, unit)) if self.wanted.insert(unit) && self.reach < Reach::All => {
                self.context = None
            }
            None if is_in_function => self.extend_reach(Reach::Unlisted),
            _ => {}
        }
    }

    fn extend_reach(&mut self, reach: Reach) {
        if reach > self.reach {
            (self.reach, self.context) = (reach, None);
        }
    }

    /// Innermost first. `shared` is the file of `dwz`.
    pub fn frames(
        &mut self,
        file: &Binary,
        shared: Option<&Binary>,
        address: u64,
    ) -> Vec<SourceFrame> {
        loop {
            if self.context.is_none() {
                self.context = Some(self.load(file, shared));
            }
            let Some(Some(context)) = &self.context else {
                return Vec::new();
            };
            // An error can be a reference into a hole.
            match (frames_at(context, address), self.reach) {
                (Ok(frames), _) => return frames,
                (Err(_), Reach::NoOthers) => self.extend_reach(Reach::Unlisted),
                (Err(_), Reach::Unlisted) => self.extend_reach(Reach::All),
                (Err(_), Reach::All) => return Vec::new(),
            }
        }
    }

    fn load(&self, file: &Binary, shared: Option<&Binary>) -> Option<addr2line::Context<Reader>> {
        let listed: BTreeSet<usize> = self.index.iter().map(|it| it.1).collect();
        let keeps = |unit: usize| match self.reach {
            Reach::NoOthers => self.wanted.contains(&unit),
            Reach::Unlisted => self.wanted.contains(&unit) || !listed.contains(&unit),
            Reach::All => true,
        };
        let mut dwarf = gimli::Dwarf::load(|id| section(file, id, &keeps)).ok()?;
        if let Some(shared) = shared {
            dwarf.load_sup(|id| section(shared, id, &|_| true)).ok()?;
        }
        addr2line::Context::from_dwarf(dwarf).ok()
    }
}

fn frames_at(
    context: &addr2line::Context<Reader>,
    address: u64,
) -> gimli::Result<Vec<SourceFrame>> {
    let mut found = context.find_frames(address).skip_all_loads()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next()? {
        let location = frame.location.as_ref();
        frames.push(SourceFrame {
            function: (frame.function.as_ref())
                .and_then(|name| Some(name.demangle().ok()?.into_owned())),
            file: location.and_then(|it| it.file).map(str::to_owned),
            line: location.and_then(|it| it.line),
        });
    }
    Ok(frames)
}

/// Empty if the file lacks it, or naming does not need it.
fn section(file: &Binary, id: SectionId, keeps_unit: &dyn Fn(usize) -> bool) -> io::Result<Reader> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let is_needed = ![
        DebugLoc,
        DebugLocLists,
        DebugMacinfo,
        DebugMacro,
        DebugNames,
        DebugTypes,
    ]
    .contains(&id);
    let Some(mut section) = is_needed.then(|| file.open_section(id.name())).flatten() else {
        return Ok(Reader::new(Pages::default(), LittleEndian));
    };
    let mut pages = MmapMut::map_anon(section.size)?;
    match id {
        SectionId::DebugInfo => copy_units(&mut section.contents, &mut pages, keeps_unit)?,
        _ => section.contents.read_exact(&mut pages)?,
    }
    Ok(Reader::new(Pages(Some(Arc::new(pages))), LittleEndian))
}

/// Each run of units that are not kept becomes one hole.
fn copy_units(
    from: &mut dyn Read,
    into: &mut [u8],
    keeps: &dyn Fn(usize) -> bool,
) -> io::Result<()> {
    let (mut start, mut hole) = (0, None);
    while start + LENGTH_BYTES <= into.len() {
        let mut length = [0; LENGTH_BYTES];
        from.read_exact(&mut length)?;
        let body = start + LENGTH_BYTES;
        // The mark of 64-bit DWARF is a length beyond any section, and the rest is then kept whole.
        let end = (body + u32::from_le_bytes(length) as usize).min(into.len());
        if keeps(start) || end - start < SMALLEST_HOLE || end == into.len() {
            into[start..body].copy_from_slice(&length);
            from.read_exact(&mut into[body..end])?;
            hole = None;
        } else {
            io::copy(&mut from.take((end - body) as u64), &mut io::sink())?;
            let hole = *hole.get_or_insert(start);
            let length = ((end - hole - LENGTH_BYTES) as u32).to_le_bytes();
            into[hole..hole + 8].copy_from_slice([length, HOLE_HEADER].as_flattened());
        }
        start = end;
    }
    Ok(())
}

#[test]
fn units_that_are_left_out_are_passed_over_and_the_others_keep_their_offsets() {
    // DWARF 4, the first table of abbreviations, 8-byte addresses, and 29 empty entries.
    let unit = [&[36, 0, 0, 0, 4, 0, 0, 0, 0, 0, 8][..], &[0; 29]].concat();
    let whole = unit.repeat(6);
    let mut sparse = vec![0; whole.len()];
    copy_units(&mut &whole[..], &mut sparse, &|offset| offset == 120).unwrap();

    let mut units = gimli::DebugInfo::new(&sparse, LittleEndian).units();
    let found: Vec<_> = std::iter::from_fn(|| units.next().unwrap())
        .map(|it| (it.offset().0, it.type_() == gimli::UnitType::Compilation))
        .collect();
    assert_eq!(found, [(0, false), (120, true), (160, false), (200, true)]);
    assert!(sparse[8..120].iter().all(|&byte| byte == 0));
}
