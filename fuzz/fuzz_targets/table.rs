#![no_main]

use dlr_fuzz::*;

/// Stands between the metadata and a table.
const DIVIDER: &[u8] = b"\n---\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(end) = bytes.windows(DIVIDER.len()).position(|window| window == DIVIDER) else { return };
    if let Ok(artifact) = parts().executable_bytes(EXECUTABLE).metadata_bytes(&bytes[..end]).open() {
        std::hint::black_box(artifact.encode_table(&bytes[end + DIVIDER.len()..])).ok();
    }
});
