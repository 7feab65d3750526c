//! The metadata's `TableColumns`. The compiler's tests compare whole models with scikit-learn.

use dlr::ErrorKind::*;
use dlr::{Artifact, Element, Model, Tensor};
use dlr_testkit::assembler::Executable;
use dlr_testkit::{expect_error, fixture};
use serde_json::{Value, json};

const RET: i64 = 1;

/// A model whose inputs have these dtypes and shapes.
fn with_inputs(inputs: &[(&str, Value)], columns: Value) -> Artifact {
    let executable = Executable::with_main(&["a", "b", "c"][..inputs.len()], vec![vec![RET, 0]]).to_bytes();
    let declared: Vec<_> =
        inputs.iter().map(|(dtype, shape)| json!({ "dtype": dtype, "shape": shape })).collect();
    let metadata = json!({ "Model": { "Inputs": declared }, "TableColumns": columns }).to_string();
    let parts = Artifact::builder().library(fixture("add").join("compiled.so"));
    parts.executable_bytes(&executable).metadata_bytes(&metadata).open().unwrap()
}

/// A model of one input, which is made from the first of `count` columns on.
fn with_input(dtype: &str, count: usize, mut input: Value) -> Artifact {
    input["Column"] = 0.into();
    with_inputs(&[(dtype, json!([null, null]))], json!({ "Count": count, "Inputs": [input] }))
}

fn numbers(dtype: &str) -> Artifact {
    with_input(dtype, 1, json!({ "Type": "Numbers", "Count": 1 }))
}

fn elements<T: Element>(artifact: &Artifact, table: Value) -> Vec<T> {
    artifact.encode_table(table.to_string()).unwrap()[0].to_vec().unwrap()
}

/// A model that reads the first and the last of three named columns.
fn named() -> Artifact {
    let age = json!({ "Type": "Numbers", "Column": 0, "Count": 1 });
    let plan = json!({ "Type": "Categories", "Column": 2, "Categories": [{ "Names": ["basic", "pro"] }] });
    let columns = json!({ "Count": 3, "Names": ["age", "id", "_1st_plan"], "Inputs": [age, plan] });
    with_inputs(&[("float64", json!([null, 1])), ("int64", json!([null]))], columns)
}

#[test]
fn cells_are_found_by_position_or_by_name() {
    let expected = [Tensor::new(&[2, 1], &[0.1, 41.0]).unwrap(), Tensor::new(&[2], &[1_i64, 0]).unwrap()];
    for table in [
        json!([[0.1, { "any": "cell" }, "pro"], [41, null, "basic"]]),
        json!([{ "1st plan": "pro", "age": 0.1, "target": 1 }, { "age": 41, "_1st_plan": "basic" }]),
        json!({ "columns": ["1st-plan", 7, "age"], "index": [0, 1], "data": [["pro", 1, 0.1], ["basic", 0, 41]] }),
    ] {
        assert_eq!(named().encode_table(table.to_string()).unwrap(), expected);
    }
    let frame = json!({ "columns": ["any"], "data": [[1], [2]] });
    assert_eq!(elements::<i32>(&numbers("int32"), frame), [1, 2]);
}

