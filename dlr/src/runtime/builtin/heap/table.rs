//! The table of objects, and their reference counts.
//!
//! Slots keep their lists' capacity, and every run starts from the same state, so a run like the
//! last one allocates nothing. No object frees another by recursion.
#![allow(unsafe_code)]

use std::slice;
use std::sync::Arc;

use dlr_sys::abi::DLDevice;

use super::object::{HOST, Id, Kind, Object, Owner};
use crate::host::{Block, Budget, Pool, Reservation};
use crate::runtime::builtin::program::{Cell, Program};
use crate::value::{ALIGNMENT, Buffer, DType, EMPTY, RawType, Result, ensure};

/// A constant of the program, in memory that the heap does not own.
pub(crate) struct FixedTensor {
    pub dtype: RawType,
    pub shape: Vec<i64>,
    pub data: *const [u8],
    /// The GPU whose memory `data` is, if it is not the host's.
    pub gpu: Option<DLDevice>,
}

/// Every call that takes a pool must get the same one, and the heap must be reset with it.
pub(crate) struct Heap {
    pub(super) objects: Vec<Object>,
    /// Objects below this live as long as the heap, and are not counted.
    first_counted: u32,
    /// Objects from this on have not been used since the last reset.
    untouched: u32,
    free: Id,
    /// For each site, a released tensor that it made, with its memory.
    pub(super) spares: Box<[Id]>,
    /// The memory of the program's cells, each aligned for kernels.
    cells: Buffer,
    pub(super) table_memory: Reservation,
}

impl Heap {
    /// # Safety
    /// The program's cells and the data of `fixed` must stay valid and unchanged while the heap lives.
    pub(in crate::runtime::builtin) unsafe fn new(
        fixed: &[FixedTensor],
        program: &Program,
        budget: &Arc<Budget>,
    ) -> Result<Self> {
        let cells = &program.cells;
        // These few belong to the loaded program, like the weights, and not to the working memory.
        let table_memory = Reservation::new(&Budget::new(None));
        let tensors = || cells.iter().filter(|cell| matches!(cell, Cell::Integer(_) | Cell::Scratch(_)));
        let mut memory = Buffer::zeroed(tensors().count().saturating_mul(ALIGNMENT))?;
        for (bytes, cell) in memory.chunks_mut(ALIGNMENT).zip(tensors()) {
            if let Cell::Integer(value) = cell {
                bytes[..8].copy_from_slice(&value.to_ne_bytes());
            }
        }

        let mut heap = Self {
            objects: vec![Object::blank()],
            first_counted: 0,
            untouched: 1,
            free: Id::NOTHING,
            spares: vec![Id::NOTHING; program.sites as usize].into(),
            cells: memory,
            table_memory,
        };
        for FixedTensor { dtype, shape, data, gpu } in fixed {
            let id = heap.create(Kind::Tensor, Owner::Module, data.cast::<u8>().cast_mut(), data.len())?;
            heap.objects[id.0 as usize].raw.device = gpu.unwrap_or(HOST);
            heap.describe(id, *dtype, shape.iter().copied())?;
        }
        let mut place = heap.cells.start().as_ptr();
        for cell in cells {
            let (kind, owner, dtype, shape) = match cell {
                Cell::Integer(_) => (Kind::Tensor, Owner::Module, DType::I64, &[1][..]),
                Cell::Scratch(shape) => (Kind::Tensor, Owner::Run, DType::I64, &shape[..]),
                Cell::Nothing => (Kind::Nothing, Owner::Module, DType::I64, &[][..]),
                Cell::Scalar(dtype, bits) => (Kind::Scalar, Owner::Module, *dtype, slice::from_ref(bits)),
                Cell::Shape(dims) => (Kind::Shape, Owner::Module, DType::I64, &dims[..]),
                Cell::Text(_) => (Kind::Text, Owner::Module, DType::U8, &[][..]),
                Cell::Function(_) => (Kind::Closure, Owner::Module, DType::I64, &[][..]),
            };
            let id = if kind == Kind::Tensor {
                let len = dtype.raw().byte_count(shape.iter().copied()).filter(|&len| len <= ALIGNMENT);
                let next = place.wrapping_add(ALIGNMENT);
                heap.create(
                    kind,
                    owner,
                    std::mem::replace(&mut place, next),
                    len.expect("lowering checked it"),
                )?
            } else if let Cell::Text(text) = cell {
                heap.create(kind, owner, text.as_ptr().cast_mut().cast(), text.count_bytes() + 1)?
            } else {
                heap.create(kind, owner, EMPTY.as_ptr(), 0)?
            };
            heap.describe(id, dtype.raw(), shape.iter().copied())?;
            if let Cell::Function(function) = cell {
                heap.objects[id.0 as usize].tag = *function;
            }
        }
        heap.objects.shrink_to_fit();
        Ok(Self { first_counted: heap.untouched, table_memory: Reservation::new(budget), ..heap })
    }

    /// Forgets every value of the last run.
    #[inline]
    pub fn reset(&mut self) {
        self.untouched = self.first_counted;
        self.free = Id::NOTHING;
        if !self.spares.is_empty() {
            self.spares.fill(Id::NOTHING);
        }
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
    pub fn retain(&mut self, id: Id) -> Id {
        if id.0 >= self.first_counted {
            self.objects[id.0 as usize].count += 1;
        }
        id
    }

    #[inline(always)]
    pub fn release(&mut self, id: Id, pool: &mut Pool) {
        if self.was_last_reference(id) && !self.keep_as_spare(id) {
            self.destroy(id, pool);
        }
    }

    /// Keeps a released tensor for the site that made it, unless that has a spare already.
    #[inline(always)]
    fn keep_as_spare(&mut self, id: Id) -> bool {
        let site = self.get(id).site as usize;
        let spare = self.spares.get_mut(site.wrapping_sub(1)).filter(|spare| **spare == Id::NOTHING);
        spare.map(|spare| *spare = id).is_some()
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
                if self.was_last_reference(field) && !self.keep_as_spare(field) {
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

    /// Makes an object whose memory is the host's.
    #[inline(always)]
    pub(super) fn create(&mut self, kind: Kind, owner: Owner, data: *mut u8, len: usize) -> Result<Id> {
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
        object.site = 0;
        object.link = Id::NOTHING;
        object.raw.data = data.cast();
        object.raw.device = HOST;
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
    pub(super) fn describe(
        &mut self,
        id: Id,
        dtype: RawType,
        dims: impl ExactSizeIterator<Item = i64>,
    ) -> Result<Id> {
        let object = &mut self.objects[id.0 as usize];
        object.shape.clear();
        self.table_memory.reserve(&mut object.shape, dims.len())?;
        object.shape.extend(dims);
        object.raw.dtype = dtype.into();
        object.raw.ndim = object.shape.len() as i32;
        object.raw.shape = object.shape.as_mut_ptr();
        Ok(id)
    }
}
