//! The command on the real detector and the vendors' libraries, which the models tool builds.

mod support;

use std::ffi::OsString;

use dlr_testkit::built;
use serde_json::json;
use support::{Scratch, assert_has};

/// `NAME=PATH`, as `--runtime` takes it.
fn runtime(name: &str, library: &str) -> [OsString; 1] {
    let mut choice = OsString::from(format!("--runtime={name}="));
    choice.push(built(name).join(library));
    [choice]
}

#[test]
fn the_detector_agrees_with_onnxruntime_and_finds_the_cat() {
    const CAT: f32 = 17.0;
    let scratch = Scratch::new();
    let model = built("ssd_mobilenet");
    assert_has(&scratch.dlr_with("test --verify", &[&model]).succeeds(), &["4 cases passed"]);

    scratch.copy(model.join("cases/chelsea/input_0.npy"), "cat.npy");
    let summary = scratch.dlr_with("run -i image_tensor=cat.npy -o out", &[&model]).succeeds();
    assert_has(&summary, &["detection_boxes:0", "[1, 100, 4]"]);
    assert_eq!(scratch.read_npy::<f32>("out/0.npy").1[0], CAT);
    assert_eq!(scratch.read_npy::<f32>("out/1.npy").1, [1.0]);
}

#[test]
fn libtvm_passes_the_same_cases_and_reports_only_what_it_knows() {
    let scratch = Scratch::with(&["dense_softmax"]);
    let libtvm = runtime("libtvm", "libtvm_runtime.so");
    assert_has(&scratch.dlr_with("test dense_softmax", &libtvm).succeeds(), &["4 cases passed"]);

    let line = scratch.dlr_with("bench dense_softmax --json --allocator naive", &libtvm).json();
    let settings = [&line["runtime"], &line["allocator"], &line["threads"]];
    assert_eq!(settings, [&json!("libtvm"), &json!("naive"), &json!(null)]);
    scratch.dlr_with("bench dense_softmax --threads 1", &libtvm).fails(&["thread"]);
    scratch.dlr_with("profile dense_softmax", &libtvm).fails(&["built-in"]);
}

#[test]
fn libdlr_is_taken_from_a_path_or_from_the_models_folder() {
    let scratch = Scratch::with(&["dense_softmax"]);
    scratch.copy("dense_softmax/layouts/g1.ro", "dense_softmax/code.ro");
    scratch.remove("dense_softmax/manifest");
    let report = scratch.dlr_with("test dense_softmax", &runtime("libdlr", "libdlr.so")).succeeds();
    assert_has(&report, &["4 cases passed"]);

    scratch.copy(built("libdlr").join("libdlr.so"), "dense_softmax/libdlr.so");
    assert_eq!(scratch.dlr("bench dense_softmax --json --runtime libdlr").json()["runtime"], "libdlr");
    scratch.dlr("bench dense_softmax --runtime libdlr --allocator naive").fails(&["naive"]);
}

#[test]
fn a_forest_needs_no_vendors_library() {
    let scratch = Scratch::new();
    scratch.copy(built("treelite"), "forest");
    assert_has(&scratch.dlr("test forest --isolated").succeeds(), &["1 case passed"]);
    assert_has(&scratch.dlr("run forest -i data=forest/cases/rows_8/input_0.npy").succeeds(), &["[8, 1]"]);
    assert_has(&scratch.dlr("profile forest").succeeds(), &["predict"]);
}

#[test]
fn a_prompt_and_its_tokens_are_timed_apart() {
    let scratch = Scratch::with(&["add"]);
    scratch.copy(built("tiny_decoder"), "decoder");
    let options = "decoder --prompt 70 --tokens 3 -i encoded=decoder/cases/prompt/input_1.npy";
    let line = scratch.dlr(&format!("bench {options} --json --map-weights")).json();
    assert!(line["prompt_ms"].as_f64().unwrap() > 0.0);
    assert_eq!(line["input_shapes"], json!({"(prompt)": [70], "(tokens)": [3]}));

    let tables = scratch.dlr(&format!("profile {options}")).succeeds();
    let (prompt, token) = tables.split_once("Each token after it:").unwrap();
    assert_has(prompt, &["A prompt of 70 tokens:", "dlr_attention"]);
    assert_has(token, &["dlr_attention_chunks"]);

    scratch.dlr("bench decoder --prompt 4").fails(&["encoded", "-i NAME=FILE.npy"]);
    scratch.dlr("bench add --prompt 4").fails(&["--prompt needs a model with caches"]);
}
