#![no_main]

use dlr_fuzz::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| examine(parts().graph_bytes(GRAPH).params_bytes(bytes).open()));
