//! Shared code, and the calls that functions make to C.

use std::ops::ControlFlow::{Break, Continue};

use yaxpeax_arm::armv8::a64::Opcode;

use super::decode::Instruction;
use super::{C_STACK, ERLANG_STACK, LINK, PROCESS};
use crate::layout::ProcessFields;
use crate::machine::code::{Code, Instruction as _};
use crate::machine::graph::StackEffect;
use crate::machine::{Link, Purpose, RuntimeCall, SavedIn};

pub fn runtime_call(
    code: &Code,
    address: u64,
    is_return: bool,
    fields: &ProcessFields,
) -> Option<RuntimeCall> {
    code.decode::<Instruction>(address)?;
    let link = link(code, address, is_return, fields);
    let Some((resumed_at, calls_first)) = reload(code, address) else {
        let in_register = RuntimeCall::new(SavedIn::Register, Purpose::Helper);
        return Some(RuntimeCall {
            link,
            ..in_register
        });
    };

    // Only the scheduler loop goes straight to the process's resume address.
    let resumes = code.explore(resumed_at, (), |it: &Instruction, ()| {
        if it.transfers_field(true, fields.resume_address) {
            return Break(());
        }
        Continue(it.jump_target().is_none().then_some(()))
    });
    // Only the callers of NIFs and heavy BIFs need the current function, to report its errors.
    let blames_current = code.explore(resumed_at, (), |it: &Instruction, ()| {
        if it.transfers_field(true, fields.current_function) {
            return Break(());
        }
        Continue((!it.writes(PROCESS)).then_some(()))
    });
    let purpose = match (resumes, blames_current) {
        (Some(()), _) if !sets_resume_address(code, address, fields) => Purpose::Scheduler,
        (None, Some(())) if !calls_first => Purpose::NativeFunction,
        _ => Purpose::Helper,
    };
    Some(RuntimeCall {
        saved_in: SavedIn::Process,
        purpose,
        link,
    })
}

/// If x20 is loaded from the process before it is next used: where that is done, and whether a
/// call comes first. C can then have moved the stack.
fn reload(code: &Code, address: u64) -> Option<(u64, bool)> {
    code.explore(address, false, |it: &Instruction, has_called| {
        if it.stack_effect() == StackEffect::ReturnFromProcess {
            Break(Some((it.next(), has_called)))
        } else if it.reads(ERLANG_STACK) || matches!(it.opcode, Opcode::RET | Opcode::BR) {
            Break(None)
        } else {
            Continue(Some(has_called || it.is_call()))
        }
    })?
}

/// Whether the process is yet to be told where it goes on.
fn sets_resume_address(code: &Code, address: u64, fields: &ProcessFields) -> bool {
    let found = code.explore(address, (), |it: &Instruction, ()| {
        if it.transfers_field(false, fields.resume_address) {
            return Break(());
        }
        Continue((!it.is_call() && it.jump_target().is_none()).then_some(()))
    });
    found.is_some()
}

#[derive(Clone, Copy)]
struct LinkState {
    /// Whether x30 has what the code was entered with.
    is_intact: bool,
    /// A bit for each frame record that is pushed on the way, the last in the lowest. Set if the
    /// record holds an intact x30, as do all that were pushed earlier.
    records: u8,
}

/// x30 is the way back only if the code goes on to use it. Else it is left over from an old call.
fn link(code: &Code, address: u64, is_return: bool, fields: &ProcessFields) -> Link {
    let start = LinkState {
        is_intact: !is_return,
        records: u8::MAX,
    };
    let mut returns_elsewhere = false;
    let uses_it = code.explore(address, start, |it: &Instruction, state| {
        let LinkState { is_intact, records } = state;
        let record =
            (it.transfer()).filter(|it| it.base == C_STACK && it.offset_of(LINK).is_some());
        let (is_intact, records) = match record {
            Some(record) if record.is_load => (records & 1 == 1, records.rotate_right(1) | 0x80),
            Some(_) => (is_intact, records << 1 | u8::from(is_intact)),
            // A function that is jumped to takes x30 for its own return address.
            None if is_intact && (it.reads(LINK) || it.opcode == Opcode::BR) => return Break(()),
            None => (is_intact && !it.is_call() && !it.writes(LINK), records),
        };
        returns_elsewhere |= it.opcode == Opcode::RET && !it.reads(LINK);
        Continue(Some(LinkState { is_intact, records }))
    });
    match uses_it {
        Some(()) => Link::Register,
        // The search of a mailbox moves x30 to another register.
        None if returns_elsewhere && !sets_resume_address(code, address, fields) => {
            Link::ResumeAddress
        }
        None => Link::OnErlangStack,
    }
}
