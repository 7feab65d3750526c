//! Conversions to and from `ndarray` 0.17.

use ndarray::{ArrayBase, ArrayD, ArrayView, ArrayViewD, Data, Dimension};

use crate::error::{ensure, error};
use crate::{Element, Error, Key, Model, Result, Tensor, TensorView};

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

impl<'a> TensorView<'a> {
    /// The tensor as an array view, without a copy. `try_into` gives one of a fixed rank.
    ///
    /// # Errors
    /// As for [`as_slice`](Self::as_slice).
    pub fn as_array<T: Element>(&self) -> Result<ArrayViewD<'a, T>> {
        (*self).try_into()
    }
}

impl Tensor {
    /// A copy of the tensor as an array.
    ///
    /// # Errors
    /// As for [`as_slice`](Self::as_slice).
    pub fn to_array<T: Element>(&self) -> Result<ArrayD<T>> {
        Ok(self.view().as_array()?.to_owned())
    }
}

impl<'a, T: Element, D: Dimension> TryFrom<TensorView<'a>> for ArrayView<'a, T, D> {
    type Error = Error;

    fn try_from(tensor: TensorView<'a>) -> Result<Self> {
        let (shape, rank) = (tensor.shape(), D::NDIM.unwrap_or(tensor.rank()));
        ensure!(rank == shape.len(), ShapeMismatch, "expected rank {rank}, found shape {shape:?}");
        let mut dims = D::zeros(rank);
        shape.iter().enumerate().for_each(|(axis, &dim)| dims[axis] = dim);
        Self::from_shape(dims, tensor.as_slice()?)
            .map_err(|reason| error!(ShapeMismatch, "shape {shape:?} does not suit ndarray: {reason}"))
    }
}

impl<S: Data<Elem: Element>, D: Dimension> TryFrom<&ArrayBase<S, D>> for Tensor {
    type Error = Error;

    fn try_from(array: &ArrayBase<S, D>) -> Result<Self> {
        match array.as_slice() {
            Some(elements) => Self::new(array.shape(), elements),
            None => Self::new(array.shape(), &array.iter().copied().collect::<Vec<_>>()),
        }
    }
}
