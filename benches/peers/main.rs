//! The built-in runtime against TVM 0.19 and 0.27, libdlr 1.6, onnxruntime, OpenVINO and LiteRT.
//!
//! `cargo bench --bench peers [-- [FILTER] [--save] [--svg] [--quick]]`
//! `cargo bench --bench peers -- --cuda [FILTER] [--save] [--quick]`
//! `cargo bench --bench peers -- --zoo [MODEL...] [--save] [--svg] [--quick]`
//! `cargo bench --bench peers -- --variants [MODEL...] [--save] [--quick]`
//! `cargo bench --bench peers -- --forests [FILTER] [--save] [--quick]`
//!
//! `FILTER` keeps the comparisons whose titles contain it. `--save` puts the tables that were measured
//! into the manual's page of rows, and `--svg` draws its chart. `--quick` shows that it all works, with
//! figures that are too rough to quote. `--cuda` measures the rows that need an NVIDIA GPU, and no others.
//!
//! Each runtime has a process of its own. They take turns in short rounds, so that a change in the
//! machine's speed falls on all alike, and those that wait are stopped, so that none can spin.

mod chart;
mod forests;
mod machine;
mod measure;
mod page;
mod peer;
mod plan;
mod process;
mod report;
mod statistics;
mod svg;
mod worker;
mod zoo;

use std::{env, fs};

use anyhow::{Result, bail, ensure};
use measure::Effort;
use plan::Comparison;
use report::Row;

fn main() -> Result<()> {
    dlr::Worker::serve();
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
    let mut words = Vec::new();
    let mut saves = false;
    let mut draws = false;
    let mut is_cuda = false;
    let mut is_zoo = false;
    let mut is_variants = false;
    let mut is_forests = false;
    let mut effort = Effort::FULL;
    for argument in &arguments {
        match argument.as_str() {
            "--bench" => {}
            "--save" => saves = true,
            "--svg" => draws = true,
            "--cuda" => is_cuda = true,
            "--zoo" => is_zoo = true,
            "--variants" => is_variants = true,
            "--forests" => is_forests = true,
            "--quick" => effort = Effort::QUICK,
            flag if flag.starts_with('-') => {
                bail!(
                    "expected a filter, --cuda, --zoo, --variants, --forests, --save, --svg or --quick, found {flag}"
                )
            }
            text => words.push(text.to_lowercase()),
        }
    }

    let machine = machine::describe()?;
    if is_variants {
        return publish(&zoo::compare_variants(&words, &machine, effort)?, saves);
    }
    if is_forests {
        return publish(&forests::compare(&words, &machine, effort)?, saves);
    }
    if is_cuda {
        let machine = format!("{}, with {machine}", machine::describe_gpu()?);
        return publish(&report::markdown(&machine, &rows(plan::on_cuda(), &words, effort)?), saves);
    }
    let compare = if is_zoo { zoo::compare } else { compare };
    let (tables, chart) = compare(&words, &machine, effort)?;
    publish(&tables, saves)?;
    if draws {
        let path =
            dlr_testkit::repository().join(if is_zoo { "docs/zoo.svg" } else { "docs/performance.svg" });
        fs::write(&path, chart)?;
        eprintln!("Wrote {}", path.display());
    }
    Ok(())
}

/// Prints the tables and, if `saves` is set, puts them into the manual.
fn publish(tables: &str, saves: bool) -> Result<()> {
    print!("{tables}");
    if saves {
        let path = dlr_testkit::repository().join("docs/benchmark-rows.md");
        fs::write(&path, page::with_sections(&fs::read_to_string(&path)?, tables))?;
        eprintln!("Wrote {}", path.display());
    }
    Ok(())
}

/// The tables and the chart, for the comparisons on the CPU.
fn compare(filters: &[String], machine: &str, effort: Effort) -> Result<(String, String)> {
    let rows = rows(plan::comparisons(), filters, effort)?;
    Ok((report::markdown(machine, &rows), chart::svg(machine, &rows)))
}

/// Measures the comparisons whose titles contain all of `filters`.
fn rows(mut comparisons: Vec<Comparison>, filters: &[String], effort: Effort) -> Result<Vec<Row>> {
    comparisons.retain(|it| filters.iter().all(|filter| it.title().to_lowercase().contains(filter)));
    ensure!(!comparisons.is_empty(), "no comparison has {filters:?} in its title");
    let mut rows = Vec::new();
    for comparison in &comparisons {
        eprintln!("Measuring {}", comparison.title());
        rows.extend(measure::rows(comparison, effort)?);
    }
    Ok(rows)
}
