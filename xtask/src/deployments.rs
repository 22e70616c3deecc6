//! Starts the examples of deployment in an installed Debian, under systemd and runc.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::guest::{self, Guest, X86_64};
use crate::{debian, kernels, python, tools};

const DEFAULT_GUESTS: [&str; 2] = ["x86_64-5.10", "x86_64-6.12"];
const PACKAGES: &str =
    "systemd-sysv,dbus,procps,linux-sysctl-defaults,python3-venv,runc,erlang-base,erlang-crypto";
const VENV: &str = "/opt/beamprof";

/// `names` are guests, or none for the oldest and the newest kernel.
pub fn test(sh: &Shell, names: &[&str]) -> Result<()> {
    let names = if names.is_empty() {
        &DEFAULT_GUESTS
    } else {
        names
    };
    let guests = names.iter().copied().map(guest::named);
    let guests = guests.collect::<Result<Vec<_>>>()?;
    ensure!(
        guests.iter().all(|it| it.cpu.name == X86_64.name),
        "the deployments are tested in x86-64 guests only"
    );
    let python = python::environment(sh)?;
    let wheel = match sh.var_os("BEAMPROF_WHEEL") {
        Some(path) => PathBuf::from(path),
        None => python::build_wheel(sh)?,
    };
    let disk = disk(sh, &python, &wheel, guests[0])?;
    for guest in guests {
        println!("{}", guest.machine_on(sh, &disk)?.run()?);
    }
    sh.remove_path(disk)?;
    Ok(())
}

/// Debian with a clone in `/guest`, and a service that runs the checks and then powers off.
fn disk(sh: &Shell, python: &Path, wheel: &Path, guest: &Guest) -> Result<PathBuf> {
    tools::need_programs(sh, &[("mke2fs", "e2fsprogs")])?;
    let system = debian::install(sh, "installed", guest.otp.1, PACKAGES)?;
    let files = guest.prepare_files(sh, python)?;
    cmd!(sh, "cp -r examples {files}/examples").run()?;
    sh.copy_file(wheel, sh.create_dir(files.join("dist"))?)?;
    let platforms = kernels::platforms(guest);
    cmd!(
        sh,
        "{python} -m pip download --quiet {platforms...} --dest {files}/wheels {wheel}"
    )
    .quiet()
    .run()?;
    cmd!(
        sh,
        "{python} -m pip install --quiet --target {files}/packages pyyaml"
    )
    .run()?;

    // pip is too slow on an emulated CPU, so its steps are taken before the boot.
    let manual = sh.read_file("docs/deployment.md")?;
    let steps = manual.lines().filter_map(|it| it.strip_prefix("    sudo "));
    let (before_boot, in_guest): (Vec<_>, Vec<_>) = steps.partition(|it| it.contains(VENV));
    sh.write_file(files.join("before_boot.sh"), before_boot.join("\n"))?;
    sh.write_file(files.join("steps.sh"), in_guest.join("\n"))?;
    let checks = guest::service(&format!("{VENV}/bin/python tests/deployment_checks.py"));
    sh.write_file(files.join(guest::SERVICE), checks)?;

    let disk = files.with_file_name("disk.ext4");
    sh.write_file(&disk, "")?;
    let make = r#"root=$(mktemp -d); trap 'rm -rf "$root"' EXIT
        tar -C "$root" -xf "$1"
        cp -r "$2" "$root/guest"
        cp "$2"/*.service "$root/etc/systemd/system"
        env -i PATH=/usr/sbin:/usr/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/guest/wheels PIP_QUIET=1 \
            chroot "$root" sh -ec 'cd /guest; . ./before_boot.sh'
        mke2fs -q -t ext4 -d "$root" "$3" 2G"#;
    tools::as_root(sh, "sh")?
        .args(["-ec", make, "sh"])
        .args([&system, &files, &disk])
        .quiet()
        .run()?;
    Ok(disk)
}
