//! The sort callbacks against the standard library's stable sort, on seeded random tensors.

use std::cmp::Ordering;

use dlr::{DType, Element, ErrorKind, bf16, f16};
use dlr_testkit::expect_error;
use ndarray::{ArrayD, Axis};

use crate::custom;

/// Calls `topk` on input 0 with the k, axis and direction in input 1.
const TOPK: &str = r#"KERNEL {
    int64_t *options = TENSOR(1)->data;
    TVMFunctionHandle topk;
    TVMValue args[] = {values[0], values[2], values[3], {options[0]}, {options[1]}, {.v_str = "both"}, {options[2]}};
    int types[] = {7, 7, 7, 0, 0, 11, 0};
    return __TVMBackendGetFuncFromEnv(0, "tvm.contrib.sort.topk", &topk)
        || __TVMFuncCall(topk, args, types, 7, result, result_code);
}"#;

#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
fn compare<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    a.partial_cmp(b).unwrap_or_else(|| (a != a).cmp(&(b != b)))
}

fn check<T: Element + PartialOrd>(library: &tempfile::TempDir, draw: impl Fn(f64) -> T) {
    let mut random = fastrand::Rng::with_seed(T::DTYPE.size() as u64);
    for round in 0..25 {
        let mut shape: Vec<_> = (0..random.usize(1..4)).map(|_| random.usize(1..5)).collect();
        let axis = random.usize(..shape.len());
        shape[axis] = [1, 7, 200, 1500][round % 4];
        let k = if random.bool() { 0 } else { random.usize(1..=shape[axis]) };
        let ascending = random.bool();
        let spread = [3.0, 200.0, 1e12][round % 3];
        let input = ArrayD::from_shape_simple_fn(&shape[..], || match random.usize(..60) {
            special @ ..5 => draw([0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN][special]),
            _ => draw(((random.f64() - 0.5) * spread).round()),
        });

        let mut kept = shape.clone();
        kept[axis] = if k == 0 { shape[axis] } else { k };
        let program = custom::one_call(&["x", "options"], &[(T::DTYPE, &kept), (DType::I64, &kept)]);
        let mut model = custom::load_on_two_threads(library, &program);
        model.set_input_array("x", &input).unwrap();
        let named_axis = axis as i64 - if random.bool() { shape.len() as i64 } else { 0 };
        model.set_input("options", &[3], &[k as i64, named_axis, ascending.into()]).unwrap();
        let outputs = model.run().unwrap();
        let values = outputs.get(0).unwrap().as_array::<T>().unwrap();
        let indexes = outputs.get(1).unwrap().as_array::<i64>().unwrap();

        let rows =
            input.lanes(Axis(axis)).into_iter().zip(values.lanes(Axis(axis))).zip(indexes.lanes(Axis(axis)));
        for ((row, values), indexes) in rows {
            let mut order: Vec<_> = (0..row.len()).collect();
            order.sort_by(
                |&a, &b| if ascending { compare(&row[a], &row[b]) } else { compare(&row[b], &row[a]) },
            );
            assert!(
                indexes.iter().zip(&order).all(|(&found, &expected)| found as usize == expected),
                "{} round {round}",
                T::DTYPE
            );
            assert!(values.iter().zip(&order).all(|(found, &index)| compare(found, &row[index]).is_eq()));
        }
    }
}

#[test]
fn every_type_sorts_stably_in_both_directions() {
    let library = custom::model(TOPK, 1);
    check(&library, |value| value as f32);
    check(&library, |value| value);
    check(&library, f16::from_f64);
    check(&library, bf16::from_f64);
    check(&library, |value| value as i8);
    check(&library, |value| value as u8);
    check(&library, |value| value as i32);
    check(&library, |value| value as i64);
}

#[test]
fn options_that_do_not_fit_the_tensors_are_errors() {
    let program = custom::one_call(&["x", "options"], &[(DType::F32, &[4]), (DType::I32, &[4])]);
    let mut model = custom::load_on_two_threads(&custom::model(TOPK, 1), &program);
    model.set_input("x", &[2], &[5.0_f32, 3.0]).unwrap();
    for (options, words) in [([4_i64, 1, 1], "no axis 1"), ([5, 0, 1], "expected an output of 5")] {
        model.set_input("options", &[3], &options).unwrap();
        expect_error(model.run(), ErrorKind::Execution, &["tvm.contrib.sort.topk", words]);
    }
    model.set_input("options", &[3], &[4_i64, 0, 1]).unwrap();
    assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap(), [3.0, 5.0, 0.0, 0.0]);
}
