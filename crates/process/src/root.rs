use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};

/// A process's root directory. No path or link leads out of it.
#[derive(Debug)]
pub struct Root(pathrs::Root);

impl Root {
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        // pathrs would not follow the link that `/proc/PID/root` is.
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = rustix::fs::open(path.as_ref(), flags, Mode::empty())?;
        Ok(Self(pathrs::Root::from_fd(directory)))
    }

    /// Opens a regular file for reading.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let handle = self.0.resolve(path).map_err(|error| match error.kind() {
            pathrs::error::ErrorKind::OsError(Some(number)) => io::Error::from_raw_os_error(number),
            _ => io::Error::other(error.to_string()),
        })?;
        // Look before opening: a pipe would block us, and opening a device can act on it.
        if FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode) != FileType::RegularFile {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        File::open(format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_stay_inside_and_only_files_open() {
        let directory = tempfile::tempdir().unwrap();
        let inside = |name: &str| directory.path().join(name);
        std::fs::write(inside("file"), "inside").unwrap();
        std::os::unix::fs::symlink("/file", inside("absolute")).unwrap();
        std::os::unix::fs::symlink(std::env::current_exe().unwrap(), inside("outward")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, inside("pipe"), Mode::RUSR).unwrap();

        let root = Root::at(directory.path()).unwrap();
        let text = io::read_to_string(root.open("/absolute".as_ref()).unwrap()).unwrap();
        assert_eq!(text, "inside");
        assert!(root.open("/outward".as_ref()).is_err());
        assert!(root.open("/pipe".as_ref()).is_err());
    }
}
