//! Snapshots of real VMs: the few bytes that unwinding and naming one sample read.
//!
//! They are test data in a format of their own, which changes with the code.

mod memory;
mod tables;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Result;
use beamprof_erts::{Activity, Frame, Layout, Resolver};
use beamprof_process::{Memory, WordReader};
use beamprof_profile::Labels;
use beamprof_profile::labels::PID;
use beamprof_unwind::{Outcome, Place, SampleView, Tables, Unwinder, VmLayout};
use bytemuck::Zeroable;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

pub use memory::{RecordedMemory, RecordingMemory};
pub use tables::{RecordedTables, RecordingTables};

/// Function, file and line.
pub type OracleFrame = (String, Option<String>, Option<u32>);

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub layout: Layout,
    pub tables: RecordedTables,
    /// Code, atoms and line tables, which all stops share.
    pub names: RecordedMemory,
    pub workloads: Vec<Workload>,
}

#[derive(Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    pub initial_call: String,
    /// The stacks that `process_info` gave.
    pub oracle: Vec<Vec<OracleFrame>>,
    pub stops: Vec<Stop>,
}

/// A scheduler thread at one moment.
#[derive(Serialize, Deserialize)]
pub struct Stop {
    /// A `user_regs_struct`.
    pub registers: Vec<u64>,
    pub scheduler: usize,
    pub dictionary_keys: [u64; 2],
    pub memory: RecordedMemory,
}

pub struct Unwound {
    pub place: Place,
    /// Those of its process.
    pub labels: Option<Labels>,
    pub activity: Activity,
    pub native_frames: Vec<u64>,
    pub native_outcome: Outcome,
    pub frames: Vec<Frame>,
}

impl Snapshot {
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut file = GzEncoder::new(File::create(path)?, Compression::best());
        file.write_all(&postcard::to_stdvec(self)?)?;
        Ok(file.try_finish()?)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        GzDecoder::new(File::open(path)?).read_to_end(&mut bytes)?;
        Ok(postcard::from_bytes(&bytes)?)
    }
}

/// Runs the unwinder over `stacks`, and names its result from `names`.
pub fn unwind(
    layout: &Layout,
    tables: &impl Tables,
    stop: &Stop,
    stacks: &dyn Memory,
    names: &dyn Memory,
) -> Unwound {
    let mut resolver = Resolver::new(layout.clone(), || 1);
    let [initial_call_key, label_key] = stop.dictionary_keys;
    let vm = VmLayout {
        initial_call_key,
        label_key,
        ..resolver.unwinder_layout()
    };
    let mut unwinder = Unwinder::zeroed();
    unwinder.begin(&vm, layout.schedulers[stop.scheduler].for_unwinder(), 0);
    (unwinder.registers()).load_of(layout.release.cpu, &stop.registers);
    unwinder.run(&WordReader(stacks), tables);

    let sample =
        SampleView::parse(unwinder.sample.bytes()).expect("the unwinder writes whole samples");
    resolver.begin_batch(names, &[sample]);
    let stack = resolver.stack(names, &sample);
    Unwound {
        place: sample.place,
        labels: (resolver.process_labels(names, &sample))
            .map(|it| Labels::clone(&it).with(PID, layout.pid_text(sample.header.process_id))),
        activity: stack.activity,
        native_frames: sample.native_frames.to_vec(),
        native_outcome: sample.native_outcome,
        frames: stack.frames,
    }
}
