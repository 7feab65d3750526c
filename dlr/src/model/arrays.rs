//! Inputs from `ndarray` 0.17.

use ndarray::{ArrayBase, Data, Dimension};

use super::loaded::Model;
use super::pipeline::Pipeline;
use crate::value::{Element, Key, Result};

impl Model {
    /// Copies an array, in any memory layout, into an input.
    ///
    /// # Errors
    /// As for [`set_input`](Self::set_input).
    pub fn set_input_array<S, D>(&mut self, key: impl Key, array: &ArrayBase<S, D>) -> Result<()>
    where
        S: Data<Elem: Element>,
        D: Dimension,
    {
        match array.as_slice() {
            Some(elements) => self.set_input(key, array.shape(), elements),
            None => {
                let target = self.input_mut(key, array.shape())?;
                array.iter().enumerate().for_each(|(index, element)| target[index] = *element);
                Ok(())
            }
        }
    }
}

impl Pipeline {
    /// Copies an array, in any memory layout, into an input of the first model.
    ///
    /// # Errors
    /// As for [`Model::set_input`].
    pub fn set_input_array<S, D>(&mut self, key: impl Key, array: &ArrayBase<S, D>) -> Result<()>
    where
        S: Data<Elem: Element>,
        D: Dimension,
    {
        self.stages_mut()[0].set_input_array(key, array)
    }
}
