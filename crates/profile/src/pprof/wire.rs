//! Protobuf's encoding, read in place. A generated decoder would build every entry of a file before
//! they could be counted.

use super::{Refusal, Result};

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Field<'a> {
    pub fn number(self) -> Result<u64> {
        match self {
            Self::Number(number) => Ok(number),
            Self::Bytes(_) => Err(Refusal::Damaged),
        }
    }

    pub fn bytes(self) -> Result<&'a [u8]> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Number(_) => Err(Refusal::Damaged),
        }
    }

    /// The items of a repeated number, which can be packed.
    pub fn for_each_number(self, mut take: impl FnMut(u64) -> Result<()>) -> Result<()> {
        let mut packed = match self {
            Self::Number(number) => return take(number),
            Self::Bytes(bytes) => bytes,
        };
        while !packed.is_empty() {
            take(varint(&mut packed).ok_or(Refusal::Damaged)?)?;
        }
        Ok(())
    }
}

/// The fields of a message that are still to be read.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// With its number.
    #[inline]
    pub fn read(&mut self) -> Result<Option<(u64, Field<'a>)>> {
        match self.0 {
            [] => Ok(None),
            _ => self.field().map(Some).ok_or(Refusal::Damaged),
        }
    }

    #[inline]
    fn field(&mut self) -> Option<(u64, Field<'a>)> {
        let tag = varint(&mut self.0).filter(|it| it >> 3 != 0)?;
        let length = match tag & 7 {
            0 => return Some((tag >> 3, Field::Number(varint(&mut self.0)?))),
            1 => 8,
            2 => varint(&mut self.0)? as usize,
            5 => 4,
            _ => return None,
        };
        Some((tag >> 3, Field::Bytes(self.0.split_off(..length)?)))
    }
}

/// The values of the fields 1 to `COUNT`, which must be numbers. One that is absent is 0.
pub fn numbers<const COUNT: usize>(message: &[u8]) -> Result<[u64; COUNT]> {
    let (mut fields, mut values) = (Fields(message), [0; COUNT]);
    while let Some((number, field)) = fields.read()? {
        if let Some(value) = values.get_mut(number as usize - 1) {
            *value = field.number()?;
        }
    }
    Ok(values)
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
