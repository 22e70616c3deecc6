//! The virtual environment `.venv`, and the wheel.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools;

const WHEELS: &str = "target/wheels";
/// Set once this command has made the environment.
const READY: &str = "XTASK_VENV_IS_READY";

/// Makes the environment, puts it first on the path, and gives its Python.
pub fn environment(sh: &Shell) -> Result<PathBuf> {
    let directory = sh.current_dir().join(".venv");
    let python = directory.join("bin/python");
    if sh.var_os(READY).is_some() {
        return Ok(python);
    }
    if !directory.join("bin/pip").exists() {
        if cmd!(sh, "python3 -c 'import ensurepip'")
            .quiet()
            .ignore_stderr()
            .run()
            .is_err()
        {
            tools::install_packages(sh, &["python3-venv"])?;
        }
        cmd!(sh, "python3 -m venv --clear {directory}").run()?;
    }
    cmd!(
        sh,
        "{python} -m pip install --quiet --requirement requirements-dev.txt"
    )
    .run()?;
    sh.set_var("VIRTUAL_ENV", &directory);
    sh.set_var(READY, "");
    tools::add_to_path(sh, &directory.join("bin"))?;
    Ok(python)
}

/// Needs [`environment`].
pub fn build_wheel(sh: &Shell) -> Result<PathBuf> {
    sh.remove_path(WHEELS)?;
    cmd!(
        sh,
        "maturin build --quiet --release --locked --out {WHEELS}"
    )
    .run()?;
    sh.read_dir(WHEELS)?.pop().context("maturin built no wheel")
}

/// Installs the wheel, so that what runs is what users get. Gives the environment's Python.
pub fn install(sh: &Shell) -> Result<PathBuf> {
    let python = environment(sh)?;
    let wheel = build_wheel(sh)?;
    // The version stays the same, so the wheel has to be forced in. Its dependencies do not.
    for options in [&["--force-reinstall", "--no-deps"][..], &[]] {
        cmd!(sh, "{python} -m pip install --quiet {options...} {wheel}").run()?;
    }
    Ok(python)
}
