//! The JIT's side of the layout: module ranges, module headers and the code that all share.

use std::ops::Range;

use beamprof_unwind::{Cpu, VmLayout};

use super::{Image, Release, only};
use crate::atoms::AtomTable;
use crate::code::{self, ModuleHeader, RangeTable};
use crate::machine::{aarch64, x86};

/// The bottom marker is near the end of the shared code.
const SHARED_CODE_AFTER_MARKER: u64 = 4 << 10;
/// The first modules are preloaded, and so cannot be purged while we look.
const MODULES_TO_CHECK: usize = 8;
/// `push rbp; mov rbp, rsp`
const ENTER_FRAME: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];

/// The address of the three copies of the range table, and the longest copy's modules.
pub(super) fn find_ranges(image: &Image) -> Option<(u64, Vec<Range<u64>>)> {
    let has_room = |&[array, count, capacity, _]: &[u64; 4]| {
        image.is_heap(array) && capacity > 0 && count <= capacity
    };
    let is_whole = |&[array, count, capacity, cursor]: &[u64; 4]| {
        count > 0 && cursor.wrapping_sub(array) / 16 <= capacity
    };
    only(image.heap_pointers().filter_map(|(address, words)| {
        let records = words.get(..4 * code::CODE_INDICES as usize)?.as_chunks().0;
        // While a module is being loaded, one copy is half made.
        let whole = (0..).zip(records).filter(|(_, it)| is_whole(it));
        if !records.iter().all(has_room) || whole.clone().count() + 1 < records.len() {
            return None;
        }
        // That one can look whole, with its old length and a new array that is not filled yet.
        let copies = whole.filter_map(|(index, _)| {
            let (_, modules) = RangeTable::read_copy(image.memory, address + 32 * index)?;
            (image.is_jit_code(modules.first()?.start)).then_some(modules)
        });
        Some((address, copies.max_by_key(Vec::len)?))
    }))
}

/// Checks the release's idea of a module header. Tells whether functions set a frame pointer.
pub(super) fn check_modules(
    release: Release,
    image: &Image,
    atoms: &AtomTable,
    modules: &[Range<u64>],
) -> Option<bool> {
    let mut frame_pointers = Vec::new();
    for range in modules.iter().take(MODULES_TO_CHECK) {
        let header = ModuleHeader::read(image.memory, release, range)?;
        let functions = header.function_starts(image.memory, release, range)?;
        let [_, _, module, name, _]: [u64; 5] = image.memory.value(functions[0])?;
        for atom in [module, name] {
            atoms.text(image.memory, beamprof_unwind::term::atom_index(atom)?)?;
        }
        if !image.is_jit_code(header.checksum_address) {
            return None;
        }
        let first_bytes: [u8; 4] = image.memory.value(functions[0] + code::FUNCTION_BODY)?;
        frame_pointers.push(first_bytes == ENTER_FRAME);
    }
    only(frame_pointers.into_iter())
}

pub(super) fn shared_code(
    image: &Image,
    modules: &[Range<u64>],
    bottom_marker: u64,
) -> Option<Range<u64>> {
    let region = &image.region(bottom_marker)?.range;
    let (before, after) = modules.split_at(modules.partition_point(|it| it.start <= bottom_marker));
    let start = (bottom_marker.saturating_sub(VmLayout::SHARED_CODE_REACH))
        .max(region.start)
        .max(before.last().map_or(0, |module| module.end));
    let end = (bottom_marker + SHARED_CODE_AFTER_MARKER)
        .min(region.end)
        .min(after.first().map_or(u64::MAX, |module| module.start));
    Some(start..end).filter(|range| range.contains(&bottom_marker))
}

/// The variable that says which copy of the range table is in use. The scheduler loop loads it.
pub(super) fn find_active_index(image: &Image, shared_code: &Range<u64>) -> Option<u64> {
    let bytes: Vec<u8> = image
        .memory
        .array(shared_code.start, shared_code.end - shared_code.start)?;
    let addresses = match image.cpu {
        Cpu::X86_64 => x86::code_index_addresses(&bytes),
        Cpu::Aarch64 => aarch64::code_index_addresses(&bytes),
    };
    let address = only(addresses.into_iter().filter(|&it| image.is_variable(it)))?;
    (image.memory.value::<u32>(address)? < code::CODE_INDICES).then_some(address)
}
