# System packages, and the oldest supported Rust with what it needs to build for ARM.

packages=(
  gcc g++ cmake pkgconf libclang-dev valgrind qemu-user
  gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
)
if [ "$(dpkg-query -Wf '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" != installed ]; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${packages[@]}"
fi

cargo fmt --version || rustup component add rustfmt
cargo clippy --version || rustup component add clippy

if [ ! -x "$OLDEST_TOOLCHAIN/bin/cargo" ]; then
  command -v micromamba > /dev/null || { echo "installing Rust $OLDEST_RUST needs micromamba" >&2; exit 1; }
  # Their only dependency is a C compiler, and the system has one.
  parts=(rust rust-src rust-std-x86_64-unknown-linux-gnu rust-std-aarch64-unknown-linux-gnu)
  mkdir -p target
  micromamba create -qy --no-deps -p "$OLDEST_TOOLCHAIN" -c conda-forge "${parts[@]/%/=$OLDEST_RUST}"
fi
