//! The figures, as a bar chart. Each group has a scale of its own, since they span five orders of magnitude.

use crate::peer::Peer;
use crate::report::{Row, Table, tables};

const WIDTH: u32 = 820;
const MARGIN: u32 = 20;
/// Where the bars start, after the work's name and the peer's.
const AXIS: u32 = 350;
const LONGEST_BAR: f64 = 340.0;
const BAR_PITCH: u32 = 15;
const BOLD: &str = r#" font-weight="600""#;
const GREY: &str = r##" fill="#57606a""##;

/// Ours stands out, and the others are told apart by name.
fn colour(peer: Peer) -> &'static str {
    match peer {
        Peer::Builtin | Peer::TwoForks => "#0969da",
        Peer::Tvm | Peer::TvmWithoutSpinning | Peer::Onnxruntime | Peer::OneFork => "#8c959f",
        Peer::Libdlr => "#c2c9d1",
    }
}

pub fn svg(machine: &str, rows: &[Row]) -> String {
    let text = |x: u32, y: u32, style: &str, content: &str| {
        format!("<text x=\"{x}\" y=\"{y}\"{style}>{content}</text>\n")
    };
    let mut body = String::new();
    let mut y = MARGIN;
    let drawn = [Table::Latency, Table::Load, Table::Memory, Table::Onnxruntime];
    for (table, rows) in tables(rows).filter(|(table, _)| drawn.contains(table)) {
        body += &text(MARGIN, y + 14, r#" font-size="15" font-weight="600""#, table.heading());
        y += 28;
        for row in rows {
            let largest = row.values.iter().map(|&(_, value)| value).fold(0.0, f64::max);
            body += &text(MARGIN, y + 10, r#" font-size="13""#, &row.label);
            for (index, &(peer, value)) in row.values.iter().enumerate() {
                let length = (value / largest * LONGEST_BAR).round().max(1.0) as u32;
                let fill = colour(peer);
                let style = if index == 0 { BOLD } else { GREY };
                let mut figure = row.unit.format(value);
                if index > 0 {
                    figure += &format!(" ({:.2}x)", value / row.values[0].1);
                }
                body += &text(AXIS - 8, y + 10, &format!(r#"{style} text-anchor="end""#), peer.name());
                body += &format!(
                    "<rect x=\"{AXIS}\" y=\"{y}\" width=\"{length}\" height=\"12\" rx=\"2\" fill=\"{fill}\"/>\n"
                );
                body += &text(AXIS + length + 6, y + 10, style, &figure);
                y += BAR_PITCH;
            }
            y += 9;
        }
        y += 8;
    }
    let machine = machine.replace('&', "&amp;").replace('<', "&lt;");
    let caption = format!("Measured on {machine}. Shorter is better, and each group has its own scale.");
    body += &text(MARGIN, y + 8, GREY, &caption);
    let height = y + 8 + MARGIN;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" width=\"{WIDTH}\" role=\"img\" \
         font-family=\"Helvetica, Arial, sans-serif\" font-size=\"11\" fill=\"#1f2328\">\n\
         <title>dlr against TVM, libdlr and onnxruntime</title>\n\
         <rect width=\"{WIDTH}\" height=\"{height}\" rx=\"6\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}
