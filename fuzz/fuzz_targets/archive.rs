#![no_main]

use dlr_fuzz::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| examine(dlr::Artifact::from_archive(bytes)));
