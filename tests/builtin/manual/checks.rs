//! The snippets at work, on small stand-ins for the models that the manual speaks of.

use std::collections::BTreeSet;
use std::fs;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use dlr::{CancelToken, DType, ErrorKind, Model};
use dlr_testkit::{expect_error, fixture, repository};
use serde_json::{Value, json};

use super::{bundled, camera, deadlines, errors, one_call, reload, stream, threads};
use crate::calls::grid;
use crate::custom;
use crate::integrity::list_library;
use crate::shell::Workshop;

/// A model of one C kernel, with `float32` outputs.
fn stand_in(kernel: &str, inputs: Value, outputs: &[(&str, &[usize])]) -> Model {
    let folder = custom::model(&format!("KERNEL {{ {kernel} return 0; }}"), 1);
    let names: Vec<_> = inputs.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    let types: Vec<_> = outputs.iter().map(|&(_, shape)| (DType::F32, shape)).collect();
    let outputs: Vec<_> = outputs.iter().map(|(name, _)| json!({"name": name})).collect();
    let metadata = json!({"Model": {"Inputs": inputs, "Outputs": outputs}});
    fs::write(folder.path().join("compiled.meta"), metadata.to_string()).unwrap();
    custom::load_on_two_threads(&folder, &custom::one_call(&names, &types))
}

#[test]
fn the_pages_show_exactly_these_files() {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let pages =
        ["embedding", "generating", "runtimes"].map(|it| read(format!("docs/{it}.md").into())).concat();
    let blocks = pages.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned());
    let paths = fs::read_dir(repository().join("tests/builtin/manual")).unwrap().map(|it| it.unwrap().path());
    let files = paths.filter(|path| !path.ends_with("mod.rs") && !path.ends_with("checks.rs")).map(read);
    let shown: BTreeSet<_> = blocks.collect();
    let compiled: BTreeSet<_> = files.collect();
    let unmatched: Vec<_> = shown.symmetric_difference(&compiled).map(String::as_str).collect();
    assert!(unmatched.is_empty(), "only in a page, or only in a file:\n\n{}", unmatched.join("\n----\n"));
}

#[test]
fn the_camera_loop_reports_the_boxes_of_each_whole_frame() {
    // Its two scores are a frame's first and last byte, and its region is that of a square letterbox.
    let model = stand_in(
        "uint8_t *frame = TENSOR(0)->data;
         FLOATS(1)[0] = frame[0] / 255.0f;
         FLOATS(1)[1] = frame[1620 * 1920 - 1] / 255.0f;
         float boxes[] = {0.25, 0, 0.5, 0.125, 0.5, 0.5, 0.75, 1}, region[] = {0, -420, 1920, 1920, 3, 3};
         for (int i = 0; i < 8; i++) FLOATS(2)[i] = boxes[i];
         for (int i = 0; i < 6; i++) FLOATS(3)[i] = region[i];",
        json!([{"name": "image_tensor", "dtype": "uint8", "shape": [1, null, null]}]),
        &[("detection_scores:0", &[1, 2]), ("detection_boxes:0", &[1, 2, 4]), ("image_tensor_region", &[6])],
    );
    let frame = |first, last| [&[first][..], &vec![0; 1620 * 1920 - 2], &[last]].concat();
    let frames = [frame(200, 255), frame(0, 0), frame(100, 200), vec![255; 2]].concat();
    let mut log = Vec::new();
    camera::watch(model, &frames[..], &mut log).unwrap();
    let (first, second) = ("(0, 60) to (240, 540); ", "(960, 540) to (1920, 1020); ");
    assert_eq!(String::from_utf8(log).unwrap(), format!("{first}{second}\n\n{second}\n"));
}

#[test]
fn one_call_encodes_a_text_of_any_length() {
    let mut model = stand_in(
        "int64_t *ids = TENSOR(0)->data, *mask = TENSOR(1)->data;
         FLOATS(2)[0] = 0;
         for (int i = 0; i < TENSOR(0)->shape[1]; i++) FLOATS(2)[0] += ids[i] * mask[i];",
        json!([{"name": "input_ids", "shape": [1, null]}, {"name": "attention_mask", "shape": [1, null]}]),
        &[("embedding", &[1, 1])],
    );
    assert_eq!(one_call::encode(&mut model, &[5, 7, 9], &[1, 1, 0]).unwrap(), [12.0]);
    assert_eq!(one_call::encode(&mut model, &[4], &[1]).unwrap(), [4.0]);
    assert_eq!(errors::http_status(&one_call::encode(&mut model, &[4], &[]).unwrap_err()), 400);
}

