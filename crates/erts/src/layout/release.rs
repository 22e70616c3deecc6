//! Which release a VM is, and the few facts that cannot be learned from its memory.

use std::ops::RangeInclusive;

use beamprof_elf::Binary;
use beamprof_unwind::Cpu;
use memchr::memmem;

use crate::LayoutError;

pub const SUPPORTED: RangeInclusive<u32> = 25..=29;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Release {
    pub otp: u32,
    pub cpu: Cpu,
    /// Where the function table starts in a module's header.
    pub(crate) function_table: u64,
    /// Words from a process's initial call to its state flags.
    pub(crate) state_after_initial_call: usize,
    pub(crate) atom_text_is_binary: bool,
    pub(crate) sizes_binaries_in_bits: bool,
    /// Whether a pid's number is stored with its bits in another order.
    pub(crate) shuffles_pids: bool,
}

impl Release {
    fn numbered(otp: u32) -> Option<Self> {
        let (function_table, state_after_initial_call) = match otp {
            25 | 26 => (96, 24),
            27 => (136, 23),
            28 | 29 => (152, 23),
            _ => return None,
        };
        Some(Self {
            otp,
            cpu: Cpu::NATIVE,
            function_table,
            state_after_initial_call,
            shuffles_pids: otp >= 26,
            sizes_binaries_in_bits: otp >= 27,
            atom_text_is_binary: otp >= 28,
        })
    }

    /// Reads the banner that `erl` prints, which stripping leaves in place.
    pub fn of(executable: &Binary) -> Result<Self, LayoutError> {
        let (_, mut constants) = executable.section(".data").ok_or(LayoutError::NotBeam)?;
        // It is not declared constant, but link-time optimisation can see that it is.
        constants.extend(
            executable
                .section(".rodata")
                .map(|(_, bytes)| bytes)
                .unwrap_or_default(),
        );
        Ok(Self {
            cpu: executable.cpu,
            ..Self::from_constants(&constants)?
        })
    }

    fn from_constants(constants: &[u8]) -> Result<Self, LayoutError> {
        let banner = memmem::find_iter(constants, b"Erlang/OTP ").find_map(|start| {
            let text = constants[start..].split(|&byte| byte == 0).next()?;
            let text = str::from_utf8(text).ok()?.strip_prefix("Erlang/OTP ")?;
            let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
            Some((number.parse().ok()?, rest)).filter(|_| rest.contains("[erts-"))
        });
        let (otp, features) = banner.ok_or(LayoutError::NotBeam)?;
        let release = Self::numbered(otp).ok_or(LayoutError::UnknownRelease(otp))?;
        if features.contains("[jit") {
            Ok(release)
        } else {
            Err(LayoutError::Interpreter(otp))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_supported_release_has_a_table() {
        let known: Vec<_> = (0..100)
            .filter(|&otp| Release::numbered(otp).is_some())
            .collect();
        assert_eq!(known, SUPPORTED.collect::<Vec<_>>());
    }

    #[test]
    fn only_the_banner_counts() {
        let constants =
            b"use an Erlang/OTP 24 compiler\0Erlang/OTP 27%s [erts-15.2] [jit:ns%s]\n\0";
        assert_eq!(Release::from_constants(constants).unwrap().otp, 27);
        assert!(matches!(
            Release::from_constants(&constants[..30]),
            Err(LayoutError::NotBeam)
        ));
    }
}
