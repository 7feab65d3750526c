# The README's test command, and the comparison of the checked-in bindings with fresh ones.

cargo test
cargo test --package dlr-sys --features bindgen --test generated
