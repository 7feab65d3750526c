//! A Treelite model on libdlr, which takes such a model only as a folder and its input only as a pointer.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, ptr, slice};

use anyhow::{Result, bail};
use dlr::Tensor;
use dlr_sys::abi::kDLCPU;
use dlr_sys::libdlr::{DLRModelHandle, LibDlr};

use super::engine::{Engine, describe};
use super::libdlr::check;

struct Loaded {
    api: &'static LibDlr,
    handle: DLRModelHandle,
}

// SAFETY: a model is tied to no thread.
unsafe impl Send for Loaded {}

pub fn load(api: &'static LibDlr, model: &Path) -> Result<Box<dyn Engine>> {
    let folder = CString::new(model.as_os_str().as_bytes())?;
    let mut handle = ptr::null_mut();
    // SAFETY: the process has no other thread yet, and the models tool made this folder.
    unsafe {
        // Treelite takes its number of threads from another variable than TVM does.
        env::set_var("OMP_NUM_THREADS", env::var("TVM_NUM_THREADS")?);
        check(api, api.CreateDLRModel(&mut handle, folder.as_ptr(), kDLCPU, 0))?;
    }
    Ok(Box::new(Loaded { api, handle }))
}

impl Engine for Loaded {
    fn run(&mut self, inputs: &[Tensor], visit: &mut dyn FnMut(&[f32])) -> Result<()> {
        let api = self.api;
        let handle = &raw mut self.handle;
        let [rows] = inputs else { bail!("expected 1 input, found {}", inputs.len()) };
        let (_, shape) = describe(rows);
        let values = rows.as_bytes().as_ptr().cast_mut().cast();
        let mut len = 0;
        let mut rank = 0;
        let mut data = ptr::null();
        // SAFETY: the input is float32 of rank 2, which libdlr copies, and the output is float32 and not empty.
        unsafe {
            check(api, api.SetDLRInput(handle, c"data".as_ptr(), shape.as_ptr(), values, 2))?;
            check(api, api.RunDLRModel(handle))?;
            check(api, api.GetDLROutputSizeDim(handle, 0, &mut len, &mut rank))?;
            check(api, api.GetDLROutputPtr(handle, 0, &mut data))?;
            visit(slice::from_raw_parts(data.cast(), len as usize));
        }
        Ok(())
    }
}
