//! The perf events that run the program. aya's own cannot leave idle CPUs out.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::{bindings, ioctls, perf_event_open};

use crate::Error;

/// The highest sampling rate, in hertz.
pub const MAX_RATE: u32 = 10_000;

/// The rate above which the kernel now skips samples.
pub fn kernel_rate_limit() -> Option<u32> {
    let text = std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok()?;
    text.trim().parse().ok()
}

/// Runs `program` on `cpu` once every `period` nanoseconds, until the result is closed.
///
/// `None` if the CPU has just gone offline.
pub(crate) fn start(cpu: u32, period: u64, program: BorrowedFd) -> Result<Option<OwnedFd>, Error> {
    match try_start(cpu, period, program) {
        Ok(clock) => Ok(Some(clock)),
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
        Err(source) if source.kind() == io::ErrorKind::PermissionDenied => Err(Error::Refused {
            action: "open a perf event",
            source,
        }),
        Err(source) => Err(Error::Clock { cpu, source }),
    }
}

fn try_start(cpu: u32, period: u64, program: BorrowedFd) -> io::Result<OwnedFd> {
    let checked = |result| {
        if result < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(result)
        }
    };
    let mut attributes = bindings::perf_event_attr {
        type_: bindings::PERF_TYPE_SOFTWARE,
        size: size_of::<bindings::perf_event_attr>() as u32,
        config: bindings::PERF_COUNT_SW_CPU_CLOCK.into(),
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = period;
    attributes.set_disabled(1);
    attributes.set_exclude_idle(1);

    // SAFETY: `attributes` is initialised and states its size; the new descriptor has no other
    // owner; and the two requests take plain integers.
    unsafe {
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        let event = OwnedFd::from_raw_fd(checked(perf_event_open(
            &mut attributes,
            -1,
            cpu as i32,
            -1,
            flags,
        ))?);
        checked(ioctls::SET_BPF(
            event.as_raw_fd(),
            program.as_raw_fd() as u32,
        ))?;
        checked(ioctls::ENABLE(event.as_raw_fd(), 0))?;
        Ok(event)
    }
}
