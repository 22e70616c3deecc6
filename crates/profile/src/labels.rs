use std::sync::Arc;

/// In place of a value that there was no room for.
pub const OTHER: &str = "[other]";

/// Who a sample belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Labels {
    /// Tells apart VMs that had the same pid.
    pub vm: u32,
    pub os_pid: u32,
    pub thread_name: Arc<str>,
    pub activity: &'static str,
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
            thread_name: OTHER.into(),
            erlang_pid: process.clone(),
            name: None,
            label: None,
            initial_call: process,
            ..*self
        }
    }
}
