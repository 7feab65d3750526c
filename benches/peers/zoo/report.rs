//! The zoo's figures, as Markdown tables.

use super::figures::{Figures, Measured, PEERS};
use crate::page::SECTION;
use crate::report::Unit;
use crate::statistics::geometric_mean;

/// Formats the tables. `limit` is one core's peak rate, in operations per second.
pub fn markdown(machine: &str, limit: f64, models: &[Measured]) -> String {
    let mut text = format!("{SECTION}The zoo\n\n");
    text += &format!("Measured on {machine}, whose FMA limit is {:.0} GFLOP/s a core.\n\n", limit / 1e9);
    text += &summary(models);

    text +=
        "\n| Model | Size | Threads | dlr | onnxruntime | OpenVINO | LiteRT | Ratio | Share of the limit |\n";
    text += "|---|---|--:|--:|--:|--:|--:|--:|--:|\n";
    for model in models {
        for timing in &model.timings {
            let share = timing.operations / timing.seconds.0[0] / (limit * timing.threads as f64);
            let times = cells(&timing.seconds, Unit::Seconds);
            let work = format!("{} | {} | {}", model.name, timing.case, timing.threads);
            text += &format!("| {work} | {times} | {:.0}% |\n", 100.0 * share);
        }
    }

    text += "\n| Model | Load: dlr | onnxruntime | OpenVINO | LiteRT | Ratio | Memory: dlr | onnxruntime | OpenVINO | LiteRT | Ratio |\n";
    text += &format!("|---|{}\n", "--:|".repeat(10));
    for model in models {
        let load = cells(&model.load_seconds, Unit::Seconds);
        let memory = cells(&model.peak_bytes, Unit::Bytes);
        text += &format!("| {} | {load} | {memory} |\n", model.name);
    }

    let disagreements: Vec<_> = models.iter().flat_map(|model| &model.disagreements).collect();
    if !disagreements.is_empty() {
        text +=
            "\nThese peers' outputs are outside the case's tolerance. Their times count all the same.\n\n";
        text.extend(disagreements.iter().map(|line| format!("- {line}\n")));
    }
    text
}

fn summary(models: &[Measured]) -> String {
    let mean = geometric_mean(models.iter().map(Measured::ratio));
    let worst = models.iter().min_by(|a, b| a.ratio().total_cmp(&b.ratio())).expect("there is a model");
    format!(
        "The fastest peer's time over ours is {mean:.2}x, as a geometric mean of {} models. The worst is {}, at {:.2}x.\n",
        models.len(),
        worst.name,
        worst.ratio()
    )
}

fn cells(figures: &Figures, unit: Unit) -> String {
    let mut cells: Vec<_> = figures.0.iter().map(|&figure| unit.format(figure)).collect();
    cells.resize(PEERS.len(), String::new());
    format!("{} | {:.2}x", cells.join(" | "), figures.ratio())
}
