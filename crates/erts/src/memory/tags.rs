//! The atoms by which terms are known. They are the application's data.

use beamprof_process::Memory;
use beamprof_unwind::term;

use crate::Layout;
use crate::notation::erlang_atom;

/// These wrap the term that tells one message from another, which is their last element.
const ENVELOPES: [&str; 2] = ["$gen_call", "$gen_cast"];

/// An atom, or a tuple's size and first atom. Terms that have neither are all alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Tag {
    Atom(u32),
    Tuple { size: u64, first: Option<u32> },
    Other,
}

impl Tag {
    pub fn of(memory: &dyn Memory, term: u64) -> Self {
        let tuple = || {
            let [header, first]: [u64; 2] = memory.value(term::boxed(term)?)?;
            let size = term::tuple_size(header).filter(|&it| it > 0)?;
            let first = term::atom_index(first);
            Some(Self::Tuple { size, first })
        };
        (term::atom_index(term).map(Self::Atom).or_else(tuple)).unwrap_or(Self::Other)
    }

    /// The tag of a tuple's last element.
    pub fn of_last_element(memory: &dyn Memory, term: u64, size: u64) -> Self {
        let last = term::boxed(term).and_then(|it| memory.field(it, size.checked_mul(8)?));
        last.map_or(Self::Other, |it| Self::of(memory, it))
    }

    pub fn is_envelope(self, memory: &dyn Memory, layout: &Layout) -> bool {
        matches!(self, Self::Tuple { size: 2 | 3, first: Some(atom) }
            if layout.atoms.text(memory, atom).is_some_and(|it| ENVELOPES.contains(&&*it)))
    }

    /// `tick`, `{job,_,_}` or `_`. `last` is written in place of a tuple's last element.
    pub fn text(self, memory: &dyn Memory, layout: &Layout, last: Option<Self>) -> String {
        let atom = |index| {
            let text = layout.atoms.text(memory, index);
            text.map_or("?".into(), |it| erlang_atom(&it).into_owned())
        };
        match self {
            Self::Atom(index) => atom(index),
            Self::Other => "_".into(),
            Self::Tuple { size, first } => {
                let first = first.map_or("_".into(), atom);
                if size > 4 {
                    return format!("{{{first},...}}/{size}");
                }
                let mut elements = vec![first];
                elements.resize(size as usize, "_".into());
                if let Some((place, last)) = elements.last_mut().zip(last) {
                    *place = last.text(memory, layout, None);
                }
                format!("{{{}}}", elements.join(","))
            }
        }
    }
}
