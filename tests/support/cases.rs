//! A model's test cases: inputs, and the outputs that another implementation gave for them.

use std::path::Path;

use dlr::{DType, Model, Outputs, Tensor, TensorView};
use dlr_cases::{Role, Tolerances, difference};

/// One folder of `MODEL/cases`.
#[derive(Debug)]
pub struct Case {
    /// The folder's name.
    pub name: String,
    /// By position.
    pub inputs: Vec<Tensor>,
    /// By position.
    pub outputs: Vec<Tensor>,
    tolerances: Tolerances,
}

/// Every case of a model, sorted by name. There must be one.
pub fn cases(model: impl AsRef<Path>) -> Vec<Case> {
    dlr_cases::Case::find_all(model.as_ref()).unwrap().iter().map(Case::read).collect()
}

/// Runs every case of the model in `folder` on `model`.
#[track_caller]
pub fn check_cases(model: &mut Model, folder: impl AsRef<Path>) {
    for case in cases(folder) {
        case.set_inputs(model);
        case.check(model.run().unwrap_or_else(|error| panic!("case {}: {error}", case.name)));
    }
}

impl Case {
    fn read(stored: &dlr_cases::Case) -> Self {
        Self {
            name: stored.name().to_owned(),
            inputs: stored.tensors(Role::Input).unwrap(),
            outputs: stored.tensors(Role::Output).unwrap(),
            tolerances: stored.tolerances().unwrap(),
        }
    }

    /// Gives `model` this case's inputs.
    pub fn set_inputs(&self, model: &mut Model) {
        for (index, input) in self.inputs.iter().enumerate() {
            model.set_input_tensor(index, input).unwrap();
        }
    }

    /// Compares `float32` and `float64` within the case's tolerances, and all else bit for bit.
    #[track_caller]
    pub fn check(&self, outputs: Outputs) {
        self.check_tensors(outputs.iter());
    }

    /// As [`check`](Self::check), for outputs that came another way.
    #[track_caller]
    pub fn check_tensors<'t>(&self, outputs: impl ExactSizeIterator<Item = TensorView<'t>>) {
        assert_eq!(outputs.len(), self.outputs.len(), "case {}", self.name);
        for (output, (found, expected)) in outputs.zip(&self.outputs).enumerate() {
            let place = format!("case {}, output {output}", self.name);
            let difference = difference(expected.view(), found, self.tolerances).unwrap();
            assert!(difference.is_none(), "{place}: {}", difference.unwrap_or_default());
            if !matches!(found.dtype(), DType::F32 | DType::F64) {
                assert_eq!(found.as_bytes(), expected.as_bytes(), "{place}");
            }
        }
    }
}
