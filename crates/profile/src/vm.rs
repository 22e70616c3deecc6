use std::time::Duration;

/// What is known of a VM. A fact that may not be read is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VmInfo {
    pub pid: u32,
    /// Since the machine booted. With the pid, it tells this VM from all others.
    pub started: Duration,
    pub node: Option<String>,
    pub otp_release: Option<u32>,
    pub executable: Option<String>,
    /// The text of `/proc/PID/cgroup`.
    pub cgroups: Option<String>,
}
