use std::io;

use beamprof_unwind::kernel::{MAX_SCHEDULERS, MAX_VMS};

use crate::MAX_RATE;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "eBPF sampling needs {0}, which this process lacks. Run beamprof as root, for example with sudo, \
         or grant it CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE"
    )]
    MissingCapability(String),
    #[error(
        "the kernel refused to {action}: {source}. In a container, run outside any user namespace and \
         let the seccomp profile allow bpf and perf_event_open; on Debian, set kernel.perf_event_paranoid \
         to 2 or grant CAP_SYS_ADMIN"
    )]
    Refused {
        action: &'static str,
        source: io::Error,
    },
    #[error("the rate must be between 1 and {MAX_RATE} Hz, not {0}")]
    Rate(u32),
    #[error(
        "cannot read the kernel's type information ({0}). beamprof needs Linux 5.10 or later, built with \
         CONFIG_DEBUG_INFO_BTF, and /sys mounted"
    )]
    KernelTypes(String),
    #[error("cannot load the eBPF program: {0}. beamprof needs Linux 5.10 or later on x86-64")]
    Load(String),
    #[error("cannot start the sampling clock on CPU {cpu}: {source}")]
    Clock { cpu: u32, source: io::Error },
    #[error(
        "one profiler follows at most {MAX_VMS} VMs with {MAX_SCHEDULERS} schedulers in all. \
         Choose fewer with --pid"
    )]
    TooManyVms,
    #[error("cannot update an eBPF map: {0}")]
    Map(#[from] aya::maps::MapError),
}

impl Error {
    /// Keeps the first cause, without the verifier's log.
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
            },
            _ => Self::Load(cause.to_string()),
        }
    }
}
