//! The control groups that hold a process to its limits.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use crate::{LiveProcess, Root};

const MOUNT: &str = "/sys/fs/cgroup";
const MAX_FILE_BYTES: u64 = 1 << 16;

/// A process's group for one controller, and the groups above it.
pub struct Cgroups {
    root: Root,
    directories: Vec<PathBuf>,
    pub version: u8,
}

impl Cgroups {
    pub fn of(process: &LiveProcess, controller: &str) -> io::Result<Self> {
        let (mount, group) =
            place(&process.cgroups()?, controller).ok_or(io::ErrorKind::NotFound)?;
        let version = if mount == Path::new(MOUNT) { 2 } else { 1 };
        let is_above_ours = group.components().any(|it| it == Component::ParentDir);
        if is_above_ours || !mount.join(&group).is_dir() {
            // From another container its group cannot be seen, but it sees its own as the root.
            let (root, directories) = (process.root()?, vec![mount]);
            return Ok(Self {
                root,
                directories,
                version,
            });
        }
        Ok(Self {
            root: Root::at("/")?,
            directories: group.ancestors().map(|it| mount.join(it)).collect(),
            version,
        })
    }

    /// The text of this file in each group that has it.
    pub fn read(&self, name: &str) -> impl Iterator<Item = String> {
        (0..self.levels()).filter_map(move |level| self.read_at(level, name))
    }

    pub fn levels(&self) -> usize {
        self.directories.len()
    }

    /// The process's own group is at level 0.
    pub fn read_at(&self, level: usize, name: &str) -> Option<String> {
        let file = self.root.open(&self.directories.get(level)?.join(name));
        io::read_to_string(file.ok()?.take(MAX_FILE_BYTES)).ok()
    }

    /// For how long quotas have kept the groups' threads from a CPU, summed over the CPUs.
    pub fn throttled_ns(&self) -> Option<u64> {
        let times = self.read("cpu.stat").filter_map(|it| throttled_ns(&it));
        times.reduce(u64::saturating_add)
    }
}

/// The mount point of the controller's hierarchy, and the group's path within it.
fn place(membership: &str, controller: &str) -> Option<(PathBuf, PathBuf)> {
    let groups = || (membership.lines()).filter_map(|it| it.split_once(':')?.1.split_once(":/"));
    let version_1 = groups().find(|it| it.0.split(',').any(|it| it == controller));
    let (mount, group) = match version_1 {
        Some((_, group)) => (Path::new(MOUNT).join(controller), group),
        None => (MOUNT.into(), groups().find(|it| it.0.is_empty())?.1),
    };
    Some((mount, group.into()))
}

fn throttled_ns(statistics: &str) -> Option<u64> {
    statistics
        .lines()
        .find_map(|line| match line.split_once(' ')? {
            ("throttled_time", nanoseconds) => nanoseconds.parse().ok(),
            ("throttled_usec", microseconds) => microseconds.parse::<u64>().ok()?.checked_mul(1000),
            _ => None,
        })
}

#[test]
fn both_versions_are_understood() {
    let mixed = "4:cpu,cpuacct:/pods/a\n3:cpuset:/other\n0::/unified\n";
    let version_1 = ("/sys/fs/cgroup/cpu".into(), "pods/a".into());
    assert_eq!(place(mixed, "cpu"), Some(version_1));
    assert_eq!(
        place("0::/a:b\n", "cpu"),
        Some((MOUNT.into(), "a:b".into()))
    );
    assert_eq!(place("3:cpuset:/other\n", "cpu"), None);

    assert_eq!(throttled_ns("nr_throttled 2\nthrottled_time 7\n"), Some(7));
    assert_eq!(throttled_ns("usage_usec 9\nthrottled_usec 7\n"), Some(7000));
    assert_eq!(throttled_ns("usage_usec 9\n"), None);
}
