//! `tvm.contrib.random`. As in TVM, every thread draws from a generator with an arbitrary seed.
#![forbid(unsafe_code)]

use std::f64::consts::TAU;

use super::arguments::Arguments;
use super::context::Scope;
use crate::value::{DType, Result, bail, ensure};

pub(super) fn uniform(_: &Scope, arguments: Arguments) -> Result<()> {
    let low = arguments.float(0)? as f32;
    let high = arguments.float(1)? as f32;
    let is_range = low < high;
    ensure!(is_range, Execution, "expected low to be below high, found {low} and {high}");
    // Rounding could otherwise reach `high` itself.
    let width = f64::from(high) - f64::from(low);
    fill_floats(arguments, || ((f64::from(low) + fastrand::f64() * width) as f32).min(high.next_down()))
}

pub(super) fn normal(_: &Scope, arguments: Arguments) -> Result<()> {
    let mean = arguments.float(0)?;
    let deviation = arguments.float(1)?;
    let is_positive = deviation > 0.0;
    ensure!(is_positive, Execution, "expected a positive deviation, found {deviation}");
    // The Box-Muller transform.
    let standard = || (-2.0 * (1.0 - fastrand::f64()).ln()).sqrt() * (TAU * fastrand::f64()).cos();
    fill_floats(arguments, || (mean + deviation * standard()) as f32)
}

pub(super) fn randint(_: &Scope, arguments: Arguments) -> Result<()> {
    let low = arguments.integer(0)?;
    let high = arguments.integer(1)?;
    let output = arguments.tensor(2)?;
    let dtype = output.dtype;
    let span = 1_i128 << (8 * output.dtype.size());
    let least = match dtype {
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => -span / 2,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => 0,
        _ => bail!(Execution, "expected an output of integers, found {dtype}"),
    };
    let range = least.max(low.into())..(least + span).min(high.into());
    ensure!(!range.is_empty(), Execution, "no {dtype} is at least {low} and below {high}");
    output.scatter(0, 1, (0..output.len).map(|_| fastrand::i128(range.clone()) as u64));
    Ok(())
}

fn fill_floats(arguments: Arguments, draw: impl Fn() -> f32) -> Result<()> {
    let output = arguments.tensor(2)?;
    ensure!(output.dtype == DType::F32, Execution, "expected an output of float32, found {}", output.dtype);
    output.scatter(0, 1, (0..output.len).map(|_| draw().to_bits().into()));
    Ok(())
}
