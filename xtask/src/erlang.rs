//! The VMs that the tests profile.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{debian, tools};

const RELEASES: [u32; 5] = [25, 26, 27, 28, 29];
const STRIPPED_RELEASES: [u32; 2] = [28, 29];
/// Debian 12's build, and the oldest and newest patch of each release that conda-forge has.
pub const MATRIX: [&str; 10] = [
    DEBIAN, "25.0", "25", "26.0", "26", "27.0", "27", "28.0", "28", "29",
];
const DEBIAN: &str = "25-debian";
const DEBIAN_PACKAGES: &str =
    "elixir,erlang-base,erlang-crypto,erlang-dialyzer,erlang-src,erlang-dev,erlang-tools";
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

pub fn install_from_matrix(sh: &Shell, name: &str) -> Result<()> {
    let known = MATRIX.join(", ");
    ensure!(
        MATRIX.contains(&name),
        "there is no build {name}. Choose from {known}"
    );
    let folder = format!("otp-{name}");
    // It also has the only Elixir that runs on OTP 25.
    let system = debian::unpack(sh, "erlang", "bookworm", "amd64", DEBIAN_PACKAGES)?;
    if name == DEBIAN {
        tools::cached(sh, &folder, |directory| {
            let root = system.join("usr/lib/erlang");
            write_erl(
                sh,
                directory,
                &root,
                &programs_of(sh, &root)?,
                Path::new(""),
            )
        })?;
    } else if name.contains('.') {
        tools::conda(sh, &folder, &[&format!("erlang=={name}")])?;
    }
    Ok(())
}

fn programs_of(sh: &Shell, root: &Path) -> Result<PathBuf> {
    let is_erts = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("erts-"))
    };
    let erts = sh.read_dir(root)?.into_iter().find(is_erts);
    Ok(erts.context("the release has no erts")?.join("bin"))
}

/// Makes a `bin/erl` that runs the release with a stripped copy of its VM.
fn strip(sh: &Shell, prefix: &Path, directory: &Path) -> Result<()> {
    let root = prefix.join("lib/erlang");
    let original = programs_of(sh, &root)?;
    let programs = sh.create_dir(directory)?.join("erts");
    cmd!(sh, "cp -a {original} {programs}").run()?;
    cmd!(sh, "strip --strip-all {programs}/beam.smp").run()?;
    write_erl(sh, directory, &root, &programs, &prefix.join("lib"))
}

/// A release's own script runs only its own programs, from where it was meant to be installed.
fn write_erl(
    sh: &Shell,
    directory: &Path,
    root: &Path,
    programs: &Path,
    libraries: &Path,
) -> Result<()> {
    let erl = directory.join("bin/erl");
    let [root, programs, libraries] = [root, programs, libraries].map(Path::display);
    let script = format!(
        "#!/bin/sh\n\
         export ROOTDIR='{root}' BINDIR='{programs}' EMU=beam PROGNAME=erl LD_LIBRARY_PATH='{libraries}'\n\
         exec \"$BINDIR/erlexec\" \"$@\"\n"
    );
    sh.write_file(&erl, script)?;
    Ok(std::fs::set_permissions(
        erl,
        PermissionsExt::from_mode(0o755),
    )?)
}
