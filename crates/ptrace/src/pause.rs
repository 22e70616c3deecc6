//! Stops one thread for a moment.

use std::io;
use std::marker::PhantomData;
use std::thread;
use std::time::{Duration, Instant};

use beamprof_process::ThreadRegisters;

/// A thread that is on a CPU stops within this time.
const SPIN_TIME: Duration = Duration::from_micros(50);
const POLL_TIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(20)..=Duration::from_micros(500);

/// The thread that traces. When it ends, the kernel lets go of all that it still holds.
pub struct Tracer(PhantomData<*const ()>);

/// Runs `work` on a new thread.
pub fn with_tracer<T: Send>(work: impl FnOnce(&Tracer) -> T + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("beamprof-ptrace".into());
        let tracer = builder.spawn_scoped(scope, || work(&Tracer(PhantomData)))?;
        (tracer.join()).map_err(|_| io::Error::other("the tracing thread failed"))
    })
}

impl Tracer {
    /// Holds a thread without stopping it. The tracer must then end, or pause it.
    pub fn seize(&self, tid: u32) -> io::Result<()> {
        request(libc::PTRACE_SEIZE as _, tid, 0)
    }

    /// Runs `look` while the thread is stopped.
    ///
    /// After [`io::ErrorKind::TimedOut`] the tracer must end at once, which is the only way to
    /// take back the request to stop.
    pub fn pause<T>(
        &self,
        tid: u32,
        timeout: Duration,
        look: impl FnOnce(&ThreadRegisters) -> T,
    ) -> io::Result<T> {
        self.seize(tid)?;
        // If it is exiting, the wait tells.
        let _ = request(libc::PTRACE_INTERRUPT as _, tid, 0);
        let signal = wait_for_stop(tid, timeout)?;
        let result = registers(tid).map(|registers| look(&registers));
        if request(libc::PTRACE_DETACH as _, tid, signal).is_err() {
            // It was killed meanwhile, and its process cannot end until we have seen that.
            wait_for_stop(tid, timeout)?;
        }
        result.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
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
        // Taking the report would clear the signal, which would be lost if we were then killed.
        match report(tid, libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT)? {
            // The bits above a signal's mark the stops that ptrace itself causes.
            Some((libc::CLD_TRAPPED, signal @ 0..256)) => return Ok(signal as usize),
            Some((libc::CLD_TRAPPED, _)) => return Ok(0),
            Some(_) => {
                report(tid, libc::WEXITED)?;
                return Err(io::ErrorKind::NotFound.into());
            }
            None => match started.elapsed() {
                waited if waited > timeout => return Err(io::ErrorKind::TimedOut.into()),
                waited if waited < SPIN_TIME => std::hint::spin_loop(),
                waited => thread::sleep((waited / 8).clamp(*POLL_TIMES.start(), *POLL_TIMES.end())),
            },
        }
    }
}

/// The kind of change that the thread has gone through, and its status.
fn report(tid: u32, flags: libc::c_int) -> io::Result<Option<(libc::c_int, libc::c_int)>> {
    let flags = flags | libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: all zero is a valid `siginfo_t`, which `waitid` fills in as for SIGCHLD.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        if libc::waitid(libc::P_PID, tid, &mut info, flags) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((info.si_pid() != 0).then(|| (info.si_code, info.si_status())))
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
