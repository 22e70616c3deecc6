//! Finds candidates by name. Whether one really is a BEAM is checked when attaching.

use std::collections::{HashMap, HashSet};
use std::fs;

/// The name that `ps` shows.
pub fn command_name(pid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(String::from_utf8_lossy(&name).trim_end().to_owned())
}

/// `beam.smp`, or one of its variants such as `beam.jit` and `beam.debug.smp`.
pub fn is_named_like_a_vm(pid: u32) -> bool {
    command_name(pid).is_some_and(|name| name == "beam" || name.starts_with("beam."))
}

/// The pid that was last given to a process or a thread, here or in a namespace below.
pub fn newest_pid() -> Option<u32> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split_ascii_whitespace().nth(4)?.parse().ok()
}

fn all_pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The parent of each live process that is named like a VM.
fn vms_and_parents() -> impl Iterator<Item = (u32, u32)> {
    let named = all_pids().filter(|&pid| is_named_like_a_vm(pid));
    named.filter_map(|pid| Some((pid, parent_while_alive(pid)?)))
}

fn parent_while_alive(pid: u32) -> Option<u32> {
    let stat = procfs::process::Process::new(pid as i32)
        .and_then(|it| it.stat())
        .ok()?;
    (stat.state != 'Z').then_some(stat.ppid as u32)
}

/// All VMs that our pid namespace shows.
pub fn all_vms() -> Vec<u32> {
    vms_and_parents().map(|(pid, _)| pid).collect()
}

/// The VMs among `ancestor` and its descendants, nearest first.
pub fn vms_under(ancestor: u32) -> Vec<u32> {
    let mut parents: HashMap<u32, u32> = vms_and_parents().collect();
    let vms: Vec<u32> = parents.keys().copied().collect();
    let mut distance = |mut pid: u32| {
        let mut seen = HashSet::new();
        while pid != ancestor {
            // Pids that are reused while we look can form a circle.
            if !seen.insert(pid) {
                return None;
            }
            let parent = parents
                .get(&pid)
                .copied()
                .or_else(|| parent_while_alive(pid))?;
            parents.insert(pid, parent);
            pid = parent;
        }
        Some(seen.len())
    };
    let mut found: Vec<_> = vms
        .into_iter()
        .filter_map(|pid| Some((distance(pid)?, pid)))
        .collect();
    found.sort_unstable();
    found.into_iter().map(|(_, pid)| pid).collect()
}
