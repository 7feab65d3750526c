//! Taking one model's figures.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use dlr::Tensor;
use dlr_cases::{Case, Role, difference, numbers};

use super::figures::{Figures, Measured, PEERS, THREADS, Timing};
use crate::measure::{Effort, in_rounds};
use crate::peer::Peer;
use crate::process::Process;

/// Measures the compiled model in `folder`. Its sources are in a folder beside it, with `onnx_`
/// before its name.
pub fn model(folder: &Path, effort: Effort) -> Result<Measured> {
    let name = folder.file_name().context("a model's folder has no name")?.to_string_lossy().into_owned();
    eprintln!("Measuring {name}");
    let source = folder.with_file_name(format!("onnx_{name}"));
    let file_for = |peer| match peer {
        Peer::Builtin => folder.to_owned(),
        Peer::LiteRt => source.join("model.tflite"),
        _ => source.join("model.onnx"),
    };
    let peers: Vec<_> = PEERS.into_iter().filter(|&peer| file_for(peer).exists()).collect();
    let start = |peer, threads| Process::open(peer, &file_for(peer), folder, threads);
    let cases = Case::find_all(folder)?;

    let mut timings = Vec::new();
    let mut disagreements = Vec::new();
    for threads in THREADS {
        let mut processes = peers.iter().map(|&peer| start(peer, threads)).collect::<Result<Vec<_>>>()?;
        processes.iter_mut().try_for_each(|process| process.ask("load").map(drop))?;
        for (index, case) in cases.iter().enumerate() {
            for (&peer, process) in peers.iter().zip(&mut processes) {
                process.ask(&format!("select {index}"))?;
                if let Some(difference) = missed(case, &process.ask("outputs 0")?)? {
                    let problem = format!("{name}, {}, {}: {difference}", case.name(), peer.name());
                    ensure!(peer != Peer::Builtin, problem);
                    disagreements.push(problem);
                }
            }
            let request = format!("time {}", effort.seconds_per_round);
            let seconds = in_rounds(peers.len(), effort.zoo_rounds, |peer| processes[peer].ask(&request))?;
            let operations = processes[1].ask("operations")?[0];
            timings.push(Timing {
                case: case.name().into(),
                threads,
                seconds: column(&seconds, 0),
                operations,
            });
        }
    }
    disagreements.sort();
    disagreements.dedup();

    let footprints = in_rounds(peers.len(), effort.zoo_loads, |peer| {
        footprint(&mut start(peers[peer], THREADS[1])?, cases.len())
    })?;
    let load_seconds = column(&footprints, 0);
    let peak_bytes = column(&footprints, 1);
    Ok(Measured { name, timings, load_seconds, peak_bytes, disagreements })
}

fn column(figures: &[Vec<f64>], column: usize) -> Figures {
    Figures(figures.iter().map(|of_peer| of_peer[column]).collect())
}

/// The seconds to the end of the first run, and the most bytes that the model adds to the process.
fn footprint(process: &mut Process, cases: usize) -> Result<Vec<f64>> {
    let before = process.ask("resident")?[0];
    let seconds = process.ask("load")?[1];
    for index in 0..cases {
        process.ask(&format!("select {index}"))?;
        process.ask("time 0")?;
    }
    Ok(vec![seconds, process.ask("peak")?[0] - before])
}

fn missed(case: &Case, found: &[f64]) -> Result<Option<String>> {
    let mut expected = Vec::new();
    for output in case.tensors(Role::Output)? {
        expected.extend(numbers(output.view())?.map(|number| number.to_f64()));
    }
    let expected = Tensor::new(&[expected.len()], &expected)?;
    let found = Tensor::new(&[found.len()], found)?;
    difference(expected.view(), found.view(), case.tolerances()?)
}
