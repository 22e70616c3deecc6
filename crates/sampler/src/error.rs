use std::io;

use beamprof_unwind::kernel::MAX_VMS;

use crate::{MAX_RATE, privileges};

/// Words of the lines with which the verifier ends every log.
const STATISTICS: [&str; 4] = [
    "insns (limit ",
    "verification time ",
    "stack depth ",
    " insns_self ",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "eBPF sampling needs {0}, which this process lacks. Run beamprof as root, for example with sudo, \
         or grant it CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
    )]
    MissingCapability(String),
    #[error("the kernel refused to {action}: {source}. {cure}")]
    Refused {
        action: &'static str,
        source: io::Error,
        cure: String,
    },
    #[error("the rate must be between 1 and {MAX_RATE} Hz, not {0}")]
    Rate(u32),
    #[error("eBPF sampling needs Linux 5.10 or later, and this is {0}. Use a newer kernel")]
    OldKernel(String),
    #[error(
        "cannot read the kernel's type information ({0}). Mount /sys, or use a kernel that is built \
         with CONFIG_DEBUG_INFO_BTF"
    )]
    KernelTypes(String),
    #[error("cannot load the eBPF program: {0}. `beamprof doctor` checks what it needs")]
    Load(String),
    #[error(
        "the kernel's verifier refused the eBPF program: {reason}. Please report it, with the output \
         of `beamprof doctor --verifier-log`"
    )]
    Verifier { reason: String, log: String },
    #[error("cannot start the sampling clock on CPU {cpu}: {source}")]
    Clock { cpu: u32, source: io::Error },
    #[error(
        "one profiler follows at most {MAX_VMS} VMs with {0} schedulers in all. \
         Choose fewer with --pid"
    )]
    TooManyVms(u32),
    #[error("cannot update an eBPF map: {0}")]
    Map(#[from] aya::maps::MapError),
}

impl Error {
    pub fn verifier_log(&self) -> Option<&str> {
        match self {
            Self::Verifier { log, .. } => Some(log),
            _ => None,
        }
    }

    /// A kernel that refuses a program before it looks at it leaves no log.
    pub(crate) fn from_verifier(error: &io::Error, log: String) -> Self {
        let is_reason = |line: &&str| !STATISTICS.iter().any(|it| line.contains(it));
        match log.lines().rfind(is_reason).map(str::to_owned) {
            Some(reason) => Self::Verifier { reason, log },
            None => Self::from_load(error),
        }
    }

    /// Keeps the first cause.
    pub(crate) fn from_load(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        let cause = causes.last().unwrap_or(error);
        match cause
            .downcast_ref::<io::Error>()
            .and_then(io::Error::raw_os_error)
        {
            Some(libc::EPERM) => Self::Refused {
                action: "load the eBPF program",
                source: io::Error::from_raw_os_error(libc::EPERM),
                cure: privileges::cure_for_loading(),
            },
            _ => Self::Load(cause.to_string()),
        }
    }
}
