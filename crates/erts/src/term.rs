//! The tags of Erlang terms.

use beamprof_process::Memory;

pub const NIL: u64 = 0x3b;

pub fn atom_index(term: u64) -> Option<u32> {
    u32::try_from(term >> 6)
        .ok()
        .filter(|_| term & 0x3f == 0x0b)
}

pub fn small_integer(term: u64) -> Option<i64> {
    (term & 0xf == 0xf).then_some(term as i64 >> 4)
}

/// The third bit marks a literal, and is no part of the address.
fn pointer(term: u64, tag: u64) -> Option<u64> {
    (term & 3 == tag).then_some(term & !7)
}

pub fn list(term: u64) -> Option<u64> {
    pointer(term, 1)
}

pub fn boxed(term: u64) -> Option<u64> {
    pointer(term, 2)
}

/// Whether three words can be a module, a function name and an arity.
pub fn is_mfa(words: &[u64]) -> bool {
    matches!(*words, [module, name, arity, ..]
        if atom_index(module).is_some() && atom_index(name).is_some() && arity <= 255)
}

/// A list of at most `limit` code points.
pub fn string(memory: &dyn Memory, mut term: u64, limit: usize) -> Option<String> {
    let mut text = String::new();
    for _ in 0..=limit {
        if term == NIL {
            return Some(text);
        }
        let [head, tail]: [u64; 2] = memory.value(list(term)?)?;
        let code_point = u32::try_from(small_integer(head)?).ok()?;
        text.push(char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER));
        term = tail;
    }
    None
}
