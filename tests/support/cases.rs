//! A model's test cases: inputs, and the outputs that another implementation gave for them.

use std::fs;
use std::path::Path;

use dlr::{DType, Model, Outputs, Tensor, TensorView};

/// One folder of `MODEL/cases`.
#[derive(Debug)]
pub struct Case {
    /// The folder's name.
    pub name: String,
    /// By position.
    pub inputs: Vec<Tensor>,
    /// By position.
    pub outputs: Vec<Tensor>,
    rtol: f64,
    atol: f64,
}

/// Every case of a model, sorted by name. There must be one.
pub fn cases(model: impl AsRef<Path>) -> Vec<Case> {
    let folders = fs::read_dir(model.as_ref().join("cases")).unwrap();
    let mut cases: Vec<_> = folders.map(|folder| Case::read(&folder.unwrap().path())).collect();
    assert!(!cases.is_empty(), "{} has no cases", model.as_ref().display());
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    cases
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
    fn read(folder: &Path) -> Self {
        let tensors = |role: &str| {
            let paths = (0..).map(|index| folder.join(format!("{role}_{index}.npy")));
            paths.take_while(|path| path.exists()).map(|path| read_npy(&path)).collect()
        };
        let stated = fs::read(folder.join("tolerances.json")).unwrap_or_else(|_| b"{}".into());
        let stated: serde_json::Value = serde_json::from_slice(&stated).unwrap();
        let [rtol, atol] = ["rtol", "atol"].map(|key| stated[key].as_f64().unwrap_or(1e-4));
        let name = folder.file_name().unwrap().to_string_lossy().into();
        Self { name, inputs: tensors("input"), outputs: tensors("output"), rtol, atol }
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
        assert_eq!(outputs.len(), self.outputs.len(), "case {}", self.name);
        for ((found, expected), output) in outputs.iter().zip(&self.outputs).zip(outputs.names()) {
            let place = format!("case {}, output {output}", self.name);
            assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()), "{place}");
            let (Some(found), Some(expected)) = (floats(found), floats(expected.view())) else {
                assert_eq!(found.as_bytes(), expected.as_bytes(), "{place}");
                continue;
            };
            for (index, (found, expected)) in found.into_iter().zip(expected).enumerate() {
                let is_close =
                    found == expected || (found - expected).abs() <= self.atol + self.rtol * expected.abs();
                assert!(is_close, "{place}, element {index}: expected {expected}, found {found}");
            }
        }
    }
}

fn floats(tensor: TensorView) -> Option<Vec<f64>> {
    match tensor.dtype() {
        DType::F32 => Some(tensor.as_slice::<f32>().unwrap().iter().map(|&value| value.into()).collect()),
        DType::F64 => Some(tensor.as_slice::<f64>().unwrap().to_vec()),
        _ => None,
    }
}

/// Reads a little-endian, row-major `.npy` file.
pub fn read_npy(path: &Path) -> Tensor {
    let file = fs::read(path).unwrap();
    let mut rest = &file[..];
    let header = npyz::NpyHeader::from_reader(&mut rest).unwrap();
    assert_eq!(header.order(), npyz::Order::C);
    let descr = header.dtype().descr();
    let (family, size) = descr.trim_matches(['\'', '<', '|']).split_at(1);
    let bits = 8 * size.parse::<u32>().unwrap();
    let dtype = match family {
        "b" => "bool".into(),
        "V" => "bfloat16".into(),
        "i" => format!("int{bits}"),
        "u" => format!("uint{bits}"),
        _ => format!("float{bits}"),
    };
    let shape: Vec<_> = header.shape().iter().map(|&dim| dim as usize).collect();
    Tensor::from_bytes(dtype.parse().unwrap(), &shape, rest).unwrap()
}
