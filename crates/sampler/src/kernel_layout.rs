//! Offsets into the kernel's structures. Rust cannot emit CO-RE relocations, so we look them up.

use std::fs::File;
use std::io::{self, Read};

use beamprof_unwind::Cpu;
use beamprof_unwind::kernel::KernelLayout;

use crate::Error;
use crate::btf::Btf;

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
const SMALLEST_STACK_BYTES: usize = 16 << 10;
const OLDEST_KERNEL: [u32; 2] = [5, 10];

pub(crate) fn check_kernel() -> Result<(), Error> {
    check_version(&rustix::system::uname().release().to_string_lossy())
}

pub(crate) fn read() -> Result<KernelLayout, Error> {
    let failed =
        |reason: &dyn std::fmt::Display| Error::KernelTypes(format!("{BTF_PATH}: {reason}"));
    let words = read_words().map_err(|error| failed(&error))?;
    let types = Btf::parse(&words).ok_or_else(|| failed(&"it is not BTF"))?;
    let offset = |name: &str, path: &str| {
        (types.offset_of(name, path))
            .ok_or_else(|| failed(&format_args!("it has no {name}.{path}")))
    };
    let thread_pointer = match Cpu::NATIVE {
        Cpu::X86_64 => "thread.fsbase",
        Cpu::Aarch64 => "thread.uw.tp_value",
    };
    Ok(KernelLayout {
        stack_bytes: rustix::param::page_size().max(SMALLEST_STACK_BYTES) as u32,
        registers_bytes: (types.size_of("pt_regs")).ok_or_else(|| failed(&"it has no pt_regs"))?,
        task_group_leader: offset("task_struct", "group_leader")?,
        task_thread_pid: offset("task_struct", "thread_pid")?,
        task_memory: offset("task_struct", "mm")?,
        task_stack: offset("task_struct", "stack")?,
        task_thread_pointer: offset("task_struct", thread_pointer)?,
        task_cpu_time: offset("task_struct", "se.sum_exec_runtime")?,
        pid_level: offset("pid", "level")?,
        pid_numbers: offset("pid", "numbers")?,
        namespace_inode: offset("pid_namespace", "ns.inum")?,
    })
}

fn read_words() -> io::Result<Vec<u32>> {
    let mut file = File::open(BTF_PATH)?;
    let length = file.metadata()?.len() as usize;
    let mut words = vec![0; length.div_ceil(4)];
    file.read_exact(&mut bytemuck::cast_slice_mut(&mut words)[..length])?;
    Ok(words)
}

fn check_version(release: &str) -> Result<(), Error> {
    let mut numbers = release.split(|it: char| !it.is_ascii_digit());
    let version = [(); 2].map(|()| numbers.next().and_then(|it| it.parse().ok()).unwrap_or(0));
    if version < OLDEST_KERNEL {
        return Err(Error::OldKernel(release.to_owned()));
    }
    Ok(())
}

#[test]
fn versions_are_compared_as_numbers() {
    let releases = ["5.9.16", "5.10.0-32-cloud", "4.18.0", "6.1-rc2", "10.0"];
    let accepted = releases.map(|it| check_version(it).is_ok());
    assert_eq!(accepted, [false, true, false, true, true]);
}
