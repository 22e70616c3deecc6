//! An OpenTelemetry Collector and `profcheck`, built from their Go modules.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools;

const MODULE: &str = "tests/collector";
const PROFCHECK: &str = "github.com/open-telemetry/sig-profiling/profcheck/cmd/profcheck";

/// Needs `go`.
pub fn install(sh: &Shell) -> Result<()> {
    let sources =
        sh.read_file(format!("{MODULE}/go.mod"))? + &sh.read_file(format!("{MODULE}/main.go"))?;
    let stamp = tools::cache(sh)?.join("collector/sources");
    if sh.read_file(&stamp).is_ok_and(|built| built != sources) {
        sh.remove_path(stamp.with_file_name(""))?;
    }
    tools::cached(sh, "collector", |directory| {
        let _module = sh.push_dir(MODULE);
        // Without optimisation and debug information it builds sooner.
        let quick = ["-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"];
        cmd!(
            sh,
            "go build -trimpath -buildvcs=false {quick...} -o {directory}/ . {PROFCHECK}"
        )
        .env("CGO_ENABLED", "0")
        .run()?;
        Ok(sh.write_file(&stamp, &sources)?)
    })
    .map(drop)
}
