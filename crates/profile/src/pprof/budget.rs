//! What one file may cost. The largest recording uses about a quarter of it.

use super::{Refusal, Result};

const MAX_TABLE_BYTES: usize = 256 << 20;
/// A name or a stack is stored once, but hashed each time that the file refers to it.
const MAX_HANDLED_BYTES: usize = 512 << 20;

/// A kind of entry, with about what one takes in the tables and in a report on them.
#[derive(Clone, Copy)]
pub struct Cost(&'static str, usize);

pub const STRING: Cost = Cost("names", 64);
/// A report copies and escapes a name.
pub const NAME_BYTE: Cost = Cost("names", 4);
pub const TEXT_BYTE: Cost = Cost("names", 1);
/// A mapping, a function, a location, a value type or a comment.
pub const ENTRY: Cost = Cost("entries", 96);
pub const FRAME: Cost = Cost("frames", 192);
pub const STACK: Cost = Cost("stacks", 64);
pub const FRAME_IN_STACK: Cost = Cost("frames in its stacks", 4);
pub const SAMPLE: Cost = Cost("samples", 128);
pub const LABEL_SET: Cost = Cost("labels", 384);
pub const LABEL: Cost = Cost("labels", 64);
pub const TIME: Cost = Cost("times", 48);
pub const JSON_BYTE: Cost = Cost("events, gauges or attributes", 12);

pub struct Budget {
    table_bytes: usize,
    handled_bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            table_bytes: MAX_TABLE_BYTES,
            handled_bytes: MAX_HANDLED_BYTES,
        }
    }
}

impl Budget {
    /// For entries that are about to be built.
    pub fn store(&mut self, cost: Cost, count: usize) -> Result<()> {
        take(&mut self.table_bytes, cost, count)
    }

    /// For work on entries that may turn out to be stored already.
    pub fn handle(&mut self, cost: Cost, count: usize) -> Result<()> {
        take(&mut self.handled_bytes, cost, count)
    }
}

fn take(left: &mut usize, Cost(what, bytes): Cost, count: usize) -> Result<()> {
    *left = (left.checked_sub(bytes.saturating_mul(count))).ok_or(Refusal::TooMany(what))?;
    Ok(())
}
