//! The committed eBPF objects. The same source gives the same bytes on any machine.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::{rust_source, tools};

/// Another version of either gives another object. bpf-linker uses this compiler's LLVM.
const RUST: &str = "1.95.0";
const LINKER: &str = "0.10.4";
const CPUS: [&str; 2] = ["x86_64", "aarch64"];
const TARGET_DIRECTORY: &str = "target/ebpf-build";

fn committed(cpu: &str) -> String {
    format!("crates/sampler/objects/{cpu}.o")
}

pub fn update(sh: &Shell) -> Result<()> {
    (CPUS.iter()).try_for_each(|cpu| Ok(sh.write_file(committed(cpu), build(sh, cpu)?)?))
}

pub fn check(sh: &Shell) -> Result<()> {
    for cpu in CPUS {
        let path = committed(cpu);
        ensure!(
            build(sh, cpu)? == sh.read_binary_file(&path)?,
            "{path} does not match its source: run `cargo xtask build-ebpf` and commit it"
        );
    }
    Ok(())
}

/// The source is the same for both CPUs.
pub fn clippy(sh: &Shell) -> Result<()> {
    use_pinned_compiler(sh)?;
    Ok(cargo(sh, "clippy", CPUS[0])?
        .args(["--", "--deny", "warnings"])
        .run()?)
}

fn build(sh: &Shell, cpu: &str) -> Result<Vec<u8>> {
    use_pinned_compiler(sh)?;
    let linker = tools::cached(sh, &format!("bpf-linker-{LINKER}"), |root| {
        // LLVM does all of its work, so optimising it would only take longer.
        Ok(cmd!(
            sh,
            "cargo install bpf-linker --quiet --debug --version {LINKER} --locked --root {root}"
        )
        .run()?)
    })?;
    tools::add_to_path(sh, &linker.join("bin"))?;
    cargo(sh, "build", cpu)?.run()?;

    // DWARF is most of the object, and the kernel needs only the BTF that was made from it.
    tools::need_programs(sh, &[("llvm-objcopy", "llvm")])?;
    let built = format!("{TARGET_DIRECTORY}/bpfel-unknown-none/ebpf/beamprof-ebpf");
    let stripped = format!("{built}.stripped");
    cmd!(sh, "llvm-objcopy --strip-debug {built} {stripped}").run()?;
    Ok(sh.read_binary_file(stripped)?)
}

fn cargo<'a>(sh: &'a Shell, verb: &str, cpu: &str) -> Result<Cmd<'a>> {
    let library = rust_source::library(sh)?;
    let cargo_home = sh
        .var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let mut flags = vec![
        // For aya's bindings, of which we use none that differs by CPU.
        "--cfg=bpf_target_arch=\"x86_64\"".to_owned(),
        "-Clink-arg=--btf".to_owned(),
        // Otherwise each `memset` is a call of a loop over bytes.
        "-Clink-arg=--disable-expand-memcpy-in-order".to_owned(),
        "-Ctarget-cpu=v2".to_owned(),
    ];
    // BTF holds the path of each source line, and the line itself if it is found there.
    let registries = sh
        .read_dir(cargo_home.unwrap_or_default().join("registry/src"))
        .unwrap_or_default();
    let roots = registries.into_iter().chain([library, sh.current_dir()]);
    flags.extend(roots.map(|root| format!("--remap-path-prefix={}=/source", root.display())));

    Ok(cmd!(
        sh,
        "cargo {verb} --locked --package beamprof-ebpf --profile ebpf"
    )
    .args([
        "-Zbuild-std=core",
        "--target",
        "bpfel-unknown-none",
        "--target-dir",
        TARGET_DIRECTORY,
    ])
    .args((cpu == "aarch64").then_some("--features=aarch64"))
    .envs(rust_source::environment(sh)?)
    // An incremental build gives another object.
    .env("CARGO_INCREMENTAL", "0")
    .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))
}

fn use_pinned_compiler(sh: &Shell) -> Result<()> {
    if cmd!(sh, "rustc --version")
        .read()?
        .starts_with(&format!("rustc {RUST} "))
    {
        return Ok(());
    }
    if cmd!(sh, "rustup run {RUST} rustc --version")
        .quiet()
        .ignore_stdout()
        .run()
        .is_err()
    {
        cmd!(
            sh,
            "rustup toolchain install {RUST} --profile minimal --component clippy,rust-src"
        )
        .run()?;
    }
    sh.set_var("RUSTUP_TOOLCHAIN", RUST);
    Ok(())
}
