//! A profile as tables, and all that is asked of them.
//!
//! A [`Profile`] stores each distinct frame, stack, label set and resource once. A [`Row`] names
//! one of each, and has a count and the times of its samples. A [`ValueType`] says what a count
//! stands for.
//!
//! A profile comes from a recording's [`Aggregate`], from [`pprof::load`] or from a [`Merger`].
//! Selecting, cutting and relabelling give a new one, which shares the tables that did not change.
//! Whose a sample is, and which function it is charged to, is decided here and nowhere else.

mod aggregate;
mod charging;
pub mod code;
mod counters;
mod cut;
mod frame;
pub mod labels;
mod merge;
mod ownership;
pub mod pprof;
mod profile;
mod relabel;
mod rows;
mod select;
mod stacks;
mod sums;
mod timeline;
mod timeline_sum;
mod times;
mod value_type;
mod vm;

pub use aggregate::{Aggregate, Limits};
pub use charging::StackView;
pub use counters::Counters;
pub use frame::{BinaryInfo, Frame, FrameKind, marks};
pub use labels::{Labels, Text, Value};
pub use merge::{Merger, MixedModes};
pub use ownership::{ProcessFilter, activity, process_name};
pub use profile::Profile;
pub use rows::Row;
pub use select::{Selection, UnknownActivity};
pub use stacks::Stacks;
pub use sums::{FunctionSum, GroupSum, Key, ProcessSum};
pub use timeline::{Event, Gauge, Span, Timeline};
pub use times::Moment;
pub use value_type::{Mode, ValueType};
pub use vm::VmInfo;

pub type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// The index of `value` in `table`, to which it is added if it is new.
pub fn intern<T: Clone + Eq + std::hash::Hash>(table: &mut IndexSet<T>, value: &T) -> u32 {
    let known = table.get_index_of(value);
    known.unwrap_or_else(|| table.insert_full(value.clone()).0) as u32
}
