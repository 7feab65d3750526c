#![no_main]

use dlr_fuzz::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut archive = tar::Builder::new(Vec::new());
    let files =
        [("compiled.so", LIBRARY), ("code.ro", EXECUTABLE), ("sub/code.ro", b""), ("manifest", bytes)];
    for (name, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, name, contents).unwrap();
    }
    examine(dlr::Artifact::from_archive(&archive.into_inner().unwrap()[..]));
});
