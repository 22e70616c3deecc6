//! The VMs that the tests profile.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools;

const RELEASES: [u32; 5] = [25, 26, 27, 28, 29];
const STRIPPED_RELEASES: [u32; 2] = [28, 29];
/// They run on the releases above; the older RabbitMQ is for OTP 25. Both bring Cowboy.
const PROGRAMS: [(&str, &str); 4] = [
    ("elixir", "1.19"),
    ("gleam", "1.14"),
    ("rabbitmq-server", "3.12"),
    ("rabbitmq-server", "4.2"),
];

pub fn release(sh: &Shell, otp: u32) -> Result<PathBuf> {
    tools::conda(sh, &format!("otp-{otp}"), &[&format!("erlang={otp}")])
}

pub fn install_all(sh: &Shell) -> Result<()> {
    for otp in RELEASES {
        let prefix = release(sh, otp)?;
        if STRIPPED_RELEASES.contains(&otp) {
            tools::cached(sh, &format!("otp-{otp}-stripped"), |directory| {
                strip(sh, &prefix, directory)
            })?;
        }
    }
    for (package, version) in PROGRAMS {
        tools::conda(
            sh,
            &format!("{package}-{version}"),
            &["--no-deps", &format!("{package}={version}")],
        )?;
    }
    Ok(())
}

/// Makes a `bin/erl` that runs the release with a stripped copy of its VM.
fn strip(sh: &Shell, prefix: &Path, directory: &Path) -> Result<()> {
    let root = prefix.join("lib/erlang");
    let is_erts = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("erts-"))
    };
    let original = sh
        .read_dir(&root)?
        .into_iter()
        .find(is_erts)
        .context("the release has no erts")?
        .join("bin");
    let programs = sh.create_dir(directory)?.join("erts");
    cmd!(sh, "cp -a {original} {programs}").run()?;
    cmd!(sh, "strip --strip-all {programs}/beam.smp").run()?;

    let (erl, root, programs) = (
        directory.join("bin/erl"),
        root.display(),
        programs.display(),
    );
    let libraries = prefix.join("lib");
    let script = format!(
        "#!/bin/sh\n\
         export ROOTDIR='{root}' BINDIR='{programs}' EMU=beam PROGNAME=erl LD_LIBRARY_PATH='{}'\n\
         exec \"$BINDIR/erlexec\" \"$@\"\n",
        libraries.display()
    );
    sh.write_file(&erl, script)?;
    Ok(std::fs::set_permissions(
        erl,
        PermissionsExt::from_mode(0o755),
    )?)
}
