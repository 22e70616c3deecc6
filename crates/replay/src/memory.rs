use std::cell::RefCell;
use std::collections::BTreeMap;

use beamprof_process::Memory;
use serde::{Deserialize, Serialize};

/// Pieces of memory, by their start.
#[derive(Default, Serialize, Deserialize)]
pub struct RecordedMemory(BTreeMap<u64, Vec<u8>>);

impl Memory for RecordedMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let mut pieces = self.0.range(..=address).rev();
        let bytes = pieces.find_map(|(start, bytes)| {
            bytes.get((address - start) as usize..)?.get(..into.len())
        })?;
        into.copy_from_slice(bytes);
        Some(())
    }
}

/// Keeps what is read through it.
pub struct RecordingMemory<'a> {
    live: &'a dyn Memory,
    recorded: RefCell<RecordedMemory>,
}

impl<'a> RecordingMemory<'a> {
    pub fn new(live: &'a dyn Memory) -> Self {
        Self {
            live,
            recorded: RefCell::default(),
        }
    }

    pub fn finish(self) -> RecordedMemory {
        self.recorded.into_inner()
    }
}

impl Memory for RecordingMemory<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.live.read(address, into)?;
        let mut recorded = self.recorded.borrow_mut();
        let piece = recorded.0.entry(address).or_default();
        if piece.len() < into.len() {
            *piece = into.to_vec();
        }
        Some(())
    }
}
