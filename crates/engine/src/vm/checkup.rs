//! What `beamprof doctor` asks. Nothing is paused, and no sample is kept.

use std::collections::BTreeMap;

use beamprof_elf::Binary;
use beamprof_process::{Region, Stop};
pub use beamprof_sampler::missing_capabilities;

use crate::sources::ebpf::Ebpf;
use crate::symbols::files::Unreadable;
use crate::{Error, Target};

pub struct EbpfProblem {
    pub message: String,
    pub verifier_log: Option<String>,
}

/// Loads the program, and starts and stops its clocks.
pub fn try_ebpf() -> Option<EbpfProblem> {
    let error = Ebpf::open(beamprof_sampler::Trigger::Clock { rate: 1 }, true).err()?;
    Some(EbpfProblem {
        message: error.to_string(),
        verifier_log: error.verifier_log().map(str::to_owned),
    })
}

pub struct VmFacts {
    pub is_stripped: bool,
    pub has_frame_pointers: bool,
    /// What follows "stopped" in a message, if it is.
    pub stopped: Option<String>,
    /// Libraries that cannot be opened, each with the reason.
    pub unreadable: BTreeMap<String, String>,
    /// Libraries without call frame information.
    pub without_rules: Vec<String>,
}

/// Fails as attaching would.
pub fn examine(pid: u32) -> Result<VmFacts, Error> {
    let target = Target::open(pid)?;
    let mut facts = VmFacts {
        is_stripped: !target.executable.has_section(".symtab"),
        has_frame_pointers: target.wait_for_layout()?.frame_pointers,
        stopped: Stop::of(pid).map(|it| it.explanation(pid)),
        unreadable: BTreeMap::new(),
        without_rules: Vec::new(),
    };
    let is_file = |region: &Region| region.is_native_code() && !region.is_vdso();
    for region in target.regions()?.into_iter().filter(is_file) {
        let path = region
            .path
            .clone()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        match target.process.open_mapped(&region).map(Binary::from_file) {
            Err(error) => {
                _ = facts
                    .unreadable
                    .insert(path, Unreadable::from(error).to_string())
            }
            Ok(Some(binary)) if !binary.has_section(".eh_frame") => facts.without_rules.push(path),
            Ok(_) => {}
        }
    }
    Ok(facts)
}
