//! A profile stays in Rust. Python holds its tables, and is given sums or columns of them.

mod columns;
mod samples;
mod tables;
mod values;

pub use self::columns::Columns;
pub use self::tables::{Merger, Tables};
pub use self::values::{RawFrame, RawSnapshot, RawVm, Texts};
