use rustix::process::{Resource, Rlimit};
use rustix::thread::CapabilitySet;

use crate::Error;

pub(crate) fn check_capabilities() -> Result<(), Error> {
    // If we cannot ask, the kernel's refusal to load will tell.
    let Ok(held) = rustix::thread::capabilities(None) else {
        return Ok(());
    };
    let needed = [
        (CapabilitySet::BPF, "CAP_BPF"),
        (CapabilitySet::PERFMON, "CAP_PERFMON"),
    ];
    let missing: Vec<_> = (needed.into_iter())
        .filter(|&(capability, _)| {
            !held
                .effective
                .intersects(capability | CapabilitySet::SYS_ADMIN)
        })
        .map(|(_, name)| name)
        .collect();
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
