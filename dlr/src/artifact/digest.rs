//! BLAKE2s-256, in the hexadecimal form that manifests use.

use std::io::{self, BufRead, BufReader, Read};

use blake2::{Blake2s256, Digest};

pub(super) fn of_chunks<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    finish(chunks.into_iter().fold(Blake2s256::new(), Blake2s256::chain_update))
}

pub(super) fn of_stream(source: impl Read) -> io::Result<String> {
    let (mut source, mut hasher) = (BufReader::with_capacity(64 << 10, source), Blake2s256::new());
    while let chunk @ [_, ..] = source.fill_buf()? {
        hasher.update(chunk);
        let len = chunk.len();
        source.consume(len);
    }
    Ok(finish(hasher))
}

fn finish(hasher: Blake2s256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
