//! Programs that the commands need, from Debian or conda-forge.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use xshell::{Cmd, Shell, cmd};

use crate::python;

/// Outside the checkout, so that clones share it and `cargo clean` keeps it.
pub fn cache(sh: &Shell) -> Result<PathBuf> {
    if let Some(path) = sh.var_os("BEAMPROF_TOOLS") {
        return Ok(std::path::absolute(path)?);
    }
    let home = || std::env::home_dir().map(|home| home.join(".cache"));
    let base = sh.var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    Ok(base
        .context("set BEAMPROF_TOOLS to a directory for downloaded tools")?
        .join("beamprof-tools"))
}

/// The directory `name` in the cache. One that `make` did not finish is made anew.
pub fn cached(sh: &Shell, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let directory = sh.create_dir(cache(sh)?)?.join(name);
    let finished = directory.join(".finished");
    if !finished.exists() {
        sh.remove_path(&directory)?;
        make(&directory)?;
        sh.write_file(finished, "")?;
    }
    Ok(directory)
}

pub fn find(sh: &Shell, program: &str) -> Option<PathBuf> {
    let path = sh.var_os("PATH")?;
    std::env::split_paths(&path)
        .map(|directory| directory.join(program))
        .find(|it| it.is_file())
}

pub fn add_to_path(sh: &Shell, directory: &Path) -> Result<()> {
    let old = sh.var_os("PATH").unwrap_or_default();
    let directories = std::iter::once(directory.to_owned()).chain(std::env::split_paths(&old));
    sh.set_var("PATH", std::env::join_paths(directories)?);
    Ok(())
}

/// Runs `program` as root, through sudo if need be, with our environment.
pub fn as_root<'a>(sh: &'a Shell, program: impl AsRef<Path>) -> Result<Cmd<'a>> {
    let program = program.as_ref();
    if rustix::process::geteuid().is_root() {
        return Ok(cmd!(sh, "{program}"));
    }
    // Root's byte code caches would be in the way of the user's next run.
    let path = sh.var("PATH")?;
    Ok(cmd!(
        sh,
        "sudo --preserve-env env PATH={path} PYTHONDONTWRITEBYTECODE=1 {program}"
    ))
}

/// Installs the Debian package of each program that is missing.
pub fn need_programs(sh: &Shell, programs_and_packages: &[(&str, &str)]) -> Result<()> {
    let missing = programs_and_packages
        .iter()
        .filter(|(program, _)| find(sh, program).is_none());
    install_packages(
        sh,
        &missing.map(|&(_, package)| package).collect::<Vec<_>>(),
    )
}

pub fn install_packages(sh: &Shell, packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    if find(sh, "apt-get").is_none() {
        bail!(
            "install your system's equivalent of these Debian packages: {}",
            packages.join(" ")
        );
    }
    update_package_lists(sh)?;
    let install = as_root(sh, "apt-get")?.env("DEBIAN_FRONTEND", "noninteractive");
    Ok(install
        .args(["install", "-qq", "--no-install-recommends"])
        .args(packages)
        .run()?)
}

pub fn update_package_lists(sh: &Shell) -> Result<()> {
    // One unrelated source that is down makes this fail, and need not stop us.
    Ok(as_root(sh, "apt-get")?
        .args(["update", "-qq"])
        .ignore_status()
        .run()?)
}

/// A conda-forge environment in the cache. With `--no-deps` it has only the named packages.
pub fn conda(sh: &Shell, name: &str, packages: &[&str]) -> Result<PathBuf> {
    cached(sh, name, |directory| {
        let python = python::environment(sh)?;
        cmd!(sh, "{python} xtask/conda.py {directory} {packages...}")
            .run()
            .with_context(|| format!("cannot install {name} from conda-forge"))
    })
}
