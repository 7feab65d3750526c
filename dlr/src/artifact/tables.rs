//! Models that take a table and give labels, as those from scikit-learn do.

use super::opened::Artifact;
use crate::format::transform::labels::LabelMap;
use crate::value::{Key, Result, Tensor, error};

impl Artifact {
    /// Whether the metadata says how to make the inputs from a [table](crate::Model::set_table).
    pub fn takes_table(&self) -> bool {
        self.model().transform.as_ref().is_ok_and(|transform| transform.takes_table())
    }

    /// Whether the metadata's `DataTransform` has [labels](crate::Outputs::labels) for a declared output.
    pub fn has_labels(&self, key: impl Key) -> bool {
        let index = key.selector().position(self.output_info().unwrap_or_default());
        index.is_some_and(|index| self.label_map(index).is_some())
    }

    /// The value of each input, by position, for a table that is a JSON list of rows. No native code runs.
    /// If `dlr-compile` recorded the columns' names, a row may also be an object with those keys.
    ///
    /// # Errors
    /// If the model takes no table, or the text is no table or is past a limit. A ragged row and a missing
    /// column are a [`ShapeMismatch`](crate::ErrorKind::ShapeMismatch) that names them, counting from 0.
    /// A cell that cannot be read for certain is an [`InvalidInput`](crate::ErrorKind::InvalidInput) that names it.
    pub fn encode_table(&self, json: impl AsRef<[u8]>) -> Result<Vec<Tensor>> {
        self.check_transform()?;
        let transform = self.model().transform.as_ref().ok().filter(|transform| transform.takes_table());
        let transform = transform.ok_or_else(|| {
            error!(
                NotFound,
                "{} takes no table: it has no DataTransform of inputs and no TableColumns",
                self.path().display()
            )
        })?;
        transform
            .encode(json.as_ref(), self.input_info(), dlr_sys::os::today())
            .map_err(|error| error.within("the table"))
    }

    pub(crate) fn label_map(&self, output: usize) -> Option<&LabelMap> {
        self.model().transform.as_ref().ok()?.labels(output)
    }

    /// Fails if the metadata's `DataTransform` or `TableColumns` is invalid. Such a model opens, so that it can be
    /// inspected, but does not load.
    pub(crate) fn check_transform(&self) -> Result<()> {
        match &self.model().transform {
            Ok(_) => Ok(()),
            Err(fault) => Err(error!(
                Unsupported,
                "the metadata's DataTransform or TableColumns cannot be applied: {fault}"
            )),
        }
    }
}
