use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use procfs::FromBufRead;
use procfs::process::Status;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags};

use crate::memory::{PAGE_BYTES, Page};
use crate::{Memory, Region, Root, io_error};

const MAX_RANGES_PER_READ: usize = libc::UIO_MAXIOV as usize;

/// A running process.
#[derive(Debug)]
pub struct LiveProcess {
    pid: u32,
    /// Its pid in its own pid namespace.
    inner_pid: u32,
    handle: OwnedFd,
}

impl LiveProcess {
    /// The id of any of its threads will do.
    pub fn open(id: u32) -> io::Result<Self> {
        let status = fs::read(format!("/proc/{id}/status"))?;
        let status = String::from_utf8_lossy(&status);
        let status = Status::from_buf_read(status.as_bytes()).map_err(io_error)?;
        let pid = Pid::from_raw(status.tgid).ok_or(io::ErrorKind::NotFound)?;
        let inner_pid = status.nstgid.and_then(|pids| pids.last().copied());
        let process = Self {
            pid: status.tgid as u32,
            inner_pid: inner_pid.unwrap_or(status.tgid) as u32,
            handle: rustix::process::pidfd_open(pid, PidfdFlags::empty())?,
        };
        if process.has_exited() {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(process)
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    /// The inode of its pid namespace, and its pid there.
    pub fn namespaced_pid(&self) -> io::Result<(u32, u32)> {
        Ok((
            fs::metadata(self.entry("ns/pid"))?.ino() as u32,
            self.inner_pid,
        ))
    }

    pub fn has_exited(&self) -> bool {
        let mut descriptors = [PollFd::new(&self.handle, PollFlags::IN)];
        rustix::event::poll(&mut descriptors, Some(&Timespec::default())) == Ok(1)
    }

    /// Since the machine booted.
    pub fn started(&self) -> io::Result<Duration> {
        let stat = procfs::process::Process::new(self.pid as i32).and_then(|it| it.stat());
        let ticks = stat.map_err(io_error)?.starttime;
        Ok(Duration::from_secs(ticks) / procfs::ticks_per_second() as u32)
    }

    pub fn age(&self) -> io::Result<Duration> {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        let now = Duration::new(now.tv_sec as u64, now.tv_nsec as u32);
        Ok(now.saturating_sub(self.started()?))
    }

    /// For how long its main thread had work, but no CPU.
    pub fn cpu_wait(&self) -> io::Result<Duration> {
        let times = procfs::process::Process::new(self.pid() as i32).and_then(|it| it.schedstat());
        Ok(Duration::from_nanos(times.map_err(io_error)?.run_delay))
    }

    pub fn regions(&self) -> io::Result<Vec<Region>> {
        Region::parse_all(&fs::read(self.entry("maps"))?)
    }

    pub fn thread_names(&self) -> io::Result<Vec<String>> {
        let threads = fs::read_dir(self.entry("task"))?.flatten();
        let names = threads.filter_map(|thread| fs::read(thread.path().join("comm")).ok());
        Ok(names
            .map(|name| String::from_utf8_lossy(&name).trim_end().to_owned())
            .collect())
    }

    pub fn root(&self) -> io::Result<Root> {
        Root::at(self.entry("root"))
    }

    pub fn cgroups(&self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.entry("cgroup"))?).into_owned())
    }

    /// Where its executable is or was, in its own file system.
    pub fn executable_path(&self) -> io::Result<String> {
        let path = fs::read_link(self.entry("exe"))?;
        let path = path.to_string_lossy();
        Ok(path.strip_suffix(" (deleted)").unwrap_or(&path).to_owned())
    }

    /// Its executable, even if that has been deleted or replaced.
    pub fn open_executable(&self) -> io::Result<File> {
        File::open(self.entry("exe"))
    }

    /// The address at which its executable's code starts to run.
    pub fn entry_point(&self) -> io::Result<u64> {
        let vector = procfs::process::Process::new(self.pid as i32).and_then(|it| it.auxv());
        let entry = vector.map_err(io_error)?.get(&libc::AT_ENTRY).copied();
        entry.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn mapped_file(&self, region: &Region) -> PathBuf {
        self.entry(&format!(
            "map_files/{:x}-{:x}",
            region.range.start, region.range.end
        ))
    }

    /// The very file that `region` maps, never a newer one of the same name.
    ///
    /// [`io::ErrorKind::NotFound`] if it was deleted or replaced.
    pub fn open_mapped(&self, region: &Region) -> io::Result<File> {
        let if_same = |file: File| match file.metadata()?.ino() == region.inode {
            true => Ok(file),
            false => Err(io::Error::from(io::ErrorKind::NotFound)),
        };
        // This link needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE; the other ways do not.
        File::open(self.mapped_file(region)).or_else(|_| {
            let path = region.path.as_ref().ok_or(io::ErrorKind::NotFound)?;
            let by_name = self.root().and_then(|root| root.open(path));
            (by_name.and_then(if_same))
                .or_else(|error| self.open_executable().and_then(if_same).or(Err(error)))
        })
    }

    /// True if `region` is known to map something else now. Far cheaper than [`Self::regions`].
    pub fn has_unmapped(&self, region: &Region) -> bool {
        let Some(path) = region.path.as_ref().filter(|_| !region.is_vdso()) else {
            return false;
        };
        match fs::read_link(self.mapped_file(region)) {
            Ok(target) => !target
                .to_string_lossy()
                .starts_with(&*path.to_string_lossy()),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }
}

/// Readable once the process has exited.
impl AsFd for LiveProcess {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl LiveProcess {
    /// Like [`Memory::read`], with the reason for a failure.
    pub fn try_read(&self, address: u64, into: &mut [u8]) -> io::Result<()> {
        let remote = libc::iovec {
            iov_base: address as _,
            iov_len: into.len(),
        };
        if self.read_ranges(&[remote], into)? < into.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    /// Gives the number of bytes that it read.
    fn read_ranges(&self, remote: &[libc::iovec], into: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec {
            iov_base: into.as_mut_ptr().cast(),
            iov_len: into.len(),
        };
        let (pid, count) = (self.pid as i32, remote.len() as _);
        // SAFETY: `local` describes `into`, and the kernel checks `remote`.
        let read = unsafe { libc::process_vm_readv(pid, &local, 1, remote.as_ptr(), count, 0) };
        usize::try_from(read).map_err(|_| io::Error::last_os_error())
    }
}

impl Memory for LiveProcess {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.try_read(address, into).ok()
    }

    fn read_pages(&self, addresses: &[u64], into: &mut [Page]) -> Vec<bool> {
        let mut were_read = Vec::with_capacity(addresses.len());
        while were_read.len() < addresses.len() {
            let done = were_read.len();
            let runs = addresses[done..].chunk_by(|a, b| b.wrapping_sub(*a) == PAGE_BYTES as u64);
            let remote: Vec<_> = (runs.take(MAX_RANGES_PER_READ))
                .map(|run| libc::iovec {
                    iov_base: run[0] as _,
                    iov_len: run.len() * PAGE_BYTES,
                })
                .collect();
            let wanted: usize = remote.iter().map(|it| it.iov_len / PAGE_BYTES).sum();
            let buffer = into[done..done + wanted].as_flattened_mut();
            let read = self.read_ranges(&remote, buffer).unwrap_or(0) / PAGE_BYTES;
            // The kernel stops at the first page that it cannot read.
            were_read.resize(done + read, true);
            were_read.extend((read < wanted).then_some(false));
        }
        were_read
    }
}
