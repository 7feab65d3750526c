//! Reading the text files that people write: rules, results and tolerances.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

/// The UTF-8 text of a file or a pipe, without its byte order mark.
pub fn read(path: &Path, limit: ByteSize) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.as_u64() + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= limit.as_u64(), "{name} is larger than the limit of {limit}");
    let text = str::from_utf8(&bytes).with_context(|| format!("{name}: expected UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
