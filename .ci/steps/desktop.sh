# The library compiles on Windows and macOS, where people write apps for Linux devices.

# conda-forge has the standard libraries of both for this Rust, and of macOS not for the oldest.
rust=1.94.0
toolchain=$PWD/target/rust-$rust
targets=(x86_64-pc-windows-msvc aarch64-apple-darwin)
if [ ! -x "$toolchain/bin/cargo" ]; then
  parts=(rust rust-std-x86_64-unknown-linux-gnu "${targets[@]/#/rust-std-}")
  mkdir -p target
  micromamba create -qy --no-deps -p "$toolchain" -c conda-forge "${parts[@]/%/=$rust}"
fi

export PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=target/desktop RUSTFLAGS='-D warnings'
cargo check --locked --package dlr --all-features "${targets[@]/#/--target=}"
