//! The tables of frames and of stacks.

use std::hash::Hash;

use crate::{Frame, IndexSet, intern};

/// Each distinct frame and stack once. A stack is indices of frames, innermost first.
#[derive(Clone, Debug)]
pub struct Stacks<F = Frame> {
    frames: IndexSet<F>,
    stacks: IndexSet<Box<[u32]>>,
    slots: usize,
}

impl<F> Default for Stacks<F> {
    fn default() -> Self {
        Self {
            frames: IndexSet::default(),
            stacks: IndexSet::default(),
            slots: 0,
        }
    }
}

impl<F: Clone + Eq + Hash> Stacks<F> {
    pub fn add_frame(&mut self, frame: &F) -> u32 {
        intern(&mut self.frames, frame)
    }

    /// Quicker than [`Self::add_frame`] for one that is likely to be new.
    pub(crate) fn add_new_frame(&mut self, frame: F) -> u32 {
        self.frames.insert_full(frame).0 as u32
    }

    pub(crate) fn reserve(&mut self, frames: usize, stacks: usize) {
        self.frames.reserve(frames);
        self.stacks.reserve(stacks);
    }

    pub fn add_stack(&mut self, stack: &[u32]) -> u32 {
        self.find(stack).unwrap_or_else(|| {
            self.slots += stack.len();
            self.stacks.insert_full(stack.into()).0 as u32
        })
    }

    pub(crate) fn find(&self, stack: &[u32]) -> Option<u32> {
        Some(self.stacks.get_index_of(stack)? as u32)
    }

    pub fn frames(&self) -> &IndexSet<F> {
        &self.frames
    }

    pub fn frame(&self, index: u32) -> &F {
        &self.frames[index as usize]
    }

    pub fn stacks(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        self.stacks.iter().map(AsRef::as_ref)
    }

    pub fn stack(&self, index: u32) -> &[u32] {
        &self.stacks[index as usize]
    }

    pub fn frames_of(&self, stack: u32) -> impl DoubleEndedIterator<Item = &F> {
        self.stack(stack).iter().map(|&it| self.frame(it))
    }

    /// The lengths of all stacks, added up.
    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    /// Replaces each frame, in order, with any number of others. Also gives each stack's new index.
    pub(crate) fn expand<G: Clone + Eq + Hash>(
        &self,
        replacements: impl Iterator<Item = Vec<G>>,
    ) -> (Stacks<G>, Vec<u32>) {
        let mut result = Stacks::default();
        let frames: Vec<Vec<u32>> = replacements
            .map(|frames| (frames.iter().map(|it| result.add_frame(it))).collect())
            .collect();
        let mut expanded = Vec::new();
        let indices = self.stacks().map(|stack| {
            expanded.clear();
            expanded.extend(stack.iter().flat_map(|&it| &frames[it as usize]));
            result.add_stack(&expanded)
        });
        let indices = indices.collect();
        (result, indices)
    }
}

/// For each entry of a table, something that is worked out when it is first asked for.
pub(crate) struct Memo<T>(Vec<Option<T>>);

impl<T: Clone> Memo<T> {
    pub fn new(entries: usize) -> Self {
        Self(vec![None; entries])
    }

    pub fn get(&mut self, index: u32, make: impl FnOnce() -> T) -> T {
        self.0[index as usize].get_or_insert_with(make).clone()
    }
}
