use aya::util::KernelVersion;
use rustix::process::{Resource, Rlimit};
use rustix::thread::CapabilitySet;

use crate::Error;

const NEEDED_FOR_EBPF: [&str; 2] = ["CAP_BPF", "CAP_PERFMON"];
const CURE_IN_A_CONTAINER: &str = "In a container, run outside any user namespace and let the \
    seccomp profile allow bpf and perf_event_open";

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

/// Above 2, the setting is an addition of Debian's and Ubuntu's, for which `CAP_PERFMON` is too weak.
pub(crate) fn cure_for_perf_events() -> String {
    let setting = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    match setting.ok().and_then(|it| it.trim().parse::<i32>().ok()) {
        Some(level @ 3..) if missing_capabilities().contains(&"CAP_SYS_ADMIN") => format!(
            "kernel.perf_event_paranoid is {level}. Grant CAP_SYS_ADMIN, or run \
             `sudo sysctl kernel.perf_event_paranoid=2` and keep that in /etc/sysctl.d"
        ),
        _ => CURE_IN_A_CONTAINER.to_owned(),
    }
}

pub(crate) fn cure_for_loading() -> String {
    let counts_maps = KernelVersion::current().is_ok_and(|it| it < KernelVersion::new(5, 11, 0));
    match rustix::process::getrlimit(Resource::Memlock).maximum {
        Some(bytes) if counts_maps && missing_capabilities().contains(&"CAP_SYS_RESOURCE") => {
            format!(
                "This kernel counts eBPF maps as locked memory, which is limited to {} KB. Grant \
                 CAP_SYS_RESOURCE, or raise `ulimit -l`. {CURE_IN_A_CONTAINER}",
                bytes >> 10
            )
        }
        _ => CURE_IN_A_CONTAINER.to_owned(),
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
