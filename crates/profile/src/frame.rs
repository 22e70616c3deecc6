use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    Beam,
    Native,
    Kernel,
    /// Not a function, but a note on the stack such as `[truncated]`.
    Marker,
}

/// An executable or a library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BinaryInfo {
    pub path: String,
    pub build_id: Option<String>,
    /// OpenTelemetry's hash of its head, tail and length.
    pub hash: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub kind: FrameKind,
    pub function: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// For a native frame: its file, and the address within that.
    pub code: Option<(Arc<BinaryInfo>, u64)>,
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
            code: None,
            inlined: false,
        }
    }
}
