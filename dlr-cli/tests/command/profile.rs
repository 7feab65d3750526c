use serde_json::Value;

use crate::support::{Scratch, assert_has, rows};

#[test]
fn lists_kernels_by_time_with_shares_that_add_up() {
    let table = rows(&Scratch::with(&["conv"]).dlr("profile conv --iterations 3").succeeds());
    let [_header, kernels @ .., vm, total] = &table[..] else { panic!("{table:?}") };
    let cell = |row: &String, column| row.split([' ', '%']).nth(column).unwrap().parse::<f64>().unwrap();
    assert!(kernels.len() >= 2 && kernels.is_sorted_by(|a, b| cell(a, 0) >= cell(b, 0)), "{table:?}");
    assert_has(&kernels.concat(), &["conv2d"]);
    assert_has(vm, &["VM"]);
    assert_has(total, &["100.0%", "3 runs"]);
    let shares: f64 = kernels.iter().chain([vm]).map(|row| cell(row, 1)).sum();
    assert!((shares - 100.0).abs() <= 0.05 * table.len() as f64, "{table:?}");
}

#[test]
fn the_trace_has_each_call_in_order_inside_the_run() {
    let scratch = Scratch::with(&["graph"]);
    scratch.dlr("profile graph --trace trace.json").succeeds();
    let trace: Value = serde_json::from_slice(&scratch.read("trace.json")).unwrap();
    let (run, calls) = trace["traceEvents"].as_array().unwrap().split_first().unwrap();

    let names = |items: &[Value]| items.iter().map(|item| item["name"].to_string()).collect::<Vec<_>>();
    let kernels = &scratch.dlr("inspect graph --kernels --json").json()["kernels"];
    assert_eq!(names(calls), names(kernels.as_array().unwrap()));

    let nanoseconds = |value: &Value| (value.as_f64().unwrap() * 1e3).round() as u64;
    let mut end = 0;
    for call in calls {
        assert!(call["ph"] == "X" && nanoseconds(&call["ts"]) >= end, "{trace}");
        end = nanoseconds(&call["ts"]) + nanoseconds(&call["dur"]);
    }
    assert!(end <= nanoseconds(&run["dur"]), "{trace}");
}
