//! What a thread was doing, from the VM's state and not from the names of functions.

use beamprof_unwind::{Place, SampleView};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Erlang,
    Bif,
    Nif,
    Gc,
    /// Scanning a process for a replaced persistent term, or a purged module's constants.
    Literals,
    Port,
    Scheduler,
    BusyWait,
    Other,
}

impl Activity {
    /// `of_process` is what the running process's stack says.
    pub(crate) fn of(sample: &SampleView, of_process: Self) -> Self {
        let header = sample.header;
        if sample.place == Place::OtherThread {
            Self::Other
        } else if header.is_collecting() {
            Self::Gc
        } else if header.runs_port != 0 {
            Self::Port
        } else if header.process_id != 0 {
            of_process
        } else if header.is_spinning != 0 {
            Self::BusyWait
        } else {
            Self::Scheduler
        }
    }

    /// The value of the label `beam.activity`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Erlang => "erlang",
            Self::Bif => "bif",
            Self::Nif => "nif",
            Self::Gc => "gc",
            Self::Literals => "literals",
            Self::Port => "port",
            Self::Scheduler => "scheduler",
            Self::BusyWait => "busy_wait",
            Self::Other => "other",
        }
    }
}
