//! Just enough of BTF to find fields. Libraries decode every type, which takes far longer.

const MAGIC: u16 = 0xeb9f;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
/// Typedef, volatile, const and restrict.
const ALIASES: std::ops::RangeInclusive<u32> = 8..=11;
const MEMBER_WORDS: usize = 3;
/// Of aliases, and of structures without a name.
const MAX_NESTING: usize = 16;

pub(crate) struct Btf<'a> {
    /// Each is a name, a word of kind and count, a size or another type, and then its members.
    types: Vec<&'a [u32]>,
    names: &'a [u8],
}

impl<'a> Btf<'a> {
    pub fn parse(words: &'a [u32]) -> Option<Self> {
        let &[magic, header, types_at, types_bytes, names_at, ..] = words else {
            return None;
        };
        let word_at = |offset: u32| (header as usize + offset as usize) / 4;
        let mut rest = (words.get(word_at(types_at)..)?).get(..types_bytes as usize / 4)?;
        let mut types = Vec::new();
        // A kind that is newer than we are ends the list. What we need comes early.
        while let Some((found, others)) = length(rest).and_then(|it| rest.split_at_checked(it)) {
            types.push(found);
            rest = others;
        }
        let bytes: &[u8] = bytemuck::cast_slice(words);
        let names = bytes.get(header as usize + names_at as usize..)?;
        (magic as u16 == MAGIC).then_some(Self { types, names })
    }

    pub fn size_of(&self, structure: &str) -> Option<u32> {
        Some(self.structure(structure)?[2])
    }

    /// In bytes. `path` is the names of fields, with dots between them.
    pub fn offset_of(&self, structure: &str, path: &str) -> Option<u32> {
        let (mut inside, mut bits) = (Some(self.structure(structure)?), 0u32);
        for name in path.split('.') {
            let (offset, id) = self.member(inside?, name, MAX_NESTING)?;
            (inside, bits) = (self.with_members(id), bits.checked_add(offset)?);
        }
        bits.is_multiple_of(8).then_some(bits / 8)
    }

    fn structure(&self, name: &str) -> Option<&'a [u32]> {
        let mut types = self.types.iter().copied();
        types.find(|it| kind(it) == STRUCT && self.is_named(it, name))
    }

    fn with_members(&self, id: u32) -> Option<&'a [u32]> {
        let by_id = |id: u32| self.types.get((id as usize).checked_sub(1)?).copied();
        std::iter::successors(by_id(id), |it| by_id(it[2]))
            .take(MAX_NESTING)
            .find(|it| !ALIASES.contains(&kind(it)))
            .filter(|it| matches!(kind(it), STRUCT | UNION))
    }

    /// Its offset in bits, and its type.
    fn member(&self, inside: &[u32], name: &str, nesting: usize) -> Option<(u32, u32)> {
        let has_bit_fields = inside[1] >> 31 == 1;
        inside[3..].chunks_exact(MEMBER_WORDS).find_map(|member| {
            let bits = member[2] & if has_bit_fields { 0xff_ffff } else { u32::MAX };
            if member[0] != 0 {
                return self.is_named(member, name).then_some((bits, member[1]));
            }
            let unnamed = self.with_members(member[1])?;
            let (inner_bits, id) = self.member(unnamed, name, nesting.checked_sub(1)?)?;
            Some((bits.checked_add(inner_bits)?, id))
        })
    }

    fn is_named(&self, entry: &[u32], name: &str) -> bool {
        let text = self.names.get(entry[0] as usize..).unwrap_or_default();
        text.get(name.len()) == Some(&0) && text.starts_with(name.as_bytes())
    }
}

fn kind(entry: &[u32]) -> u32 {
    entry[1] >> 24 & 0x7f
}

/// In words, of the type that `words` start with.
fn length(words: &[u32]) -> Option<usize> {
    let count = (words.get(1)? & 0xff_ffff) as usize;
    let details = match kind(words) {
        2 | 7..=12 | 16 | 18 => 0,
        1 | 14 | 17 => 1,
        3 => 3,
        6 | 13 => 2 * count,
        STRUCT | UNION | 15 | 19 => MEMBER_WORDS * count,
        _ => return None,
    };
    Some(3 + details)
}

#[test]
fn fields_are_found_through_aliases_and_unnamed_unions() {
    let types: [&[u32]; 5] = [
        &[0, 1 << 24, 8, 64],
        &[0, STRUCT << 24 | 2, 16, 1, 1, 0, 3, 1, 64],
        &[0, 8 << 24, 2],
        &[0, UNION << 24 | 1, 16, 5, 3, 0],
        &[
            7,
            1 << 31 | STRUCT << 24 | 2,
            40,
            1,
            1,
            3 << 24 | 5,
            0,
            4,
            192,
        ],
    ];
    let (types, names) = (types.concat(), *b"\0a\0b\0c\0task\0");
    let bytes = 4 * types.len() as u32;
    let header = [MAGIC.into(), 24, 0, bytes, bytes, 12];
    let words = [&header, &types[..], &bytemuck::cast::<_, [u32; 3]>(names)].concat();

    let btf = Btf::parse(&words).unwrap();
    assert_eq!(btf.size_of("task"), Some(40));
    let found = ["c.b", "c.a", "a", "b", "c.b.a"].map(|path| btf.offset_of("task", path));
    assert_eq!(found, [Some(32), Some(24), None, None, None]);
    assert!(Btf::parse(&words[..10]).is_none());
}
