//! What the tests of the HTML report and of speedscope files need.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools;

const SPEEDSCOPE: &str = "speedscope@1.25.0";

pub fn install(sh: &Shell) -> Result<()> {
    let programs = ["chromium", "firefox-esr", "npm"];
    tools::need_programs(sh, &programs.map(|it| (it, it)))?;
    tools::cached(sh, "speedscope", |directory| {
        sh.create_dir(directory)?;
        let install = cmd!(sh, "npm install --prefix {directory} {SPEEDSCOPE}");
        Ok(install
            .args(["--silent", "--no-audit", "--no-fund", "--ignore-scripts"])
            .run()?)
    })?;
    Ok(())
}
