//! From a pid to a checked VM.

use std::time::Duration;

use beamprof_elf::Binary;
use beamprof_erts::{Image, Layout, LayoutError, Release};
use beamprof_process::{LiveProcess, Region, discovery};

use beamprof_profile::VmInfo;

use crate::Error;

/// A VM's tables are all there within a fraction of this, even on a busy machine.
const BOOT_TIME: Duration = Duration::from_secs(5);
const BOOT_POLL: Duration = Duration::from_millis(20);
const LAYOUT_ATTEMPTS: usize = 6;
/// Each next one is twice as long: a VM that waits for a CPU stays in the middle of a change.
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// A process whose executable is a VM of a release that we know.
pub struct Target {
    pub process: LiveProcess,
    release: Release,
    pub(crate) executable: Binary,
    /// What loading added to the executable's addresses.
    bias: u64,
}

impl Target {
    pub fn open(pid: u32) -> Result<Self, Error> {
        let unreadable = Error::reading(pid);
        let process = LiveProcess::open(pid).map_err(unreadable)?;
        let executable = match process.open_executable() {
            // A kernel thread has none. Nor has a VM that is exiting.
            Err(error)
                if error.kind() == std::io::ErrorKind::NotFound
                    && !discovery::is_named_like_a_vm(pid)
                    && !process.has_exited() =>
            {
                None
            }
            file => Binary::from_file(file.map_err(unreadable)?),
        };
        let executable = executable.ok_or_else(|| layout_error(pid, LayoutError::NotBeam))?;
        let release = Release::of(&executable).map_err(|error| layout_error(pid, error))?;

        // The first read tells whether we may read at all.
        let entry_point = process.entry_point().map_err(unreadable)?;
        process
            .try_read(entry_point, &mut [0])
            .map_err(unreadable)?;
        Ok(Self {
            bias: entry_point.wrapping_sub(executable.entry_point),
            process,
            release,
            executable,
        })
    }

    pub fn regions(&self) -> Result<Vec<Region>, Error> {
        self.process
            .regions()
            .map_err(Error::reading(self.process.pid()))
    }

    /// The VM's tables change while they are read, so a failure is believed only if it repeats.
    pub fn layout(&self) -> Result<Layout, Error> {
        for failures in 0..LAYOUT_ATTEMPTS - 1 {
            match self.read_layout() {
                Err(error @ Error::Layout { .. }) if !self.may_be_booting(&error) => {
                    std::thread::sleep(FIRST_PAUSE * (1 << failures));
                }
                result => return result,
            }
        }
        self.read_layout()
    }

    /// `None` if the VM may still be starting.
    pub(crate) fn layout_if_booted(&self) -> Result<Option<Layout>, Error> {
        match self.layout() {
            Err(error) if self.may_be_booting(&error) => Ok(None),
            layout => layout.map(Some),
        }
    }

    /// It waits only for a VM that has just started, and a few seconds at most.
    pub(crate) fn wait_for_layout(&self) -> Result<Layout, Error> {
        loop {
            match self.layout_if_booted()? {
                Some(layout) => return Ok(layout),
                None => std::thread::sleep(BOOT_POLL),
            }
        }
    }

    fn read_layout(&self) -> Result<Layout, Error> {
        let pid = self.process.pid();
        let thread_names = self.process.thread_names().map_err(Error::reading(pid))?;
        let regions = self.regions()?;
        let image = Image::read(&self.process, &regions, &self.executable, self.bias);
        Layout::find(self.release, &image, &thread_names).map_err(|error| {
            check_alive(&self.process)
                .err()
                .unwrap_or_else(|| layout_error(pid, error))
        })
    }

    /// Whether `error` may only mean that the VM is still starting.
    fn may_be_booting(&self, error: &Error) -> bool {
        // On a crowded machine, most of a boot is spent waiting for a CPU.
        let allowed = || BOOT_TIME + self.process.cpu_wait().unwrap_or_default();
        matches!(error, Error::Layout { .. }) && self.process.age().is_ok_and(|age| age < allowed())
    }

    pub(crate) fn node_name_buffer(&self) -> Option<u64> {
        Image::read(
            &self.process,
            &self.regions().ok()?,
            &self.executable,
            self.bias,
        )
        .node_name_buffer()
    }

    /// Without the node's name, which can change.
    pub(crate) fn info(&self) -> VmInfo {
        VmInfo {
            otp_release: Some(self.release.otp),
            ..process_info(&self.process)
        }
    }
}

fn process_info(process: &LiveProcess) -> VmInfo {
    VmInfo {
        pid: process.pid(),
        started: process.started().unwrap_or_default(),
        executable: process.executable_path().ok(),
        cgroups: process.cgroups().ok(),
        ..VmInfo::default()
    }
}

/// A process's memory goes a moment before it counts as having exited.
pub(crate) fn check_alive(process: &LiveProcess) -> Result<(), Error> {
    let unreadable = Error::reading(process.pid());
    let entry_point = process.entry_point().map_err(unreadable)?;
    process.try_read(entry_point, &mut [0]).map_err(unreadable)
}

fn layout_error(pid: u32, source: LayoutError) -> Error {
    let name = discovery::command_name(pid)
        .unwrap_or_default()
        .escape_debug()
        .to_string();
    Error::Layout { pid, name, source }
}

/// The VMs that `pid` stands for: itself, or those that it started if it is a script.
pub fn vms_of(pid: u32) -> Result<Vec<u32>, Error> {
    let pid = LiveProcess::open(pid).map_err(Error::reading(pid))?.pid();
    let below = if discovery::is_named_like_a_vm(pid) {
        Vec::new()
    } else {
        discovery::vms_under(pid)
    };
    match Target::open(pid) {
        Ok(_) => Ok(vec![pid]),
        Err(error) if below.is_empty() => Err(error),
        Err(_) => Ok(below),
    }
}

/// The running VMs.
pub fn list_vms() -> Vec<VmInfo> {
    (discovery::all_vms().into_iter().filter_map(describe_vm)).collect()
}

/// `None` if it is gone, or only has a VM's name.
pub fn describe_vm(pid: u32) -> Option<VmInfo> {
    match Target::open(pid) {
        Ok(target) => Some(VmInfo {
            node: (target.node_name_buffer()).and_then(|it| Image::node_name(&target.process, it)),
            ..target.info()
        }),
        Err(
            Error::NoSuchProcess(_)
            | Error::Layout {
                source: LayoutError::NotBeam,
                ..
            },
        ) => None,
        Err(_) => LiveProcess::open(pid).ok().as_ref().map(process_info),
    }
}
