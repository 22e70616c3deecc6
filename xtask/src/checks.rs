//! Tests, benchmarks and linters.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{browser, collector, ebpf, erlang, kernels, python, tools};

const PYTEST: &str = "-m pytest -p no:cacheprovider -n 2 --dist worksteal";
/// With those that depend most on the code that a patch's JIT makes.
const MATRIX_TESTS: [&str; 3] = [
    "tests/matrix",
    "tests/vm/test_blame.py",
    "tests/vm/test_each_instruction.py",
];

fn prepare_targets(sh: &Shell) -> Result<()> {
    let programs = [
        ("g++", "g++"),
        ("objcopy", "binutils"),
        ("dwz", "dwz"),
        ("gcore", "gdb"),
        ("git", "git"),
        ("strace", "strace"),
        ("setpriv", "util-linux"),
        ("unshare", "util-linux"),
    ];
    tools::need_programs(sh, &programs)?;
    // Tests step through the VM with one of its programs, and another records snapshots.
    cmd!(sh, "cargo build --locked --package beamprof-replay").run()?;
    erlang::install_all(sh)
}

pub fn test(sh: &Shell, pytest_arguments: &[&str]) -> Result<()> {
    prepare_targets(sh)?;
    browser::install(sh)?;
    // The tests read our output with `go tool pprof`.
    if tools::find(sh, "go").is_none() {
        tools::add_to_path(sh, &tools::conda(sh, "go", &["go-nocgo"])?.join("bin"))?;
    }
    collector::install(sh)?;
    let python = python::install(sh)?;
    if pytest_arguments.is_empty() {
        cmd!(sh, "cargo test --locked").run()?;
    }
    pytest(sh, &python, pytest_arguments)
}

/// `builds` are names from [`erlang::MATRIX`], or none for all.
pub fn matrix(sh: &Shell, builds: &[&str]) -> Result<()> {
    let builds = if builds.is_empty() {
        &erlang::MATRIX
    } else {
        builds
    };
    (builds.iter()).try_for_each(|name| erlang::install_from_matrix(sh, name))?;
    prepare_targets(sh)?;
    let python = python::install(sh)?;
    sh.set_var("BEAMPROF_BUILDS", builds.join(" "));
    let arguments = [&["--every-build", "-rP"][..], &MATRIX_TESTS].concat();
    pytest(sh, &python, &arguments)
}

/// All that needs no VM, no root and nothing from outside PyPI and crates.io.
pub fn quick(sh: &Shell, pytest_arguments: &[&str]) -> Result<()> {
    let python = python::install(sh)?;
    if !pytest_arguments.is_empty() {
        return unit_tests(sh, &python, pytest_arguments);
    }
    cmd!(sh, "cargo test --locked --quiet --no-run").run()?;
    // Each of the two leaves a core idle at times, so they run together.
    let mut cargo: Command = cmd!(sh, "cargo test --locked --quiet").into();
    let rust_tests = std::thread::spawn(move || cargo.output());
    let python_tests = unit_tests(sh, &python, &[]);
    let rust = rust_tests.join().expect("running cargo does not panic")?;
    ensure!(
        rust.status.success(),
        "the Rust tests failed:\n{}",
        String::from_utf8_lossy(&[rust.stdout, rust.stderr].concat())
    );
    println!("The Rust tests passed.");
    python_tests
}

fn unit_tests(sh: &Shell, python: &Path, arguments: &[&str]) -> Result<()> {
    let options = PYTEST.split(' ');
    let unit = ["--quiet", "--override-ini", "testpaths=tests/unit"];
    let pytest = cmd!(sh, "{python} {options...} {unit...} {arguments...}");
    // A unit test that reaches for a VM is to fail, also where one is installed.
    Ok(pytest
        .env("BEAMPROF_TOOLS", "/no-tools-in-unit-tests")
        .run()?)
}

fn pytest(sh: &Shell, python: &Path, arguments: &[&str]) -> Result<()> {
    Ok(tools::as_root(sh, python)?
        .args(PYTEST.split(' '))
        .args(arguments)
        .run()?)
}

pub fn soak(sh: &Shell) -> Result<()> {
    prepare_targets(sh)?;
    browser::install(sh)?;
    let python = python::install(sh)?;
    let seed = (sh.var("FUZZ_SEED").ok()).unwrap_or_else(|| std::process::id().to_string());
    println!("FUZZ_SEED={seed}");
    sh.set_var("FUZZ_SEED", seed);
    sh.set_var("FUZZ_TIMES", "10");
    cmd!(sh, "cargo test --locked --test corruption").run()?;
    pytest(
        sh,
        &python,
        &["--soak", "-m", "soak", "--timeout=3600", "-rP"],
    )
}

pub fn bench(sh: &Shell, names: &[&str]) -> Result<()> {
    erlang::install_all(sh)?;
    tools::need_programs(sh, &[("perf", "linux-perf"), ("addr2line", "binutils")])?;
    browser::install(sh)?;
    let python = python::install(sh)?;
    let _in_tests = sh.push_dir("tests");
    Ok(tools::as_root(sh, python)?
        .args(["-m", "benchmarks"])
        .args(names)
        .run()?)
}

pub fn record_snapshots(sh: &Shell) -> Result<()> {
    prepare_targets(sh)?;
    let python = python::install(sh)?;
    let script = tools::as_root(sh, python)?.arg("tests/record_snapshots.py");
    let directory = "crates/replay/snapshots";
    script
        .args(["target/debug/record-snapshot", directory])
        .run()?;
    kernels::record_snapshots(sh, directory)
}

pub fn record_fixtures(sh: &Shell) -> Result<()> {
    prepare_targets(sh)?;
    let python = python::install(sh)?;
    let script = tools::as_root(sh, python)?.arg("tests/record_fixtures.py");
    Ok(script.run()?)
}

pub fn lint(sh: &Shell) -> Result<()> {
    // mypy needs the wheel's dependencies.
    python::install(sh)?;
    if cmd!(sh, "cargo clippy --version")
        .quiet()
        .ignore_stdout()
        .run()
        .is_err()
    {
        cmd!(sh, "rustup component add clippy rustfmt").run()?;
    }
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --locked --all-targets -- --deny warnings").run()?;
    ebpf::clippy(sh)?;
    cmd!(sh, "ruff check").run()?;
    cmd!(sh, "ruff format --check").run()?;
    // It would read the installed copy otherwise.
    (cmd!(sh, "lint-imports --no-cache").env("PYTHONPATH", "python")).run()?;
    Ok(cmd!(sh, "mypy").run()?)
}
