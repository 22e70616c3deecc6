//! Offsets into the kernel's structures. Rust cannot emit CO-RE relocations, so we look them up.

use std::sync::OnceLock;

use beamprof_unwind::Cpu;
use beamprof_unwind::kernel::KernelLayout;
use btfparse::{ErrorKind, Offset, Readable, TypeInformation};

use crate::Error;

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
const SMALLEST_STACK_BYTES: usize = 16 << 10;

struct Bytes(Vec<u8>);

impl Readable for Bytes {
    fn read(&self, offset: u64, into: &mut [u8]) -> btfparse::Result<()> {
        let bytes = self
            .0
            .get(offset as usize..)
            .and_then(|rest| rest.get(..into.len()));
        let bytes = bytes.ok_or_else(|| btfparse::Error::new(ErrorKind::EOF, "it ends early"))?;
        into.copy_from_slice(bytes);
        Ok(())
    }
}

/// Parsing takes a noticeable time, and the kernel does not change under us.
pub(crate) fn read() -> Result<KernelLayout, Error> {
    static KNOWN: OnceLock<KernelLayout> = OnceLock::new();
    match KNOWN.get() {
        Some(layout) => Ok(*layout),
        None => parse().map(|layout| *KNOWN.get_or_init(|| layout)),
    }
}

fn parse() -> Result<KernelLayout, Error> {
    let failed =
        |reason: &dyn std::fmt::Display| Error::KernelTypes(format!("{BTF_PATH}: {reason}"));
    let bytes = std::fs::read(BTF_PATH).map_err(|error| failed(&error))?;
    let types = TypeInformation::new(&Bytes(bytes)).map_err(|error| failed(&error.message()))?;
    let offset =
        |name: &str, path: &str| match types.id_of(name).map(|id| types.offset_of(id, path)) {
            Some(Ok((_, Offset::ByteOffset(offset)))) => Ok(offset),
            _ => Err(failed(&format_args!("it has no {name}.{path}"))),
        };
    let thread_pointer = match Cpu::NATIVE {
        Cpu::X86_64 => "thread.fsbase",
        Cpu::Aarch64 => "thread.uw.tp_value",
    };
    let registers_bytes = (types.id_of("pt_regs").and_then(|id| types.size_of(id).ok()))
        .ok_or_else(|| failed(&"it has no pt_regs"))?;
    Ok(KernelLayout {
        stack_bytes: rustix::param::page_size().max(SMALLEST_STACK_BYTES) as u32,
        registers_bytes: registers_bytes as u32,
        task_group_leader: offset("task_struct", "group_leader")?,
        task_thread_pid: offset("task_struct", "thread_pid")?,
        task_memory: offset("task_struct", "mm")?,
        task_stack: offset("task_struct", "stack")?,
        task_thread_pointer: offset("task_struct", thread_pointer)?,
        pid_level: offset("pid", "level")?,
        pid_numbers: offset("pid", "numbers")?,
        namespace_inode: offset("pid_namespace", "ns.inum")?,
    })
}
