//! A process that shares our memory and descriptors, but is not stopped when we are.
//!
//! It borrows the stack and the thread-local storage of the thread that starts it, which does
//! nothing but wait meanwhile. So it can run any code that takes no lock and does not allocate.

use std::ffi::{c_int, c_void};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

/// The stack that the waiting thread needs.
pub const STACK_BYTES: usize = 2 << 20;
/// What it keeps of that for itself. The helper has the rest, and the guard page.
const STACK_KEPT: usize = 128 << 10;
/// The kernel sends it to the helper when we end.
const OWNER_GONE: Signal = Signal::USR2;

/// Only the helper has one.
pub struct Helper(());

impl Helper {
    /// If we end, the helper ends during `wait`. Anything else, such as a pause, it finishes first.
    pub fn idle(&self, wait: impl FnOnce()) {
        set_blocked_signals(Some(OWNER_GONE));
        wait();
        set_blocked_signals(None);
    }
}

/// Runs `work` in a new process, and waits until that has ended. It takes a thread of its own,
/// whose signals stay blocked.
///
/// `on_start` runs on this thread, so it must not use the C library or thread-local variables.
pub fn run(work: impl FnOnce(&Helper) + Send, on_start: impl FnOnce(Pid)) -> io::Result<()> {
    let (owner, mut work) = (process::getpid(), Some(work));
    let mut main = || {
        if let Some(work) = work.take().filter(|_| leave_job_of(owner)) {
            work(&Helper(()));
        }
    };
    let mut main: &mut dyn FnMut() = &mut main;
    let argument = (&raw mut main).cast::<c_void>();
    let stack = argument.map_addr(|here| (here - STACK_KEPT) & !15);

    block_signals();
    // With no exit signal we get no SIGCHLD, and a wait for any child does not see it.
    let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS;
    // SAFETY: until the helper has ended, `main` lives, and this thread runs no signal handler and
    // makes only raw system calls, which use little stack and no thread-local storage.
    let pid = unsafe { libc::clone(enter, stack, flags, argument) };
    let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
    on_start(pid);
    wait_for_end(pid);
    Ok(())
}

extern "C" fn enter(main: *mut c_void) -> c_int {
    // SAFETY: `run` gives a pointer of this type, and does not use it meanwhile.
    let main = unsafe { &mut *main.cast::<&mut dyn FnMut()>() };
    catch_unwind(AssertUnwindSafe(main)).is_err().into()
}

/// False if the owner has ended already.
fn leave_job_of(owner: Pid) -> bool {
    let _ = process::setpgid(None, None);
    // Without "beamprof" in it, so that stopping beamprof by name leaves it out.
    let _ = rustix::thread::set_name(c"bp-tracer");
    // SAFETY: the helper has a copy of our table of handlers, so this changes none of ours.
    unsafe { libc::signal(OWNER_GONE.as_raw(), libc::SIG_DFL) };
    let _ = process::set_parent_process_death_signal(Some(OWNER_GONE));
    process::getppid() == Some(owner)
}

fn wait_for_end(helper: Pid) {
    let any_kind = WaitIdOptions::from_bits_retain(libc::__WALL as u32);
    let options = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | any_kind;
    loop {
        match process::waitid(WaitId::Pid(helper), options) {
            // A SIGSTOP for our group can reach it before it has left the group.
            Ok(Some(status)) if status.stopped() => {
                let _ = process::kill_process(helper, Signal::CONT);
            }
            Ok(Some(status)) if status.trapped() => {}
            Err(Errno::INTR) => {}
            _ => return,
        }
    }
}

/// For the calling thread, and those that it starts.
pub fn block_signals() {
    set_blocked_signals(None);
}

fn set_blocked_signals(except: Option<Signal>) {
    // SAFETY: `sigfillset` initialises the set.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigfillset(&mut set);
        if let Some(signal) = except {
            libc::sigdelset(&mut set, signal.as_raw());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &set, std::ptr::null_mut());
    }
}
