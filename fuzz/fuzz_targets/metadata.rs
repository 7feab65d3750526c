#![no_main]

use dlr_fuzz::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    examine(parts().executable_bytes(EXECUTABLE).metadata_bytes(bytes).open());
    examine(parts().graph_bytes(GRAPH).metadata_bytes(bytes).open());
});
