//! The committed eBPF object. The same source gives the same bytes on any machine.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::tools;

/// Another version of either gives another object. bpf-linker uses this compiler's LLVM.
const RUST: &str = "1.95.0";
const LINKER: &str = "0.10.4";
const COMMITTED: &str = "crates/sampler/objects/x86_64.o";
const TARGET_DIRECTORY: &str = "target/ebpf-build";

pub fn update(sh: &Shell) -> Result<()> {
    Ok(sh.write_file(COMMITTED, build(sh)?)?)
}

pub fn check(sh: &Shell) -> Result<()> {
    let matches = build(sh)? == sh.read_binary_file(COMMITTED)?;
    ensure!(
        matches,
        "{COMMITTED} does not match its source: run `cargo xtask build-ebpf` and commit it"
    );
    Ok(())
}

pub fn clippy(sh: &Shell) -> Result<()> {
    use_pinned_compiler(sh)?;
    Ok(cargo(sh, "clippy")?
        .args(["--", "--deny", "warnings"])
        .run()?)
}

fn build(sh: &Shell) -> Result<Vec<u8>> {
    use_pinned_compiler(sh)?;
    let linker = tools::cached(sh, &format!("bpf-linker-{LINKER}"), |root| {
        Ok(cmd!(
            sh,
            "cargo install bpf-linker --quiet --version {LINKER} --locked --root {root}"
        )
        .run()?)
    })?;
    tools::add_to_path(sh, &linker.join("bin"))?;
    cargo(sh, "build")?.run()?;

    // DWARF is most of the object, and the kernel needs only the BTF that was made from it.
    tools::need_programs(sh, &[("llvm-objcopy", "llvm")])?;
    let built = format!("{TARGET_DIRECTORY}/bpfel-unknown-none/ebpf/beamprof-ebpf");
    let stripped = format!("{built}.stripped");
    cmd!(sh, "llvm-objcopy --strip-debug {built} {stripped}").run()?;
    Ok(sh.read_binary_file(stripped)?)
}

fn cargo<'a>(sh: &'a Shell, verb: &str) -> Result<Cmd<'a>> {
    let library = standard_library(sh)?;
    let cargo_home = sh
        .var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let mut flags = vec![
        "--cfg=bpf_target_arch=\"x86_64\"".to_owned(),
        "-Clink-arg=--btf".to_owned(),
        "-Ctarget-cpu=v2".to_owned(),
    ];
    // BTF holds the path of each source line, and the line itself if it is found there.
    let registries = sh
        .read_dir(cargo_home.unwrap_or_default().join("registry/src"))
        .unwrap_or_default();
    let roots = registries
        .into_iter()
        .chain([library.clone(), sh.current_dir()]);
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
    .env("RUSTC_BOOTSTRAP", "1")
    .env("__CARGO_TESTS_ONLY_SRC_ROOT", library)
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

/// The source of `core`, which has no prebuilt form for BPF.
fn standard_library(sh: &Shell) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let installed = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join(LIBRARY);
    if installed.exists() {
        return Ok(installed);
    }
    if tools::conda_client(sh).is_some() {
        let package = format!("rust-src={RUST}");
        return Ok(
            tools::conda(sh, &format!("rust-src-{RUST}"), &["--no-deps", &package])?.join(LIBRARY),
        );
    }
    cmd!(sh, "rustup component add rust-src").run()?;
    Ok(installed)
}
