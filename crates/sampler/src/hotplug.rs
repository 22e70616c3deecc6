//! Tells when a CPU comes online. It then has no clock, also if it had one before it went offline.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

const KERNEL_GROUP: u32 = 1;
const CPU_ONLINE: &[u8] = b"online@/devices/system/cpu/";

/// The kernel's announcements of devices. Readable while there are any.
pub(crate) struct Hotplug(OwnedFd);

impl Hotplug {
    /// `None` where a sandbox forbids it.
    pub fn listen() -> Option<Self> {
        let (family, kind) = (AddressFamily::NETLINK, SocketType::DGRAM);
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(family, kind, flags, Some(KOBJECT_UEVENT)).ok()?;
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, KERNEL_GROUP)).ok()?;
        Some(Self(socket))
    }

    /// Since it was last asked.
    pub fn has_new_cpu(&self) -> bool {
        let (mut start, mut has_new_cpu) = ([0; CPU_ONLINE.len()], false);
        loop {
            has_new_cpu |= match rustix::io::read(&self.0, &mut start) {
                Ok(length) => start[..length] == *CPU_ONLINE,
                // Some were dropped.
                Err(Errno::NOBUFS) => true,
                Err(_) => return has_new_cpu,
            };
        }
    }
}

impl AsFd for Hotplug {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
