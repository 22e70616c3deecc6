//! From a row of call frame information to a [`Rule`].

use beamprof_unwind::{Cpu, Rule, Saved};
use gimli::{
    CfaRule, EhFrame, Encoding, EndianSlice, LittleEndian, Operation, Register, RegisterRule,
    UnwindExpression, UnwindTableRow, X86_64,
};

pub(crate) type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// An aarch64 function that has touched neither the stack nor its caller's registers.
pub(crate) const FRAMELESS: Rule = Rule {
    flags: Rule::KNOWN,
    register: Cpu::Aarch64.stack_pointer() as u16,
    offset: 0,
    addend: 0,
    return_address: Saved::UNCHANGED,
    frame_pointer: Saved::UNCHANGED,
    process: Saved::UNCHANGED,
    erlang_stack: Saved::UNCHANGED,
};

pub(crate) enum Converted {
    Plain(Rule),
    /// A procedure linkage table: in each 16-byte entry, a word is pushed before `pushed_at`.
    Linkage {
        rule: Rule,
        pushed_at: u64,
    },
}

pub(crate) struct Converter<'a> {
    pub cpu: Cpu,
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
        let return_column = match self.cpu {
            Cpu::X86_64 => X86_64::RA.0.into(),
            Cpu::Aarch64 => Cpu::LINK_REGISTER,
        };
        if let Some(RegisterRule::Undefined) = row.register(Register(return_column as u16)) {
            return Some(Converted::Plain(Rule {
                flags: Rule::KNOWN | Rule::OUTERMOST,
                ..Rule::UNKNOWN
            }));
        }
        let return_address = self.saved(row, return_column);
        let has_link_register = self.cpu == Cpu::Aarch64;
        if return_address == Saved::LOST || return_address == Saved::UNCHANGED && !has_link_register
        {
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
                frame_pointer: self.saved(row, self.cpu.frame_pointer()),
                process: self.saved(row, self.cpu.process()),
                erlang_stack: self.saved(row, self.cpu.erlang_stack()),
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

    fn saved(&self, row: &UnwindTableRow<usize>, register: usize) -> Saved {
        let at = |base, offset: i64| {
            Some(Saved {
                base,
                offset: offset.try_into().ok()?,
            })
        };
        let saved = match row.register(Register(register as u16)) {
            None | Some(RegisterRule::SameValue) => Some(Saved::UNCHANGED),
            Some(RegisterRule::Offset(offset)) => at(Saved::AT_FRAME_ADDRESS, offset),
            Some(RegisterRule::Expression(expression)) => {
                match self.operations(expression).as_deref() {
                    Some(
                        &[
                            Operation::RegisterOffset {
                                register, offset, ..
                            },
                        ],
                    ) => match usize::from(register.0) {
                        base if base == self.cpu.stack_pointer() => {
                            at(Saved::AT_STACK_POINTER, offset)
                        }
                        base if base == self.cpu.frame_pointer() => {
                            at(Saved::AT_FRAME_POINTER, offset)
                        }
                        _ => None,
                    },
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
