use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};

/// A process's root directory. No path or link leads out of it.
#[derive(Debug)]
pub struct Root(OwnedFd);

impl Root {
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open(path.as_ref(), flags, Mode::empty())?))
    }

    /// Opens a regular file for reading.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let handle = rustix::fs::openat2(
            &self.0,
            path,
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
            ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS,
        )?;
        // Look before opening: a pipe would block us, and opening a device can act on it.
        if FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode) != FileType::RegularFile {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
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
