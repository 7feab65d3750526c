#![no_main]

use dlr_fuzz::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    examine(parts().library_bytes(bytes).open());
    examine(parts().library_bytes(bytes).executable_bytes(EXECUTABLE).open());
});
