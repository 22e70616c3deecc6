//! Whether a process as a whole is kept from running.

use std::fs;

/// Where systems mount the cgroup v2 hierarchy.
const CGROUP_MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];
/// Where a thread waits in a frozen cgroup v2. The first can be inlined into the second.
const FREEZER_FUNCTIONS: [&str; 2] = ["do_freezer_trap", "get_signal"];

/// What has stopped a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Signal,
    Debugger,
    Freezer,
}

impl Stop {
    /// It goes by the main thread, which beamprof never pauses.
    pub fn of(pid: u32) -> Option<Self> {
        match thread_state(pid, pid)? {
            b'T' => Some(Self::Signal),
            b't' => Some(Self::Debugger),
            b'D' if is_beyond_ptrace(pid) => Some(Self::Freezer),
            b'S' if is_in_frozen_cgroup_v2(pid) => Some(Self::Freezer),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Signal => "signal",
            Self::Debugger => "debugger",
            Self::Freezer => "freezer",
        }
    }

    /// What follows "stopped" in a message.
    pub fn explanation(self, pid: u32) -> String {
        match self {
            Self::Signal => format!("by a signal. `kill -CONT {pid}` continues it"),
            Self::Debugger => "by a debugger. Continue it there".into(),
            Self::Freezer => "in a frozen cgroup. Thaw that, as with `docker unpause`".into(),
        }
    }
}

/// Whether no thread would heed a request to pause. That is how a frozen cgroup v1 shows: nothing
/// else puts the idle threads of a process into an uninterruptible sleep.
pub fn is_beyond_ptrace(pid: u32) -> bool {
    let is_asleep = |tid| thread_state(pid, tid).is_none_or(|state| state == b'D');
    let all_are_asleep = |threads: fs::ReadDir| {
        let names = threads.flatten().map(|it| it.file_name());
        (names.filter_map(|it| it.to_str()?.parse().ok())).all(is_asleep)
    };
    is_asleep(pid) && fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(all_are_asleep)
}

/// A container does not see the cgroups of others, and not every kernel tells where a thread waits.
fn is_in_frozen_cgroup_v2(pid: u32) -> bool {
    let text = |path: String| fs::read_to_string(path).unwrap_or_default();
    if FREEZER_FUNCTIONS.contains(&&*text(format!("/proc/{pid}/wchan"))) {
        return true;
    }
    let groups = text(format!("/proc/{pid}/cgroup"));
    let mut paths = groups.lines().filter_map(|it| it.strip_prefix("0::"));
    paths.any(|path| {
        let events = |mount| text(format!("{mount}{path}/cgroup.events"));
        (CGROUP_MOUNTS.into_iter().map(events)).any(|it| it.contains("frozen 1"))
    })
}

fn thread_state(pid: u32, tid: u32) -> Option<u8> {
    let stat = fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
    let name_end = stat.iter().rposition(|&byte| byte == b')')?;
    stat.get(name_end + 2).copied()
}
