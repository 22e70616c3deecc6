//! The memory of the processes that were running when the sweep came to them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use beamprof_erts::census::{Census, Reading, Status};
use beamprof_erts::memory::{Gap, MAX_STEPS};
use beamprof_process::Memory;

/// Long enough for the GC of a heap of a hundred megabytes to end.
pub const PATIENCE: Duration = Duration::from_millis(500);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(2);

/// Tries again while a figure is missing. A process that ends meanwhile is taken out. A core
/// does not change, and needs no `patience`.
pub fn complete(
    census: &Census,
    memory: &dyn Memory,
    processes: &mut Vec<Reading>,
    patience: Option<Duration>,
) {
    let is_open = |it: &Reading| it.usage.was_changing() && it.status != Status::Exiting;
    let mut open: Vec<usize> = (0..processes.len())
        .filter(|&it| is_open(&processes[it]))
        .collect();
    let (mut ended, deadline) = (Vec::new(), Instant::now() + patience.unwrap_or_default());
    let is_live = patience.is_some();
    loop {
        open.retain(|&index| {
            let process = &mut processes[index];
            match census.usage_while_running(memory, process.address, process.id) {
                Some(usage) => process.usage = process.usage.clone().or(usage),
                None if is_live => ended.push(index),
                None => {}
            }
            is_open(process) && ended.last() != Some(&index)
        });
        if open.is_empty() || !is_live || Instant::now() > deadline {
            break;
        }
        std::thread::sleep(BETWEEN_ROUNDS);
    }
    ended.sort_unstable();
    let mut indices = 0..;
    processes.retain(|_| ended.binary_search(&indices.next().unwrap_or(0)).is_err());
}

/// One for each reason. A failed check has its own warning, for all processes at once.
pub fn warnings<'a>(processes: impl Iterator<Item = &'a Reading>) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for process in processes.filter(|it| it.status != Status::Exiting) {
        let gaps = [
            process.usage.own.err(),
            process.usage.binaries.as_ref().err().copied(),
        ];
        if let Some(gap) = gaps
            .into_iter()
            .flatten()
            .find(|&it| it != Gap::FailedCheck)
        {
            *counts.entry(gap).or_default() += 1;
        }
    }
    let warning = |(gap, count)| match gap {
        Gap::TooLong => format!(
            "processes whose memory or binaries are left out, because they have more than \
             {MAX_STEPS} messages, links or binaries: {count}"
        ),
        _ => format!(
            "processes whose memory or binaries are left out, because they were changing or could \
             not be read: {count}"
        ),
    };
    counts.into_iter().map(warning).collect()
}
