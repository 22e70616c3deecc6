//! The return addresses below the running function, and the callees that only they can name.

use std::sync::Arc;

use beamprof_unwind::{Cpu, Outcome, StackWord, term};

use super::{Frame, Walk};
use crate::Activity;
use crate::code::{FUNCTION_BODY, FUNCTION_ENTRY, Function, Lookup};
use crate::machine::x86;

/// The modules in which BIFs go on as Erlang code, as `re:run/3` does with the option `global`.
const MODULES_THAT_CONTINUE_BIFS: [&str; 4] = ["erlang:", "erts_internal:", "re:", "unicode:"];
/// An export has its breakpoints and its name within these.
const EXPORT_WORDS: usize = 12;

impl Walk<'_> {
    /// Names the remaining words. Gives an outcome if they reach the bottom of the stack.
    pub(super) fn callers(&mut self) -> Option<Outcome> {
        let (mut previous, words) = (None, self.words);
        let mut values = self.link.into_iter().chain(words.iter().map(|it| it.value));
        while let Some(value) = values.next() {
            let frame = match value {
                StackWord::GAP => Frame::Truncated,
                address if address == self.resolver.layout.bottom_marker => {
                    // GC has moved the stack over its own innermost frames.
                    let is_early = self.header.is_collecting() && values.next().is_some();
                    return Some(match is_early {
                        true => Outcome::Overwritten,
                        false => Outcome::Complete,
                    });
                }
                address if !address.is_multiple_of(4) || previous == Some(address) => continue,
                address => match self.lookup(address) {
                    // Tracing leaves pointers to function headers and entries on the stack.
                    Lookup::Function(function)
                        if address - function.range.start <= FUNCTION_BODY =>
                    {
                        continue;
                    }
                    Lookup::Function(function) => {
                        if self.may_lack_its_callee() {
                            self.push_callee(&function, address);
                        }
                        Frame::Erlang(function.location(address - 1))
                    }
                    Lookup::Unknown => Frame::Unknown,
                    Lookup::Trampoline | Lookup::NoModule => continue,
                },
            };
            previous = Some(value);
            self.frames.push(frame);
        }
        None
    }

    /// Finding out takes an analysis of the caller's code, which most callers are spared.
    fn may_lack_its_callee(&self) -> bool {
        match self.frames.last() {
            Some(Frame::NativeFunction(_)) => true,
            Some(Frame::Erlang(callee)) => {
                (MODULES_THAT_CONTINUE_BIFS.iter()).any(|it| callee.function.starts_with(it))
            }
            None | Some(Frame::SharedCode) => self.serves_traced_function,
            Some(_) => false,
        }
    }

    /// Names the BIF, NIF or traced function that `caller` is waiting for at `return_address`.
    pub(super) fn push_callee(&mut self, caller: &Function, return_address: u64) {
        let is_innermost = matches!(self.frames[..], [] | [Frame::SharedCode]);
        let is_continuation = self.is_continuation && self.frames.len() == 1;
        let is_traced = is_innermost && self.serves_traced_function;
        let constant = (caller.analysis(self.cpu, self.memory))
            .and_then(|analysis| analysis.call_constant(return_address));

        let callee = match constant.and_then(|it| self.resolver.layout.bifs.get(&it)) {
            Some(&bif) => Some((bif, false)),
            None if is_traced || is_continuation => self
                .local_callee(return_address)
                .or_else(|| self.described_at(constant?)),
            None if is_innermost => None,
            // Some BIFs are called like any function of another module, by their export.
            None => constant.and_then(|export| self.described_at(export)),
        };
        let Some((function, has_breakpoints)) = callee else {
            return;
        };
        let is_bif = self.resolver.bifs.contains(&function);
        if !(is_bif || is_continuation || is_traced && has_breakpoints) {
            return;
        }
        let Some(name) = (self.resolver.atoms).function_name(self.memory, function, None) else {
            return;
        };
        if is_bif && is_innermost {
            self.activity = Activity::Bif;
        }
        // Any other function may only have led to what runs, by a tail call.
        if is_bif && is_continuation {
            self.frames.clear();
        }
        self.push_unless_named(name);
    }

    fn push_unless_named(&mut self, name: Arc<str>) {
        let is_named = match self.frames.last() {
            Some(Frame::NativeFunction(last)) => *last == name,
            // A BIF that is traced is called through a function of its own.
            Some(Frame::Erlang(last)) => last.function == name,
            _ => false,
        };
        if !is_named {
            self.frames.push(Frame::NativeFunction(name));
        }
    }

    fn local_callee(&self, return_address: u64) -> Option<([u64; 3], bool)> {
        (self.cpu == Cpu::X86_64).then_some(())?;
        let entry = x86::direct_callee(self.memory, return_address)?;
        self.described_at(entry.wrapping_sub(FUNCTION_ENTRY))
    }

    /// The function that a header or an export names, and whether it has breakpoints.
    fn described_at(&self, address: u64) -> Option<([u64; 3], bool)> {
        let words: [u64; EXPORT_WORDS] = self.memory.value(address)?;
        let found = words.windows(4).find(|it| term::is_mfa(&it[1..]))?;
        Some(([found[1], found[2], found[3]], found[0] != 0))
    }
}
