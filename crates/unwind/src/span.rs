//! The span that a process is in, from the context of OpenTelemetry's Erlang and Elixir API.
//!
//! The context is a map in the process dictionary. Under `{otel_tracer, span_ctx}` it has a record.

use bytemuck::{Pod, Zeroable};

use crate::identity::{dictionary_value, object};
use crate::memory::{Memory, opaque};
use crate::term;

/// A larger map is a tree, which is not searched.
pub const MAX_CONTEXT_KEYS: usize = 32;
const FIRST_VALUE: u64 = 24;
const POSITIVE_BIGNUM: u64 = 0x08;

/// Atom terms, each 0 while the VM lacks it or no spans are wanted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct SpanTerms {
    /// `$__current_otel_ctx`
    pub context: u64,
    pub otel_tracer: u64,
    pub span_ctx: u64,
    /// No atom, but the first word of a small map.
    pub map_header: u64,
}

/// All zero outside a span.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct SpanIds {
    /// The low word first.
    pub trace: [u64; 2],
    pub span: u64,
}

/// The part of a context that is still to be looked at.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ContextSearch {
    next_key: u64,
    next_value: u64,
    keys_left: u64,
}

impl ContextSearch {
    /// False if the process has no context.
    #[inline(always)]
    pub fn begin(&mut self, memory: &impl Memory, dictionary: u64, terms: &SpanTerms) -> bool {
        let mut find = || {
            let context = dictionary_value(memory, dictionary, terms.context)?;
            let address = term::boxed(context)?;
            let [header, size, keys] = object(memory, context)?;
            let first_key = term::boxed(keys)?;
            // GC overwrites only the first word of what it moves, so the rest can be read in place.
            *self = Self {
                next_key: first_key.wrapping_add(8),
                next_value: address.wrapping_add(FIRST_VALUE),
                keys_left: size,
            };
            let is_whole = !memory.is_being_copied(address, size.wrapping_add(FIRST_VALUE / 8))
                && !memory.is_being_copied(first_key, size.wrapping_add(1));
            (header == terms.map_header && size <= MAX_CONTEXT_KEYS as u64 && is_whole)
                .then_some(())
        };
        find().is_some()
    }

    /// Looks at one key. True if there may be more.
    #[inline(always)]
    pub fn step(&mut self, memory: &impl Memory, terms: &SpanTerms, into: &mut SpanIds) -> bool {
        let Some(left) = opaque(&self.keys_left).checked_sub(1) else {
            return false;
        };
        let (key, value) = (memory.word(self.next_key).unwrap_or(0), self.next_value);
        *self = Self {
            next_key: self.next_key.wrapping_add(8),
            next_value: value.wrapping_add(8),
            keys_left: left,
        };
        let is_the_spans = |[header, first, second]: [u64; 3]| {
            term::tuple_size(header) == Some(2)
                && first == terms.otel_tracer
                && second == terms.span_ctx
        };
        if !term::boxed(key)
            .and_then(|_| object(memory, key))
            .is_some_and(is_the_spans)
        {
            return true;
        }
        if let Some(ids) = memory.word(value).and_then(|it| ids_in(memory, it, terms)) {
            *into = ids;
        }
        false
    }
}

#[inline(always)]
fn ids_in(memory: &impl Memory, record: u64, terms: &SpanTerms) -> Option<SpanIds> {
    term::boxed(record)?;
    let [header, tag, trace, third, fourth] = object(memory, record)?;
    let span = match term::tuple_size(header)? {
        9 => third,
        // From API 1.5 on, each id is followed by its text.
        11 => fourth,
        _ => return None,
    };
    let (trace, [span, high]) = (id(memory, trace)?, id(memory, span)?);
    (tag == terms.span_ctx && high == 0).then_some(SpanIds { trace, span })
}

/// A positive integer of up to two words. Zero is the id of no span.
#[inline(always)]
fn id(memory: &impl Memory, integer: u64) -> Option<[u64; 2]> {
    if let Some(small) = term::small_integer(integer) {
        return (small > 0).then_some([small as u64, 0]);
    }
    term::boxed(integer)?;
    let [header, low, high] = object(memory, integer)?;
    match (header & 0x3f, header >> 6) {
        (POSITIVE_BIGNUM, 1) => Some([low, 0]),
        (POSITIVE_BIGNUM, 2) => Some([low, high]),
        _ => None,
    }
}
