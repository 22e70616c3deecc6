//! Which JIT code the thread is in, or was last in, and what that is doing.

use std::sync::Arc;

use beamprof_unwind::{Cpu, Place};

use super::{Failure, Walk};
use crate::Resolver;
use crate::code::{Function, Lookup};
use crate::machine::{Link, Purpose, RuntimeCall, SavedIn, aarch64};

impl Walk<'_> {
    /// On aarch64, a veneer is as good as the code that it leads to.
    pub(super) fn site(&mut self, is_in_jit: bool) -> Lookup {
        let site = self.lookup(self.address.wrapping_sub(self.is_return.into()));
        match (self.cpu, &site) {
            (_, Lookup::Unknown | Lookup::NoModule) => site,
            (Cpu::X86_64, Lookup::Function(function))
                if is_in_jit && function.is_trampoline(self.memory, self.address) =>
            {
                Lookup::Trampoline
            }
            (Cpu::Aarch64, _) if is_in_jit => {
                match aarch64::veneer_target(self.memory, self.address) {
                    Some(target) => {
                        self.address = target;
                        Lookup::Trampoline
                    }
                    None => site,
                }
            }
            _ => site,
        }
    }

    pub(super) fn runtime_call(
        &mut self,
        place: Place,
        site: &Lookup,
    ) -> Result<RuntimeCall, Failure> {
        let layout = &self.resolver.layout;
        let is_shared = layout.shared_code.contains(&self.address);
        let mut call = match place {
            Place::ErlangStack if !is_shared => {
                RuntimeCall::new(SavedIn::Register, Purpose::Helper)
            }
            Place::ErlangStack => self.analysed_call(place, site)?,
            Place::RuntimeStack => match self.evident_call(site) {
                Some(call) => call,
                None => self.analysed_call(place, site)?,
            },
            _ => return Ok(RuntimeCall::new(SavedIn::Process, Purpose::Scheduler)),
        };
        // What traced functions return to follows what the outermost function returns to.
        let follows_marker = is_shared && self.address > self.resolver.layout.bottom_marker;
        if follows_marker && call.link == Link::OnErlangStack {
            call.link = Link::CallerOfTraced;
        }
        Ok(call)
    }

    fn analysed_call(&mut self, place: Place, site: &Lookup) -> Result<RuntimeCall, Failure> {
        let Resolver {
            layout,
            runtime_calls,
            ..
        } = &mut *self.resolver;
        let function = match site {
            Lookup::Function(function) => Some(function),
            Lookup::Trampoline => None,
            Lookup::Unknown | Lookup::NoModule => return Err(Failure::CallSite),
        };
        let address = (self.address, self.is_return);
        let is_current = |known: &Option<Arc<Function>>| {
            known.as_ref().map(Arc::as_ptr) == function.map(Arc::as_ptr)
        };
        let call = match runtime_calls.get(&address) {
            Some((known, call)) if is_current(known) => *call,
            _ => {
                let range = function.map_or(&layout.shared_code, |function| &function.range);
                let call = match place {
                    Place::ErlangStack => {
                        RuntimeCall::on_erlang_stack(self.memory, range, self.address)
                    }
                    _ => RuntimeCall::at(self.cpu, self.memory, range, address, &layout.process),
                };
                runtime_calls.insert(address, (function.cloned(), call));
                call
            }
        };
        call.ok_or(Failure::CallSite)
    }

    /// The cases on aarch64 in which the code need not, or cannot, be looked at.
    fn evident_call(&self, site: &Lookup) -> Option<RuntimeCall> {
        let in_register = RuntimeCall::new(SavedIn::Register, Purpose::Helper);
        let shared_code = &self.resolver.layout.shared_code;
        match site {
            _ if self.cpu != Cpu::Aarch64 => None,
            Lookup::Function(_) if !self.is_return && self.header.live_stack_pointer != 0 => {
                Some(in_register)
            }
            // A veneer that a function called to get to C.
            Lookup::Trampoline if !self.is_return && !shared_code.contains(&self.address) => {
                Some(RuntimeCall {
                    link: Link::Register,
                    ..in_register
                })
            }
            // The native frames ended early.
            Lookup::NoModule if self.header.runs_nif != 0 => {
                Some(RuntimeCall::new(SavedIn::Process, Purpose::NativeFunction))
            }
            _ => None,
        }
    }
}
