//! The VM's values: counted objects in one table.
//!
//! Slots keep their lists' capacity, and every run starts from the same state, so a run like the
//! last one allocates nothing. No object frees another by recursion.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::{ptr, slice};

use dlr_sys::abi::{DLDevice, DLTensor, kDLCPU};

use super::program::Cell;
use super::scalars::{Dims, first_integer};
use crate::host::{Block, Budget, Pool, Reservation};
use crate::value::{
    ALIGNMENT, Buffer, DType, EMPTY, Error, RawType, Result, TensorView, bail, ensure, error,
};

/// What every version of TVM's planner aligns offsets to.
const OFFSET_ALIGNMENT: usize = 64;

/// A constant of the program, in memory that the heap does not own.
pub(super) struct FixedTensor {
    pub dtype: RawType,
    pub shape: Vec<i64>,
    pub data: *const [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Id(u32);

impl Id {
    /// The value of an empty register.
    pub const NOTHING: Self = Self(0);

    #[inline]
    pub fn fixed(index: u32) -> Self {
        Self(index + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Nothing,
    Storage,
    Tensor,
    Tuple,
    Closure,
}

/// Whose memory a tensor is in. Kernels may write only to the run's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Run,
    Caller,
    Module,
}

/// For a storage or tensor, `raw.data` leads to `len` initialised bytes while the object lives.
pub(super) struct Object {
    count: usize,
    pub kind: Kind,
    pub owner: Owner,
    /// A tuple's tag, or a closure's function.
    pub tag: u32,
    /// For a view, the object that keeps its memory. For a dead object, the next one in its list.
    link: Id,
    len: usize,
    raw: DLTensor,
    block: Block,
    shape: Vec<i64>,
    fields: Vec<Id>,
}

impl Object {
    fn blank() -> Self {
        let raw = DLTensor {
            data: EMPTY.as_ptr().cast(),
            device: DLDevice { device_type: kDLCPU, device_id: 0 },
            ndim: 0,
            dtype: DType::U8.raw().into(),
            shape: ptr::null_mut(),
            strides: ptr::null_mut(),
            byte_offset: 0,
        };

        Self {
            count: 0,
            kind: Kind::Nothing,
            owner: Owner::Run,
            tag: 0,
            link: Id::NOTHING,
            len: 0,
            raw,
            block: Block::EMPTY,
            shape: Vec::new(),
            fields: Vec::new(),
        }
    }

    #[inline]
    pub fn raw(&self) -> &DLTensor {
        &self.raw
    }

    #[inline]
    pub fn dtype(&self) -> RawType {
        self.raw.dtype.into()
    }

    #[inline]
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    #[inline]
    pub fn fields(&self) -> &[Id] {
        &self.fields
    }

    /// A tensor's or storage's bytes, and none for anything else.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: this is the type's invariant. Only kernels write, and none runs while the heap is
        // borrowed for this.
        unsafe { slice::from_raw_parts(self.raw.data.cast(), self.len) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[cold]
    fn is_not(&self, expected: Kind) -> Error {
        let name = |kind| match kind {
            Kind::Nothing => "an empty register",
            Kind::Storage => "a storage",
            Kind::Tensor => "a tensor",
            Kind::Tuple => "a tuple",
            Kind::Closure => "a closure",
        };
        error!(Execution, "expected {}, found {}", name(expected), name(self.kind))
    }
}

/// Every call that takes a pool must get the same one, and the heap must be reset with it.
pub(super) struct Heap {
    objects: Vec<Object>,
    /// Objects below this live as long as the heap, and are not counted.
    first_counted: u32,
    /// Objects from this on have not been used since the last reset.
    untouched: u32,
    free: Id,
    /// The memory of the program's cells, each aligned for kernels.
    cells: Buffer,
    table_memory: Reservation,
}

impl Heap {
    /// # Safety
    /// The data of `fixed` must stay valid and unchanged while the heap lives.
    pub unsafe fn new(fixed: &[FixedTensor], cells: &[Cell], budget: &Arc<Budget>) -> Result<Self> {
        // These few belong to the loaded program, like the weights, and not to the working memory.
        let table_memory = Reservation::new(&Budget::new(None));
        let mut memory = Buffer::zeroed(cells.len().saturating_mul(ALIGNMENT))?;
        for (bytes, cell) in memory.chunks_mut(ALIGNMENT).zip(cells) {
            if let Cell::Integer(value) = cell {
                bytes[..8].copy_from_slice(&value.to_ne_bytes());
            }
        }

        let mut heap = Self {
            objects: vec![Object::blank()],
            first_counted: 0,
            untouched: 1,
            free: Id::NOTHING,
            cells: memory,
            table_memory,
        };
        for FixedTensor { dtype, shape, data } in fixed {
            let id = heap.create(Kind::Tensor, Owner::Module, data.cast::<u8>().cast_mut(), data.len())?;
            heap.describe(id, *dtype, shape.iter().copied())?;
        }
        for (index, cell) in cells.iter().enumerate() {
            let (owner, shape) = match cell {
                Cell::Integer(_) => (Owner::Module, &[1][..]),
                Cell::Scratch(shape) => (Owner::Run, &shape[..]),
            };
            let dtype = DType::I64.raw();
            let len = dtype
                .byte_count(shape.iter().copied())
                .filter(|&len| len <= ALIGNMENT)
                .expect("lowering checked it");
            let id = heap.create(
                Kind::Tensor,
                owner,
                heap.cells.start().as_ptr().wrapping_add(index * ALIGNMENT),
                len,
            )?;
            heap.describe(id, dtype, shape.iter().copied())?;
        }
        heap.objects.shrink_to_fit();
        Ok(Self { first_counted: heap.untouched, table_memory: Reservation::new(budget), ..heap })
    }

    /// Forgets every value of the last run.
    #[inline]
    pub fn reset(&mut self) {
        self.untouched = self.first_counted;
        self.free = Id::NOTHING;
    }

    pub fn release_tables(&mut self, budget: &Arc<Budget>) {
        self.reset();
        self.objects.truncate(self.first_counted as usize);
        self.objects.shrink_to_fit();
        self.table_memory = Reservation::new(budget);
    }

    #[inline]
    pub fn get(&self, id: Id) -> &Object {
        &self.objects[id.0 as usize]
    }

    #[inline]
    pub fn expect(&self, id: Id, kind: Kind) -> Result<&Object> {
        let object = self.get(id);
        if object.kind == kind { Ok(object) } else { Err(object.is_not(kind)) }
    }

    #[inline]
    pub fn integer(&self, id: Id) -> Result<i64> {
        let tensor = self.expect(id, Kind::Tensor)?;
        first_integer(tensor.dtype().bits, tensor.bytes()).ok_or_else(|| {
            error!(Execution, "expected an integer, found {}{:?}", tensor.dtype(), tensor.shape())
        })
    }

    /// The dimensions that a tensor lists. One of rank 0 stands for the shape of a scalar.
    #[inline]
    pub fn dims(&self, id: Id, dims: &mut Dims) -> Result<()> {
        let tensor = self.expect(id, Kind::Tensor)?;
        let dtype = tensor.dtype();
        let rank = match *tensor.shape() {
            [] => 0,
            [rank] if dtype == DType::I64.raw() || dtype == DType::I32.raw() => rank as usize,
            _ => bail!(Execution, "expected a shape, found {dtype}{:?}", tensor.shape()),
        };
        dims.read(rank, dtype.bits, tensor.bytes())
    }

    #[inline]
    pub fn retain(&mut self, id: Id) -> Id {
        if id.0 >= self.first_counted {
            self.objects[id.0 as usize].count += 1;
        }
        id
    }

    #[inline(always)]
    pub fn release(&mut self, id: Id, pool: &mut Pool) {
        if self.was_last_reference(id) {
            self.destroy(id, pool);
        }
    }

    #[inline]
    fn was_last_reference(&mut self, id: Id) -> bool {
        id.0 >= self.first_counted && {
            let count = &mut self.objects[id.0 as usize].count;
            *count -= 1;
            *count == 0
        }
    }

    fn destroy(&mut self, id: Id, pool: &mut Pool) {
        // Tuples and closures whose fields are still to be released.
        let mut pending = Id::NOTHING;
        self.retire(id, &mut pending, pool);
        while pending != Id::NOTHING {
            let record = pending;
            pending = self.get(record).link;
            while let Some(field) = self.objects[record.0 as usize].fields.pop() {
                if self.was_last_reference(field) {
                    self.retire(field, &mut pending, pool);
                }
            }
            self.objects[record.0 as usize].link = std::mem::replace(&mut self.free, record);
        }
    }

    #[inline(always)]
    fn retire(&mut self, mut id: Id, pending: &mut Id, pool: &mut Pool) {
        loop {
            let object = &mut self.objects[id.0 as usize];
            if !object.fields.is_empty() {
                object.link = std::mem::replace(pending, id);
                return;
            }
            pool.free(object.block);
            id = std::mem::replace(&mut object.link, std::mem::replace(&mut self.free, id));
            if !self.was_last_reference(id) {
                return;
            }
        }
    }

    #[inline(always)]
    fn create(&mut self, kind: Kind, owner: Owner, data: *mut u8, len: usize) -> Result<Id> {
        let id = match self.free {
            Id::NOTHING => {
                if self.untouched as usize == self.objects.len() {
                    self.add_slot()?;
                }
                self.untouched += 1;
                Id(self.untouched - 1)
            }
            id => {
                self.free = self.get(id).link;
                id
            }
        };
        let object = &mut self.objects[id.0 as usize];
        object.count = 1;
        object.kind = kind;
        object.owner = owner;
        object.link = Id::NOTHING;
        object.raw.data = data.cast();
        object.len = len;
        object.block = Block::EMPTY;
        object.fields.clear();
        Ok(id)
    }

    #[cold]
    fn add_slot(&mut self) -> Result<()> {
        ensure!(self.untouched < u32::MAX, OutOfMemory, "the run holds too many values");
        self.table_memory.push(&mut self.objects, Object::blank())
    }

    #[inline(always)]
    fn describe(&mut self, id: Id, dtype: RawType, dims: impl ExactSizeIterator<Item = i64>) -> Result<Id> {
        let object = &mut self.objects[id.0 as usize];
        object.shape.clear();
        self.table_memory.reserve(&mut object.shape, dims.len())?;
        object.shape.extend(dims);
        object.raw.dtype = dtype.into();
        object.raw.ndim = object.shape.len() as i32;
        object.raw.shape = object.shape.as_mut_ptr();
        Ok(id)
    }

    /// # Safety
    /// `tensor` must stay valid and unchanged for as long as the value, or a view of it, is read.
    #[inline]
    pub unsafe fn borrow(&mut self, tensor: TensorView) -> Result<Id> {
        let bytes = tensor.as_bytes();
        let id = self.create(Kind::Tensor, Owner::Caller, bytes.as_ptr().cast_mut(), bytes.len())?;
        self.describe(id, tensor.dtype().raw(), tensor.shape().iter().map(|&dim| dim as i64))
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

    /// A tensor of rank 1 that holds a copy of `bytes`.
    #[inline]
    pub fn vector(&mut self, dtype: DType, bytes: &[u8], pool: &mut Pool) -> Result<Id> {
        let id = self.tensor(dtype.raw(), &[(bytes.len() / dtype.size()) as i64], bytes.len(), pool)?;
        // SAFETY: the new tensor has that many bytes, and shares them with nothing.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.get(id).raw.data.cast(), bytes.len()) };
        Ok(id)
    }

    pub fn copy(&mut self, source: Id, pool: &mut Pool) -> Result<Id> {
        let original = self.expect(source, Kind::Tensor)?;
        let dtype = original.dtype();
        let len = original.len;
        let dims = Dims::from(original.shape());
        let id = self.tensor(dtype, &dims, len, pool)?;
        // SAFETY: both have `len` bytes, and the new tensor shares its own with nothing.
        unsafe {
            ptr::copy_nonoverlapping(
                self.get(source).raw.data.cast::<u8>(),
                self.get(id).raw.data.cast(),
                len,
            )
        };
        Ok(id)
    }

    /// A tensor in the memory of `base`, a storage or another tensor.
    #[inline]
    pub fn view(&mut self, base: Id, offset: i64, dtype: RawType, shape: &[i64]) -> Result<Id> {
        let object = self.get(base);
        if !matches!(object.kind, Kind::Storage | Kind::Tensor) {
            return Err(object.is_not(Kind::Storage));
        }
        let Some(len) = dtype.byte_count(shape.iter().copied()) else {
            bail!(Execution, "{dtype}{shape:?} is not a possible tensor");
        };
        let available = object.len;
        let Some(start) =
            usize::try_from(offset).ok().filter(|&start| start <= available && len <= available - start)
        else {
            bail!(
                Execution,
                "{dtype}{shape:?} at offset {offset} does not fit its storage of {available} bytes"
            );
        };
        ensure!(
            start % OFFSET_ALIGNMENT == 0,
            Execution,
            "expected an offset in steps of {OFFSET_ALIGNMENT}, found {start}"
        );
        let keeper = if object.link == Id::NOTHING { base } else { object.link };
        let id =
            self.create(Kind::Tensor, object.owner, object.raw.data.cast::<u8>().wrapping_add(start), len)?;
        self.objects[id.0 as usize].link = self.retain(keeper);
        self.describe(id, dtype, shape.iter().copied())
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
