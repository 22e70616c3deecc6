use rustix::process::{Resource, Rlimit};
use rustix::thread::CapabilitySet;

use crate::Error;

const NEEDED_FOR_EBPF: [&str; 2] = ["CAP_BPF", "CAP_PERFMON"];

/// Of the capabilities that beamprof has a use for, those that it lacks and has no stand-in for.
pub fn missing_capabilities() -> Vec<&'static str> {
    use CapabilitySet as Set;
    let useful = [
        ("CAP_BPF", Set::BPF | Set::SYS_ADMIN),
        ("CAP_PERFMON", Set::PERFMON | Set::SYS_ADMIN),
        ("CAP_SYS_PTRACE", Set::SYS_PTRACE),
        (
            "CAP_DAC_READ_SEARCH",
            Set::DAC_READ_SEARCH | Set::DAC_OVERRIDE,
        ),
        ("CAP_SYS_RESOURCE", Set::SYS_RESOURCE),
        ("CAP_SYS_ADMIN", Set::SYS_ADMIN),
    ];
    // If we cannot ask, the kernel's refusal will tell.
    let held = rustix::thread::capabilities(None).map_or(Set::all(), |it| it.effective);
    let missing = useful.into_iter().filter(|it| !held.intersects(it.1));
    missing.map(|it| it.0).collect()
}

pub(crate) fn check_capabilities() -> Result<(), Error> {
    let mut missing = missing_capabilities();
    missing.retain(|name| NEEDED_FOR_EBPF.contains(name));
    if missing.is_empty() {
        Ok(())
    } else {
        Err(Error::MissingCapability(missing.join(" and ")))
    }
}

/// Linux 5.10 counts maps as locked memory. The old limit comes back when this is dropped.
pub(crate) struct RaisedLockLimit(Rlimit);

impl RaisedLockLimit {
    pub fn new() -> Self {
        let old = rustix::process::getrlimit(Resource::Memlock);
        let set = |limit| {
            rustix::process::setrlimit(
                Resource::Memlock,
                Rlimit {
                    current: limit,
                    maximum: limit,
                },
            )
        };
        // Later kernels do not need it, so a failure is left to show when the maps are made.
        let _ = set(None).or_else(|_| set(old.maximum));
        Self(old)
    }
}

impl Drop for RaisedLockLimit {
    fn drop(&mut self) {
        let _ = rustix::process::setrlimit(Resource::Memlock, self.0);
    }
}
