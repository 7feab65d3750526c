//! XGBoost's forests, compiled by Treelite, on the built-in runtime and on libdlr.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::measure::{Effort, in_rounds};
use crate::page::SECTION;
use crate::peer::Peer;
use crate::process::Process;
use crate::report::Unit;

const METHOD: &str = "XGBoost's forests of depth 6, on 100 and 50 features, compiled by Treelite 0.93. Both runtimes call the \
    same library. A tenth of the values are missing. Two inputs alternate, so for one row the CPU learns every branch.";
const PEERS: [Peer; 2] = [Peer::Builtin, Peer::Libdlr];
/// The folders of `xgboost_large`.
const FORESTS: [(&str, &str); 2] =
    [("binary", "Binary, 300 trees"), ("probabilities", "Ten classes, 500 trees")];
/// Each size of input, with the request that selects its two cases. Those are in the order of their names.
const BATCHES: [(&str, &str); 2] = [("1 row", "select 0 1"), ("1,000 rows", "select 2 3")];

/// The table of the forests whose folders' names contain all of `filters`.
pub fn compare(filters: &[String], machine: &str, effort: Effort) -> Result<String> {
    let models = dlr_testkit::built("xgboost_large");
    let mut table = format!(
        "{SECTION}Treelite forests\n\n{METHOD}\n\nMeasured on {machine}.\n\n\
         | Work | dlr | libdlr 1.6 | libdlr 1.6 / dlr |\n|---|--:|--:|--:|\n"
    );
    for (name, title) in FORESTS.iter().filter(|(name, _)| filters.iter().all(|it| name.contains(it))) {
        eprintln!("Measuring {title}");
        let model = models.join(name);
        for (threads, on_threads) in [(1, "1 thread"), (2, "2 threads")] {
            let figures = measure(&model, threads, effort)?;
            let works = BATCHES.iter().map(|(rows, _)| *rows).chain(["load and first run"]);
            for (work, (&ours, &theirs)) in works.zip(figures[0].iter().zip(&figures[1])) {
                let ratio = theirs / ours;
                let [ours, theirs] = [ours, theirs].map(|seconds| Unit::Seconds.format(seconds));
                writeln!(table, "| {title}, {work}, {on_threads} | {ours} | {theirs} | {ratio:.2}x |")?;
            }
        }
    }
    Ok(table)
}

/// For each peer, the seconds per run of each batch, and then the seconds to load and run once. Each round
/// has new processes, whose outputs must be those of the first, bit for bit.
fn measure(model: &Path, threads: usize, effort: Effort) -> Result<Vec<Vec<f64>>> {
    let mut expected = [const { None }; BATCHES.len()];
    in_rounds(PEERS.len(), effort.zoo_rounds, |index| {
        let peer = PEERS[index];
        let mut process = Process::open(peer, model, model, threads)?;
        let first_run = process.ask("load")?[1];
        let mut figures = Vec::new();
        for ((rows, selection), expected) in BATCHES.iter().zip(&mut expected) {
            process.ask(selection)?;
            let outputs = [process.ask("outputs 0")?, process.ask("outputs 1")?];
            ensure!(outputs[0] != outputs[1], "both inputs of {rows} give the same outputs");
            let expected = expected.get_or_insert_with(|| outputs.clone());
            ensure!(outputs == *expected, "{} gives other outputs for {rows}", peer.name());
            figures.push(process.ask(&format!("time {}", effort.seconds_per_round))?[0]);
        }
        figures.push(first_run);
        Ok(figures)
    })
}
