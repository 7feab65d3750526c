//! The heap's constructors for each kind of value.
#![allow(unsafe_code)]

use std::slice;

use zerocopy::IntoBytes;

use super::object::{Id, Kind, Owner};
use super::table::Heap;
use crate::format::device::Location;
use crate::host::Pool;
use crate::runtime::builtin::scalars::Dims;
use crate::value::{DType, EMPTY, RawType, Result, TensorView, ensure, error};

impl Heap {
    /// # Safety
    /// `tensor` must stay valid and unchanged for as long as the value, or a view of it, is read.
    #[inline(always)]
    pub unsafe fn borrow(&mut self, tensor: TensorView, bool_type: RawType) -> Result<Id> {
        let bytes = tensor.as_bytes();
        let dtype = if tensor.dtype() == DType::Bool { bool_type } else { tensor.dtype().raw() };
        let id = self.create(Kind::Tensor, Owner::Caller, bytes.as_ptr().cast_mut(), bytes.len())?;
        self.describe(id, dtype, tensor.shape().iter().map(|&dim| dim as i64))
    }

    /// A tensor of the run with the dtype and shape of `original`, whose bytes are at `data`.
    ///
    /// # Safety
    /// `data` must lead to as many bytes as `original` has, which stay valid and writable for as long as
    /// the value is used, and which nothing else uses meanwhile.
    pub unsafe fn stand_in(&mut self, original: Id, data: *mut u8) -> Result<Id> {
        let original = self.expect(original, Kind::Tensor)?;
        let (dtype, dims, len) = (original.dtype(), Dims::from(original.shape()), original.len());
        let id = self.create(Kind::Tensor, Owner::Run, data, len)?;
        self.describe(id, dtype, dims.iter().copied())
    }

    #[inline(always)]
    pub fn storage(&mut self, len: usize, pool: &mut Pool) -> Result<Id> {
        let block = pool.allocate(len)?;
        let id = self.create(Kind::Storage, Owner::Run, block.start, len)?;
        self.objects[id.0 as usize].block = block;
        Ok(id)
    }

    /// `len` must be the size of such a tensor.
    #[inline(always)]
    pub fn tensor(&mut self, dtype: RawType, shape: &[i64], len: usize, pool: &mut Pool) -> Result<Id> {
        let id = self.storage(len, pool)?;
        self.objects[id.0 as usize].kind = Kind::Tensor;
        self.describe(id, dtype, shape.iter().copied())
    }

    /// The tensor that a site made and that has been released, if there is one.
    #[inline(always)]
    pub fn take_spare(&mut self, site: u32) -> Option<Id> {
        let id = std::mem::replace(&mut self.spares[site as usize], Id::NOTHING);
        (id != Id::NOTHING).then(|| self.retain(id))
    }

    /// As [`tensor`](Self::tensor), for one that may become the site's spare.
    #[inline(never)]
    pub fn tensor_at(
        &mut self,
        site: u32,
        dtype: RawType,
        shape: &[i64],
        len: usize,
        pool: &mut Pool,
    ) -> Result<Id> {
        let id = self.tensor(dtype, shape, len, pool)?;
        self.objects[id.0 as usize].site = site + 1;
        Ok(id)
    }

    /// Allocates a tensor and has `fill` write its bytes. `fill` may read any other value
    /// meanwhile.
    #[inline]
    pub fn build(
        &mut self,
        dtype: RawType,
        shape: &[i64],
        pool: &mut Pool,
        fill: impl FnOnce(&Self, &mut [u8]),
    ) -> Result<Id> {
        let len = byte_count(dtype, shape)?;
        let block = pool.allocate(len)?;
        // SAFETY: a block has that many initialised bytes, and no live object leads to this one yet.
        fill(self, unsafe { slice::from_raw_parts_mut(block.start, len) });
        let id = self.create(Kind::Tensor, Owner::Run, block.start, len)?;
        self.objects[id.0 as usize].block = block;
        self.describe(id, dtype, shape.iter().copied())
    }

