//! Taking one comparison's figures.

use anyhow::{Result, ensure};

use crate::peer::{Peer, Process};
use crate::plan::{Aspect, Comparison};
use crate::report::{Row, Table, Unit};

/// Against onnxruntime, both absolute and relative. The other peers run the same kernels as we do.
const TOLERANCE: f64 = 1e-4;

#[derive(Clone, Copy)]
pub struct Effort {
    rounds: usize,
    seconds_per_round: f64,
    /// At two a second.
    slow_frames: usize,
}

impl Effort {
    pub const FULL: Self = Self { rounds: 20, seconds_per_round: 0.12, slow_frames: 10 };
    pub const QUICK: Self = Self { rounds: 1, seconds_per_round: 0.05, slow_frames: 2 };
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}

pub fn rows(comparison: &Comparison, effort: Effort) -> Result<Vec<Row>> {
    let (peers, label) = (comparison.peers(), comparison.label());
    let row = |table, label, unit, figures: &[Vec<f64>], column: usize| Row {
        table,
        label,
        unit,
        values: peers.iter().zip(figures).map(|(&peer, figures)| (peer, figures[column])).collect(),
    };
    if comparison.aspect == Aspect::Footprint {
        let figures = in_rounds(peers.len(), effort.rounds, |index| {
            let mut process = Process::start(peers[index], comparison)?;
            let times = process.ask("load")?;
            process.ask("time 0")?;
            Ok([times, process.ask("peak")?].concat())
        })?;
        let name = comparison.name;
        return Ok(vec![
            row(Table::Load, format!("{name}, load alone"), Unit::Seconds, &figures, 0),
            row(Table::Load, format!("{name}, load and first run"), Unit::Seconds, &figures, 1),
            row(Table::Memory, label, Unit::Bytes, &figures, 2),
        ]);
    }

    let mut processes =
        peers.iter().map(|&peer| Process::start(peer, comparison)).collect::<Result<Vec<_>>>()?;
    processes.iter_mut().try_for_each(|process| process.ask("load").map(drop))?;
    check_agreement(comparison, &mut processes)?;
    let mut ask =
        |rounds, request: String| in_rounds(peers.len(), rounds, |index| processes[index].ask(&request));
    let table = match comparison.aspect {
        Aspect::Idling => {
            let figures = ask(1, format!("pace {}", effort.slow_frames))?;
            return Ok(vec![
                row(Table::Idling, format!("{label}: CPU time in each second"), Unit::Seconds, &figures, 0),
                row(Table::Idling, format!("{label}: share outside `run`"), Unit::Share, &figures, 1),
            ]);
        }
        Aspect::Forks => Table::Forks,
        Aspect::AgainstOnnxruntime => Table::Onnxruntime,
        Aspect::Latency | Aspect::Footprint => Table::Latency,
    };
    let figures = ask(effort.rounds, format!("time {}", effort.seconds_per_round))?;
    Ok(vec![row(table, label, Unit::Seconds, &figures, 0)])
}

/// For each peer, the geometric mean of each figure that `sample` gives. The ratio of two is then
/// the mean of the rounds' own ratios, even if the machine's speed jumps. A different peer opens each round.
fn in_rounds(
    peers: usize,
    rounds: usize,
    mut sample: impl FnMut(usize) -> Result<Vec<f64>>,
) -> Result<Vec<Vec<f64>>> {
    let mut samples = vec![Vec::new(); peers];
    for round in 0..rounds {
        for index in (0..peers).map(|turn| (round + turn) % peers) {
            samples[index].push(sample(index)?);
        }
    }
    let means = |rounds: &Vec<Vec<f64>>| {
        let mean = |column| {
            rounds
                .iter()
                .map(|round: &Vec<f64>| round[column])
                .product::<f64>()
                .powf((rounds.len() as f64).recip())
        };
        (0..rounds[0].len()).map(mean).collect()
    };
    Ok(samples.iter().map(means).collect())
}

fn check_agreement(comparison: &Comparison, processes: &mut [Process]) -> Result<()> {
    let outputs = |process: &mut Process| Ok([process.ask("outputs 0")?, process.ask("outputs 1")?]);
    let all = processes.iter_mut().map(outputs).collect::<Result<Vec<_>>>()?;
    let title = comparison.title();
    ensure!(all[0][0] != all[0][1], "{title}: both inputs give the same outputs");
    let ours = all[0].concat();
    for (peer, theirs) in comparison.peers().iter().zip(&all).skip(1) {
        let tolerance = if *peer == Peer::Onnxruntime { TOLERANCE } else { 0.0 };
        let (name, theirs) = (peer.name(), theirs.concat());
        ensure!(
            ours.len() == theirs.len(),
            "{title}: we give {} numbers, {name} {}",
            ours.len(),
            theirs.len()
        );
        for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
            let is_close = (ours - theirs).abs() <= tolerance * (1.0 + theirs.abs());
            ensure!(is_close, "{title}: output number {index} is {ours} for us and {theirs} for {name}");
        }
    }
    Ok(())
}
