//! Stops one thread for a moment. Nothing here allocates or takes a lock.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use beamprof_process::ThreadRegisters;

/// A thread that is on a CPU stops within this time.
const SPIN_TIME: Duration = Duration::from_micros(50);
const POLL_TIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(20)..=Duration::from_micros(500);

/// Holds a thread without stopping it. The calling thread must then end, or pause it.
pub fn seize(tid: u32) -> io::Result<()> {
    request(libc::PTRACE_SEIZE as _, tid, 0)
}

/// Runs `read_stack` while the thread is stopped. Unlike with a [`crate::Tracer`], the pause lasts for
/// as long as the caller is stopped.
///
/// After [`io::ErrorKind::TimedOut`] the calling thread must end at once, which is the only way to
/// take back the request to stop.
pub fn pause_from_this_thread<T>(
    tid: u32,
    timeout: Duration,
    read_stack: impl FnOnce(&ThreadRegisters) -> T,
) -> io::Result<T> {
    seize(tid)?;
    // If it is exiting, the wait tells.
    let _ = request(libc::PTRACE_INTERRUPT as _, tid, 0);
    let signal = wait_for_stop(tid, timeout)?;
    let result = registers(tid).map(|registers| read_stack(&registers));
    if request(libc::PTRACE_DETACH as _, tid, signal).is_err() {
        // It was killed meanwhile, and its process cannot end until we have seen that.
        wait_for_stop(tid, timeout)?;
    }
    result.ok_or_else(|| io::ErrorKind::NotFound.into())
}

/// Continues a seized thread whenever it stops, until it has exited. It is not let go.
pub fn keep_running(tid: u32) {
    let changes = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT;
    while let Ok(Some(libc::CLD_TRAPPED)) = report(tid, changes) {
        let _ = request(libc::PTRACE_CONT as _, tid, stop_signal(tid).unwrap_or(0));
    }
}

/// Whether the kernel lets the calling process at the thread's memory.
pub fn may_access(tid: u32) -> bool {
    let mut byte = 0u8;
    let range = |start: *mut u8| libc::iovec {
        iov_base: start.cast(),
        iov_len: 1,
    };
    let (local, remote) = (range(&raw mut byte), range(std::ptr::null_mut()));
    // SAFETY: `local` describes `byte`, and the kernel checks `remote`.
    let read = unsafe { libc::process_vm_readv(tid as _, &local, 1, &remote, 1, 0) };
    read >= 0 || io::Error::last_os_error().kind() != io::ErrorKind::PermissionDenied
}

fn request(request: libc::c_long, tid: u32, data: usize) -> io::Result<()> {
    // SAFETY: the requests that are made here take a number, and use no memory of ours.
    match unsafe { libc::ptrace(request as _, tid, 0usize, data) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Gives the signal that the thread was about to take, or 0.
fn wait_for_stop(tid: u32, timeout: Duration) -> io::Result<usize> {
    let started = Instant::now();
    loop {
        // The report of a stop is not relied on: a program that waits for any child can take it.
        if let Some(signal) = stop_signal(tid) {
            return Ok(signal);
        }
        // Taking a stop's report would clear the signal, which would be lost if we were then killed.
        match report(tid, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT)? {
            Some(libc::CLD_TRAPPED) | None => match started.elapsed() {
                waited if waited > timeout => return Err(io::ErrorKind::TimedOut.into()),
                waited if waited < SPIN_TIME => std::hint::spin_loop(),
                waited => thread::sleep((waited / 8).clamp(*POLL_TIMES.start(), *POLL_TIMES.end())),
            },
            Some(_) => {
                report(tid, libc::WEXITED | libc::WNOHANG)?;
                return Err(io::ErrorKind::NotFound.into());
            }
        }
    }
}

/// The signal that a stopped thread was about to take, or 0. `None` if it is not stopped.
fn stop_signal(tid: u32) -> Option<usize> {
    // SAFETY: all zero is a valid `siginfo_t`, and the kernel writes no more than one.
    let info = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        (libc::ptrace(libc::PTRACE_GETSIGINFO, tid, 0usize, &raw mut info) == 0).then_some(info)?
    };
    let is_from_ptrace = info.si_code == libc::PTRACE_EVENT_STOP << 8 | info.si_signo;
    Some(if is_from_ptrace { 0 } else { info.si_signo } as usize)
}

/// The kind of change that the thread has gone through.
fn report(tid: u32, flags: libc::c_int) -> io::Result<Option<libc::c_int>> {
    let flags = flags | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: all zero is a valid `siginfo_t`, which `waitid` fills in as for SIGCHLD.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        if libc::waitid(libc::P_PID, tid, &mut info, flags) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((info.si_pid() != 0).then_some(info.si_code))
    }
}

fn registers(tid: u32) -> Option<ThreadRegisters> {
    ThreadRegisters::from_sets(|set, into| {
        let mut buffer = libc::iovec {
            iov_base: into.as_mut_ptr().cast(),
            iov_len: size_of_val(into),
        };
        // SAFETY: `buffer` describes `into`, and the kernel writes no more than that.
        let result =
            unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tid, set as usize, &raw mut buffer) };
        (result == 0).then_some(())
    })
}
