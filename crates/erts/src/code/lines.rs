use std::sync::Arc;

use beamprof_process::Memory;
use foldhash::HashMap;

use beamprof_unwind::term;

const FUNCTION_POINTERS: u64 = 24;
const MAX_FILE_NAME_CHARACTERS: usize = 4096;
const LINE_BITS: u32 = 24;

/// Holds from `start` up to the next one. Line 0 is code that the compiler made up.
#[derive(Debug)]
pub struct Line {
    pub start: u64,
    pub file: Option<Arc<str>>,
    pub line: u32,
}

/// A module's line table.
pub struct LineTable {
    address: u64,
    file_names: u64,
    entry_bytes: u32,
    entries: u64,
    first_address: u64,
    files: HashMap<u32, Option<Arc<str>>>,
}

impl LineTable {
    pub fn read(memory: &dyn Memory, address: u64) -> Option<Self> {
        let [file_names, entry_bytes, entries, first_address]: [u64; 4] = memory.value(address)?;
        Some(Self {
            address,
            file_names,
            entry_bytes: entry_bytes as u32,
            entries,
            first_address,
            files: HashMap::default(),
        })
    }

    pub fn of_function(&mut self, memory: &dyn Memory, index: usize) -> Option<Vec<Line>> {
        let pointers = self
            .address
            .checked_add(FUNCTION_POINTERS + 8 * index as u64)?;
        let [first, end]: [u64; 2] = memory.value(pointers)?;
        let count = end.checked_sub(first)? / 8;
        let skipped = first.checked_sub(self.first_address)? / 8;
        let entries = self
            .entries
            .checked_add(skipped.checked_mul(self.entry_bytes.into())?)?;
        let entries: Vec<u32> = match self.entry_bytes {
            2 => memory
                .array::<u16>(entries, count)?
                .into_iter()
                .map(u32::from)
                .collect(),
            4 => memory.array(entries, count)?,
            _ => return None,
        };
        let starts: Vec<u64> = memory.array(first, count)?;
        let lines = starts.into_iter().zip(entries).map(|(start, entry)| Line {
            start,
            file: (entry != 0)
                .then(|| self.file(memory, entry >> LINE_BITS))
                .flatten(),
            line: entry % (1 << LINE_BITS),
        });
        Some(lines.collect())
    }

    fn file(&mut self, memory: &dyn Memory, index: u32) -> Option<Arc<str>> {
        let read = || {
            let name = memory.field(self.file_names, 8 * u64::from(index))?;
            file_name(memory, name).map(Arc::from)
        };
        self.files.entry(index).or_insert_with(read).clone()
    }
}

/// A list of code points.
fn file_name(memory: &dyn Memory, mut list: u64) -> Option<String> {
    let mut text = String::new();
    for _ in 0..=MAX_FILE_NAME_CHARACTERS {
        if list == term::NIL {
            return Some(text);
        }
        let [head, tail]: [u64; 2] = memory.value(term::list(list)?)?;
        let code_point = u32::try_from(term::small_integer(head)?).ok()?;
        text.push(char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER));
        list = tail;
    }
    None
}
