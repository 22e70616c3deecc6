//! What `/proc` tells of a thread without stopping it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use beamprof_process::ThreadRegisters;

#[derive(Debug)]
pub struct Thread {
    pid: u32,
    pub tid: u32,
    /// Kept open by [`Self::keep_open`].
    status: Option<File>,
}

/// A thread that waits in the kernel.
#[derive(Debug, PartialEq, Eq)]
pub struct Sleep {
    /// `None` if it is in none, as during a page fault or when its process is stopped.
    pub system_call: Option<libc::c_long>,
    pub registers: ThreadRegisters,
    /// Tells this sleep from the next one at the same place.
    times: Option<(u64, u64)>,
}

impl Thread {
    /// Oldest first. The main thread is left out: it runs no Erlang code, and a parent that waits
    /// for the process would take its pause for an exit.
    pub fn all_of(pid: u32) -> io::Result<Vec<Self>> {
        let entries = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
        let tids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Ok((tids.filter(|&tid| tid != pid))
            .map(|tid| Self {
                pid,
                tid,
                status: None,
            })
            .collect())
    }

    /// Makes [`Self::is_running`] cheaper, for a file descriptor.
    pub(crate) fn keep_open(&mut self) {
        self.status = self.open("stat");
    }

    fn open(&self, name: &str) -> Option<File> {
        File::open(format!("/proc/{}/task/{}/{name}", self.pid, self.tid)).ok()
    }

    fn read(&self, name: &str) -> Option<String> {
        first_line(&self.open(name)?)
    }

    pub fn name(&self) -> Option<String> {
        self.read("comm")
    }

    /// Whether it is on a CPU, or waits for one.
    pub(crate) fn is_running(&self) -> bool {
        let status = (self.status.as_ref()).map_or_else(|| self.read("stat"), first_line);
        status.is_some_and(|it| it.rsplit_once(") ").is_some_and(|it| it.1.starts_with('R')))
    }

    /// The nanoseconds that it has spent on a CPU, and waiting for one.
    pub fn times(&self) -> Option<(u64, u64)> {
        let line = self.read("schedstat")?;
        let mut numbers = line.split(' ').map(|it| it.parse().ok());
        Some((numbers.next()??, numbers.next()??))
    }

    pub fn sleep(&self) -> Option<Sleep> {
        let line = self.read("syscall")?;
        let words: Vec<&str> = line.split(' ').collect();
        let [number, .., stack_pointer, program_counter] = words[..] else {
            return None;
        };
        let address = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        Some(Sleep {
            system_call: number.parse().ok().filter(|&number| number >= 0),
            registers: ThreadRegisters::of_sleeper(
                address(stack_pointer)?,
                address(program_counter)?,
            ),
            times: self.times(),
        })
    }
}

fn first_line(file: &File) -> Option<String> {
    let mut buffer = [0; 512];
    let length = file.read_at(&mut buffer, 0).ok()?;
    let text = String::from_utf8_lossy(&buffer[..length]);
    Some(text.trim_end_matches('\n').to_owned())
}
