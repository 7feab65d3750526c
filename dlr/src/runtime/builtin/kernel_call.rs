//! Checking a kernel's arguments, and calling it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr;

use dlr_sys::Kernel;
use dlr_sys::abi::{TVMValue, kTVMDLTensorHandle, kTVMNullptr};

use super::heap::{Heap, Id, Kind, Object, Owner};
use crate::host::{Context, Reservation};
use crate::value::{Result, bail, limits};

/// A kernel with less data than this is done before another thread could start on it.
const THREADED_FROM_BYTES: usize = 16 << 10;

/// Room for a call's arguments.
#[derive(Default)]
pub(super) struct KernelCaller {
    values: Vec<TVMValue>,
    codes: Vec<c_int>,
    bytes: usize,
}

impl KernelCaller {
    /// Gathers `args`, the last `outputs` of which the kernel writes, and says whether to call it.
    #[inline]
    pub fn prepare(
        &mut self,
        heap: &Heap,
        args: impl ExactSizeIterator<Item = Id>,
        outputs: usize,
        table_memory: &mut Reservation,
    ) -> Result<bool> {
        self.values.clear();
        self.bytes = 0;
        let first_output = args.len() - outputs;
        let mut last = Id::NOTHING;
        for (index, id) in args.enumerate() {
            let is_output = index >= first_output;
            match heap.get(id) {
                tuple if tuple.kind == Kind::Tuple => {
                    for &field in tuple.fields() {
                        self.add(heap.expect(field, Kind::Tensor)?, is_output, table_memory)?;
                    }
                }
                _ => self.add(heap.expect(id, Kind::Tensor)?, is_output, table_memory)?,
            }
            last = id;
        }
        if let Some(more @ 1..) = self.values.len().checked_sub(self.codes.len()) {
            table_memory.reserve(&mut self.codes, more)?;
            self.codes.resize(self.values.len(), kTVMDLTensorHandle);
        }
        // TVM skips a kernel whose only result is empty, and some count on that.
        Ok(!(outputs == 1 && heap.get(last).kind == Kind::Tensor && heap.get(last).len() == 0))
    }

    #[inline]
    fn add(&mut self, tensor: &Object, is_output: bool, table_memory: &mut Reservation) -> Result<()> {
        match tensor.owner {
            Owner::Module if is_output => bail!(Execution, "it would write to a constant"),
            Owner::Caller if is_output => bail!(Execution, "it would write to an input"),
            _ => {}
        }
        if tensor.len() as u64 > limits::ELEMENTS {
            check_elements(tensor.shape())?;
        }
        self.bytes = self.bytes.saturating_add(tensor.len());
        table_memory
            .push(&mut self.values, TVMValue { v_handle: ptr::from_ref(tensor.raw()).cast_mut().cast() })
    }

    /// # Safety
    /// `kernel` must be loaded, and the heap must not have changed since `prepare`.
    #[inline]
    pub unsafe fn call(&mut self, kernel: Kernel, context: &mut Context) -> Result<()> {
        let values = self.values.as_mut_ptr();
        let codes = self.codes.as_mut_ptr();
        let count = self.values.len() as c_int;
        let mut result = TVMValue { v_int64: 0 };
        let mut result_code = kTVMNullptr;
        // SAFETY: each value is a tensor whose memory is as large as its shape says, and the outputs
        // are the run's own. The kernel checks their number, dtypes and fixed dimensions; the rest is
        // trusted, as the crate's documentation says.
        context.call(self.bytes >= THREADED_FROM_BYTES, || unsafe {
            kernel(values, codes, count, &mut result, &mut result_code, ptr::null_mut())
        })
    }
}

/// The tensor exists, so its count fits.
#[cold]
fn check_elements(shape: &[i64]) -> Result<()> {
    let count = shape.iter().product::<i64>() as u64;
    limits::check(&format!("the number of elements in its tensor of {shape:?}"), count, limits::ELEMENTS)
}
