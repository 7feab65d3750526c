//! Inputs that the model makes up for itself.

use dlr::ErrorKind::*;
use dlr::{DType, Model};
use dlr_testkit::expect_error;
use serde_json::{Value, json};

use crate::rules::{load, load_with};

fn shapes(model: &mut Model, sizes: &[(&str, usize)]) -> [Vec<usize>; 3] {
    model.make_up_inputs(sizes).unwrap();
    model.run().unwrap();
    [0, 1, 2].map(|index| model.input(index).unwrap().shape().to_vec())
}

fn image(rules: Value, sizes: &[(&str, usize)]) -> Vec<usize> {
    shapes(&mut load(rules), sizes)[0].clone()
}

#[test]
fn a_size_is_given_or_taken_from_another_input_or_1() {
    let mut model = load(json!([]));
    model.set_input("ids", &[2, 1], &[5_i64, 6]).unwrap();
    let found = shapes(&mut model, &[("width", 4), ("it's:0.0", 0), ("batch", 2)]);
    assert_eq!(found, [&[2, 1, 4][..], &[2, 1], &[0, 3]]);
    assert_eq!(model.input("ids").unwrap().as_slice::<i64>().unwrap(), [5, 6]);
    assert_eq!(shapes(&mut load(json!([])), &[("ids.0", 3)]), [&[3, 1, 1][..], &[3, 1], &[1, 3]]);
}

#[test]
fn open_sizes_are_the_smallest_that_the_rules_allow() {
    assert_eq!(image(json!(["height >= 33", "height % 32 == 0", "width > 4"]), &[]), [1, 64, 5]);
    assert_eq!(image(json!(["width <= height", "width >= 2000"]), &[]), [1, 2000, 2000]);
    assert_eq!(image(json!(["height == 2 * width + 1"]), &[("width", 8)]), [1, 17, 8]);
    assert_eq!(image(json!(["height * width == 196", "batch + height == width + 1"]), &[]), [1, 14, 14]);
    assert_eq!(image(json!(["width == 480000", "3 <= values(ids) < height"]), &[]), [1, 4, 480_000]);
    assert_eq!(image(json!(["width < 1"]), &[]), [1, 1, 0]);
    assert_eq!(shapes(&mut load(json!(["'it''s:0.0' == tokens + 2"])), &[])[2], [3, 3]);
}

#[test]
fn integers_are_as_near_zero_as_the_rules_allow() {
    for (rules, expected) in [
        (json!([]), 0),
        (json!(["values(ids) >= 300", "values(ids) != 300"]), 301),
        (json!(["values(ids) < -2"]), -3),
        (json!(["0 != values(ids) < 1"]), -1),
    ] {
        let mut model = load_with(DType::I16, rules);
        shapes(&mut model, &[("tokens", 2)]);
        assert_eq!(model.input("ids").unwrap().as_slice::<i16>().unwrap(), [expected; 2]);
    }
}

#[test]
fn what_cannot_be_met_is_explained_and_sets_nothing() {
    for (rules, sizes, kind, words) in [
        (json!([]), &[("depth", 1)][..], NotFound, r#""tokens", "width", "it's:0.0""#),
        (json!([]), &[("it's:0.1", 4)], ShapeMismatch, "is already 3"),
        (json!([]), &[("batch", 2), ("ids.0", 3)], ShapeMismatch, "one size"),
        (json!(["width >= 5"]), &[("width", 4)], ShapeMismatch, "expected width >= 5, found width = 4"),
        (json!(["width > 5", "width < 5"]), &[], ShapeMismatch, r#"no sizes for "width""#),
        (json!(["width > height", "width < height"]), &[], ShapeMismatch, "width < height"),
        (json!(["values(image) > 255"]), &[], InvalidInput, "no value"),
    ] {
        let mut model = load(rules);
        expect_error(model.make_up_inputs(sizes), kind, &[words]);
        expect_error(model.input("ids"), InputNotSet, &[]);
    }
}
