//! The inputs that a model holds between runs.

use std::sync::Arc;

use crate::error::{ensure, error};
use crate::host::{Allocation, Budget};
use crate::{DType, Result, TensorInfo, TensorView};

/// A buffer up to this size is kept however little of it the next value needs.
const ALWAYS_KEPT: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Input(Option<Value>);

#[derive(Debug)]
struct Value {
    dtype: DType,
    shape: Vec<usize>,
    memory: Allocation,
    len: usize,
}

impl Input {
    /// The value, aligned for kernels, unless it has not been set.
    #[inline]
    pub fn view(&self) -> Option<TensorView<'_>> {
        self.0
            .as_ref()
            .map(|value| TensorView::checked(value.dtype, &value.shape, &value.memory[..value.len]))
    }

    pub fn capacity(&self) -> usize {
        self.0.as_ref().map_or(0, |value| value.memory.len())
    }

    /// Gives the input that dtype and shape, and room for its `len` bytes. A failure changes nothing.
    #[inline]
    pub(super) fn prepare(
        &mut self,
        dtype: DType,
        shape: &[usize],
        len: usize,
        budget: &Arc<Budget>,
    ) -> Result<()> {
        match &mut self.0 {
            Some(value) => {
                if !(len..=len.saturating_mul(4).max(ALWAYS_KEPT)).contains(&value.memory.len()) {
                    value.memory.resize(len)?;
                }
                (value.dtype, value.len) = (dtype, len);
                value.shape.clear();
                value.shape.extend_from_slice(shape);
            }
            None => self.0 = Some(Value { dtype, shape: shape.to_vec(), memory: budget.allocate(len)?, len }),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.as_mut().map_or(&mut [], |value| &mut value.memory[..value.len])
    }
}

#[inline]
pub(super) fn check(info: &TensorInfo, dtype: DType, shape: &[usize]) -> Result<()> {
    if let Some(expected) = info.dtype() {
        ensure!(dtype == expected, TypeMismatch, "expected {expected}, found {dtype}");
    }
    if info.admits(shape) {
        Ok(())
    } else {
        Err(error!(ShapeMismatch, "expected shape {}, found {shape:?}", info.shape_text()))
    }
}
