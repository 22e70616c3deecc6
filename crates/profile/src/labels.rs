use std::sync::Arc;

/// In place of a value that there was no room for.
pub const OTHER: &str = "[other]";

/// Who a sample belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Labels {
    /// Tells apart VMs that had the same pid.
    pub vm: u32,
    pub os_pid: u32,
    /// A process that is on no scheduler has neither a thread nor an activity.
    pub thread_name: Option<Arc<str>>,
    pub activity: Option<&'static str>,
    /// Only in wall-clock profiles.
    pub status: Option<&'static str>,
    /// `<0.123.0>`
    pub erlang_pid: Option<Arc<str>>,
    pub name: Option<Arc<str>>,
    pub label: Option<Arc<str>>,
    pub initial_call: Option<Arc<str>>,
}

fn other(value: &Option<Arc<str>>) -> Option<Arc<str>> {
    value.as_ref().map(|_| OTHER.into())
}

impl Labels {
    /// A label often holds a request's id, and varies as much as the pid.
    pub(crate) fn without_pid(&self) -> Self {
        Self {
            erlang_pid: other(&self.erlang_pid),
            label: other(&self.label),
            ..self.clone()
        }
    }

    pub(crate) fn fewest(&self) -> Self {
        let process = other(&self.erlang_pid);
        Self {
            thread_name: other(&self.thread_name),
            erlang_pid: process.clone(),
            name: None,
            label: None,
            initial_call: process,
            ..*self
        }
    }
}
