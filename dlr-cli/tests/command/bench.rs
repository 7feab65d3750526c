use serde_json::json;

use crate::support::{Scratch, assert_has, finish, floats};

#[test]
fn writes_one_line_with_the_documented_fields() {
    let scratch = Scratch::with(&["dense_softmax"]);
    let line = scratch.dlr("bench dense_softmax/ --json --iterations 5 --threads 3 --allocator naive").json();
    let mut fields: Vec<_> = line.as_object().unwrap().keys().collect();
    fields.sort();
    assert_eq!(
        fields,
        ["allocator", "host", "load_ms", "median_us", "model", "p99_us", "peak_rss_mb", "runtime", "threads"]
    );
    let settings = ["model", "runtime", "allocator", "threads"].map(|field| line[field].clone());
    assert_eq!(settings, [json!("dense_softmax"), json!("builtin"), json!("naive"), json!(3)]);
    assert_eq!(line["host"], scratch.read_text("/proc/sys/kernel/hostname").trim());
    for field in ["load_ms", "median_us", "p99_us", "peak_rss_mb"] {
        assert!(line[field].is_f64() && line[field].as_f64() > Some(0.0), "{line}");
    }
    assert!(line["p99_us"].as_f64() >= line["median_us"].as_f64());
    assert_has(&scratch.dlr("bench dense_softmax").succeeds(), &["Median", "pooled", "MiB"]);
}

#[test]
fn reports_what_the_environment_chose() {
    let scratch = Scratch::with(&["add"]);
    let mut command = scratch.command("bench . --json");
    command
        .current_dir(scratch.path("add"))
        .env("DLR_RELAYVM_ALLOCATOR", "naive")
        .env("TVM_NUM_THREADS", "3");
    let line = finish(&mut command).json();
    assert_eq!(
        [&line["model"], &line["allocator"], &line["threads"]],
        [&json!("add"), &json!("naive"), &json!(3)]
    );
}

#[test]
fn makes_up_inputs_of_every_dtype() {
    // `worker_failure` refuses a negative float, and `no_match` the integer 0.
    let scratch = Scratch::with(&["dtypes", "worker_failure", "no_match"]);
    scratch.dlr("bench dtypes --iterations 1").succeeds();
    scratch.dlr("bench worker_failure --iterations 1").succeeds();
    scratch.dlr("bench no_match --iterations 1").fails(&[]);
    scratch.dlr("bench no_match --iterations 1 -i length=no_match/cases/length_3/input_0.npy").succeeds();
}

#[test]
fn asks_for_an_input_that_it_cannot_make_up() {
    let scratch = Scratch::with(&["add"]);
    scratch.remove("add/compiled.meta");
    scratch.write("x.npy", floats("(2, 3)", &[0.0; 6]));
    scratch.dlr("bench add -i a=x.npy").fails(&["\"b\"", "-i"]);
    scratch.dlr("bench add -i a=x.npy -i b=x.npy").succeeds();
}
