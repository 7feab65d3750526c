//! From bytes to checked data. Nothing here opens a file or runs native code.
#![forbid(unsafe_code)]

pub(crate) mod blob;
pub(crate) mod bytecode;
mod disassemble;
pub(crate) mod executable;
pub(crate) mod graph;
pub(crate) mod json;
pub(crate) mod kernel;
pub(crate) mod library;
pub(crate) mod manifest;
pub(crate) mod metadata;
pub(crate) mod params;
mod raw_type;
mod reader;
#[cfg(feature = "libdlr")]
pub(crate) mod result;
mod verify;

pub(crate) use raw_type::RawType;

/// The usual name of a DLPack device type.
pub(crate) fn device_name(device_type: i64) -> String {
    match i32::try_from(device_type) {
        Ok(dlr_sys::abi::kDLCPU) => "CPU".into(),
        Ok(dlr_sys::abi::kDLCUDA) => "CUDA".into(),
        Ok(dlr_sys::abi::kDLOpenCL) => "OpenCL".into(),
        _ => format!("device type {device_type}"),
    }
}

/// The first of `device_types` that is not the CPU. Old compilers write 0 for "the default".
fn accelerator(device_types: impl IntoIterator<Item = i64>) -> Option<i64> {
    device_types
        .into_iter()
        .find(|&device_type| device_type != 0 && device_type != i64::from(dlr_sys::abi::kDLCPU))
}
