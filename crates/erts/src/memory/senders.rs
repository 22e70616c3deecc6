//! The processes that a busy port or a full connection has suspended.

use beamprof_process::{Memory, Pages};
use beamprof_unwind::term;

use crate::walk::{CircleGuard, Gap, OrGap, require};

/// Their pid terms. They form a ring, or `first` is 0.
pub fn suspended_senders(memory: &dyn Memory, first: u64) -> Result<Vec<u64>, Gap> {
    let (mut senders, mut address, mut guard) = (Vec::new(), first, CircleGuard::default());
    let memory: &dyn Memory = &Pages::new(memory);
    while address != 0 && (address != first || senders.is_empty()) {
        guard.step(address)?;
        let [pid, _, next]: [u64; 3] = memory.value(address).or_changing()?;
        require(term::is_pid(pid))?;
        senders.push(pid);
        address = next;
    }
    Ok(senders)
}
