//! The name, dtype and shape of an input or output, in the form that C callers get. The strings
//! live as long as the model.

use std::ffi::{CString, c_int};

use anyhow::{Context, Result, anyhow};
use dlr::{Artifact, TensorInfo};

/// The dtype name that DLR reports for a table and for labels.
pub const JSON: &str = "json";
/// Stands for a dimension or an element count that is not known until the model has run.
pub const UNKNOWN: i64 = -1;

pub struct TensorDescription {
    pub name: CString,
    pub dtype: CString,
    pub dims: Vec<i64>,
}

impl TensorDescription {
    pub(super) fn new(info: &TensorInfo) -> Result<Self> {
        let (dtype, dims) = info.dtype().zip(info.dims()).with_context(|| {
            format!("DLR's API needs metadata with each dtype and shape, and the model declares only {info}")
        })?;
        let dims = dims.iter().map(|dim| dim.fixed().map_or(UNKNOWN, |size| size as i64)).collect();
        Ok(Self { name: c_name(info.name())?, dtype: c_name(dtype.name())?, dims })
    }
}

pub(super) fn c_name(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| anyhow!("the name {name:?} has a NUL, so C cannot be given it"))
}

pub(super) fn dims_of(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&size| size as i64).collect()
}

pub fn element_count(dims: &[i64]) -> Result<i64> {
    if dims.contains(&UNKNOWN) {
        return Ok(UNKNOWN);
    }
    let count = dims.iter().try_fold(1_i64, |count, &dim| count.checked_mul(dim));
    count.with_context(|| format!("the shape {dims:?} has more elements than 64 bits can count"))
}

/// Checks that `index` is below `count`. `role` is "input", "output" or "weight", for the error
/// message.
pub(super) fn position(role: &str, index: c_int, count: usize) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|&position| position < count);
    position.with_context(|| format!("no {role} {index}: the model has {count}"))
}

/// Whether a table stands in the place of the model's inputs. It does not if its columns are all
/// plain numbers, which a C program would rather pass as the tensors that they are.
pub(super) fn needs_table(artifact: &Artifact) -> bool {
    artifact.takes_table() && !artifact.metadata("TableColumns.AllNumbers").unwrap_or(false)
}
