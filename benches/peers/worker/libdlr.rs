//! libdlr, straight through its C API, on the model's own files. The process ends without freeing the model.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use anyhow::{Result, ensure};
use dlr::Tensor;
use dlr_sys::abi::{DLDevice, DLTensor, kDLCPU};
use dlr_sys::libdlr::*;

use super::engine::{Engine, describe};

pub fn open(library: &str) -> Result<&'static LibDlr> {
    // SAFETY: this is Amazon's library, the only C++ runtime in the process, and it is never unloaded.
    Ok(Box::leak(Box::new(unsafe { LibDlr::new(library) }?)))
}

pub fn check(api: &LibDlr, status: c_int) -> Result<()> {
    // SAFETY: the last error is a C string.
    ensure!(status == 0, "libdlr: {}", unsafe { CStr::from_ptr(api.DLRGetLastError()) }.to_string_lossy());
    Ok(())
}

struct Loaded {
    api: &'static LibDlr,
    handle: DLRModelHandle,
    /// They belong to the model.
    input_names: Vec<*const c_char>,
    output_count: c_int,
}

// SAFETY: a model is tied to no thread.
unsafe impl Send for Loaded {}

/// By parts, since other files in a folder can make libdlr refuse it.
pub fn load(api: &'static LibDlr, model: &Path) -> Result<Box<dyn Engine>> {
    let roles = [
        (DLR_ELEM_TVM_LIB, "compiled.so"),
        (DLR_ELEM_NEO_METADATA, "compiled.meta"),
        (DLR_ELEM_RELAY_EXEC, "code.ro"),
        (DLR_ELEM_TVM_GRAPH, "compiled_model.json"),
        (DLR_ELEM_TVM_PARAMS, "compiled.params"),
    ];
    let files =
        roles.into_iter().map(|(kind, name)| (kind, model.join(name))).filter(|(_, path)| path.exists());
    let files = files.map(|(kind, path)| Ok((kind, CString::new(path.as_os_str().as_bytes())?)));
    let files = files.collect::<Result<Vec<_>>>()?;
    let part = |(kind, path): &(c_int, CString)| DLRModelElem {
        kind: *kind,
        path: path.as_ptr(),
        data: ptr::null(),
        data_size: 0,
    };
    let parts: Vec<_> = files.iter().map(part).collect();
    let mut handle = ptr::null_mut();
    let mut input_count = 0;
    let mut output_count = 0;
    // SAFETY: the models tool made these files for this library, and each index is in range.
    unsafe {
        check(api, api.CreateDLRModelFromModelElem(&mut handle, parts.as_ptr(), parts.len(), kDLCPU, 0))?;
        check(api, api.GetDLRNumInputs(&mut handle, &mut input_count))?;
        check(api, api.GetDLRNumOutputs(&mut handle, &mut output_count))?;
        let mut input_names = vec![ptr::null(); input_count as usize];
        for (index, name) in (0..).zip(&mut input_names) {
            check(api, api.GetDLRInputName(&mut handle, index, name))?;
        }
        Ok(Box::new(Loaded { api, handle, input_names, output_count }))
    }
}

impl Engine for Loaded {
    fn run(&mut self, inputs: &[Tensor], visit: &mut dyn FnMut(&[f32])) -> Result<()> {
        let api = self.api;
        let handle = &raw mut self.handle;
        ensure!(inputs.len() == self.input_names.len(), "expected {} inputs", self.input_names.len());
        for (&name, input) in self.input_names.iter().zip(inputs) {
            let (dtype, mut shape) = describe(input);
            let mut tensor = DLTensor {
                data: input.as_bytes().as_ptr().cast_mut().cast(),
                device: DLDevice { device_type: kDLCPU, device_id: 0 },
                ndim: shape.len() as i32,
                dtype,
                shape: shape.as_mut_ptr(),
                strides: ptr::null_mut(),
                byte_offset: 0,
            };
            // SAFETY: the tensor describes `input`, which libdlr copies.
            check(api, unsafe { api.SetDLRInputTensor(handle, name, (&raw mut tensor).cast()) })?;
        }
        // SAFETY: every input is set, and each output of these models is float32 and not empty.
        unsafe {
            check(api, api.RunDLRModel(handle))?;
            for index in 0..self.output_count {
                let mut len = 0;
                let mut rank = 0;
                let mut data = ptr::null();
                check(api, api.GetDLROutputSizeDim(handle, index, &mut len, &mut rank))?;
                check(api, api.GetDLROutputPtr(handle, index, &mut data))?;
                visit(slice::from_raw_parts(data.cast(), len as usize));
            }
        }
        Ok(())
    }
}
