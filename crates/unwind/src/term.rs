//! The tags of Erlang terms.

pub const NIL: u64 = 0x3b;

#[inline(always)]
pub fn atom_index(term: u64) -> Option<u32> {
    u32::try_from(term >> 6)
        .ok()
        .filter(|_| term & 0x3f == 0x0b)
}

#[inline(always)]
pub fn small_integer(term: u64) -> Option<i64> {
    (term & 0xf == 0xf).then_some(term as i64 >> 4)
}

/// The third bit marks a literal, and is no part of the address.
#[inline(always)]
fn pointer(term: u64, tag: u64) -> Option<u64> {
    (term & 3 == tag).then_some(term & !7)
}

#[inline(always)]
pub fn list(term: u64) -> Option<u64> {
    pointer(term, 1)
}

#[inline(always)]
pub fn boxed(term: u64) -> Option<u64> {
    pointer(term, 2)
}

/// Whether three words can be a module, a function name and an arity.
#[inline(always)]
pub fn is_mfa(words: &[u64]) -> bool {
    matches!(*words, [module, name, arity, ..]
        if atom_index(module).is_some() && atom_index(name).is_some() && arity <= 255)
}

#[inline(always)]
pub fn atom(index: u32) -> u64 {
    u64::from(index) << 6 | 0x0b
}

#[inline(always)]
pub fn is_pid(term: u64) -> bool {
    term & 0xf == 3
}

/// From the first word of a boxed term.
#[inline(always)]
pub fn tuple_size(header: u64) -> Option<u64> {
    (header & 0x3f == 0).then_some(header >> 6)
}
