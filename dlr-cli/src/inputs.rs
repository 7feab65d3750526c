//! A model's inputs, from the files that `-i` and `--table` name.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap_lex::OsStrExt;
use dlr::{Model, Tensor, TensorInfo};
use dlr_cases::npy;

use crate::photos::{self, FrameInput};

/// The most bytes that are read of a table. It exceeds the library's limit, so that an endless
/// stream is refused as too large.
const MAX_TABLE_BYTES: u64 = 64 << 20;

#[derive(Args)]
pub struct InputFiles {
    /// An input's name and the .npy file with its value, or a PNG or JPEG file if the input takes
    /// frames; once for each input
    #[arg(short = 'i', long = "input", value_name = "NAME=FILE.npy")]
    #[arg(value_parser = OsStringValueParser::new().try_map(require_equals_sign))]
    assignments: Vec<OsString>,

    /// A JSON list of rows, from which a model with a DataTransform makes all its inputs
    #[arg(long, value_name = "FILE.json", conflicts_with = "assignments")]
    table: Option<PathBuf>,
}

impl InputFiles {
    /// Sets every input from its file, and returns the values by position.
    pub fn set_all(&self, model: &mut Model) -> Result<Vec<Tensor>> {
        let option = if model.artifact().takes_table() { "--table FILE.json" } else { "-i NAME=FILE.npy" };
        let missing = |info| anyhow!("input {info} has no value: give it with {option}");
        let given = self.set_given(model)?.into_iter().zip(model.input_info());
        given.map(|(tensor, info)| tensor.ok_or_else(|| missing(info))).collect()
    }

    /// Sets the inputs that have a file, and returns the values by position.
    pub fn set_given(&self, model: &mut Model) -> Result<Vec<Option<Tensor>>> {
        if let Some(path) = &self.table {
            let tensors = set_from_table(model, path).with_context(|| path.display().to_string())?;
            return Ok(tensors.into_iter().map(Some).collect());
        }
        let mut given = vec![None; model.input_info().len()];
        for assignment in &self.assignments {
            let (position, path) = split(assignment, model.input_info())?;
            let frames =
                if photos::is_photo(path) { FrameInput::of(model.artifact(), position)? } else { None };
            let tensors = match frames {
                Some(input) => {
                    set_from_photo(model, &input, path).with_context(|| path.display().to_string())?
                }
                None => vec![(position, set_from_file(model, position, path)?)],
            };
            for (position, tensor) in tensors {
                let name = model.input_info()[position].name();
                ensure!(given[position].replace(tensor).is_none(), "input {name:?} is given twice");
            }
        }
        Ok(given)
    }
}

/// Sets one input from a `.npy` file, and returns its value.
pub fn set_from_file(model: &mut Model, position: usize, path: &Path) -> Result<Tensor> {
    let tensor = npy::read(path)?;
    model.set_input_tensor(position, &tensor).with_context(|| path.display().to_string())?;
    Ok(tensor)
}

/// Sets an input that takes frames, and the size of a padded one, and returns each with its position.
fn set_from_photo(model: &mut Model, input: &FrameInput, path: &Path) -> Result<Vec<(usize, Tensor)>> {
    let tensors = input.tensors_of(&photos::open(path)?)?;
    model.set_inputs(tensors.iter().map(|(position, tensor)| (*position, tensor)))?;
    Ok(tensors)
}

fn set_from_table(model: &mut Model, path: &Path) -> Result<Vec<Tensor>> {
    let mut json = Vec::new();
    File::open(path)?.take(MAX_TABLE_BYTES).read_to_end(&mut json)?;
    let tensors = model.artifact().encode_table(json)?;
    model.set_inputs(tensors.iter().enumerate())?;
    Ok(tensors)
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
