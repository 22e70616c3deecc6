//! Builds for targets whose standard library is not installed, by compiling that too.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools;

const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// The source of the compiler's standard library.
pub fn library(sh: &Shell) -> Result<PathBuf> {
    let installed = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join(LIBRARY);
    if installed.exists() {
        return Ok(installed);
    }
    let banner = cmd!(sh, "rustc --version").read()?;
    let version = banner.split(' ').nth(1).unwrap_or_default();
    let (name, package) = (format!("rust-src-{version}"), format!("rust-src={version}"));
    // A compiler that did not come from rustup has no other source.
    if let Ok(prefix) = tools::conda(sh, &name, &["--no-deps", &package]) {
        return Ok(prefix.join(LIBRARY));
    }
    cmd!(sh, "rustup component add rust-src").run()?;
    Ok(installed)
}

/// What lets a stable cargo take `-Zbuild-std`.
pub fn environment(sh: &Shell) -> Result<[(&'static str, OsString); 2]> {
    Ok([
        ("RUSTC_BOOTSTRAP", "1".into()),
        ("__CARGO_TESTS_ONLY_SRC_ROOT", library(sh)?.into()),
    ])
}
