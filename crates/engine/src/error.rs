use std::io;

use beamprof_erts::LayoutError;
use beamprof_sampler::Error as SamplerError;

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

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Sampler(SamplerError::Rate(_)) => ErrorKind::Argument,
            Self::Forbidden(_)
            | Self::Sampler(SamplerError::MissingCapability(_) | SamplerError::Refused { .. }) => {
                ErrorKind::Privilege
            }
            Self::NoSuchProcess(_)
            | Self::Layout { .. }
            | Self::Unreadable { .. }
            | Self::Sampler(SamplerError::TooManyVms) => ErrorKind::Target,
            Self::Sampler(_) | Self::System { .. } => ErrorKind::System,
        }
    }
}
