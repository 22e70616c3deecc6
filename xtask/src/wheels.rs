//! What is published. Zig links against an old C library, and maturin checks each wheel's tag.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{python, rust_source};

const OUTPUT: &str = "dist";
const TARGET_DIRECTORY: &str = "target/cross";
/// With another linker, cargo would rebuild all that is in the other one.
const PROGRAM_DIRECTORY: &str = "target/cross-programs";
const ZIG: &str = "ziglang==0.17.1";

#[derive(Clone, Copy)]
pub struct Platform {
    pub target: &'static str,
    policy: &'static str,
}

pub const AARCH64: Platform = platform("aarch64-unknown-linux-gnu", "manylinux2014");
const PLATFORMS: [Platform; 4] = [
    platform("x86_64-unknown-linux-gnu", "manylinux2014"),
    AARCH64,
    platform("x86_64-unknown-linux-musl", "musllinux_1_2"),
    platform("aarch64-unknown-linux-musl", "musllinux_1_2"),
];

const fn platform(target: &'static str, policy: &'static str) -> Platform {
    Platform { target, policy }
}

pub fn build_all(sh: &Shell) -> Result<()> {
    sh.remove_path(OUTPUT)?;
    for platform in PLATFORMS {
        let wheel = build(sh, platform)?;
        sh.copy_file(wheel, sh.create_dir(OUTPUT)?)?;
    }
    Ok(cmd!(sh, "maturin sdist --out {OUTPUT}").run()?)
}

pub fn build(sh: &Shell, Platform { target, policy }: Platform) -> Result<PathBuf> {
    let python = python::environment(sh)?;
    cmd!(sh, "{python} -m pip install --quiet {ZIG}").run()?;
    let output = Path::new(TARGET_DIRECTORY).join(target).join("wheel");
    sh.remove_path(&output)?;
    cmd!(
        sh,
        "maturin build --quiet --release --locked --zig -Zbuild-std"
    )
    .args(["--target", target, "--target-dir", TARGET_DIRECTORY])
    .args(["--compatibility", policy, "--auditwheel", "check", "--out"])
    .arg(&output)
    .envs(rust_source::environment(sh)?)
    .run()?;
    sh.read_dir(output)?.pop().context("maturin built no wheel")
}

/// A program for an aarch64 guest.
pub fn build_program(sh: &Shell, package: &str, name: &str) -> Result<PathBuf> {
    let target = AARCH64.target;
    cmd!(
        sh,
        "cargo build --release --locked -Zbuild-std --package {package}"
    )
    .args(["--target", target, "--target-dir", PROGRAM_DIRECTORY])
    .env(
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
        "aarch64-linux-gnu-gcc",
    )
    .envs(rust_source::environment(sh)?)
    .run()?;
    Ok([PROGRAM_DIRECTORY, target, "release", name]
        .iter()
        .collect())
}
