//! Conversions to and from `ndarray` 0.17.

use ndarray::{ArrayBase, ArrayD, ArrayView, ArrayViewD, Data, Dimension};

use super::element::Element;
use super::error::{Error, Result, ensure, error};
use super::tensor::Tensor;
use super::view::TensorView;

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
        let shape = tensor.shape();
        let rank = D::NDIM.unwrap_or(tensor.rank());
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
            None => Self::from_vec(array.shape(), array.iter().copied().collect()),
        }
    }
}
