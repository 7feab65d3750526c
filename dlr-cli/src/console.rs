//! All that the command prints. Names come from models and files, so none may steer the terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use tabwriter::TabWriter;

/// Writes a line, or several, to standard output.
pub fn print(text: impl Display) -> Result<()> {
    print_verbatim((printable_lines(text) + "\n").as_bytes())
}

/// Only for text that is the command's own.
pub fn print_verbatim(bytes: &[u8]) -> Result<()> {
    match io::stdout().write_all(bytes) {
        // `dlr test | head` must still write its report and exit with the verdict.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints rows with their columns aligned.
pub fn print_table<Row: IntoIterator<Item: Display>>(rows: impl IntoIterator<Item = Row>) -> Result<()> {
    let mut table = TabWriter::new(Vec::new()).minwidth(0);
    for row in rows {
        writeln!(table, "{}", row.into_iter().map(printable).collect::<Vec<_>>().join("\t"))?;
    }
    table.flush()?;
    String::from_utf8(table.into_inner()?)?.lines().try_for_each(|line| print(line.trim_end()))
}

/// Writes `level: message` to standard error.
pub fn report(level: &str, message: impl Display) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "{level}: {}", printable_lines(message));
}

/// An error with its causes.
pub fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        causes.push(cause.to_string());
        // The library's messages already include their sources.
        if cause.is::<dlr::Error>() {
            break;
        }
    }
    causes.join(": ")
}

/// The text on one line, with whatever a terminal would obey or XML would refuse spelled out.
/// The spelling is that of JSON, so a line of JSON keeps its meaning.
pub fn printable(text: impl Display) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        let breaks_or_reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || breaks_or_reorders || matches!(character, '\u{fffe}' | '\u{ffff}') {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// As [`printable`], but keeps the line breaks.
pub fn printable_lines(text: impl Display) -> String {
    text.to_string().lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// `1 case` or `2 cases`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
