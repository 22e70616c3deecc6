//! Debian packages of any release and CPU, unpacked into the tool cache.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools;

/// A mirror's index of testing expires within a week. Its signature is still checked.
const TESTING: &str = "forky";
const ARCHIVE: &str = "system.tar";

pub fn unpack(sh: &Shell, name: &str, suite: &str, cpu: &str, packages: &str) -> Result<PathBuf> {
    tools::cached(sh, &format!("{name}-{suite}-{cpu}"), |directory| {
        tools::need_programs(sh, &[("mmdebstrap", "mmdebstrap")])?;
        let mirror = mirror(sh)?;
        let undated = (suite == TESTING).then_some("--aptopt=Acquire::Check-Valid-Until false");
        let command = cmd!(sh, "mmdebstrap --quiet --variant=extract {undated...}");
        Ok(command
            .args([format!("--arch={cpu}"), format!("--include={packages}")])
            .arg(suite)
            .arg(directory)
            .arg(mirror)
            .run()?)
    })
}

/// An archive of a system for this machine's CPU, with its packages' scripts run.
pub fn install(sh: &Shell, name: &str, suite: &str, packages: &str) -> Result<PathBuf> {
    let directory = tools::cached(sh, &format!("{name}-{suite}"), |directory| {
        tools::need_programs(sh, &[("mmdebstrap", "mmdebstrap")])?;
        let (mirror, archive) = (mirror(sh)?, sh.create_dir(directory)?.join(ARCHIVE));
        Ok(tools::as_root(sh, "mmdebstrap")?
            .args(["--quiet", "--variant=minbase", "--include", packages, suite])
            .arg(archive)
            .arg(mirror)
            .run()?)
    })?;
    Ok(directory.join(ARCHIVE))
}

/// The one that this machine's apt uses.
fn mirror(sh: &Shell) -> Result<String> {
    tools::update_package_lists(sh)?;
    let format = "$(REPO_URI)";
    let mirrors = cmd!(sh, "apt-get indextargets --format {format} 'Label: Debian'").read()?;
    let mirror = mirrors.lines().next();
    Ok((mirror.context("guests need a Debian source in apt's configuration")?).to_owned())
}
