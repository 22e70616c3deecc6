//! One step of the native unwinder.

use bytemuck::{Pod, Zeroable};

use crate::memory::{Memory, PageCache};
use crate::sample::Outcome;
use crate::tables::{Rule, Saved};
use crate::target::Registers;

const ALL_REGISTERS: u32 = (1 << Registers::COUNT) - 1;

/// The registers of the frame that is being unwound.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Frame {
    pub registers: Registers,
    /// A bit for each register whose value is known.
    known: u32,
    /// 1 if the program counter is a return address.
    is_caller: u32,
}

impl Frame {
    #[inline(always)]
    pub fn begin(&mut self) {
        self.known = ALL_REGISTERS;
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
    pub fn stack_pointer(&self) -> u64 {
        self.registers.general[Registers::STACK_POINTER]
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
        rule: &Rule,
        page: &mut PageCache,
        memory: &impl Memory,
    ) -> Result<(), Outcome> {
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
        // A signal handler can have a stack of its own, anywhere.
        if frame_address <= self.stack_pointer() && !is_signal {
            return Err(Outcome::NoProgress);
        }

        let return_address = self.stored(rule.return_address, frame_address, page, memory);
        self.registers.program_counter = return_address.ok_or(Outcome::Unreadable)?;
        // The frame pointer goes last: the others can be saved relative to it.
        self.restore::<{ Registers::PROCESS }>(rule.process, frame_address, page, memory);
        self.restore::<{ Registers::FRAME_POINTER }>(
            rule.frame_pointer,
            frame_address,
            page,
            memory,
        );
        self.registers.general[Registers::STACK_POINTER] = frame_address;
        self.known &=
            1 << Registers::STACK_POINTER | 1 << Registers::FRAME_POINTER | 1 << Registers::PROCESS;
        self.is_caller = u32::from(!is_signal);
        Ok(())
    }

    #[inline(always)]
    fn restore<const NUMBER: usize>(
        &mut self,
        saved: Saved,
        frame_address: u64,
        page: &mut PageCache,
        memory: &impl Memory,
    ) {
        if saved.base == Saved::UNCHANGED.base {
            return;
        }
        match self.stored(saved, frame_address, page, memory) {
            Some(value) => {
                self.registers.general[NUMBER] = value;
                self.known |= 1 << NUMBER;
            }
            None => self.known &= !(1 << NUMBER),
        }
    }

    #[inline(always)]
    fn stored(
        &self,
        saved: Saved,
        frame_address: u64,
        page: &mut PageCache,
        memory: &impl Memory,
    ) -> Option<u64> {
        let base = match saved.base {
            Saved::AT_FRAME_ADDRESS => frame_address,
            Saved::AT_STACK_POINTER => self.stack_pointer(),
            Saved::AT_FRAME_POINTER => self.register(Registers::FRAME_POINTER)?,
            _ => return None,
        };
        page.word(memory, base.wrapping_add(saved.offset as u64))
    }
}
