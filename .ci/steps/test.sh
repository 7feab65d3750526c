# The README's test command, and then the tests that need qemu or libclang.

cargo test
cargo test --test cpu_check -- --ignored
cargo test --package dlr-sys --features bindgen --test generated
