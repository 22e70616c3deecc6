//! ELF files: unwind rows, build ids and native symbols.

mod binary;
mod debug_file;
mod debug_info;
mod rules;
mod symbols;
mod unwind_table;
mod vdso;

pub use binary::{Binary, Segment};
pub use debug_file::DebugFiles;
pub use symbols::{SourceFrame, Symbolizer};
pub use unwind_table::{Functions, UnwindTable};
