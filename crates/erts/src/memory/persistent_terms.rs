//! Persistent terms: a hash table of `{Key, Value}` tuples, each in a literal area of its own.

use beamprof_process::{Memory, Pages};
use beamprof_unwind::term;

use super::binaries::BinaryFormat;
use super::tags::Tag;
use super::{ATTEMPTS, Binary, Gap, is_size};
use crate::walk::{OrGap, require, retry};
use crate::{Image, Layout};

/// As many as one read takes.
const MAX_SLOTS: u64 = 1 << 21;
const SLOTS: u64 = 96;
/// An area starts with its list of binaries and its end, and its tuple follows.
const AREA_HEADER_BYTES: u64 = 16;

pub struct PersistentTerm {
    pub bytes: u64,
    pub binaries: Vec<Binary>,
    key: Tag,
}

impl PersistentTerm {
    /// With the size of their table.
    pub fn read_all(image: &Image, layout: &Layout) -> Result<(Vec<Self>, u64), Gap> {
        let memory = image.memory;
        let variables = image.heap_pointers().map(|(variable, _)| variable);
        let mut result = Err(Gap::FailedCheck);
        for variable in variables.filter(|&it| header(memory, it).is_some()) {
            // The table is copied when it grows, so the variable is read again each time.
            result = retry(ATTEMPTS, || read_table(memory, layout, variable));
            // A VM stores some while it boots.
            if result.as_ref().is_ok_and(|it| !it.0.is_empty())
                || matches!(result, Err(Gap::TooLong))
            {
                return result;
            }
        }
        result.and(Err(Gap::FailedCheck))
    }

    /// The atom of its key, or of the tuple that is its key. It can be the application's data.
    pub fn key_text(&self, memory: &dyn Memory, layout: &Layout) -> String {
        self.key.text(memory, layout, None)
    }
}

/// The table, its number of slots, and its number of terms.
fn header(memory: &dyn Memory, variable: u64) -> Option<[u64; 3]> {
    let table = memory.word(variable)?;
    let [slots, count, mask]: [u64; 3] = memory.value(table)?;
    let fits = slots.is_power_of_two() && slots >= 8 && mask == slots - 1 && count < slots;
    fits.then_some([table, slots, count])
}

fn read_table(
    memory: &dyn Memory,
    layout: &Layout,
    variable: u64,
) -> Result<(Vec<PersistentTerm>, u64), Gap> {
    let [table, slots, count] = header(memory, variable).or_changing()?;
    if slots > MAX_SLOTS {
        return Err(Gap::TooLong);
    }
    let mut tuples: Vec<u64> = memory.array(table + SLOTS, slots).or_changing()?;
    tuples.retain(|&it| it != term::NIL);
    // One can be on its way in or out.
    require((tuples.len() as u64).abs_diff(count) <= 1)?;
    tuples.sort_unstable();

    let (pages, format) = (Pages::new(memory), BinaryFormat::of(layout.release));
    let terms = tuples.into_iter().map(|tuple| {
        let start = term::boxed(tuple)
            .or_changing()?
            .wrapping_sub(AREA_HEADER_BYTES);
        let area: Option<[u64; 4]> = (&pages as &dyn Memory).value(start);
        let [list, end, header, key] = area.or_changing()?;
        let bytes = end.wrapping_sub(start);
        require(term::tuple_size(header) == Some(2) && is_size(bytes))?;
        let mut addresses = Vec::new();
        format.list(&pages, list, &mut addresses)?;
        Ok(PersistentTerm {
            bytes,
            key: Tag::of(&pages, key),
            binaries: format.read(&pages, addresses),
        })
    });
    Ok((terms.collect::<Result<_, _>>()?, SLOTS + 8 * slots))
}