#[test]
fn a_table_of_another_form_is_refused() {
    for (table, kind, words) in [
        (json!([[1, "pro"]]), ShapeMismatch, "expected 3 columns"),
        (json!([["pro", 1, 41]]), InvalidInput, r#"row 0, column 0 ("age"), found the string "pro""#),
        (json!([{ "age": 1, "1st plan": "" }, { "Age": 1 }]), ShapeMismatch, r#"row 1, column 0 ("age")"#),
        (json!([{ "1st plan": "", "1st-plan": "" }]), InvalidInput, "one name for column 2"),
        (json!([{ "age": 1 }, [1, 2, 3]]), InvalidInput, "an object as row 1"),
        (json!({ "columns": ["age"], "data": [[1, 2]] }), ShapeMismatch, "expected 2 names"),
        (json!({ "columns": ["age"], "data": [[1]] }), ShapeMismatch, "_1st_plan"),
        (json!([1, 2, "pro"]), InvalidInput, "a list of cells as row 0"),
        (json!([]), InvalidInput, "one row or more"),
    ] {
        expect_error(named().encode_table(table.to_string()), kind, &["the table", words]);
    }
    expect_error(numbers("int32").encode_table(r#"[{"a": 1}]"#), InvalidInput, &["have no names"]);
}

#[test]
fn numbers_are_exact_in_their_inputs_type_or_refused() {
    let integers = json!([9007199254740993_i64, "-9007199254740993", 3.0, " 4 ", true]);
    assert_eq!(elements::<i64>(&numbers("int64"), integers), [9007199254740993, -9007199254740993, 3, 4, 1]);
    assert_eq!(
        elements::<f64>(&numbers("float64"), json!([1e300, "0.1", "-inf"])),
        [1e300, 0.1, -f64::INFINITY]
    );
    assert_eq!(
        elements::<bool>(&numbers("bool"), json!([true, 0, 1.0, "False"])),
        [true, false, true, false]
    );
    assert!(
        elements::<f32>(&numbers("float32"), json!([null, "", "N/A", "nan"])).iter().all(|it| it.is_nan())
    );
    for (dtype, cell) in [
        ("int64", json!(2.5)),
        ("int64", json!(null)),
        ("int64", json!(1e17)),
        ("uint8", json!(256)),
        ("bool", json!(2)),
        ("float32", json!(1e39)),
        ("float64", json!("12,5")),
        ("float64", json!([1])),
    ] {
        expect_error(
            numbers(dtype).encode_table(json!([[1], [cell]]).to_string()),
            InvalidInput,
            &["row 1, column 0"],
        );
    }
}

#[test]
fn only_the_required_numbers_may_not_be_missing() {
    let model =
        with_input("float32", 4, json!({ "Type": "Numbers", "Count": 4, "Required": [[0, 1], [2, 3]] }));
    assert!(elements::<f32>(&model, json!([[1, null, 2, null]]))[3].is_nan());
    expect_error(model.encode_table("[[null, 1, 2, 3]]"), InvalidInput, &["a finite number", "column 0"]);
    expect_error(model.encode_table(r#"[[0, 1, "inf", 3]]"#), InvalidInput, &["a finite number", "column 2"]);
}

#[test]
fn a_category_is_its_position() {
    let open = json!({ "Names": ["Köln", "7", "nan"], "Missing": 2 });
    let closed = json!({ "Names": ["True", "x"], "RefusesUnknown": true });
    let model = with_input("int64", 2, json!({ "Type": "Categories", "Categories": [open, closed] }));
    let table = json!([["Köln", "x"], [7.0, true], [null, "x"], ["köln", "x"]]);
    assert_eq!(elements::<i64>(&model, table), [0, 1, 1, 0, 2, 1, -1, 1]);
    for unknown in [r#"[["7", "y"]]"#, r#"[["7", null]]"#] {
        expect_error(model.encode_table(unknown), InvalidInput, &["was trained on", "row 0, column 1"]);
    }
}

fn words() -> Value {
    json!({
        "Type": "Words", "Column": 0, "Vocabulary": "cat hat é", "Alphabet": "azéé", "Shortest": 2,
        "StopWords": "in the", "Lowercase": true,
    })
}

#[test]
fn text_becomes_tokens_that_are_padded() {
    let tokens =
        with_input("int64", 1, words()).encode_table(r#"["A CAT in the red hat", null, "é hat9cat"]"#);
    assert_eq!(tokens.unwrap(), [Tensor::new(&[3, 3], &[0_i64, -1, 1, -1, -1, -1, 1, 0, -1]).unwrap()]);
    assert_eq!(elements::<i64>(&with_input("int64", 1, words()), json!([""])), [-1]);
    let fixed = with_inputs(&[("int64", json!([1, 3]))], json!({ "Count": 1, "Inputs": [words()] }));
    assert_eq!(elements::<i64>(&fixed, json!(["hat"])), [1, -1, -1]);
    expect_error(fixed.encode_table("[7]"), InvalidInput, &["a string in row 0"]);

    let characters = with_input("int64", 1, json!({ "Type": "Characters", "Vocabulary": "a \n" }));
    assert_eq!(elements::<i64>(&characters, json!(["a\na\n\u{1c}\tA"])), [0, 2, 0, 1, -1]);
}

#[test]
fn one_long_text_cannot_pad_many_rows_past_the_limit() {
    let mut texts = vec![String::new(); 20_000];
    texts[0] = "cat ".repeat(20_000);
    let encoded = with_input("int64", 1, words()).encode_table(json!(texts).to_string());
    expect_error(encoded, LimitExceeded, &["268435456"]);
}

#[test]
fn columns_that_do_not_fit_the_model_fail_the_load() {
    for (dtype, input, words) in [
        ("float32", json!({ "Type": "Dates" }), "TableColumns.Inputs.0.Type"),
        ("float32", json!({ "Type": "Numbers", "Count": 3 }), "TableColumns.Inputs.0.Column"),
        ("float32", json!({ "Type": "Numbers", "Count": 2, "Required": [[1, 2], [0, 1]] }), "Required.1"),
        ("float32", json!({ "Type": "Numbers", "Count": 2, "required": [] }), "\"required\""),
        ("float16", json!({ "Type": "Numbers", "Count": 2 }), "float16"),
        ("float32", words(), "cannot feed input"),
        ("int64", json!({ "Type": "Categories", "Categories": [{ "Names": [], "Missing": 0 }] }), "Missing"),
        ("int64", json!({ "Type": "Words", "Vocabulary": "", "Alphabet": "za", "Shortest": 1 }), "Alphabet"),
    ] {
        expect_error(Model::builder().load(&with_input(dtype, 2, input)), Unsupported, &[words]);
    }
}
