use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The names of the frames of the kind [`FrameKind::Marker`].
pub mod marks {
    pub const TRUNCATED: &str = "[truncated]";
    pub const UNKNOWN: &str = "[unknown]";
    pub const OTHER_STACKS: &str = "[other stacks]";
    const FAILED: &str = "[unwind failed: ";

    pub fn failed(reason: &str) -> String {
        format!("{FAILED}{reason}]")
    }

    pub(crate) fn reason_of_failure(mark: &str) -> Option<&str> {
        mark.strip_prefix(FAILED)?.strip_suffix(']')
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    Beam,
    Native,
    Kernel,
    /// Not a function, but a note on the stack such as `[truncated]`.
    Marker,
}

impl FrameKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Beam => "beam",
            Self::Native => "native",
            Self::Kernel => "kernel",
            Self::Marker => "marker",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Beam, Self::Native, Self::Kernel, Self::Marker];
        all.into_iter().find(|it| it.name() == name)
    }
}

/// An executable or a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BinaryInfo {
    /// Empty if it is not known.
    pub path: String,
    pub build_id: Option<String>,
    /// OpenTelemetry's hash of its head, tail and length.
    pub hash: Option<String>,
}

impl BinaryInfo {
    /// `None` if nothing is known of it.
    pub fn shared(self) -> Option<Arc<Self>> {
        (self != Self::default()).then(|| Arc::new(self))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub kind: FrameKind,
    pub function: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// A native frame's.
    pub binary: Option<Arc<BinaryInfo>>,
    /// Within `binary`.
    pub address: Option<u64>,
    /// Whether it was inlined into the next frame.
    pub inlined: bool,
}

impl Frame {
    pub fn named(kind: FrameKind, function: impl Into<Arc<str>>) -> Self {
        Self {
            kind,
            function: function.into(),
            file: None,
            line: None,
            binary: None,
            address: None,
            inlined: false,
        }
    }

    /// Its name, if it is a function of Erlang or of another BEAM language.
    pub fn erlang_function(&self) -> Option<&str> {
        (self.kind == FrameKind::Beam).then_some(&self.function)
    }
}
