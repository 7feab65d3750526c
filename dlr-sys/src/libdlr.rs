//! DLR's C API, as a table of functions from `libdlr.so`.
//!
//! Any function may be absent, and calling an absent one panics: ask [`LibDlr::require`] first.

use std::fmt;

#[allow(missing_docs, non_snake_case, non_camel_case_types, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!("generated/libdlr.rs");

    impl LibDlr {
        pub(super) fn has(&self, function: &str) -> bool {
            // SAFETY: the symbol is looked up and never used.
            unsafe { self.__library.get::<*const ()>(function) }.is_ok()
        }
    }
}

pub use generated::*;

impl LibDlr {
    /// Checks that the library has the function of that name.
    ///
    /// # Errors
    /// If it does not. The error names the release that does.
    pub fn require(&self, function: &'static str) -> Result<(), MissingFunction> {
        if self.has(function) { Ok(()) } else { Err(MissingFunction(function)) }
    }
}

/// A function of DLR's C API that a `libdlr.so` lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingFunction(&'static str);

impl fmt::Display for MissingFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "this libdlr lacks {}, which needs DLR {}", self.0, releases_with(self.0))
    }
}

impl std::error::Error for MissingFunction {}

fn releases_with(function: &str) -> &'static str {
    match function {
        "CreateDLRModelFromHexagon" => "1.2 or later, built for Hexagon",
        "CreateDLRModelFromTFLite" => "1.5 or earlier, built with TensorFlow Lite",
        "CreateDLRModelFromTensorflow" => "1.5 or earlier, built with TensorFlow",
        "GetDLRInputType" | "GetDLROutputType" | "GetDLRHasMetadata" | "GetDLROutputName"
        | "GetDLROutputIndex" | "GetDLROutputByName" => "1.2 or later",
        "GetDLRInputShape" | "GetDLRInputSizeDim" | "GetDLRDeviceType" => "1.4 or later",
        "CreateDLRPipeline" | "GetDLROutputPtr" => "1.5 or later",
        "CreateDLRModelFromModelElem"
        | "SetDLRInputTensor"
        | "GetDLROutputTensor"
        | "GetDLROutputManagedTensorPtr"
        | "SetDLRCustomAllocatorMalloc"
        | "SetDLRCustomAllocatorFree"
        | "SetDLRCustomAllocatorMemalign" => "1.6 or later",
        "SetDLRInputTensorZeroCopy" => "1.8 or later",
        _ => "1.1 or later",
    }
}
