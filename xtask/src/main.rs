//! `cargo xtask`: each command installs what it needs, and can be run on a fresh machine.

mod browser;
mod checks;
mod collector;
mod debian;
mod demo;
mod deployments;
mod ebpf;
mod erlang;
mod guest;
mod kernels;
mod python;
mod rust_source;
mod tools;
mod wheels;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use xshell::Shell;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  demo                   profile a small bundled app and print the summary
  quick [PYTEST_ARGS...] run the tests that need no VM and no root; with arguments, only pytest
  test [PYTEST_ARGS...]  run the Rust and Python tests; with arguments, only pytest
  test-matrix [BUILD...] check the stacks of large jobs on the oldest and newest patch of each
                         release and on Debian's build, or on those that are named
  test-kernels [--thorough] [--diagnoses] [GUEST...]
                         profile VMs on older kernels and on arm64, under QEMU
  test-deployments [GUEST...]
                         start the example unit and container in Debian, under QEMU
  soak                   the long forms of the robustness tests, and a fuzz run
  bench [NAME...]        measure what profiling costs, beside perf
  wheels                 build the wheels for all platforms, and the sdist, into dist/
  lint                   rustfmt, clippy, ruff, import-linter and mypy
  build-ebpf [--check]   rebuild the committed eBPF objects, or check that they match their source
  record-snapshots       record the memory snapshots that `cargo test` replays
  record-fixtures        record the profiles that the unit tests read";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let result = match arguments[..] {
        ["demo"] => in_checkout(demo::run),
        ["quick", ref arguments @ ..] => in_checkout(|sh| checks::quick(sh, arguments)),
        ["test", ref pytest_arguments @ ..] => in_checkout(|sh| checks::test(sh, pytest_arguments)),
        ["test-matrix", ref builds @ ..] => in_checkout(|sh| checks::matrix(sh, builds)),
        ["test-kernels", ref guests @ ..] => in_checkout(|sh| kernels::test(sh, guests)),
        ["test-deployments", ref guests @ ..] => in_checkout(|sh| deployments::test(sh, guests)),
        ["soak"] => in_checkout(checks::soak),
        ["bench", ref names @ ..] => in_checkout(|sh| checks::bench(sh, names)),
        ["wheels"] => in_checkout(wheels::build_all),
        ["lint"] => in_checkout(checks::lint),
        ["build-ebpf"] => in_checkout(ebpf::update),
        ["build-ebpf", "--check"] => in_checkout(ebpf::check),
        ["record-snapshots"] => in_checkout(checks::record_snapshots),
        ["record-fixtures"] => in_checkout(checks::record_fixtures),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn in_checkout(command: impl FnOnce(&Shell) -> Result<()>) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .parent()
            .unwrap_or(Path::new(".")),
    );
    sh.set_var("BEAMPROF_TOOLS", tools::cache(&sh)?);
    command(&sh)
}
