//! The built-in runtime against TVM 0.19, libdlr 1.6 and onnxruntime.
//!
//! `cargo bench --bench peers [-- [FILTER] [--svg] [--quick]]`
//!
//! `FILTER` keeps the comparisons whose titles contain it, `--svg` draws `docs/performance.svg`, and
//! `--quick` shows that it all works, with figures that are too rough to quote.
//!
//! Each runtime has a process of its own. They take turns in short rounds, so that a change in the
//! machine's speed falls on all alike, and those that wait are stopped, so that none can spin.

mod chart;
mod machine;
mod measure;
mod peer;
mod plan;
mod process;
mod report;
mod statistics;
mod worker;

use std::{env, fs};

use anyhow::{Result, bail, ensure};
use measure::Effort;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    if let [flag, rest @ ..] = &arguments[..]
        && flag == process::WORKER_FLAG
    {
        return worker::serve(rest);
    }
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let mut filter = String::new();
    let mut draws = false;
    let mut effort = Effort::FULL;
    for argument in &arguments {
        match argument.as_str() {
            "--bench" => {}
            "--svg" => draws = true,
            "--quick" => effort = Effort::QUICK,
            flag if flag.starts_with('-') => bail!("expected a filter, --svg or --quick, found {flag}"),
            text => filter = text.to_lowercase(),
        }
    }

    let mut comparisons = plan::comparisons();
    comparisons.retain(|comparison| comparison.title().to_lowercase().contains(&filter));
    ensure!(!comparisons.is_empty(), "no comparison has {filter:?} in its title");
    let machine = machine::describe()?;
    let mut rows = Vec::new();
    for comparison in &comparisons {
        eprintln!("Measuring {}", comparison.title());
        rows.extend(measure::rows(comparison, effort)?);
    }
    print!("{}", report::markdown(&machine, &rows));
    if draws {
        let path = dlr_testkit::repository().join("docs/performance.svg");
        fs::write(&path, chart::svg(&machine, &rows))?;
        eprintln!("Wrote {}", path.display());
    }
    Ok(())
}
