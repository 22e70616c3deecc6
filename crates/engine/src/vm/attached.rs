//! The VMs of a recording.

use beamprof_process::Stop;

use crate::inspect::filter::ProcessFilter;
use crate::vm::{Shared, Vm};

pub struct AttachedVms {
    pub all: Vec<Vm>,
    pub shared: Shared,
    /// The Erlang processes whose samples are kept.
    pub filter: ProcessFilter,
}

impl AttachedVms {
    /// A VM that is stopped would pass for an idle one, or for one whose processes never move.
    pub fn warn_of_stopped(&mut self) {
        for pid in self.all.iter().map(|vm| vm.process.pid()) {
            let warning = |stop: Stop| format!("VM {pid} was stopped {}", stop.explanation(pid));
            self.shared.warnings.extend(Stop::of(pid).map(warning));
        }
    }
}
