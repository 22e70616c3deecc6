//! Dumps from a core file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use beamprof_elf::Binary;
use beamprof_erts::{Image, Layout, LayoutError, Release};
use beamprof_process::{AddressSpace, CoreError, CoreFile, Likeness};

use super::{Crash, Dump, Dumper, Executable, Survey};
use crate::Error;
use crate::inspect::Threads;

/// Nothing changes, so one look at the schedulers is all that can be added.
const ROUNDS: usize = 1;

/// Each follows the name of the core.
#[derive(Debug, thiserror::Error)]
pub enum CoreProblem {
    #[error(transparent)]
    File(#[from] CoreError),
    #[error(
        "needs the VM's executable, but {path:?} cannot be read: {source}. Give the beam.smp that was running with --exe"
    )]
    NoExecutable { path: PathBuf, source: io::Error },
    #[error("was not written by {path:?}, {}. Give the beam.smp that was running with --exe", match build_id {
        Some(id) => format!("but by a program with build id {id}"),
        None => "whose first page differs from the one in the core".to_owned(),
    })]
    OtherExecutable {
        path: PathBuf,
        build_id: Option<String>,
    },
    #[error("is of {0:?}, which is not a BEAM VM. Give a core of beam.smp")]
    NotBeam(PathBuf),
    #[error("is of a VM that {0}")]
    Unsupported(LayoutError),
    #[error(
        "lacks {0}: the VM was still booting, its memory is damaged, or /proc/PID/coredump_filter left out private or shared anonymous memory"
    )]
    Lacking(&'static str),
}

impl Dump {
    /// Only `processes` are kept, if any are given.
    pub fn of_core(
        path: &Path,
        executable: Option<&Path>,
        processes: &[String],
        peeks: bool,
    ) -> Result<Self, Error> {
        let mut dumper = open(path, executable)?;
        let crash = crash(&mut dumper);
        let survey = Survey {
            peeks,
            ..survey_of(&dumper)
        };
        Ok(Self {
            crash,
            ..dumper.dump(survey, processes, false)
        })
    }
}

pub(super) fn survey_of(dumper: &Dumper<CoreFile>) -> Survey {
    Survey {
        threads: Threads::Core(dumper.vm.process.threads().to_vec()),
        rounds: ROUNDS,
        resident: None,
        is_for_memory: false,
        peeks: false,
    }
}

pub(super) fn open(path: &Path, executable: Option<&Path>) -> Result<Dumper<CoreFile>, Error> {
    examine(path, executable).map_err(|source| Error::Core {
        path: path.to_owned(),
        source,
    })
}

fn examine(path: &Path, executable: Option<&Path>) -> Result<Dumper<CoreFile>, CoreProblem> {
    let mut core = CoreFile::open(path)?;
    let named = (core.executable_path().map(Path::to_owned))
        .ok_or(CoreError::Damaged("it does not name its executable"))?;
    let path = executable.unwrap_or(&named).to_owned();
    let unreadable = |source| CoreProblem::NoExecutable {
        path: path.clone(),
        source,
    };
    let file = open_regular(&path).map_err(unreadable)?;
    let likeness = core.compare(&named, &file);
    if let Likeness::Different(build_id) = likeness {
        return Err(CoreProblem::OtherExecutable { path, build_id });
    }
    core.use_executable(file.try_clone().map_err(unreadable)?);

    let refused = |error| match error {
        LayoutError::NotBeam => CoreProblem::NotBeam(path.clone()),
        LayoutError::FailedCheck { .. } if core.is_truncated() => {
            CoreError::Truncated("the VM's tables are missing").into()
        }
        LayoutError::FailedCheck { check, .. } => CoreProblem::Lacking(check),
        other => CoreProblem::Unsupported(other),
    };
    let binary = Binary::from_file(file).ok_or_else(|| refused(LayoutError::NotBeam))?;
    let release = Release::of(&binary).map_err(refused)?;
    let regions = core.regions().map_err(CoreError::from)?;
    let bias = core.entry_point().wrapping_sub(binary.entry_point);
    let image = Image::read(&core, &regions, &binary, bias);
    let layout = Layout::find_in_core(release, &image).map_err(refused)?;
    let node_name_buffer = image.node_name_buffer();

    let executable = Executable {
        binary,
        entry_point: core.entry_point(),
    };
    let mut dumper = Dumper::new(core, executable, layout, node_name_buffer);
    if dumper.vm.process.is_truncated() {
        dumper.warn("the core is cut short, so what lay in the rest of it is missing");
    }
    if likeness == Likeness::Unknown {
        dumper.warn(format!(
            "native frames are wrong unless {path:?} is the executable that was running, which \
             the core has nothing to check by"
        ));
    }
    Ok(dumper)
}

/// Opening a pipe would block.
fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

fn crash(dumper: &mut Dumper<CoreFile>) -> Option<Crash> {
    let signal = dumper.vm.process.fatal_signal()?;
    let registers = *dumper.vm.process.threads().first()?;
    let unwinder = dumper.vm.unwinder(&mut dumper.shared).ok()?;
    let scheduler = unwinder.scheduler_of(&registers);
    let sample = unwinder.unwind(&dumper.vm.process, scheduler, &registers, "");
    Some(Crash {
        signal,
        work: dumper.work(&sample),
    })
}
