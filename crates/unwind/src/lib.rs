//! The only unwinder. It runs in the kernel and, unchanged, over recorded snapshots.
//!
//! It does not allocate or panic, and its work comes in small steps with all state in
//! [`Unwinder`], so that the BPF verifier can check each step once.
#![cfg_attr(not(test), no_std)]

mod collector;
mod cpu;
mod identity;
pub mod kernel;
mod memory;
mod native;
mod sample;
mod scan;
mod span;
mod steps;
mod tables;
mod target;
pub mod term;
mod unwinder;

pub use cpu::{Cpu, Registers};
pub use identity::MAX_ANCESTORS;
pub use memory::Memory;
pub use sample::{
    CodeVersion, Header, LabelPart, MAX_KERNEL_FRAMES, Outcome, Place, Sample, SampleView,
    StackWord,
};
pub use scan::{ROOT_WORDS, SEGMENT_ENTRIES, SEGMENT_WORDS, UNALIGNED_SLOTS};
pub use span::{SpanIds, SpanTerms};
pub use steps::{Steps, drive};
pub use tables::{MAX_MAPPINGS, Mapping, Row, Rule, Saved, Tables};
pub use target::{Scheduler, VmLayout};
pub use unwinder::Unwinder;
