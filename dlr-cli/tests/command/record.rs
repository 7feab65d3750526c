use crate::support::{Scratch, floats};

const RECORD: &str = "run dynamic_add -i a=x.npy -i b=x.npy --record";

fn model_without_cases() -> Scratch {
    let scratch = Scratch::with(&["dynamic_add"]);
    scratch.remove("dynamic_add/cases");
    scratch.write("x.npy", floats("(2,)", &[1.0, 2.0]));
    scratch
}

#[test]
fn a_recorded_case_passes() {
    let scratch = model_without_cases();
    scratch.dlr_with(RECORD, &["first try"]).succeeds();
    assert_eq!(scratch.names_in("dynamic_add/cases"), ["first try"]);
    assert_eq!(
        scratch.names_in("dynamic_add/cases/first try"),
        ["input_0.npy", "input_1.npy", "output_0.npy"]
    );
    assert_eq!(scratch.read_npy::<f32>("dynamic_add/cases/first try/output_0.npy").1, [2.0, 4.0]);
    scratch.dlr("test dynamic_add --rtol 0 --atol 0").succeeds();
}

#[test]
fn only_force_replaces_a_case_and_it_keeps_the_tolerances() {
    let scratch = model_without_cases();
    let recorded = || scratch.read_npy::<f32>("dynamic_add/cases/c/output_0.npy").1;
    scratch.dlr_with(RECORD, &["c"]).succeeds();
    scratch.write("dynamic_add/cases/c/tolerances.json", r#"{"atol": 1}"#);
    scratch.write("dynamic_add/cases/c/output_1.npy", "stale");
    scratch.write("x.npy", floats("(1,)", &[5.0]));

    scratch.dlr_with(RECORD, &["c"]).fails(&["cases/c", "--force"]);
    assert_eq!(recorded(), [2.0, 4.0]);

    scratch.dlr_with(RECORD, &["c", "--force"]).succeeds();
    assert_eq!(recorded(), [10.0]);
    assert_eq!(scratch.read_text("dynamic_add/cases/c/tolerances.json"), r#"{"atol": 1}"#);
    assert!(!scratch.path("dynamic_add/cases/c/output_1.npy").exists());
    assert_eq!(scratch.names_in("dynamic_add/cases"), ["c"]);
}

#[test]
fn a_failure_leaves_the_old_case_and_nothing_else() {
    let scratch = model_without_cases();
    scratch.dlr_with(RECORD, &["c"]).succeeds();
    scratch.write("three.npy", floats("(3,)", &[0.0; 3]));
    scratch.dlr("run dynamic_add -i a=x.npy -i b=three.npy --record c --force").fails(&[]);
    scratch.dlr("run dynamic_add -i a=x.npy -i b=three.npy --record d").fails(&[]);
    // This one fails only when the new files have been written.
    scratch.write("dynamic_add/cases/c/notes/photo.txt", "mine");
    scratch.dlr("run dynamic_add -i a=three.npy -i b=three.npy --record c --force").fails(&["notes"]);

    assert_eq!(scratch.names_in("dynamic_add/cases"), ["c"]);
    assert_eq!(scratch.read_npy::<f32>("dynamic_add/cases/c/output_0.npy").1, [2.0, 4.0]);
}

#[test]
fn a_case_name_is_never_a_path() {
    let scratch = model_without_cases();
    for name in ["", "..", "../out", "a/b", ".hidden", "two\nlines"] {
        scratch.dlr_with(RECORD, &[name]).fails_as_bad_usage();
    }
}

#[test]
fn a_single_file_cannot_hold_cases() {
    let scratch = Scratch::with(&["single_vm"]);
    let input = "single_vm/cases/batch_1/input_0.npy";
    scratch
        .dlr(&format!("run single_vm/compiled.so -i x={input} --record c"))
        .fails(&["compiled.so", "folder"]);
}
