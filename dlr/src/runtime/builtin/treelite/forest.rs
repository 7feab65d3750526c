//! A loaded Treelite library, which the forks of a model share.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::NonNull;
use std::sync::Arc;

use dlr_sys::{KernelLibrary, kernel_abi, os};

use super::interface::{
    FEATURE_COUNT, Interface, LEAF_TYPE, PREDICT, PREDICT_MULTICLASS, THRESHOLD_TYPE, zero_is_missing,
};
use crate::artifact::Artifact;
use crate::runtime::builtin::library::open_library;
use crate::value::{Buffer, DType, Element, Result, bail, byte_count, ensure, error, limits};

type Count = kernel_abi!(unsafe extern "C" fn() -> usize);
type TypeName = kernel_abi!(unsafe extern "C" fn() -> *const c_char);
type Predict<T> = kernel_abi!(unsafe extern "C" fn(row: *mut T, wants_margin: c_int) -> T);
/// Returns how many of `results` it has filled.
type PredictMulticlass<T> =
    kernel_abi!(unsafe extern "C" fn(row: *mut T, wants_margin: c_int, results: *mut T) -> usize);

/// Every byte of a missing value. An entry of a row is a C union of a number and an `int`, and is missing if
/// that is -1. No other number that a row can hold has those bits.
const MISSING_BYTE: u8 = 0xFF;

pub(in crate::runtime::builtin) struct Forest {
    pub(super) features: usize,
    /// The number of results for each row. A model that picks a class has one, however many classes it has.
    pub(super) result_columns: usize,
    /// The size of a workspace, which holds a row and then room for a result for each class.
    pub(super) workspace_bytes: usize,
    /// The size of the library, which stands in for the cost of predicting a row.
    pub(super) library_bytes: usize,
    /// The name of the function that predicts.
    pub(super) function_name: Arc<str>,
    /// The input value that is missing besides NaN: zero, or NaN itself.
    also_missing: f32,
    function: TypedFunction,
    _library: KernelLibrary,
}

enum TypedFunction {
    F32(Function<f32>),
    F64(Function<f64>),
}

enum Function<T> {
    Single(Predict<T>),
    Multiclass(PredictMulticlass<T>),
}

/// The type of a forest's thresholds and leaves.
trait Number: Element + From<f32> {
    const MISSING: Self;

    fn to_f32(self) -> f32;
}

impl Number for f32 {
    const MISSING: Self = Self::from_ne_bytes([MISSING_BYTE; 4]);

    fn to_f32(self) -> f32 {
        self
    }
}

impl Number for f64 {
    const MISSING: Self = Self::from_ne_bytes([MISSING_BYTE; 8]);

    fn to_f32(self) -> f32 {
        self as f32
    }
}

impl Forest {
    pub fn load(artifact: &Artifact) -> Result<Self> {
        let interface = Interface::of(artifact)?;
        let also_missing = if zero_is_missing(artifact)? { 0.0 } else { f32::NAN };
        let library = open_library(artifact)?;
        // SAFETY: these are the types of the functions in both interfaces, and the library is loaded.
        let (features, classes, dtype) = unsafe {
            let dtype = if interface == Interface::Typed { number_type(&library)? } else { DType::F32 };
            (count(&library, FEATURE_COUNT)?, count(&library, interface.class_count())?, dtype)
        };
        let function_name = if classes > 1 { PREDICT_MULTICLASS } else { PREDICT };
        let address = find(&library, function_name)?;
        // SAFETY: the function is the one for that many classes, and the library has named its type.
        let function = unsafe {
            match dtype {
                DType::F64 => TypedFunction::F64(Function::at(address, classes)),
                _ => TypedFunction::F32(Function::at(address, classes)),
            }
        };
        let mut forest = Self {
            features,
            result_columns: classes,
            workspace_bytes: byte_count(dtype, &[features + classes])?,
            library_bytes: artifact.library_file().without_weights()?.0.len(),
            function_name: function_name.into(),
            also_missing,
            function,
            _library: library,
        };
        forest.result_columns = forest.count_results()?;
        ensure!(
            (1..=classes).contains(&forest.result_columns),
            InvalidModel,
            "expected {function_name} to give from 1 to {classes} results, found {}",
            forest.result_columns
        );
        Ok(forest)
    }

    /// Makes new memory of `workspace_bytes` a workspace, in which every feature is missing.
    pub(super) fn prepare_workspace(memory: &mut [u8]) {
        memory.fill(MISSING_BYTE);
    }

    /// Fills `output` with the results for the rows of `input`, which have `columns` values each. The
    /// features after those are missing.
    pub(super) fn predict(&self, workspace: &mut [u8], input: &[f32], columns: usize, output: &mut [f32]) {
        os::commit_stack();
        match &self.function {
            TypedFunction::F32(function) => self.predict_with(function, workspace, input, columns, output),
            TypedFunction::F64(function) => self.predict_with(function, workspace, input, columns, output),
        }
    }

