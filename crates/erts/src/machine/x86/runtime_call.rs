//! JIT code that has switched to the C stack.

use std::ops::ControlFlow::{Break, Continue};

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decode::stack_effect;
use crate::layout::ProcessFields;
use crate::machine::code::Code;
use crate::machine::graph::StackEffect;
use crate::machine::{Link, Purpose, RuntimeCall, SavedIn};

pub fn runtime_call(code: &Code, address: u64, fields: &ProcessFields) -> Option<RuntimeCall> {
    let (saved_in, resumed_at) = code.explore(address, (), |it, ()| match stack_effect(it) {
        StackEffect::ReturnFromRegister => Break((SavedIn::Register, it.next_ip())),
        StackEffect::ReturnFromProcess => Break((SavedIn::Process, it.next_ip())),
        _ => Continue(Some(())),
    })?;

    // Only the scheduler loop goes straight to the process's resume address.
    let resumes = code.explore(resumed_at, (), |it, ()| {
        if loads_field(it, fields.resume_address) {
            return Break(());
        }
        Continue((it.flow_control() == FlowControl::Next).then_some(()))
    });
    // Only the callers of NIFs and heavy BIFs need the current function, to report its errors.
    let blames_current = code.explore(resumed_at, (), |it, ()| {
        if loads_field(it, fields.current_function) {
            return Break(());
        }
        Continue((!switches_process(it)).then_some(()))
    });
    let purpose = match (resumes, blames_current) {
        (Some(()), _) => Purpose::Scheduler,
        (None, Some(())) => Purpose::NativeFunction,
        (None, None) => Purpose::Helper,
    };
    let mut call = RuntimeCall::new(saved_in, purpose);
    if purpose == Purpose::Scheduler
        && let Some(source) = source_of_coming_store(code, address, fields.resume_address)
    {
        call.link = (source == Some(Register::RDX)).then_some(Link::ThirdArgument)?;
    } else if has_set_resume_address(code, address, fields) {
        call.link = Link::OnErlangStackAndResumeAddress;
    } else if purpose == Purpose::Helper {
        call.link = super::link(code, address, true);
    }
    Some(call)
}

/// Whether a store to it leads straight here. Code cannot be read backwards, so each start is tried.
fn has_set_resume_address(code: &Code, address: u64, fields: &ProcessFields) -> bool {
    const LONGEST_WAY_BYTES: u64 = 128;
    let is_store = |it: Instruction| stores_field(&it, fields.resume_address);
    let leads_here = |start| {
        code.explore(start, (), |it: &Instruction, ()| match it.flow_control() {
            _ if it.next_ip() == address => Break(()),
            FlowControl::Next if it.next_ip() < address => Continue(Some(())),
            _ => Continue(None),
        })
    };
    (address.saturating_sub(LONGEST_WAY_BYTES)..address)
        .any(|start| code.decode(start).is_some_and(is_store) && leads_here(start).is_some())
}

/// A process that is being scheduled out saves its stack first, and its resume address later.
/// Gives the register that has the value already, unless that is yet to be loaded.
fn source_of_coming_store(code: &Code, address: u64, field: u32) -> Option<Option<Register>> {
    let bit = |register: Register| {
        u32::from(register.is_gpr()) << (register.full_register().number() % 32)
    };
    code.explore(address, 0, |it: &Instruction, written: u32| {
        if stores_field(it, field) {
            return Break(Some(it.op1_register()).filter(|&it| written & bit(it) == 0));
        }
        let has_one_way = matches!(
            it.flow_control(),
            FlowControl::Next | FlowControl::UnconditionalBranch
        );
        Continue(has_one_way.then_some(written | bit(it.op0_register())))
    })
}

fn stores_field(instruction: &Instruction, index: u32) -> bool {
    instruction.op0_kind() == OpKind::Memory && moves_field(instruction, index)
}

fn loads_field(instruction: &Instruction, index: u32) -> bool {
    instruction.op1_kind() == OpKind::Memory && moves_field(instruction, index)
}

fn moves_field(instruction: &Instruction, index: u32) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && instruction.memory_base() == Register::R13
        && instruction.memory_displacement64() == 8 * u64::from(index)
}

fn switches_process(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov && instruction.op0_register() == Register::R13
}

#[test]
fn a_field_is_stale_from_the_jump_that_leads_to_its_store() {
    let (jump, data, store) = ([0xeb, 1], [0xcc], [0x49, 0x89, 0x55, 0x10]);
    let clear_rdx = [0x31, 0xd2];
    let bytes: Vec<u8> = [&clear_rdx[..], &jump, &data, &store, &[0x90, 0xc3]].concat();
    let start = bytes.as_ptr() as u64;
    let memory = beamprof_process::LiveProcess::open(std::process::id()).unwrap();
    let code = Code::read(&memory, &(start..start + bytes.len() as u64)).unwrap();
    let found = [0, 2, 5, 9].map(|offset| source_of_coming_store(&code, start + offset, 2));
    let in_rdx = Some(Some(Register::RDX));
    assert_eq!(found, [Some(None), in_rdx, in_rdx, None]);
    assert_eq!(source_of_coming_store(&code, start, 3), None);
}
