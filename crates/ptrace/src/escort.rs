//! A [`helper`] process that traces one thread of ours, which has two uses.
//!
//! The kernel lets a tracer continue one thread of a stopped process. So that thread can do the
//! work where Yama lets us trace a VM, as its ancestor, but not our helper.
//!
//! And the kernel reports a process's end only once its traced threads have been let go, also
//! those that have exited. So whoever sees us end finds no pause in progress and no helper left.

use std::io;
use std::thread;

use rustix::process::{PTracer, set_ptracer};

use crate::helper::{self, Helper};
use crate::pause;
use crate::shared_state::SharedState;

// The steps of starting.
const HELPER_MAY_TRY: u32 = 1;
const HELPER_HAS_TRIED: u32 = 2;

pub enum Work<'a> {
    InHelper(&'a (dyn Fn(&Helper) + Sync)),
    OnThread(&'a (dyn Fn() + Sync)),
}

/// Waits until the work has ended. It is also done if the helper may not trace the thread, as when
/// a debugger does. Signals stay blocked, as after [`helper::run`].
pub fn run(work: Work) -> io::Result<()> {
    let (step, tid) = (SharedState::default(), SharedState::default());
    helper::block_signals();
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("beamprof-ptrace".into());
        builder.spawn_scoped(scope, || {
            tid.set(rustix::thread::gettid().as_raw_pid() as u32);
            step.wait_until(|it| it == HELPER_HAS_TRIED);
            if let Work::OnThread(work) = work {
                let _ = set_ptracer(PTracer::None);
                work();
            }
        })?;
        let tid = tid.wait_until(|it| it != 0);
        let in_helper = |helper: &Helper| {
            helper.idle(|| _ = step.wait_until(|it| it == HELPER_MAY_TRY));
            let is_traced = pause::seize(tid).is_ok();
            step.set(HELPER_HAS_TRIED);
            if is_traced {
                pause::keep_running(tid);
            }
            if let Work::InHelper(work) = work {
                work(helper);
            }
        };
        let result = helper::run(in_helper, |helper| {
            // It replaces a tracer that the program has named, so it is done only where it must be.
            if let Work::OnThread(_) = work {
                let _ = set_ptracer(PTracer::ProcessID(helper));
            }
            step.set(HELPER_MAY_TRY);
        });
        step.set(HELPER_HAS_TRIED);
        result
    })
}
