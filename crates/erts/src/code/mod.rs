//! Loaded code: from an address to its module, function and line.

mod commits;
mod function;
mod index;
mod lines;
mod loaded;
mod module;
mod ranges;

pub use function::Function;
pub use index::{CodeIndex, Lookup};
pub use module::ModuleHeader;
pub use ranges::RangeTable;

/// The VM keeps this many copies of its code tables, and switches between them as code loads.
pub const CODE_INDICES: u32 = 3;
/// A function starts with a header that names it, and is entered here.
pub const FUNCTION_ENTRY: u64 = 40;
/// Between entry and body is the jump that tracing patches.
pub const FUNCTION_BODY: u64 = 48;
