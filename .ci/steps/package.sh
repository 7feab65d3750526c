# The crates as users get them: packaged or from git, in an app outside the checkout.

checkout=$PWD
model=$(dirname "$(find "$checkout/target/debug/build" -path '*/fixtures/c_target/compiled.so' -print -quit)")
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
export CARGO_TARGET_DIR=$checkout/target/downstream CARGO_PROFILE_DEV_DEBUG=false

# Cargo's own verification unpacks each crate into its registry cache, where an earlier copy of the
# same version would be used instead. The builds below verify them from a new folder.
crates=(dlr-sys dlr dlr-cases dlr-cli)
rm -rf "$CARGO_TARGET_DIR/package"
cargo package --allow-dirty --no-verify "${crates[@]/#/--package=}"
for crate in "${crates[@]}"; do
  mkdir "$outside/$crate"
  tar -xzmf "$CARGO_TARGET_DIR"/package/"$crate"-[0-9]*.crate -C "$outside/$crate" --strip-components=1
  test -s "$outside/$crate/LICENSE" -a -s "$outside/$crate/README.md"
done
packaged() {
  for crate; do echo "--config=patch.crates-io.$crate.path='$outside/$crate'"; done
}
mapfile -t library < <(packaged dlr-sys dlr)

run_app() {
  local app
  app=$(mktemp -d -p "$outside")
  mkdir "$app/src"
  cp .ci/downstream.rs "$app/src/main.rs"
  printf '[package]\nname = "app"\nedition = "2024"\n\n[dependencies]\ndlr = %s\n' "$1" > "$app/Cargo.toml"
  shift
  (cd "$app" && cargo run "$@" -- "$model")
}
run_app '{ version = "*", default-features = false }' "${library[@]}"
PATH=$OLDEST_TOOLCHAIN/bin:$PATH CARGO_TARGET_DIR=$checkout/target/cross run_app "{ git = 'file://$checkout' }"

cargo install --debug --path "$outside/dlr-cli" --root "$outside/installed" "${library[@]}" "$(packaged dlr-cases)"
"$outside/installed/bin/dlr" test "$model"
