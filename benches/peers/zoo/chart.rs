//! Draws each model's speed ratio as a bar from the line of a tie: to the right for a win, and to
//! the left for a loss.

use super::figures::Measured;
use crate::svg::{BOLD, HEADING, LABEL, MARGIN, OURS, bar, picture, text};

const TITLE: &str = "The fastest of onnxruntime, OpenVINO and LiteRT: its time over ours";
const TIE: u32 = 470;
const LONGEST_BAR: f64 = 270.0;
const PITCH: u32 = 20;
const LOSS: &str = "#cf222e";

pub fn svg(machine: &str, models: &[Measured]) -> String {
    let mut ratios: Vec<_> = models.iter().map(|model| (model.name.as_str(), model.ratio())).collect();
    ratios.sort_by(|a, b| b.1.total_cmp(&a.1));
    let largest = ratios.iter().map(|(_, ratio)| ratio.log2().abs()).fold(1.0, f64::max);
    let mut body = text(MARGIN, MARGIN + 14, HEADING, TITLE);
    let top = MARGIN + 32;
    let mut y = top;
    for (name, ratio) in ratios {
        let length = (ratio.log2().abs() / largest * LONGEST_BAR).round().max(1.0) as u32;
        let (left, fill) = if ratio < 1.0 { (TIE - length, LOSS) } else { (TIE, OURS) };
        body += &text(MARGIN, y + 10, LABEL, name);
        body += &bar(left, y, length, fill);
        body += &text(left + length + 6, y + 10, BOLD, &format!("{ratio:.2}x"));
        y += PITCH;
    }
    body += &format!("<path d=\"M{TIE} {}V{}\" stroke=\"#57606a\"/>\n", top - 4, y - 4);
    let caption = format!(
        "{machine}. The mean over all sizes, on 1 and 2 threads. The line is a tie; the scale is logarithmic."
    );
    picture(TITLE, &body, y + 8, &caption)
}
