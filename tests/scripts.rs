//! Runs each file under `tests/scripts/` as a test.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use turnlane::script::{self, Runner};

fn main() -> std::io::Result<ExitCode> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts");
    let trial = |path: std::path::PathBuf| {
        let name = path.strip_prefix(root).unwrap().with_extension("").display().to_string();
        Trial::test(name, move || Ok(Runner::new().run_file(path)?))
    };
    let trials = script::find(root)?.into_iter().map(trial).collect();
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}
