use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{erlang, python, tools};

const OUTPUT: &str = "target/demo";
const RELEASE: u32 = 28;

pub fn run(sh: &Shell) -> Result<()> {
    let python = python::install(sh)?;
    if !has_suitable_erlang(sh) {
        tools::add_to_path(sh, &erlang::release(sh, RELEASE)?.join("bin"))?;
    }
    let output = sh.create_dir(OUTPUT)?;
    cmd!(sh, "erlc -o {output} examples/shop/shop.erl").run()?;
    let record = tools::as_root(sh, python)?
        .args(["-m", "beamprof", "record", "-o"])
        .arg(format!("{OUTPUT}/shop.pb.gz"))
        .args(["-o", &format!("{OUTPUT}/shop.html")]);
    record
        .args([
            "--", "erl", "-noshell", "-pa", OUTPUT, "-run", "shop", "main",
        ])
        .run()?;
    println!("\nOpen the report: file://{}/shop.html", output.display());
    Ok(())
}

fn has_suitable_erlang(sh: &Shell) -> bool {
    let test = "Otp = list_to_integer(erlang:system_info(otp_release)), \
        halt(case erlang:system_info(emu_flavor) of jit when Otp >= 25, Otp =< 29 -> 0; _ -> 1 end).";
    cmd!(sh, "erl -noshell -eval {test}")
        .quiet()
        .ignore_stderr()
        .ignore_stdout()
        .run()
        .is_ok()
}
