//! What `beamprof doctor` asks. Nothing is paused, and no sample is kept.

use beamprof_elf::Binary;
use beamprof_process::Region;

use crate::sources::backend::Backend;
use crate::{Error, Target};

pub struct EbpfProblem {
    pub message: String,
    pub verifier_log: Option<String>,
}

/// Loads the program, and starts and stops its clocks.
pub fn try_ebpf() -> Option<EbpfProblem> {
    let error = Backend::ebpf(1).err()?;
    Some(EbpfProblem {
        message: error.to_string(),
        verifier_log: error.verifier_log().map(str::to_owned),
    })
}

pub struct VmFacts {
    pub is_stripped: bool,
    pub has_frame_pointers: bool,
    /// Libraries that cannot be opened.
    pub unreadable: Vec<String>,
    /// Libraries without call frame information.
    pub without_rules: Vec<String>,
}

/// Fails as attaching would.
pub fn examine(pid: u32) -> Result<VmFacts, Error> {
    let target = Target::open(pid)?;
    let mut facts = VmFacts {
        is_stripped: !target.executable.has_section(".symtab"),
        has_frame_pointers: target.layout()?.frame_pointers,
        unreadable: Vec::new(),
        without_rules: Vec::new(),
    };
    let is_file = |region: &Region| region.is_native_code() && !region.is_vdso();
    for region in target.regions()?.into_iter().filter(is_file) {
        let list = match target.process.open_mapped(&region).map(Binary::from_file) {
            Err(_) => &mut facts.unreadable,
            Ok(Some(binary)) if !binary.has_section(".eh_frame") => &mut facts.without_rules,
            Ok(_) => continue,
        };
        list.extend(region.path.map(|it| it.to_string_lossy().into_owned()));
    }
    Ok(facts)
}
