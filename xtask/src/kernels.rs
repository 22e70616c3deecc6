//! Profiles a real VM on the oldest kernel that we support, whose verifier is the strictest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{erlang, python, tools};

/// The Debian release that has Linux 5.10.
const OLDEST_KERNEL_SUITE: &str = "bullseye";
const WORK: &str = "target/guest";
const PASSED: &str = "guest checks passed";

const INIT: &str = "#!/bin/busybox sh
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs dev /dev
export PATH=/usr/bin:/bin HOME=/root LANG=C.UTF-8 PYTHONPATH=/guest/packages
python3 /guest/tests/guest_checks.py /guest/programs
busybox poweroff -f
";

pub fn test(sh: &Shell) -> Result<()> {
    let programs = [
        ("qemu-system-x86_64", "qemu-system-x86"),
        ("mmdebstrap", "mmdebstrap"),
        ("cpio", "cpio"),
        ("g++", "g++"),
    ];
    tools::need_programs(sh, &programs)?;
    let kernel = kernel(sh)?;
    let archive = initial_file_system(sh)?;

    let machine = cmd!(
        sh,
        "timeout 600 qemu-system-x86_64 -accel tcg -cpu Nehalem -m 2G -nic none -no-reboot -display none -serial stdio -monitor none"
    );
    let booted = machine
        .arg("-kernel")
        .arg(kernel)
        .arg("-initrd")
        .arg(archive)
        .args(["-append", "console=ttyS0 quiet panic=-1"]);
    let console =
        String::from_utf8_lossy(&booted.stdin("").ignore_status().output()?.stdout).into_owned();
    println!("{console}");
    ensure!(console.contains(PASSED), "the checks failed in the guest");
    Ok(())
}

/// The wheel is built against this machine's C library, so the guest gets the same release.
fn host_suite(sh: &Shell) -> Result<String> {
    let release = sh.read_file("/etc/os-release")?;
    let suite = release
        .lines()
        .find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    Ok(suite.context("test-kernels needs Debian")?.to_owned())
}

fn extract(sh: &Shell, suite: &str, packages: &str, directory: &Path) -> Result<()> {
    tools::update_package_lists(sh)?;
    let (format, codename) = ("$(REPO_URI)", format!("Codename: {}", host_suite(sh)?));
    let mirrors = cmd!(
        sh,
        "apt-get indextargets --format {format} 'Origin: Debian' {codename}"
    )
    .read()?;
    let mirror = mirrors
        .lines()
        .next()
        .context("test-kernels needs a Debian source in apt's configuration")?;
    let unwanted = "--dpkgopt=path-exclude=/usr/share/doc/*";
    Ok(cmd!(sh, "mmdebstrap --quiet --variant=extract {unwanted} --include={packages} {suite} {directory} {mirror}").run()?)
}

fn kernel(sh: &Shell) -> Result<PathBuf> {
    let root = tools::cached(sh, "linux-5.10", |root| {
        extract(sh, OLDEST_KERNEL_SUITE, "linux-image-cloud-amd64", root)
    })?;
    let is_kernel = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("vmlinuz-5.10"))
    };
    sh.read_dir(root.join("boot"))?
        .into_iter()
        .find(is_kernel)
        .context("the package has no Linux 5.10")
}

/// Debian's Python and stripped Erlang, with our wheel and test programs on top.
fn initial_file_system(sh: &Shell) -> Result<PathBuf> {
    let suite = host_suite(sh)?;
    let system = tools::cached(sh, &format!("guest-{suite}"), |root| {
        extract(
            sh,
            &suite,
            "busybox-static,coreutils,dash,erlang-base,python3,sed",
            root,
        )
    })?;
    erlang::release(sh, 25)?;
    let python = python::install(sh)?;
    let wheel = sh.var("BEAMPROF_WHEEL")?;

    sh.remove_path(WORK)?;
    let root = sh.create_dir(format!("{WORK}/root"))?;
    for directory in ["proc", "sys", "dev", "tmp", "root", "guest"] {
        sh.create_dir(root.join(directory))?;
    }
    sh.write_file(root.join("init"), INIT)?;
    cmd!(sh, "chmod +x {root}/init").run()?;
    cmd!(sh, "cp -r tests {root}/guest/tests").run()?;
    cmd!(
        sh,
        "{python} -m pip install --quiet --target {root}/guest/packages {wheel}"
    )
    .run()?;
    cmd!(
        sh,
        "{python} tests/guest_checks.py --build {root}/guest/programs"
    )
    .run()?;

    // The kernel unpacks archives that follow each other.
    let archive = sh.current_dir().join(WORK).join("initramfs");
    let pack = r#"for tree in "$1" "$2"; do (cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) || exit; done > "$3""#;
    cmd!(sh, "sh -c {pack} sh {system} {root} {archive}").run()?;
    Ok(archive)
}