    fn predict_with<T: Number>(
        &self,
        function: &Function<T>,
        workspace: &mut [u8],
        input: &[f32],
        columns: usize,
        output: &mut [f32],
    ) {
        let (row, results) = self.split::<T>(workspace);
        for (index, output) in output.chunks_exact_mut(self.result_columns).enumerate() {
            // The row is a copy, since a library with quantised thresholds overwrites each value that is
            // present with the number of its bin.
            for (entry, &value) in row[..columns].iter_mut().zip(&input[index * columns..][..columns]) {
                *entry = if value.is_nan() || value == self.also_missing { T::MISSING } else { value.into() };
            }
            // SAFETY: `split` gave the sizes that the library stated, and `self` keeps it loaded.
            unsafe { function.call(row, results) };
            output.iter_mut().zip(&*results).for_each(|(output, result)| *output = result.to_f32());
        }
        // Only these are reset, since a sparse model may have millions of features that no input reaches.
        row[..columns].fill(T::MISSING);
    }

    /// Predicts a row of missing values, to see how many results there are. DLR does the same, since the
    /// oldest libraries do not name their transform.
    fn count_results(&self) -> Result<usize> {
        fn call<T: Number>(forest: &Forest, function: &Function<T>, workspace: &mut [u8]) -> usize {
            let (row, results) = forest.split(workspace);
            // SAFETY: `split` gave the sizes that the library stated, and `forest` keeps it loaded.
            unsafe { function.call(row, results) }
        }
        let mut workspace = Buffer::zeroed(self.workspace_bytes)?;
        Self::prepare_workspace(&mut workspace);
        os::commit_stack();
        Ok(match &self.function {
            TypedFunction::F32(function) => call(self, function, &mut workspace),
            TypedFunction::F64(function) => call(self, function, &mut workspace),
        })
    }

    /// Divides a workspace into an entry for each feature and a result for each class.
    fn split<'w, T: Number>(&self, workspace: &'w mut [u8]) -> (&'w mut [T], &'w mut [T]) {
        let numbers = T::from_bytes_mut(&mut workspace[..self.workspace_bytes]);
        numbers.expect("a workspace is aligned").split_at_mut(self.features)
    }
}

impl<T: Number> Function<T> {
    /// # Safety
    /// `address` must be that of the function that predicts, in a library with that many classes.
    unsafe fn at(address: NonNull<c_void>, classes: usize) -> Self {
        // SAFETY: passed on to the caller.
        unsafe {
            match classes {
                1 => Self::Single(transmute::<NonNull<c_void>, Predict<T>>(address)),
                _ => Self::Multiclass(transmute::<NonNull<c_void>, PredictMulticlass<T>>(address)),
            }
        }
    }

    /// Predicts one row, with the model's transform, and returns the number of results. A library keeps no
    /// state, so any number of threads may call it at once.
    ///
    /// # Safety
    /// The library must be loaded, `row` must have an entry for each feature, and `results` one for each class.
    #[inline]
    unsafe fn call(&self, row: &mut [T], results: &mut [T]) -> usize {
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                Self::Single(predict) => {
                    results[0] = predict(row.as_mut_ptr(), 0);
                    1
                }
                Self::Multiclass(predict) => predict(row.as_mut_ptr(), 0, results.as_mut_ptr()),
            }
        }
    }
}

fn find(library: &KernelLibrary, name: &str) -> Result<NonNull<c_void>> {
    let address = library.address(name).and_then(NonNull::new);
    address.ok_or_else(|| error!(InvalidModel, "the Treelite library lacks the function {name}"))
}

/// Calls a function that gives a number of features or classes.
///
/// # Safety
/// The function must be a [`Count`].
unsafe fn count(library: &KernelLibrary, name: &str) -> Result<usize> {
    // SAFETY: passed on to the caller.
    let count = unsafe { transmute::<NonNull<c_void>, Count>(find(library, name)?)() };
    ensure!(count > 0, InvalidModel, "expected {name} to give at least 1, found 0");
    limits::check(&format!("the result of {name}"), count as u64, limits::ELEMENTS)?;
    Ok(count)
}

/// Asks a library for the type of its thresholds and leaves, which must be the same.
///
/// # Safety
/// The library must have the [typed](Interface::Typed) interface.
unsafe fn number_type(library: &KernelLibrary) -> Result<DType> {
    let type_name = |function| -> Result<_> {
        // SAFETY: both functions take nothing, and return a string literal.
        let name =
            unsafe { CStr::from_ptr(transmute::<NonNull<c_void>, TypeName>(find(library, function)?)()) };
        Ok(name.to_string_lossy())
    };
    match (&*type_name(THRESHOLD_TYPE)?, &*type_name(LEAF_TYPE)?) {
        ("float32", "float32") => Ok(DType::F32),
        ("float64", "float64") => Ok(DType::F64),
        (thresholds, leaves) => bail!(
            Unsupported,
            "expected a forest whose thresholds and leaves are both float32 or both float64, found {thresholds} \
             thresholds and {leaves} leaves"
        ),
    }
}
