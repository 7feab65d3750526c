//! DLPack's device types, as programs record them.

use dlr_sys::abi::{kDLCPU, kDLCUDA, kDLOpenCL};

/// The usual name of a device type.
pub(crate) fn device_name(device_type: i64) -> String {
    let names = [(kDLCPU, "CPU"), (kDLCUDA, "CUDA"), (kDLOpenCL, "OpenCL")];
    let known = names.into_iter().find(|&(known, _)| i64::from(known) == device_type);
    known.map_or_else(|| format!("device type {device_type}"), |(_, name)| name.into())
}

/// The first of `device_types` that is not the CPU. Old compilers write 0 for "the default".
pub(super) fn accelerator(device_types: impl IntoIterator<Item = i64>) -> Option<i64> {
    device_types.into_iter().find(|&device_type| device_type != 0 && device_type != i64::from(kDLCPU))
}
