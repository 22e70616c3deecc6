//! Profiles real VMs on other kernels and CPUs, with the installed wheel.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::guest::{AARCH64, GUESTS, Guest, named};
use crate::{python, wheels};

const OPTIONS: [&str; 2] = ["--thorough", "--diagnoses"];
/// A guest keeps one core busy.
const GUESTS_AT_ONCE: usize = 2;

/// `arguments` name guests, or none for all.
pub fn test(sh: &Shell, arguments: &[&str]) -> Result<()> {
    let (options, names): (Vec<&str>, Vec<&str>) =
        arguments.iter().partition(|it| OPTIONS.contains(it));
    let mut guests = names.into_iter().map(named).collect::<Result<Vec<_>>>()?;
    if guests.is_empty() {
        guests.extend(&GUESTS);
    }
    let python = python::environment(sh)?;
    let command = format!("python3 tests/guest_checks.py {}", options.join(" "));
    for batch in guests.chunks(GUESTS_AT_ONCE) {
        for guest in batch {
            let packages = guest.prepare_files(sh, &python)?.join("packages");
            install_wheel(sh, &python, guest, &packages)?;
        }
        let machines = batch.iter().map(|guest| guest.machine(sh, &command));
        let machines = machines.collect::<Result<Vec<_>>>()?;
        let results: Vec<_> = std::thread::scope(|scope| {
            let runs: Vec<_> = (machines.into_iter())
                .map(|machine| scope.spawn(|| machine.run()))
                .collect();
            runs.into_iter().map(|run| run.join()).collect()
        });
        for result in results {
            println!("{}", result.expect("running a guest does not panic")?);
        }
    }
    Ok(())
}

/// pip's options for the wheels that run in `guest`.
pub fn platforms(guest: &Guest) -> Vec<String> {
    let cpu = guest.cpu.name;
    // The oldest guest has the C library of Debian 12.
    let platforms = (17..=36).map(|minor| format!("--platform=manylinux_2_{minor}_{cpu}"));
    let older = format!("--platform=manylinux2014_{cpu}");
    platforms
        .chain([older, "--only-binary=:all:".into()])
        .collect()
}

fn install_wheel(sh: &Shell, python: &Path, guest: &Guest, into: &Path) -> Result<()> {
    let wheel = if guest.cpu.name == AARCH64.name {
        wheels::build(sh, wheels::AARCH64)?
    } else {
        python::build_wheel(sh)?
    };
    let platforms = platforms(guest);
    Ok(cmd!(sh, "{python} -m pip install --quiet {platforms...}")
        .arg("--target")
        .args([into, &wheel, Path::new("pytest")])
        .quiet()
        .run()?)
}

/// Adds a snapshot of each aarch64 guest's VM to `directory`.
pub fn record_snapshots(sh: &Shell, directory: &str) -> Result<()> {
    let python = python::environment(sh)?;
    for guest in GUESTS.iter().filter(|guest| guest.cpu.name == AARCH64.name) {
        let files = guest.prepare_files(sh, &python)?;
        install_wheel(sh, &python, guest, &files.join("packages"))?;
        sh.copy_file(
            wheels::build_program(sh, "beamprof-replay", "record-snapshot")?,
            &files,
        )?;
        let record = "python3 tests/record_snapshots.py ./record-snapshot snapshot --in-guest";
        let command = format!("{record} && base64 snapshot | sed s/^/snapshot:/");
        let shown = guest.machine(sh, &command)?.run()?;
        let text: String = (shown.lines())
            .filter_map(|it| it.strip_prefix("snapshot:"))
            .collect();
        let bytes = cmd!(sh, "base64 --decode").stdin(text).output()?.stdout;
        sh.write_file(
            format!("{directory}/{}-aarch64.snapshot", guest.otp.0),
            bytes,
        )?;
    }
    Ok(())
}
