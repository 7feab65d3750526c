//! The matrix products of `tvm.contrib.cblas`: `C = alpha op(A) op(B) + beta C`, alone or in a batch.
#![allow(unsafe_code)]

use super::arguments::{Arguments, Operand};
use super::context::Scope;
use crate::value::{DType, Result, bail, ensure};

/// A product of fewer multiplications is done before another thread could start.
const THREADED_FROM: usize = 1 << 17;

/// A batch of matrices. Steps are in elements.
#[derive(Clone, Copy)]
struct Matrices<'a> {
    operand: Operand<'a>,
    batch: usize,
    rows: usize,
    columns: usize,
    row_step: usize,
    column_step: usize,
}

impl<'a> Matrices<'a> {
    fn new(operand: Operand<'a>, transposed: bool) -> Result<Self> {
        let [batch, rows, columns] = match *operand.shape {
            [rows, columns] => [1, rows, columns],
            [batch, rows, columns] => [batch, rows, columns],
            _ => bail!(Execution, "expected a matrix or a batch of them, found shape {:?}", operand.shape),
        }
        .map(|dim| dim as usize);
        Ok(match transposed {
            false => Self { operand, batch, rows, columns, row_step: columns, column_step: 1 },
            true => Self { operand, batch, rows: columns, columns: rows, row_step: 1, column_step: columns },
        })
    }

    /// A batch of one is broadcast.
    fn address<T>(&self, matrix: usize, column: usize) -> *mut T {
        let offset = matrix % self.batch * self.rows * self.columns + column * self.column_step;
        self.operand.start().cast::<T>().wrapping_add(offset)
    }

    fn overlaps(&self, other: &Self) -> bool {
        let end = |it: &Self| it.operand.start().addr() + it.operand.len * it.operand.dtype.size();
        self.operand.start().addr().max(other.operand.start().addr()) < end(self).min(end(other))
    }
}

pub(super) fn matmul(scope: &Scope, arguments: Arguments) -> Result<()> {
    let a = Matrices::new(arguments.tensor(0)?, arguments.flag(3)?)?;
    let b = Matrices::new(arguments.tensor(1)?, arguments.flag(4)?)?;
    let c = Matrices::new(arguments.tensor(2)?, false)?;
    let optional =
        |index, default| if index < arguments.len() { arguments.float(index) } else { Ok(default) };
    let alpha = optional(5, 1.0)?;
    let beta = optional(6, 0.0)?;

    let dtypes = [a, b, c].map(|it| it.operand.dtype);
    let is_single = dtypes == [DType::F32; 3];
    ensure!(
        is_single || dtypes == [DType::F64; 3],
        Execution,
        "expected all float32 or all float64, found {dtypes:?}"
    );
    let fits = (a.rows, a.columns, b.columns) == (c.rows, b.rows, c.columns)
        && [a, b].iter().all(|factor| [1, c.batch].contains(&factor.batch));
    ensure!(fits, Execution, "the shapes {:?} do not make a product", [a, b, c].map(|it| it.operand.shape));
    ensure!(!c.overlaps(&a) && !c.overlaps(&b), Execution, "the product overlaps a factor");
    if c.operand.len == 0 {
        return Ok(());
    }

    let multiply = |columns: std::ops::Range<usize>| {
        macro_rules! gemm {
            ($function:path, $matrix:expr) => {
                // SAFETY: the shapes and the dtype were checked, so every step stays inside its
                // tensor. C overlaps neither factor, and no other task has these columns of it.
                unsafe {
                    $function(
                        c.rows,
                        a.columns,
                        columns.len(),
                        alpha as _,
                        a.address($matrix, 0),
                        a.row_step as isize,
                        a.column_step as isize,
                        b.address($matrix, columns.start),
                        b.row_step as isize,
                        b.column_step as isize,
                        beta as _,
                        c.address($matrix, columns.start),
                        c.row_step as isize,
                        1,
                    )
                }
            };
        }
        for matrix in (0..c.batch).filter(|_| !columns.is_empty()) {
            if is_single {
                gemm!(matrixmultiply::sgemm, matrix)
            } else {
                gemm!(matrixmultiply::dgemm, matrix)
            }
        }
    };
    if c.operand.len.saturating_mul(a.columns) < THREADED_FROM {
        multiply(0..c.columns);
        return Ok(());
    }
    // Whole cache lines, so that tasks do not contend for them.
    let share = c.columns.div_ceil(scope.task_count()).next_multiple_of(16);
    let succeeded = scope.launch(|_, task| {
        multiply(task * share..c.columns.min((task + 1) * share));
        true
    });
    ensure!(succeeded, Execution, "a parallel task failed");
    Ok(())
}
