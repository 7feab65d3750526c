//! The functions that kernels look up by name.
#![forbid(unsafe_code)]

use super::arguments::Arguments;
use super::context::Scope;
use super::{random, sort};
use crate::value::{Result, bail, error};

type Function = fn(&Scope, Arguments) -> Result<()>;

/// By their names after `tvm.contrib.`.
const FUNCTIONS: &[(&str, Function)] = &[
    ("sort.argsort", sort::argsort),
    ("sort.argsort_nms", sort::argsort_nms),
    ("sort.sort", sort::sort),
    ("sort.topk", sort::topk),
    ("random.normal", random::normal),
    ("random.randint", random::randint),
    ("random.uniform", random::uniform),
];

/// Each goes by the name of several libraries, and means the same in all.
const BLAS_FUNCTIONS: &[&str] = &[
    "cblas.matmul",
    "cblas.batch_matmul",
    "cblas.batch_matmul_iterative",
    "mkl.matmul",
    "mkl.batch_matmul",
    "mkl.batch_matmul_iterative",
    "dnnl.matmul",
    "mkldnn.matmul",
];

/// Whether kernels that call `name` can run.
pub(crate) fn check_function(name: &str) -> Result<()> {
    find(name).map(drop)
}

/// The number by which to `call` the function.
pub(super) fn find(name: &str) -> Result<usize> {
    let short = name.strip_prefix("tvm.contrib.");
    if short.is_some_and(|short| BLAS_FUNCTIONS.contains(&short)) {
        if cfg!(feature = "cblas") {
            return Ok(FUNCTIONS.len());
        }
        bail!(Unsupported, "the kernels call {name:?}, which needs dlr's `cblas` feature");
    }
    FUNCTIONS.iter().position(|&(known, _)| short == Some(known)).ok_or_else(|| {
        error!(
            Unsupported,
            "the kernels call {name:?}, which the built-in runtime does not have; compile the model without \
             it or, if that is Relay, use the libdlr or libtvm runtime with a library that has it"
        )
    })
}

pub(super) fn call(index: usize, scope: &Scope, arguments: Arguments) -> Result<()> {
    let (name, function): (_, Function) = match FUNCTIONS.get(index) {
        Some(&entry) => entry,
        #[cfg(feature = "cblas")]
        None if index == FUNCTIONS.len() => ("cblas.matmul", super::blas::matmul),
        None => bail!(Execution, "it called a function that it had not looked up"),
    };
    function(scope, arguments).map_err(|error| error.within(format_args!("tvm.contrib.{name}")))
}
