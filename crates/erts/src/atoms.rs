use std::sync::Arc;

use beamprof_process::Memory;
use foldhash::HashMap;

use beamprof_unwind::term;

const SEGMENT_BITS: u32 = 10;
/// 255 characters of UTF-8.
const MAX_BYTES: u64 = 1020;
const MAX_REMEMBERED: usize = 50_000;
const HEAP_BINARY: u64 = 0x20;
const SUB_BINARY: u64 = 0x24;

/// The atom table.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct AtomTable {
    /// The list of segments, which never moves.
    pub segments: u64,
    /// The variable that holds the number of atoms.
    pub count: u64,
    /// From OTP 28 on, an atom's text is a binary and not a C string.
    pub text_is_binary: bool,
}

impl AtomTable {
    pub fn count(&self, memory: &dyn Memory) -> Option<u32> {
        memory.value(self.count)
    }

    pub fn text(&self, memory: &dyn Memory, index: u32) -> Option<String> {
        let segment = memory.field(self.segments, 8 * u64::from(index >> SEGMENT_BITS))?;
        let entry = memory.field(segment, 8 * u64::from(index % (1 << SEGMENT_BITS)))?;
        let [_, _, own_index, length, text]: [u64; 5] = memory.value(entry)?;
        let length = length & 0xffff;
        if own_index as u32 != index || length > MAX_BYTES {
            return None;
        }
        let address = if self.text_is_binary {
            binary_bytes(memory, text)?
        } else {
            text
        };
        String::from_utf8(memory.array(address, length)?).ok()
    }
}

fn binary_bytes(memory: &dyn Memory, binary: u64) -> Option<u64> {
    let address = term::boxed(binary)?;
    match memory.word(address)? & 0x3f {
        HEAP_BINARY => address.checked_add(16),
        SUB_BINARY => {
            let [_, base, first_bit]: [u64; 3] = memory.value(address)?;
            (base & !3).checked_add(first_bit / 8)
        }
        _ => None,
    }
}

/// Atoms are never removed or changed, so their texts can be kept.
pub struct Atoms {
    table: AtomTable,
    texts: HashMap<u32, Arc<str>>,
}

impl Atoms {
    pub fn new(table: AtomTable) -> Self {
        Self {
            table,
            texts: HashMap::default(),
        }
    }

    pub fn text(&mut self, memory: &dyn Memory, atom: u64) -> Option<Arc<str>> {
        let index = term::atom_index(atom)?;
        if let Some(text) = self.texts.get(&index) {
            return Some(text.clone());
        }
        let text: Arc<str> = self.table.text(memory, index)?.into();
        if self.texts.len() >= MAX_REMEMBERED {
            self.texts.clear();
        }
        self.texts.insert(index, text.clone());
        Some(text)
    }

    /// A module, a name and an arity, written as a frame. `file` tells Gleam from Erlang.
    pub fn function_name(
        &mut self,
        memory: &dyn Memory,
        mfa: [u64; 3],
        file: Option<&str>,
    ) -> Option<Arc<str>> {
        let arity = u8::try_from(mfa[2]).ok()?;
        let (module, name) = (self.text(memory, mfa[0])?, self.text(memory, mfa[1])?);
        Some(crate::notation::function(&module, &name, arity, file).into())
    }
}
