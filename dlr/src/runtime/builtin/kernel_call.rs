//! Checking a kernel's arguments, and calling it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr;

use dlr_sys::abi::*;
use dlr_sys::{FfiKernel, Kernel};

use super::heap::{Heap, Id, Kind, Object, Owner};
use crate::host::{self, Context, Reservation};
use crate::value::{DType, Result, bail, limits};

/// A kernel with less data than this is done before another thread could start on it.
const THREADED_FROM_BYTES: usize = 16 << 10;

/// A kernel, by its calling convention.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    Packed(Kernel),
    Ffi(FfiKernel),
    /// A function of the runtime, which a Relax program calls as it calls a kernel.
    Host(host::Function),
}

/// A kernel's scalar result: its dtype and its bits.
pub(super) type Scalar = (DType, i64);

/// Reusable buffers for a kernel's arguments, in both calling conventions.
#[derive(Default)]
pub(super) struct KernelCaller {
    /// These two never shrink. Their first `count` items are the arguments.
    values: Vec<TVMValue>,
    codes: Vec<c_int>,
    count: usize,
    ffi_values: Vec<TVMFFIAny>,
    bytes: usize,
}

impl KernelCaller {
    /// Packs the arguments of a Relay kernel, the last `outputs` of which it writes. Returns
    /// whether the kernel should be called.
    #[inline(always)]
    pub fn prepare(
        &mut self,
        entry: Entry,
        heap: &Heap,
        args: impl ExactSizeIterator<Item = Id> + Clone,
        outputs: usize,
        table_memory: &mut Reservation,
    ) -> Result<bool> {
        if matches!(entry, Entry::Packed(_)) && self.prepare_usual(heap, args.clone(), outputs) {
            return Ok(true);
        }
        self.prepare_any(entry, heap, args, outputs, table_memory)
    }

    /// Packs the arguments if they fit the buffers, and are all tensors that need no closer look.
    #[inline(always)]
    fn prepare_usual(
        &mut self,
        heap: &Heap,
        args: impl ExactSizeIterator<Item = Id>,
        outputs: usize,
    ) -> bool {
        let count = args.len();
        let (Some(values), Some(codes)) = (self.values.get_mut(..count), self.codes.get_mut(..count)) else {
            return false;
        };
        let mut bytes = 0_usize;
        for (index, (id, (value, code))) in args.zip(values.iter_mut().zip(codes)).enumerate() {
            let tensor = heap.get(id);
            let is_read_only = index >= count - outputs && tensor.owner != Owner::Run;
            if tensor.kind != Kind::Tensor
                || is_read_only
                || !(1..=limits::ELEMENTS).contains(&(tensor.len() as u64))
            {
                return false;
            }
            bytes = bytes.saturating_add(tensor.len());
            (*value, *code) = (handle(tensor), kTVMDLTensorHandle);
        }
        (self.count, self.bytes) = (count, bytes);
        true
    }

    #[inline(never)]
    fn prepare_any(
        &mut self,
        entry: Entry,
        heap: &Heap,
        args: impl ExactSizeIterator<Item = Id>,
        outputs: usize,
        table_memory: &mut Reservation,
    ) -> Result<bool> {
        self.clear();
        let first_output = args.len() - outputs;
        let mut last = Id::NOTHING;
        for (index, id) in args.enumerate() {
            let is_output = index >= first_output;
            match heap.get(id) {
                tensor if tensor.kind == Kind::Tensor => {
                    self.add_operand(entry, tensor, is_output, table_memory)?
                }
                _ => self.add_fields(entry, heap, id, is_output, table_memory)?,
            }
            last = id;
        }
        // TVM skips a kernel whose only result is empty, and some count on that.
        Ok(!(outputs == 1 && heap.get(last).kind == Kind::Tensor && heap.get(last).len() == 0))
    }

    #[inline(always)]
    fn add_operand(
        &mut self,
        entry: Entry,
        tensor: &Object,
        is_output: bool,
        table_memory: &mut Reservation,
    ) -> Result<()> {
        match tensor.owner {
            Owner::Module if is_output => bail!(Execution, "it would write to a constant"),
            Owner::Caller if is_output => bail!(Execution, "it would write to an input"),
            _ => self.add_tensor(entry, tensor, table_memory),
        }
    }

    /// Adds each tensor of an argument that is not one itself, and so must be a tuple of them.
    #[inline(never)]
    fn add_fields(
        &mut self,
        entry: Entry,
        heap: &Heap,
        tuple: Id,
        is_output: bool,
        table_memory: &mut Reservation,
    ) -> Result<()> {
        let tuple = heap.get(tuple);
        if tuple.kind != Kind::Tuple {
            return Err(tuple.is_not(Kind::Tensor));
        }
        let add = |&id| self.add_operand(entry, heap.expect(id, Kind::Tensor)?, is_output, table_memory);
        tuple.fields().iter().try_for_each(add)
    }