    /// Allocates a tensor with a copy of `bytes`, whose length must match its shape.
    #[inline]
    pub fn filled(&mut self, dtype: RawType, shape: &[i64], bytes: &[u8], pool: &mut Pool) -> Result<Id> {
        self.build(dtype, shape, pool, |_, target| target.copy_from_slice(bytes))
    }

    /// A tensor of rank 1 that holds a copy of `bytes`.
    #[inline]
    pub fn vector(&mut self, dtype: DType, bytes: &[u8], pool: &mut Pool) -> Result<Id> {
        self.filled(dtype.raw(), &[(bytes.len() / dtype.size()) as i64], bytes, pool)
    }

    /// Converts a shape or a scalar to a tensor.
    pub fn tensor_of(&mut self, id: Id, pool: &mut Pool) -> Result<Id> {
        let object = self.get(id);
        let dtype = object.dtype();
        let values = Dims::from(object.shape());
        match object.kind {
            Kind::Shape => self.vector(DType::I64, values.as_bytes(), pool),
            Kind::Scalar if dtype.is_bool() => self.filled(dtype, &[], &[u8::from(values[0] != 0)], pool),
            Kind::Scalar => self.filled(dtype, &[], values.as_bytes(), pool),
            _ => Err(object.is_not(Kind::Shape)),
        }
    }

    /// Borrows a tensor's bytes for writing. It fails for a constant, an input or a tensor on the GPU.
    #[inline]
    pub fn bytes_mut(&mut self, id: Id) -> Result<&mut [u8]> {
        let tensor = self.expect(id, Kind::Tensor)?;
        ensure!(tensor.owner == Owner::Run, Execution, "it would write to a constant or an input");
        ensure!(
            tensor.location() == Location::Host,
            Execution,
            "expected a tensor on the host, found one on the GPU"
        );
        // SAFETY: the run's memory may be written, and every way to it is through this heap.
        Ok(unsafe { slice::from_raw_parts_mut(tensor.raw.data.cast(), tensor.len) })
    }

    /// Makes a tensor outlive the end of a run with the naive allocator, which may move it. After
    /// this, the heap may only keep and read such tensors until it is reset.
    pub fn keep_output(&mut self, id: Id, pool: &mut Pool) -> Result<()> {
        let tensor = self.get(id);
        let block = if tensor.link == Id::NOTHING { tensor.block } else { self.get(tensor.link).block };
        if let Some(copy) = pool.keep_output(block, tensor.bytes().expect("outputs are on the host"))? {
            // Only the data pointer changes. The block stays recorded, for any views of it that are
            // outputs too.
            self.objects[id.0 as usize].raw.data = copy.cast();
        }
        Ok(())
    }

    /// Makes a shape. The length of `dims` must be within the limit on rank.
    #[inline]
    pub fn shape(&mut self, dims: &[i64]) -> Result<Id> {
        let id = self.create(Kind::Shape, Owner::Run, EMPTY.as_ptr(), 0)?;
        self.describe(id, DType::I64.raw(), dims.iter().copied())
    }

    /// Makes a scalar. `dtype` must be `bool`, `int64` or `float64`.
    #[inline]
    pub fn scalar(&mut self, dtype: DType, bits: i64) -> Result<Id> {
        let id = self.create(Kind::Scalar, Owner::Run, EMPTY.as_ptr(), 0)?;
        self.describe(id, dtype.raw(), [bits].into_iter())
    }

    /// A tuple or a closure.
    #[inline]
    pub fn record(&mut self, kind: Kind, tag: u32, fields: impl ExactSizeIterator<Item = Id>) -> Result<Id> {
        let id = self.create(kind, Owner::Run, EMPTY.as_ptr(), 0)?;
        self.objects[id.0 as usize].tag = tag;
        self.table_memory.reserve(&mut self.objects[id.0 as usize].fields, fields.len())?;
        for field in fields {
            self.retain(field);
            self.objects[id.0 as usize].fields.push(field);
        }
        Ok(id)
    }
}

#[inline]
pub(crate) fn byte_count(dtype: RawType, shape: &[i64]) -> Result<usize> {
    let count = dtype.byte_count(shape.iter().copied());
    count.ok_or_else(|| error!(Execution, "{dtype}{shape:?} is not a possible tensor"))
}
