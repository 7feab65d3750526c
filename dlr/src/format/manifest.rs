//! Neo's `manifest`: the BLAKE2s-256 digest of each file.

use super::json::{self, Node};
use crate::value::Result;

pub(crate) struct Listed {
    /// A base name, which files in different folders may share.
    pub name: String,
    /// In lower-case hexadecimal.
    pub digest: String,
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Vec<Listed>> {
    let document = json::parse(bytes)?;
    let root = Node::root(&document)?;
    let algorithm = root.key("algorithm");
    if algorithm.text()? != "blake2s" {
        return Err(algorithm.expected("\"blake2s\""));
    }
    root.key("files").list(|file| {
        let hash = file.key("hash");
        let digest = hash.text()?.to_ascii_lowercase();
        if digest.len() != 64 || !digest.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(hash.expected("64 hexadecimal digits"));
        }
        Ok(Listed { name: file.key("name").text()?.into(), digest })
    })
}
