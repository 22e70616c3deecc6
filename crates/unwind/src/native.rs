//! One step of the native unwinder.

use bytemuck::{Pod, Zeroable};

use crate::cpu::{Cpu, Registers};
use crate::memory::{Memory, PageCache, opaque};
use crate::sample::Outcome;
use crate::tables::{Rule, Saved};
use crate::target::VmLayout;

/// The registers of the frame that is being unwound.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Frame {
    pub registers: Registers,
    /// A bit for each register whose value is known.
    known: u32,
    /// 1 if the program counter is a return address.
    is_caller: u32,
    /// The caller's stack pointer, while its registers are being restored.
    frame_address: u64,
}

impl Frame {
    #[inline(always)]
    pub fn begin(&mut self, cpu: Cpu) {
        self.known = match cpu {
            Cpu::X86_64 => 0xffff,
            Cpu::Aarch64 => u32::MAX,
        };
        self.is_caller = 0;
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        self.known = 0;
    }

    #[inline(always)]
    pub fn is_caller(&self) -> bool {
        self.is_caller != 0
    }

    /// A call can be its function's last instruction, so a return address is looked up one back.
    #[inline(always)]
    pub fn lookup_address(&self) -> u64 {
        (self.registers.program_counter).wrapping_sub(self.is_caller.into())
    }

    #[inline(always)]
    pub fn stack_pointer(&self, cpu: Cpu) -> u64 {
        self.registers.general[cpu.stack_pointer()]
    }

    #[inline(always)]
    pub fn register(&self, number: usize) -> Option<u64> {
        let value = *self.registers.general.get(number)?;
        (self.known >> number & 1 == 1).then_some(value)
    }

    /// Becomes the caller's frame.
    #[inline(always)]
    pub fn unwind(
        &mut self,
        layout: &VmLayout,
        rule: &Rule,
        page: &mut PageCache,
        memory: &impl Memory,
    ) -> Result<(), Outcome> {
        let cpu = layout.cpu();
        let base = self.register(rule.register.into());
        let mut frame_address =
            (base.ok_or(Outcome::LostRegister)?).wrapping_add(rule.offset as u64);
        if rule.flags & Rule::INDIRECT != 0 {
            let stored = page
                .word(memory, frame_address)
                .ok_or(Outcome::Unreadable)?;
            frame_address = stored.wrapping_add(rule.addend as u64);
        }
        let is_signal = rule.flags & Rule::SIGNAL != 0;
        // Only the innermost function can still have it there, so it needs no frame.
        let is_in_link = cpu == Cpu::Aarch64 && rule.return_address.base == Saved::UNCHANGED.base;
        let lowest = self.stack_pointer(cpu).wrapping_add((!is_in_link).into());
        // A signal handler can have a stack of its own, anywhere.
        if frame_address < lowest && !is_signal {
            return Err(Outcome::NoProgress);
        }
        self.frame_address = frame_address;

        let return_address = if is_in_link {
            (self.register(Cpu::LINK_REGISTER)).ok_or(Outcome::LostRegister)?
        } else {
            (self.stored(cpu, rule.return_address, page, memory)).ok_or(Outcome::Unreadable)?
        };
        self.registers.program_counter = return_address & layout.address_mask;
        // The frame pointer goes last: the others can be saved relative to it.
        self.restore(cpu, cpu.process(), rule.process, page, memory);
        if cpu.erlang_stack() != cpu.frame_pointer() {
            self.restore(cpu, cpu.erlang_stack(), rule.erlang_stack, page, memory);
        }
        self.restore(cpu, cpu.frame_pointer(), rule.frame_pointer, page, memory);
        self.registers.general[cpu.stack_pointer()] = self.frame_address;
        self.known &= 1 << cpu.stack_pointer()
            | 1 << cpu.frame_pointer()
            | 1 << cpu.process()
            | 1 << cpu.erlang_stack();
        self.is_caller = u32::from(!is_signal);
        Ok(())
    }

    #[inline(always)]
    fn restore(
        &mut self,
        cpu: Cpu,
        number: usize,
        saved: Saved,
        page: &mut PageCache,
        memory: &impl Memory,
    ) {
        if saved.base == Saved::UNCHANGED.base {
            return;
        }
        match self.stored(cpu, saved, page, memory) {
            Some(value) => {
                self.registers.general[number] = value;
                self.known |= 1 << number;
            }
            None => self.known &= !(1 << number),
        }
    }

    #[inline(always)]
    fn stored(
        &self,
        cpu: Cpu,
        saved: Saved,
        page: &mut PageCache,
        memory: &impl Memory,
    ) -> Option<u64> {
        let base = match saved.base {
            Saved::AT_FRAME_ADDRESS => opaque(&self.frame_address),
            Saved::AT_STACK_POINTER => self.stack_pointer(cpu),
            Saved::AT_FRAME_POINTER => self.register(cpu.frame_pointer())?,
            _ => return None,
        };
        page.word(memory, base.wrapping_add(saved.offset as u64))
    }
}
