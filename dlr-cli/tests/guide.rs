//! Runs the commands of `docs/guide.md` as they are written. They need the models tool.

mod support;

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use dlr_testkit::repository;
use support::{Scratch, assert_has, finish};

#[test]
fn the_guide_works_from_start_to_end() {
    let guide = fs::read_to_string(repository().join("docs/guide.md")).unwrap();
    let blocks = guide.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);

    // Stands in for the repository's root, so that the guide's files land elsewhere.
    let root = Scratch::new();
    fs::create_dir(root.path("target")).unwrap();
    symlink(repository().join("target/models"), root.path("target/models")).unwrap();
    let installed = Path::new(env!("CARGO_BIN_EXE_dlr")).parent().unwrap().to_owned();
    let inherited = env::var_os("PATH").unwrap();
    let path = env::join_paths([installed].into_iter().chain(env::split_paths(&inherited))).unwrap();

    // The pinned environment and this build stand in for the installs, which CI tries on its own.
    let aliases = "alias pip=: cargo=: dlr-compile='python3 -m models python -m dlr_compile'\n";
    let script: String = [aliases].into_iter().chain(blocks).collect();

    let mut shell = Command::new("sh");
    shell.arg("-exc").arg(script).current_dir(root.path("."));
    let printed = finish(shell.env("PATH", path).env("PYTHONPATH", repository())).succeeds();

    let steps =
        ["[1, 3, 224, 224]", "matches its manifest", "1 case passed", "2 cases passed", "2 checks passed"];
    assert_has(&printed, &steps);
    assert_has(&root.read_text("target/guide/report.xml"), &["name=\"onnxruntime\""]);
    assert_has(&root.read_text("target/guide/trace.json"), &["dlr_conv_"]);
}
