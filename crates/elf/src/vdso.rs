//! Rules for the aarch64 vDSO, which has no call frame information. They are read from its code.

use std::collections::BTreeMap;

use beamprof_unwind::{Cpu, Rule, Saved};
use object::{Object, ObjectSymbol, SymbolKind};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand, SizeCode};

use crate::Binary;
use crate::rules::FRAMELESS;

pub(crate) const INSTRUCTION_BYTES: u64 = 4;
const SIGNAL_RETURN: &str = "__kernel_rt_sigreturn";
const STACK_POINTER: u16 = Cpu::Aarch64.stack_pointer() as u16;

/// The kernel puts the interrupted x0 to x30, stack pointer and program counter this far up.
const SIGNAL_REGISTERS: i32 = 312;
const SIGNAL_FRAME: Rule = Rule {
    flags: Rule::KNOWN | Rule::INDIRECT | Rule::SIGNAL,
    offset: interrupted(31).offset,
    return_address: interrupted(32),
    frame_pointer: interrupted(Cpu::Aarch64.frame_pointer()),
    process: interrupted(Cpu::Aarch64.process()),
    erlang_stack: interrupted(Cpu::Aarch64.erlang_stack()),
    ..FRAMELESS
};

const fn interrupted(register: usize) -> Saved {
    Saved {
        base: Saved::AT_STACK_POINTER,
        offset: SIGNAL_REGISTERS + 8 * register as i32,
    }
}

/// The rule of each instruction. `None` for any other file.
pub(crate) fn rules(binary: &Binary) -> Option<BTreeMap<u64, Rule>> {
    let (signal_return, functions) = binary.parse(|elf| {
        let mut symbols = elf.dynamic_symbols();
        let signal_return = (symbols.find(|it| it.name() == Ok(SIGNAL_RETURN))?).address();
        let functions = (elf.dynamic_symbols())
            .filter(|it| it.kind() == SymbolKind::Text && it.address() != signal_return);
        Some((signal_return, functions.map(|it| it.address()).collect()))
    })?;
    let (start, code) = binary.section(".text")?;
    let mut rules = follow(start, &code, functions);
    // A return address is looked up one instruction back.
    let first = signal_return.checked_sub(INSTRUCTION_BYTES)?;
    rules.extend((0..3).map(|it| (first.wrapping_add(it * INSTRUCTION_BYTES), SIGNAL_FRAME)));
    Some(rules)
}

fn follow(start: u64, code: &[u8], functions: Vec<u64>) -> BTreeMap<u64, Rule> {
    let decode = |address: u64| {
        let bytes = code.get(address.checked_sub(start)? as usize..)?;
        (InstDecoder::default().decode(&mut U8Reader::new(bytes))).ok()
    };
    let mut rules = BTreeMap::new();
    let mut pending: Vec<_> = functions.into_iter().map(|it| (it, FRAMELESS)).collect();
    while let Some((address, rule)) = pending.pop() {
        if let Some(known) = rules.get_mut(&address) {
            if *known != rule {
                *known = Rule::UNKNOWN;
            }
            continue;
        }
        let Some(instruction) = decode(address) else {
            continue;
        };
        rules.insert(address, rule);
        let Some(next) = after(&instruction, rule) else {
            continue;
        };

        use Opcode::*;
        let target = instruction.operands.iter().find_map(|it| match *it {
            Operand::PCOffset(offset) => Some(address.wrapping_add_signed(offset)),
            _ => None,
        });
        match instruction.opcode {
            BL => pending.extend(target.map(|it| (it, FRAMELESS))),
            B | Bcc(_) | CBZ | CBNZ | TBZ | TBNZ => pending.extend(target.map(|it| (it, next))),
            _ => {}
        }
        if !matches!(instruction.opcode, B | BR | RET | BRK | UDF) {
            pending.push((address.wrapping_add(INSTRUCTION_BYTES), next));
        }
    }
    rules
}

/// `None` if it moves the stack pointer by an amount that is not known.
fn after(instruction: &Instruction, mut rule: Rule) -> Option<Rule> {
    let Instruction { opcode, operands } = instruction;
    if let Operand::RegisterOrSP(_, STACK_POINTER) = operands[0] {
        let bytes = match (operands[1], operands[2]) {
            (Operand::RegisterOrSP(_, STACK_POINTER), Operand::Immediate(it)) => it as i32,
            _ => return None,
        };
        rule.offset = match opcode {
            Opcode::SUB => rule.offset.checked_add(bytes)?,
            Opcode::ADD => rule.offset.checked_sub(bytes)?,
            _ => return None,
        };
        return Some(rule);
    }

    let on_stack = operands.iter().find_map(|it| match *it {
        Operand::RegPreIndex(STACK_POINTER, offset, true) => Some((offset, offset)),
        Operand::RegPreIndex(STACK_POINTER, offset, false) => Some((offset, 0)),
        Operand::RegPostIndex(STACK_POINTER, step) => Some((0, step)),
        _ => None,
    });
    let Some((offset, step)) = on_stack else {
        return Some(rule);
    };
    for (operand, offset) in operands.iter().zip([offset, offset + 8]) {
        let slot = Saved {
            base: Saved::AT_FRAME_ADDRESS,
            offset: offset.checked_sub(rule.offset)?,
        };
        let Some(saved) = place_of(operand, &mut rule) else {
            continue;
        };
        match opcode {
            Opcode::STR | Opcode::STP if *saved == Saved::UNCHANGED => *saved = slot,
            Opcode::LDR | Opcode::LDP if *saved == slot => *saved = Saved::UNCHANGED,
            _ => {}
        }
    }
    rule.offset = rule.offset.checked_sub(step)?;
    Some(rule)
}

fn place_of<'a>(operand: &Operand, rule: &'a mut Rule) -> Option<&'a mut Saved> {
    let Operand::Register(SizeCode::X, register) = *operand else {
        return None;
    };
    let places = [
        (Cpu::LINK_REGISTER, &mut rule.return_address),
        (Cpu::Aarch64.frame_pointer(), &mut rule.frame_pointer),
        (Cpu::Aarch64.process(), &mut rule.process),
        (Cpu::Aarch64.erlang_stack(), &mut rule.erlang_stack),
    ];
    let mut places = places.into_iter();
    Some(places.find(|it| it.0 == usize::from(register))?.1)
}

#[test]
fn frames_are_followed_along_each_path_and_into_calls() {
    let code = [
        0xb400_00e0_u32, // cbz x0, to the first ret
        0xa9be_7bfd,     // stp x29, x30, [sp, #-32]!
        0x9100_03fd,     // mov x29, sp
        0xa901_53f3,     // stp x19, x20, [sp, #16]
        0x9400_0004,     // bl to the sub
        0xa941_53f3,     // ldp x19, x20, [sp, #16]
        0xa8c2_7bfd,     // ldp x29, x30, [sp], #32
        0xd65f_03c0,     // ret
        0xd100_43ff,     // sub sp, sp, #16
        0x9100_03bf,     // mov sp, x29
        0xd65f_03c0,     // ret
    ];
    let rules = follow(0, code.map(u32::to_le_bytes).as_flattened(), vec![0]);
    let found: Vec<_> = (rules.values())
        .map(|it| (it.offset, it.return_address.offset, it.erlang_stack.offset))
        .collect();
    let (none, linked, whole) = ((0, 0, 0), (32, -24, 0), (32, -24, -8));
    let in_caller = [none, none, linked, linked, whole, whole, linked, none];
    assert_eq!(found, [&in_caller[..], &[none, (16, 0, 0)]].concat());
    assert_eq!(rules[&28], FRAMELESS);
}
