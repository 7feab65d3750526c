# The crates as users get them: packaged or from git, in an app outside the checkout.

checkout=$PWD
model=$(dirname "$(find "$checkout/target/debug/build" -path '*/fixtures/c_target/compiled.so' -print -quit)")
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
export CARGO_TARGET_DIR=$checkout/target/downstream CARGO_PROFILE_DEV_DEBUG=false

cargo package --allow-dirty --package dlr-sys --package dlr --package dlr-cli
for crate in dlr-sys dlr dlr-cli; do
  mkdir "$outside/$crate"
  tar -xzf "$CARGO_TARGET_DIR"/package/$crate-[0-9]*.crate -C "$outside/$crate" --strip-components=1
  test -s "$outside/$crate/LICENSE" -a -s "$outside/$crate/README.md"
done
from_packages=(--config "patch.crates-io.dlr.path='$outside/dlr'" --config "patch.crates-io.dlr-sys.path='$outside/dlr-sys'")

run_app() {
  local app
  app=$(mktemp -d -p "$outside")
  mkdir "$app/src"
  cp .ci/downstream.rs "$app/src/main.rs"
  printf '[package]\nname = "app"\nedition = "2024"\n\n[dependencies]\ndlr = %s\n' "$1" > "$app/Cargo.toml"
  shift
  (cd "$app" && cargo run "$@" -- "$model")
}
run_app '{ version = "*", default-features = false }' "${from_packages[@]}"
PATH=$OLDEST_TOOLCHAIN/bin:$PATH CARGO_TARGET_DIR=$checkout/target/cross run_app "{ git = 'file://$checkout' }"

cargo install --debug --path "$outside/dlr-cli" --root "$outside/installed" "${from_packages[@]}"
"$outside/installed/bin/dlr" test "$model"
