//! The figures, as a bar chart. Each group has a scale of its own, since they span five orders of magnitude.

use crate::peer::Peer;
use crate::report::{Row, Table, tables};
use crate::svg::{BOLD, GREY, HEADING, LABEL, MARGIN, OURS, bar, picture, text};

/// Where the bars start, after the work's name and the peer's.
const AXIS: u32 = 350;
const LONGEST_BAR: f64 = 340.0;
const BAR_PITCH: u32 = 15;

/// Ours stands out, and the others are told apart by name.
fn colour(peer: Peer) -> &'static str {
    match peer {
        Peer::Builtin | Peer::Isolated | Peer::Naive | Peer::TwoForks => OURS,
        Peer::Tvm
        | Peer::TvmNaive
        | Peer::TvmWithoutSpinning
        | Peer::TvmRelax
        | Peer::Onnxruntime
        | Peer::OneFork => "#8c959f",
        Peer::Libdlr | Peer::OpenVino | Peer::LiteRt => "#c2c9d1",
    }
}

pub fn svg(machine: &str, rows: &[Row]) -> String {
    let mut body = String::new();
    let mut y = MARGIN;
    let drawn = [Table::Latency, Table::Load, Table::Memory, Table::Relax, Table::Onnxruntime];
    for (table, rows) in tables(rows).filter(|(table, _)| drawn.contains(table)) {
        body += &text(MARGIN, y + 14, HEADING, table.heading());
        y += 28;
        for row in rows {
            let largest = row.values.iter().map(|&(_, value)| value).fold(0.0, f64::max);
            body += &text(MARGIN, y + 10, LABEL, &row.label);
            for (index, &(peer, value)) in row.values.iter().enumerate() {
                let length = (value / largest * LONGEST_BAR).round().max(1.0) as u32;
                let style = if index == 0 { BOLD } else { GREY };
                let mut figure = row.unit.format(value);
                if index > 0 {
                    figure += &format!(" ({:.2}x)", value / row.values[0].1);
                }
                body += &text(AXIS - 8, y + 10, &format!(r#"{style} text-anchor="end""#), peer.name());
                body += &bar(AXIS, y, length, colour(peer));
                body += &text(AXIS + length + 6, y + 10, style, &figure);
                y += BAR_PITCH;
            }
            y += 9;
        }
        y += 8;
    }
    let caption = format!("Measured on {machine}. Shorter is better, and each group has its own scale.");
    picture("dlr against TVM, libdlr and onnxruntime", &body, y, &caption)
}
