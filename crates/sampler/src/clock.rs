//! The perf events that run the program. aya's own cannot leave idle CPUs out.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::{bindings, ioctls, perf_event_open};

use crate::Error;

/// The highest sampling rate, in hertz.
pub const MAX_RATE: u32 = 10_000;

/// A prime, so that a program that touches memory in a cycle does not fall into step with it.
pub const FAULTS_PER_SAMPLE: u64 = 31;

/// What makes the kernel take a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// So many times in each second of a CPU's time.
    Clock { rate: u32 },
    /// One in [`FAULTS_PER_SAMPLE`] of a CPU's page faults.
    PageFaults,
}

impl Trigger {
    /// The most samples that a CPU takes in a second.
    pub(crate) fn rate(self) -> u32 {
        match self {
            Self::Clock { rate } => rate,
            Self::PageFaults => MAX_RATE,
        }
    }

    /// From one sample to the next: nanoseconds, or faults.
    pub fn period(self) -> u64 {
        match self {
            Self::Clock { rate } => 1_000_000_000 / u64::from(rate),
            Self::PageFaults => FAULTS_PER_SAMPLE,
        }
    }
}

pub(crate) fn online_cpus() -> Result<Vec<u32>, Error> {
    aya::util::online_cpus().map_err(|(path, error)| Error::Load(format!("{path}: {error}")))
}

/// The rate above which the kernel now skips samples.
pub fn kernel_rate_limit() -> Option<u32> {
    let text = std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok()?;
    text.trim().parse().ok()
}

/// Runs `program` on `cpu` at each `trigger`, until the result is closed.
///
/// `None` if the CPU has just gone offline.
pub(crate) fn start(
    cpu: u32,
    trigger: Trigger,
    program: BorrowedFd,
) -> Result<Option<OwnedFd>, Error> {
    match try_start(cpu, trigger, program) {
        Ok(clock) => Ok(Some(clock)),
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
        Err(source) if source.kind() == io::ErrorKind::PermissionDenied => Err(Error::Refused {
            action: "open a perf event",
            source,
            cure: crate::privileges::cure_for_perf_events(),
        }),
        Err(source) => Err(Error::Clock { cpu, source }),
    }
}

fn try_start(cpu: u32, trigger: Trigger, program: BorrowedFd) -> io::Result<OwnedFd> {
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
        config: match trigger {
            Trigger::Clock { .. } => bindings::PERF_COUNT_SW_CPU_CLOCK.into(),
            Trigger::PageFaults => bindings::PERF_COUNT_SW_PAGE_FAULTS.into(),
        },
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = trigger.period();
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
