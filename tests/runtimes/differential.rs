//! Seeded random inputs and shapes on all the runtimes. The kernels are the same, so every bit must be.

use dlr::{DType, Model, Tensor};
use fastrand::Rng;

use crate::subject::Subject;

const ROUNDS: u64 = 60;

fn random_input(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let count = shape.iter().product();
    let element = |_| match dtype {
        DType::Bool => vec![rng.u8(0..=1)],
        // Few distinct values, so that sorts meet ties.
        DType::F32 => (f32::from(rng.i8(-8..40)) / 8.0).to_ne_bytes().into(),
        DType::F64 => (rng.f64() * 8.0 - 4.0).to_ne_bytes().into(),
        // Positive and finite in both formats.
        DType::F16 | DType::BF16 => rng.u16(..0x7000).to_ne_bytes().into(),
        // A count of steps, or how many items to sort.
        DType::I32 if shape.is_empty() => rng.i32(0..50).to_ne_bytes().into(),
        DType::I32 => rng.i32(0..=4).to_ne_bytes().into(),
        _ => (0..dtype.size()).map(|_| rng.u8(..)).collect(),
    };
    Tensor::from_bytes(dtype, shape, &(0..count).flat_map(element).collect::<Vec<u8>>()).unwrap()
}

/// The outputs, or `None` if the run fails.
fn outcome(model: &mut Model, inputs: &[Tensor]) -> Option<Vec<Tensor>> {
    for (index, input) in inputs.iter().enumerate() {
        model.set_input_tensor(index, input).unwrap();
    }
    model.run().ok().map(|outputs| outputs.iter().map(|output| output.to_tensor()).collect())
}

fn compare(subjects: &[Subject], name: &str) {
    let mut models: Vec<_> = subjects.iter().map(|subject| subject.load(name)).collect();
    let declared = models[0].input_info().to_vec();
    let mut successes = 0;
    for seed in 0..ROUNDS {
        let mut rng = Rng::with_seed(seed);
        let usual_size = rng.usize(0..12);
        let mut inputs = Vec::new();
        for info in &declared {
            let mut size = || if rng.u8(..5) == 0 { rng.usize(1..40) } else { usual_size };
            let shape: Vec<_> =
                info.dims().unwrap().iter().map(|dim| dim.fixed().unwrap_or_else(&mut size)).collect();
            inputs.push(random_input(&mut rng, info.dtype().unwrap(), &shape));
        }
        let outcomes: Vec<_> = models.iter_mut().map(|model| outcome(model, &inputs)).collect();
        for (subject, found) in subjects.iter().zip(&outcomes) {
            assert_eq!(
                *found, outcomes[0],
                "{name}, seed {seed}, {inputs:?}: {subject:?} against {:?}",
                subjects[0]
            );
        }
        successes += u64::from(outcomes[0].is_some());
    }
    assert!(successes > ROUNDS / 2, "only {successes} runs of {name} succeeded");
}

#[test]
fn dynamic_shapes_agree() {
    for name in ["dense_softmax", "dynamic_add", "empty", "reshape"] {
        compare(&Subject::ALL, name);
    }
}

#[test]
fn control_flow_agrees() {
    for name in ["closure", "list", "no_match", "recursion", "while_loop"] {
        compare(&Subject::ALL, name);
    }
}

#[test]
fn static_models_agree() {
    for name in ["add", "alias", "barrier", "conv", "device_copy", "dtypes", "graph"] {
        compare(&Subject::ALL, name);
    }
}

#[test]
fn what_libdlr_cannot_run_agrees_with_libtvm() {
    for name in ["graph_linked", "late_bound", "nested_tuple", "single_graph", "sort"] {
        compare(&[Subject::Libtvm, Subject::Builtin], name);
    }
}
