//! The small values that steer a program: integers and shapes.
#![forbid(unsafe_code)]

use super::heap::{Heap, Id, Kind};
use crate::error::{bail, error};
use crate::{DType, Result, limits};

impl Heap {
    #[inline]
    pub fn integer(&self, id: Id) -> Result<i64> {
        let tensor = self.expect(id, Kind::Tensor)?;
        first_integer(tensor.dtype().bits, tensor.bytes()).ok_or_else(|| {
            error!(Execution, "expected an integer, found {}{:?}", tensor.dtype(), tensor.shape())
        })
    }

    /// The dimensions that a tensor lists. One of rank 0 stands for the shape of a scalar.
    #[inline]
    pub fn dims(&self, id: Id, dims: &mut Dims) -> Result<()> {
        let tensor = self.expect(id, Kind::Tensor)?;
        let dtype = tensor.dtype();
        dims.rank = match *tensor.shape() {
            [] => 0,
            [rank] if dtype == DType::I64.raw() || dtype == DType::I32.raw() => rank as usize,
            _ => bail!(Execution, "expected a shape, found {dtype}{:?}", tensor.shape()),
        };
        limits::check("the rank", dims.rank as u64, limits::RANK)?;
        for (axis, dim) in dims.values[..dims.rank].iter_mut().enumerate() {
            *dim = first_integer(dtype.bits, &tensor.bytes()[axis * dtype.size()..]).unwrap_or(-1);
        }
        Ok(())
    }
}

/// A shape on the stack.
#[derive(Default)]
pub(super) struct Dims {
    values: [i64; limits::RANK as usize],
    rank: usize,
}

impl Dims {
    #[inline]
    pub fn set(&mut self, shape: &[i64]) {
        self.rank = shape.len();
        self.values[..shape.len()].copy_from_slice(shape);
    }
}

impl From<&[i64]> for Dims {
    fn from(shape: &[i64]) -> Self {
        let mut dims = Self::default();
        dims.set(shape);
        dims
    }
}

impl std::ops::Deref for Dims {
    type Target = [i64];

    #[inline]
    fn deref(&self) -> &[i64] {
        &self.values[..self.rank]
    }
}

/// TVM reads a scalar from the first element at any rank, and looks at nothing but its width.
#[inline]
pub(super) fn first_integer(bits: u8, bytes: &[u8]) -> Option<i64> {
    match bits {
        1 => bytes.first().map(|&byte| (byte != 0).into()),
        8 => bytes.first().map(|&byte| (byte as i8).into()),
        16 => bytes.first_chunk().map(|&chunk| i16::from_ne_bytes(chunk).into()),
        32 => bytes.first_chunk().map(|&chunk| i32::from_ne_bytes(chunk).into()),
        64 => bytes.first_chunk().map(|&chunk| i64::from_ne_bytes(chunk)),
        _ => None,
    }
}