#[test]
fn a_bad_token_is_the_clients_fault() {
    let mut model = stand_in(
        r#"__TVMAPISetLastError("InvalidInput: the token is past the vocabulary"); return -1;"#,
        json!([{"name": "input_ids", "shape": [1, null]}, {"name": "attention_mask", "shape": [1, null]}]),
        &[("embedding", &[1, 1])],
    );
    let error = expect_error(one_call::encode(&mut model, &[40000], &[1]), ErrorKind::InvalidInput, &[]);
    assert_eq!(errors::http_status(&error), 400);
}

#[test]
fn threads_keep_the_frames_in_order() {
    let model = Model::load(fixture("device_copy")).unwrap();
    for count in [0, 1, 7_u8] {
        let frames: Vec<_> = (0..count).map(|value| grid(value.into())).collect();
        let doubled: Vec<_> = (0..count).map(|value| [grid((2 * value).into())]).collect();
        assert_eq!(threads::run_all(&model, &frames, 3).unwrap(), doubled);
    }
}

#[test]
fn a_slow_frame_is_skipped_and_a_stop_is_an_error() {
    let mut model = Model::load(fixture("while_loop")).unwrap();
    let stop = CancelToken::new();
    model.set_input("x", &[16], &[0.0_f32; 16]).unwrap();
    model.set_input("steps", &[], &[i32::MAX]).unwrap();
    assert!(deadlines::run_or_skip(&mut model, Duration::from_millis(5), &stop).unwrap().is_none());
    model.set_input("steps", &[], &[3]).unwrap();
    let outputs = deadlines::run_or_skip(&mut model, Duration::MAX, &stop).unwrap().unwrap();
    assert_eq!(outputs.slice::<f32>(0).unwrap(), [3.0; 16]);
    stop.cancel();
    let error =
        expect_error(deadlines::run_or_skip(&mut model, Duration::MAX, &stop), ErrorKind::Cancelled, &[]);
    assert_eq!(errors::http_status(&error), 503);
}

#[test]
fn only_a_whole_update_with_the_same_inputs_is_adopted() {
    let mut model = Model::load(fixture("dense_softmax")).unwrap();
    let inputs = model.input_info().to_vec();
    let (sender, receiver) = mpsc::channel();
    let mut offer = |name, damage| {
        let update = Workshop::with(name);
        list_library(&update.path("model"));
        let update = update.after(damage);
        let load = || reload::offer(&update.path("model"), &inputs, &sender);
        let offered = thread::scope(|scope| scope.spawn(load).join().unwrap());
        model.input_mut::<f32>("x", &[1, 16]).unwrap();
        reload::adopt(&mut model, &receiver);
        let is_replaced = model.input("x").is_err();
        assert_eq!(is_replaced, offered.is_ok());
        offered.map_err(|error| error.to_string())
    };
    assert!(offer("add", "").unwrap_err().contains("other inputs"));
    assert!(offer("late_bound", "echo >>compiled.so").unwrap_err().contains("differs"));
    offer("late_bound", "").unwrap();
}

#[test]
fn each_recording_starts_with_fresh_state() {
    let mut model = stand_in(
        "for (int i = 0; i < 256; i++) FLOATS(3)[i] = FLOATS(1)[i] + FLOATS(0)[0];
         FLOATS(2)[0] = FLOATS(3)[255];",
        json!([{"name": "input"}, {"name": "state"}]),
        &[("output", &[1, 1]), ("stateN", &[2, 1, 128])],
    );
    stream::prepare(&mut model).unwrap();
    for _ in 0..2 {
        assert_eq!(stream::listen(&mut model, &[0.25; 1600]).unwrap(), [0.25, 0.5, 0.75]);
    }
}

#[test]
fn a_model_without_a_bundled_runtime_says_so() {
    expect_error(
        bundled::load_on_gpu(fixture("add").to_str().unwrap()),
        if cfg!(target_os = "linux") { ErrorKind::Library } else { ErrorKind::Unsupported },
        &[if cfg!(target_os = "linux") { "no libdlr.so" } else { "only on Linux" }],
    );
}
