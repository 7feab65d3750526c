//! The checked-in bindings are what bindgen makes of the headers.
//! `DLR_UPDATE_BINDINGS=1 cargo test -p dlr-sys --features bindgen` rewrites them.

use std::{env, fs, path::Path};

#[test]
fn checked_in_bindings_are_current() {
    let checked_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/generated");
    let mut compared = 0;
    for entry in fs::read_dir(env!("OUT_DIR")).unwrap() {
        let entry = entry.unwrap();
        let fresh = fs::read_to_string(entry.path()).unwrap();
        let stored = checked_in.join(entry.file_name());
        if env::var_os("DLR_UPDATE_BINDINGS").is_some() {
            fs::write(&stored, &fresh).unwrap();
        }
        assert!(fs::read_to_string(&stored).unwrap() == fresh, "{} is out of date", stored.display());
        compared += 1;
    }
    assert_eq!(compared, fs::read_dir(checked_in).unwrap().count());
}
