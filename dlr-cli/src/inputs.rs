//! A model's inputs: read from the files that `-i` names, or made up.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap_lex::OsStrExt;
use dlr::{DType, Model, Tensor, TensorInfo, bf16, f16};
use dlr_cases::npy;

#[derive(Args)]
pub struct InputFiles {
    /// An input's name and the .npy file with its value; once for each input
    #[arg(short = 'i', long = "input", value_name = "NAME=FILE.npy")]
    #[arg(value_parser = OsStringValueParser::new().try_map(require_equals_sign))]
    assignments: Vec<OsString>,
}

impl InputFiles {
    /// Sets every input from its file, and returns the values by position.
    pub fn set_all(&self, model: &mut Model) -> Result<Vec<Tensor>> {
        self.set(model, |_, info| bail!("input {info} has no value: give it with -i NAME=FILE.npy"))
    }

    /// As [`set_all`](Self::set_all), but makes up the inputs that have no file.
    pub fn set_or_make_up(&self, model: &mut Model) -> Result<Vec<Tensor>> {
        self.set(model, |position, info| {
            make_up(info, position as u64).with_context(|| format!("cannot make up input {info}"))
        })
    }

    fn set(
        &self,
        model: &mut Model,
        without_file: impl Fn(usize, &TensorInfo) -> Result<Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut given = vec![None; model.input_info().len()];
        for assignment in &self.assignments {
            let (position, path) = split(assignment, model.input_info())?;
            ensure!(
                given[position].is_none(),
                "input {:?} is given twice",
                model.input_info()[position].name()
            );
            given[position] = Some(set_from_file(model, position, path)?);
        }
        let complete = |(position, tensor): (usize, Option<Tensor>)| match tensor {
            Some(tensor) => Ok(tensor),
            None => {
                let tensor = without_file(position, &model.input_info()[position])?;
                model.set_input_tensor(position, &tensor)?;
                Ok(tensor)
            }
        };
        given.into_iter().enumerate().map(complete).collect()
    }
}

/// Sets one input from a `.npy` file, and returns its value.
pub fn set_from_file(model: &mut Model, position: usize, path: &Path) -> Result<Tensor> {
    let tensor = npy::read(path)?;
    model.set_input_tensor(position, &tensor).with_context(|| path.display().to_string())?;
    Ok(tensor)
}

fn require_equals_sign(text: OsString) -> Result<OsString, &'static str> {
    if text.contains("=") { Ok(text) } else { Err("expected NAME=FILE.npy") }
}

/// Both a name and a path may hold `=`, so the longest of the model's names that fits decides.
fn split<'a>(assignment: &'a OsStr, inputs: &[TensorInfo]) -> Result<(usize, &'a Path)> {
    let path_after = |info: &TensorInfo| assignment.strip_prefix(info.name())?.strip_prefix("=");
    let fits = inputs.iter().enumerate().filter_map(|(position, info)| Some((position, path_after(info)?)));
    let Some((position, path)) = fits.min_by_key(|(_, path)| path.len()) else {
        let names: Vec<_> = inputs.iter().map(TensorInfo::name).collect();
        bail!("-i {assignment:?} names no input: the model has {names:?}");
    };
    ensure!(!path.is_empty(), "-i {assignment:?} names no file");
    Ok((position, Path::new(path)))
}

/// Integers are often indexes or counts, for which only zero is sure to be in range. Floats are in
/// [0, 1], where logarithms and roots give no NaN.
fn make_up(info: &TensorInfo, seed: u64) -> Result<Tensor> {
    let Some((dtype, dims)) = info.dtype().zip(info.dims()) else {
        bail!("the model does not declare its dtype and shape, so give it with -i NAME=FILE.npy");
    };
    let shape: Vec<_> = dims.iter().map(|dim| dim.fixed().unwrap_or(1)).collect();
    let len = shape.iter().try_fold(dtype.size(), |len, &dim| len.checked_mul(dim));
    let len = len.context("it is larger than the address space")?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).ok().with_context(|| format!("cannot allocate {len} bytes"))?;
    bytes.resize(len, 0);

    let mut random = fastrand::Rng::with_seed(seed);
    for element in bytes.chunks_exact_mut(dtype.size()) {
        match dtype {
            DType::F16 => element.copy_from_slice(&f16::from_f32(random.f32()).to_ne_bytes()),
            DType::BF16 => element.copy_from_slice(&bf16::from_f32(random.f32()).to_ne_bytes()),
            DType::F32 => element.copy_from_slice(&random.f32().to_ne_bytes()),
            DType::F64 => element.copy_from_slice(&random.f64().to_ne_bytes()),
            _ => break,
        }
    }
    Ok(Tensor::from_bytes(dtype, &shape, &bytes)?)
}
