//! The parts that both charts are drawn with.

pub const MARGIN: u32 = 20;
pub const HEADING: &str = r#" font-size="15" font-weight="600""#;
pub const LABEL: &str = r#" font-size="13""#;
pub const BOLD: &str = r#" font-weight="600""#;
pub const GREY: &str = r##" fill="#57606a""##;
/// The colour of this project's bars.
pub const OURS: &str = "#0969da";
const WIDTH: u32 = 820;

pub fn text(x: u32, y: u32, style: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x}\" y=\"{y}\"{style}>{content}</text>\n")
}

pub fn bar(x: u32, y: u32, length: u32, fill: &str) -> String {
    format!("<rect x=\"{x}\" y=\"{y}\" width=\"{length}\" height=\"12\" rx=\"2\" fill=\"{fill}\"/>\n")
}

/// A whole picture, with the caption below `bottom`.
pub fn picture(title: &str, body: &str, bottom: u32, caption: &str) -> String {
    let caption = text(MARGIN, bottom + 8, GREY, caption);
    let height = bottom + 8 + MARGIN;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" width=\"{WIDTH}\" role=\"img\" \
         font-family=\"Helvetica, Arial, sans-serif\" font-size=\"11\" fill=\"#1f2328\">\n\
         <title>{title}</title>\n\
         <rect width=\"{WIDTH}\" height=\"{height}\" rx=\"6\" fill=\"#fff\"/>\n{body}{caption}</svg>\n"
    )
}