    /// Packs the arguments of a Relax kernel. A shape is passed as one integer for each dimension.
    #[inline]
    pub fn prepare_relax(
        &mut self,
        entry: Entry,
        heap: &Heap,
        args: impl Iterator<Item = Id>,
        table_memory: &mut Reservation,
    ) -> Result<()> {
        self.clear();
        for object in args.map(|id| heap.get(id)) {
            match object.kind {
                Kind::Tensor => self.add_tensor(entry, object, table_memory)?,
                Kind::Scalar | Kind::Shape => {
                    // A bool is passed as an integer, which such a parameter accepts.
                    let types = match object.dtype() == DType::F64.raw() {
                        true => [kTVMArgFloat, kTVMFFIFloat],
                        false => [kTVMArgInt, kTVMFFIInt],
                    };
                    for &bits in object.shape() {
                        self.add(entry, types, TVMValue { v_int64: bits }, table_memory)?;
                    }
                }
                Kind::Text => {
                    let mut value = TVMValue { v_int64: 0 };
                    value.v_str = object.raw().data.cast();
                    self.add(entry, [kTVMStr, kTVMFFIRawStr], value, table_memory)?;
                }
                _ => return Err(object.is_not(Kind::Tensor)),
            }
        }
        Ok(())
    }

    #[inline]
    fn clear(&mut self) {
        self.count = 0;
        self.ffi_values.clear();
        self.bytes = 0;
    }

    #[inline(always)]
    fn add_tensor(&mut self, entry: Entry, tensor: &Object, table_memory: &mut Reservation) -> Result<()> {
        if tensor.len() as u64 > limits::ELEMENTS {
            check_elements(tensor.shape())?;
        }
        self.bytes = self.bytes.saturating_add(tensor.len());
        self.add(entry, [kTVMDLTensorHandle, kTVMFFIDLTensorPtr], handle(tensor), table_memory)
    }

    /// Appends one argument. `code` and `type_index` are its type in the older and the newer
    /// convention.
    #[inline(always)]
    fn add(
        &mut self,
        entry: Entry,
        [code, type_index]: [c_int; 2],
        value: TVMValue,
        table_memory: &mut Reservation,
    ) -> Result<()> {
        match entry {
            Entry::Packed(_) | Entry::Host(_) => {
                if self.count == self.values.len() {
                    table_memory.reserve(&mut self.values, 1)?;
                    table_memory.push(&mut self.codes, code)?;
                    self.values.push(value);
                }
                (self.values[self.count], self.codes[self.count]) = (value, code);
                self.count += 1;
                Ok(())
            }
            Entry::Ffi(_) => {
                table_memory.push(&mut self.ffi_values, TVMFFIAny { type_index, zero_padding: 0, value })
            }
        }
    }

    /// # Safety
    /// `entry` must be loaded, and neither it nor the heap may have changed since the arguments were gathered.
    #[inline(always)]
    pub unsafe fn call(&mut self, entry: Entry, context: &mut Context) -> Result<Option<Scalar>> {
        let mut result =
            TVMFFIAny { type_index: kTVMFFINone, zero_padding: 0, value: TVMValue { v_int64: 0 } };
        let mut code = kTVMNullptr;
        let Self { values, codes, count, ffi_values, bytes } = self;
        // SAFETY: each value is what its type says, each tensor's memory is as large as its shape says, and
        // the outputs are the run's own. The kernel checks their number, dtypes and fixed dimensions; the
        // rest is trusted, as the crate's documentation says.
        context.call(*bytes >= THREADED_FROM_BYTES, || unsafe {
            match entry {
                Entry::Packed(kernel) => kernel(
                    values.as_mut_ptr(),
                    codes.as_mut_ptr(),
                    *count as c_int,
                    &mut result.value,
                    &mut code,
                    ptr::null_mut(),
                ),
                Entry::Ffi(kernel) => {
                    kernel(ptr::null_mut(), ffi_values.as_ptr(), ffi_values.len() as i32, &mut result)
                }
                Entry::Host(function) => host::call(function, &values[..*count], &codes[..*count]),
            }
        })?;
        if code == kTVMNullptr && result.type_index == kTVMFFINone {
            return Ok(None);
        }
        // SAFETY: the whole union was initialised before the call, and any bits are a valid
        // integer.
        let bits = unsafe { result.value.v_int64 };
        #[allow(non_upper_case_globals, reason = "they are TVM's names")]
        Ok(match (code, result.type_index) {
            (kTVMArgInt, _) | (_, kTVMFFIInt) => Some((DType::I64, bits)),
            (kTVMArgFloat, _) | (_, kTVMFFIFloat) => Some((DType::F64, bits)),
            // A bool has been only its first byte in some builds.
            (kTVMArgBool, _) | (_, kTVMFFIBool) => Some((DType::Bool, i64::from(bits as u8 != 0))),
            _ => None,
        })
    }
}

#[inline(always)]
fn handle(tensor: &Object) -> TVMValue {
    // The union is zeroed first, since on 32-bit targets the pointer fills only half of it.
    let mut value = TVMValue { v_int64: 0 };
    value.v_handle = ptr::from_ref(tensor.raw()).cast_mut().cast();
    value
}

/// Checks a tensor's element count against the limit. The product cannot overflow, since the tensor
/// has been allocated.
#[cold]
fn check_elements(shape: &[i64]) -> Result<()> {
    let count = shape.iter().product::<i64>() as u64;
    limits::check(&format!("the number of elements in its tensor of {shape:?}"), count, limits::ELEMENTS)
}
