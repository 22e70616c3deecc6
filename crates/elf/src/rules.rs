//! From a row of call frame information to a [`Rule`].

use beamprof_unwind::{Registers, Rule, Saved};
use gimli::{
    CfaRule, EhFrame, Encoding, EndianSlice, LittleEndian, Operation, Register, RegisterRule,
    UnwindExpression, UnwindTableRow, X86_64,
};

pub(crate) type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const FRAME_POINTER: Register = Register(Registers::FRAME_POINTER as u16);
const STACK_POINTER: Register = Register(Registers::STACK_POINTER as u16);
const PROCESS: Register = Register(Registers::PROCESS as u16);

pub(crate) enum Converted {
    Plain(Rule),
    /// A procedure linkage table: in each 16-byte entry, a word is pushed before `pushed_at`.
    Linkage {
        rule: Rule,
        pushed_at: u64,
    },
}

pub(crate) struct Converter<'a> {
    pub section: &'a EhFrame<Bytes<'a>>,
    pub encoding: Encoding,
    pub is_signal_frame: bool,
}

impl<'a> Converter<'a> {
    pub fn convert(&self, row: &UnwindTableRow<usize>) -> Converted {
        self.try_convert(row)
            .unwrap_or(Converted::Plain(Rule::UNKNOWN))
    }

    fn try_convert(&self, row: &UnwindTableRow<usize>) -> Option<Converted> {
        if let Some(RegisterRule::Undefined) = row.register(X86_64::RA) {
            return Some(Converted::Plain(Rule {
                flags: Rule::KNOWN | Rule::OUTERMOST,
                ..Rule::UNKNOWN
            }));
        }
        let return_address = self.saved(row, X86_64::RA);
        if [Saved::LOST, Saved::UNCHANGED].contains(&return_address) {
            return None;
        }
        let based_on = |register: Register, offset: i64| {
            Some(Rule {
                flags: Rule::KNOWN
                    | if self.is_signal_frame {
                        Rule::SIGNAL
                    } else {
                        0
                    },
                register: register.0,
                offset: offset.try_into().ok()?,
                addend: 0,
                return_address,
                frame_pointer: self.saved(row, FRAME_POINTER),
                process: self.saved(row, PROCESS),
            })
        };
        let expression = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                return based_on(register, offset).map(Converted::Plain);
            }
            CfaRule::Expression(expression) => self.operations(expression)?,
        };

        let (
            &Operation::RegisterOffset {
                register, offset, ..
            },
            rest,
        ) = expression.split_first()?
        else {
            return None;
        };
        let rule = based_on(register, offset)?;
        let indirect = |addend: u64| {
            let addend = addend.try_into().ok()?;
            Some(Converted::Plain(Rule {
                flags: rule.flags | Rule::INDIRECT,
                addend,
                ..rule
            }))
        };
        match *rest {
            [] => Some(Converted::Plain(rule)),
            // Signal frames, functions that realign the stack, and OpenSSL's assembly.
            [Operation::Deref { size: 8, .. }] => indirect(0),
            [
                Operation::Deref { size: 8, .. },
                Operation::PlusConstant { value },
            ] => indirect(value),
            [
                Operation::RegisterOffset {
                    register: X86_64::RA,
                    offset: 0,
                    ..
                },
                Operation::UnsignedConstant { value: 15 },
                Operation::And,
                Operation::UnsignedConstant {
                    value: pushed_at @ 1..16,
                },
                Operation::Ge,
                Operation::UnsignedConstant { value: 3 },
                Operation::Shl,
                Operation::Plus,
            ] => Some(Converted::Linkage { rule, pushed_at }),
            _ => None,
        }
    }

    fn saved(&self, row: &UnwindTableRow<usize>, register: Register) -> Saved {
        let at = |base, offset: i64| {
            Some(Saved {
                base,
                offset: offset.try_into().ok()?,
            })
        };
        let saved = match row.register(register) {
            None | Some(RegisterRule::SameValue) => Some(Saved::UNCHANGED),
            Some(RegisterRule::Offset(offset)) => at(Saved::AT_FRAME_ADDRESS, offset),
            Some(RegisterRule::Expression(expression)) => {
                match self.operations(expression).as_deref() {
                    Some(
                        &[
                            Operation::RegisterOffset {
                                register: STACK_POINTER,
                                offset,
                                ..
                            },
                        ],
                    ) => at(Saved::AT_STACK_POINTER, offset),
                    Some(
                        &[
                            Operation::RegisterOffset {
                                register: FRAME_POINTER,
                                offset,
                                ..
                            },
                        ],
                    ) => at(Saved::AT_FRAME_POINTER, offset),
                    _ => None,
                }
            }
            Some(_) => None,
        };
        saved.unwrap_or(Saved::LOST)
    }

    fn operations(&self, expression: UnwindExpression<usize>) -> Option<Vec<Operation<Bytes<'a>>>> {
        let mut operations = expression.get(self.section).ok()?.operations(self.encoding);
        std::iter::from_fn(|| operations.next().transpose())
            .collect::<Result<_, _>>()
            .ok()
    }
}
