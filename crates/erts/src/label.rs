//! The text of a process label, from the parts of it that the kernel copied.

use beamprof_process::Memory;
use beamprof_unwind::LabelPart;
use beamprof_unwind::term::{self, NIL};

use crate::atoms::Atoms;
use crate::{Layout, notation};

/// Stands for what was not copied, and for terms that have no short form, such as maps and funs.
const OMITTED: &str = "...";
/// Parts can be shared, or in damaged memory form a circle.
const MAX_TERMS: u32 = 100;
const MAX_CHARACTERS: usize = 200;

/// An atom, a string or a text binary gives its text. Any other term is written as Erlang does.
pub fn text(
    memory: &dyn Memory,
    layout: &Layout,
    atoms: &mut Atoms,
    label: u64,
    parts: &[LabelPart],
) -> String {
    let mut writer = Writer {
        memory,
        layout,
        atoms,
        parts,
        terms_left: MAX_TERMS,
    };
    let plain = writer
        .atoms
        .text(memory, label)
        .map(|text| notation::process_name(&text).to_owned());
    let plain = plain
        .or_else(|| writer.string(label))
        .or_else(|| printable(&writer.binary(label)?));
    let mut text = plain.unwrap_or_else(|| writer.term(label));
    if let Some((cut, _)) = text.char_indices().nth(MAX_CHARACTERS) {
        text.replace_range(cut.., OMITTED);
    }
    text
}

struct Writer<'a> {
    memory: &'a dyn Memory,
    layout: &'a Layout,
    atoms: &'a mut Atoms,
    parts: &'a [LabelPart],
    terms_left: u32,
}

impl<'a> Writer<'a> {
    fn term(&mut self, term: u64) -> String {
        self.terms_left = self.terms_left.saturating_sub(1);
        let text = if self.terms_left == 0 {
            None
        } else {
            self.known_term(term)
        };
        text.unwrap_or_else(|| OMITTED.to_owned())
    }

    fn known_term(&mut self, term: u64) -> Option<String> {
        if let Some(integer) = term::small_integer(term) {
            return Some(integer.to_string());
        }
        if let Some(atom) = self.atoms.text(self.memory, term) {
            return Some(notation::erlang_atom(&atom).into_owned());
        }
        if term::is_pid(term) {
            return Some(self.layout.pid_text(term));
        }
        if let Some(string) = self.string(term) {
            return Some(notation::quoted(&string, '"'));
        }
        if let Some(binary) = self.binary(term) {
            let numbers = || {
                binary
                    .0
                    .iter()
                    .map(u8::to_string)
                    .collect::<Vec<_>>()
                    .join(",")
                    + binary.1
            };
            let inside =
                printable(&binary).map_or_else(numbers, |text| notation::quoted(&text, '"'));
            return Some(format!("<<{inside}>>"));
        }
        if term == NIL || term::list(term).is_some() {
            let (items, tail) = self.cells(term);
            let tail = if tail == NIL {
                String::new()
            } else {
                format!("|{}", self.term(tail))
            };
            return Some(format!("[{}{tail}]", self.terms(&items)));
        }
        let [header, items @ ..] = self.part(term)?;
        let size = term::tuple_size(*header)? as usize;
        let more = if size > items.len() { ",..." } else { "" };
        Some(format!(
            "{{{}{more}}}",
            self.terms(&items[..size.min(items.len())])
        ))
    }

    fn terms(&mut self, terms: &[u64]) -> String {
        terms
            .iter()
            .map(|&term| self.term(term))
            .collect::<Vec<_>>()
            .join(",")
    }

    fn part(&self, pointer: u64) -> Option<&'a [u64; LabelPart::WORDS]> {
        self.parts
            .iter()
            .find(|part| part.pointer == pointer)
            .map(|part| &part.words)
    }

    /// The items that were copied, and what follows them.
    fn cells(&self, mut list: u64) -> (Vec<u64>, u64) {
        let mut items = Vec::new();
        while let Some(cell) = term::list(list)
            .and(self.part(list))
            .filter(|_| items.len() < self.parts.len())
        {
            items.push(cell[0]);
            list = cell[1];
        }
        (items, list)
    }

    fn string(&self, list: u64) -> Option<String> {
        let (items, tail) = self.cells(list);
        let character = |&item| {
            char::from_u32(term::small_integer(item)?.try_into().ok()?)
                .filter(|it| !it.is_control())
        };
        let text: String = items
            .iter()
            .map(character)
            .collect::<Option<_>>()
            .filter(|_| !items.is_empty())?;
        if tail == NIL {
            Some(text)
        } else {
            term::list(tail).map(|_| text + OMITTED)
        }
    }

    /// The bytes that were copied, and [`OMITTED`] if there are more.
    fn binary(&self, pointer: u64) -> Option<(Vec<u8>, &'static str)> {
        let &[LabelPart::BINARY, length, ref content @ ..] =
            term::boxed(pointer).and(self.part(pointer))?
        else {
            return None;
        };
        let bytes: Vec<u8> = content
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .take(length as usize)
            .collect();
        let more = if (bytes.len() as u64) < length {
            OMITTED
        } else {
            ""
        };
        Some((bytes, more))
    }
}

fn printable((bytes, more): &(Vec<u8>, &str)) -> Option<String> {
    // The copy can end in the middle of a character.
    let chunk = bytes.utf8_chunks().next()?;
    let is_text = bytes.len() - chunk.valid().len() < if more.is_empty() { 1 } else { 4 };
    (is_text && !chunk.valid().contains(char::is_control))
        .then(|| format!("{}{more}", chunk.valid()))
}
