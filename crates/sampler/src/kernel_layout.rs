//! Offsets into the kernel's structures. Rust cannot emit CO-RE relocations, so we look them up.

use std::sync::OnceLock;

use beamprof_unwind::kernel::KernelLayout;
use btfparse::{ErrorKind, Offset, Readable, TypeInformation};

use crate::Error;

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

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
    Ok(KernelLayout {
        task_group_leader: offset("task_struct", "group_leader")?,
        task_thread_pid: offset("task_struct", "thread_pid")?,
        task_memory: offset("task_struct", "mm")?,
        task_stack: offset("task_struct", "stack")?,
        task_thread_pointer: offset("task_struct", "thread.fsbase")?,
        pid_level: offset("pid", "level")?,
        pid_numbers: offset("pid", "numbers")?,
        namespace_inode: offset("pid_namespace", "ns.inum")?,
    })
}
