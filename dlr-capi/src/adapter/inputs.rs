//! Sets and reads inputs and weights, and is as lenient about shapes as DLR.

use std::ffi::c_int;

use anyhow::{Context, Result, anyhow, ensure};
use dlr::{DType, Model, ModelKind, TensorView};

use super::description::{TensorDescription, UNKNOWN, needs_table, position};
use super::loaded::ModelOrPipeline;
use super::model::DlrModel;
use crate::foreign::arguments::CallersTensor;

/// What the name in a call such as `SetDLRInput` refers to.
#[derive(Clone, Copy)]
enum Target<'n> {
    Table,
    Input(&'n str),
    Weight(&'n str),
}

impl<'n> Target<'n> {
    /// Resolves `name`. As in DLR, a table and a Treelite model's only input accept any name. A model
    /// that keeps its tensors as inputs takes a table under the name `table`.
    fn of(model: &Model, name: &'n str) -> Self {
        let artifact = model.artifact();
        if !artifact.has_input(name) && artifact.weight_names().any(|weight| weight == name) {
            Self::Weight(name)
        } else if needs_table(artifact)
            || (artifact.takes_table() && name == "table" && !artifact.has_input(name))
        {
            Self::Table
        } else if artifact.kind() == ModelKind::Treelite {
            Self::Input("data")
        } else {
            Self::Input(name)
        }
    }

    /// Returns a key that is the same for all the names that resolve to this target.
    fn key(self) -> &'n str {
        match self {
            Self::Table => "",
            Self::Input(name) | Self::Weight(name) => name,
        }
    }
}

impl DlrModel {
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn input(&self, index: c_int) -> Result<&TensorDescription> {
        Ok(&self.inputs[position("input", index, self.inputs.len())?])
    }

    /// Returns the dtype to assume for data that is passed under `name` as a bare pointer.
    pub fn input_dtype(&self, name: &str) -> Result<DType> {
        let model = self.loaded.first();
        match Target::of(model, name) {
            Target::Table => Ok(DType::U8),
            Target::Input(name) => model.input_info_of(name)?.dtype().context("the input has no dtype"),
            Target::Weight(name) => Ok(model.weight(name)?.dtype()),
        }
    }

    /// Copies `tensor` into the input `name`. With `is_zero_copy`, it is copied again before each
    /// run, until that input is next set.
    pub fn set_input(&mut self, name: &str, tensor: CallersTensor, is_zero_copy: bool) -> Result<()> {
        self.check_column_count(&tensor.shape)?;
        let model = &mut self.loaded.stages_mut()[0];
        let key = Target::of(model, name).key();
        store(model, name, &tensor)?;
        self.update_row_count(&tensor.shape);
        if is_zero_copy {
            self.zero_copy_inputs.insert(key.into(), tensor);
        } else {
            self.zero_copy_inputs.remove(key);
        }
        Ok(())
    }

    pub fn input_bytes(&mut self, name: &str) -> Result<&[u8]> {
        let model = &mut self.loaded.stages_mut()[0];
        let target = Target::of(model, name);
        self.zero_copy_inputs.get(target.key()).map_or(Ok(()), |tensor| store(model, name, tensor))?;
        match target {
            Target::Table => Err(anyhow!("the model takes a table, which cannot be read back")),
            Target::Input(name) => Ok(model.input(name)?.as_bytes()),
            Target::Weight(name) => Ok(model.weight(name)?.as_bytes()),
        }
    }

    pub(super) fn copy_zero_copy_inputs(&mut self) -> Result<()> {
        let model = &mut self.loaded.stages_mut()[0];
        self.zero_copy_inputs.iter().try_for_each(|(name, tensor)| store(model, name, tensor))
    }

    /// Fails if `shape` has more columns than a Treelite model has features. A run would fail too, but
    /// DLR refuses the input when it is set.
    fn check_column_count(&self, shape: &[usize]) -> Result<()> {
        if self.loaded.first().artifact().kind() == ModelKind::Treelite
            && let (&[_, features], &[_, columns]) = (&self.inputs[0].dims[..], shape)
        {
            ensure!(
                features == UNKNOWN || columns as i64 <= features,
                "input \"data\": expected at most {features} columns, one for each of the model's features, found {columns}"
            );
        }
        Ok(())
    }

    /// Updates a Treelite model's shapes for an input of `shape`. The new row count applies
    /// as soon as the input is set, so the last run's results are discarded.
    fn update_row_count(&mut self, shape: &[usize]) {
        if let (ModelOrPipeline::Single(model), [output], &[rows, _]) =
            (&self.loaded, &mut self.outputs[..], shape)
            && model.artifact().kind() == ModelKind::Treelite
        {
            self.inputs[0].dims[0] = rows as i64;
            output.description.dims[0] = rows as i64;
            self.has_results = false;
        }
    }
}

fn store(model: &mut Model, name: &str, tensor: &CallersTensor) -> Result<()> {
    let is_graph = model.artifact().kind() == ModelKind::Graph;
    let view = |shape| anyhow::Ok(TensorView::from_bytes(tensor.dtype, shape, tensor.bytes()?)?);
    let within = |error| anyhow!("input {name:?}: {error}");
    match Target::of(model, name) {
        Target::Table => Ok(model.set_table(table_text(tensor)?)?),
        Target::Weight(name) => {
            let shape = fit(&tensor.shape, model.weight(name)?.shape()).map_err(within)?;
            Ok(model.set_weight(name, view(&shape).map_err(within)?)?)
        }
        Target::Input(name) => {
            let refitted = match model.input_info_of(name)?.shape() {
                // DLR's Python wrapper sends a scalar as [1].
                Some(declared) if is_graph || declared.is_empty() => {
                    Some(fit(&tensor.shape, declared).map_err(within)?)
                }
                _ => None,
            };
            Ok(model
                .set_input_tensor(name, view(refitted.as_ref().unwrap_or(&tensor.shape)).map_err(within)?)?)
        }
    }
}

/// Returns the declared shape, provided that `given` has as many elements and is not a transpose of
/// it.
fn fit(given: &[usize], declared: &[usize]) -> Result<Vec<usize>> {
    let count = |shape: &[usize]| shape.iter().fold(1_usize, |count, &dim| count.saturating_mul(dim));
    let expected = count(declared);
    ensure!(
        count(given) == expected,
        "expected {expected} elements, as in {declared:?}, found shape {given:?}"
    );
    ensure!(
        !is_transposed(given, declared),
        "expected shape {declared:?}, found {given:?}, which has those axes in another order; transpose the data"
    );
    Ok(declared.to_vec())
}

/// Whether `given` has the declared axes in another order, as an NHWC image has for an NCHW input.
fn is_transposed(given: &[usize], declared: &[usize]) -> bool {
    if given == declared {
        return false;
    }
    let long_axes = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&size| size != 1));
    let (mut found, mut expected) = (long_axes(given), long_axes(declared));
    // A shape of another rank with only two axes above 1 is taken as just an element count, as in
    // DLR.
    let is_suspect = found != expected && (given.len() == declared.len() || found.len() > 2);
    found.sort_unstable();
    expected.sort_unstable();
    is_suspect && found == expected
}

/// Returns the JSON text of a table, without the trailing NUL that DLR's parser allows.
fn table_text(tensor: &CallersTensor) -> Result<&[u8]> {
    ensure!(
        tensor.shape.len() == 1 && tensor.dtype.size() == 1,
        "expected the table as JSON text of shape [length], found {}{:?}",
        tensor.dtype,
        tensor.shape
    );
    let text = tensor.bytes()?;
    Ok(text.strip_suffix(b"\0").unwrap_or(text))
}
