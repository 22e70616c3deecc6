//! Where samples come from.

pub mod backend;
pub mod options;
pub mod wall;
