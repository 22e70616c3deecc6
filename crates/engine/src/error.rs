use std::io;
use std::path::PathBuf;

use beamprof_erts::LayoutError;
use beamprof_sampler::Error as SamplerError;

use crate::dump::CoreProblem;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no process has pid {0}. `pgrep -a beam.smp` lists the running VMs")]
    NoSuchProcess(u32),
    #[error("process {pid} ({name}) {source}")]
    Layout {
        pid: u32,
        name: String,
        source: LayoutError,
    },
    #[error(
        "reading process {0} needs CAP_SYS_PTRACE, and CAP_DAC_READ_SEARCH if it is another user's. \
         Run beamprof as root, for example with sudo, or grant it those"
    )]
    Forbidden(u32),
    #[error("cannot read process {pid}: {source}")]
    Unreadable { pid: u32, source: io::Error },
    #[error(transparent)]
    Sampler(#[from] SamplerError),
    #[error(
        "{0}. Or record with --sampler ptrace, which needs no eBPF, but pauses each running thread \
         for a moment at every sample"
    )]
    NoEbpf(SamplerError),
    #[error(
        "the kernel refused to pause a thread of process {0}. Detach any debugger or tracer from \
         it, run beamprof as root, and in a container let the seccomp profile allow ptrace"
    )]
    NotTraceable(u32),
    #[error("cannot pause a thread of process {pid}: {source}")]
    NotPaused { pid: u32, source: io::Error },
    #[error("{path:?} {source}")]
    Core { path: PathBuf, source: CoreProblem },
    #[error("cannot {action}: {source}")]
    System {
        action: &'static str,
        source: io::Error,
    },
}

/// What the user has to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Argument,
    Target,
    /// A file that is to be read.
    Input,
    Privilege,
    System,
}

impl Error {
    pub(crate) fn reading(pid: u32) -> impl Fn(io::Error) -> Self + Copy {
        move |source| match source.kind() {
            io::ErrorKind::PermissionDenied => Self::Forbidden(pid),
            io::ErrorKind::NotFound => Self::NoSuchProcess(pid),
            _ if source.raw_os_error() == Some(rustix::io::Errno::SRCH.raw_os_error()) => {
                Self::NoSuchProcess(pid)
            }
            _ => Self::Unreadable { pid, source },
        }
    }

    pub(crate) fn pausing(pid: u32) -> impl Fn(io::Error) -> Self {
        move |source| match Self::reading(pid)(source) {
            Self::Forbidden(_) => Self::NotTraceable(pid),
            Self::Unreadable { source, .. } => Self::NotPaused { pid, source },
            other => other,
        }
    }

    pub(crate) fn starting_thread(source: io::Error) -> Self {
        Self::System {
            action: "start the sampling thread",
            source,
        }
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Sampler(error) | Self::NoEbpf(error) => match error {
                SamplerError::Rate(_) => ErrorKind::Argument,
                SamplerError::MissingCapability(_) | SamplerError::Refused { .. } => {
                    ErrorKind::Privilege
                }
                SamplerError::TooManyVms(_) => ErrorKind::Target,
                _ => ErrorKind::System,
            },
            Self::Forbidden(_) | Self::NotTraceable(_) => ErrorKind::Privilege,
            Self::NoSuchProcess(_)
            | Self::Layout { .. }
            | Self::Unreadable { .. }
            | Self::NotPaused { .. } => ErrorKind::Target,
            Self::Core { .. } => ErrorKind::Input,
            Self::System { .. } => ErrorKind::System,
        }
    }
}
