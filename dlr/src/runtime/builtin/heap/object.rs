//! One value of the VM.
#![allow(unsafe_code)]

use std::{ptr, slice};

use dlr_sys::abi::{DLDevice, DLTensor, kDLCPU};

use crate::format::device::Location;
use crate::host::Block;
use crate::value::{DType, EMPTY, Error, RawType, error};

pub(super) const HOST: DLDevice = DLDevice { device_type: kDLCPU, device_id: 0 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(pub(super) u32);

impl Id {
    /// The value of an empty register.
    pub const NOTHING: Self = Self(0);

    #[inline]
    pub fn fixed(index: u32) -> Self {
        Self(index + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Nothing,
    Storage,
    Tensor,
    Tuple,
    Closure,
    Shape,
    Scalar,
    /// A C string, with its NUL.
    Text,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing => "an empty register",
            Self::Storage => "a storage",
            Self::Tensor => "a tensor",
            Self::Tuple => "a tuple",
            Self::Closure => "a closure",
            Self::Shape => "a shape",
            Self::Scalar => "a scalar",
            Self::Text => "a string",
        }
    }
}

/// Whose memory a tensor is in. Kernels may write only to the run's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Run,
    Caller,
    Module,
}

/// A reference-counted value. For a storage or a tensor, `raw.data` leads to `len` initialised
/// bytes on `raw.device` while the object lives. With the naive allocator, only the outputs live past
/// the end of a run.
pub(crate) struct Object {
    pub(super) count: usize,
    pub kind: Kind,
    pub owner: Owner,
    /// For a tensor that waits for reuse once it is released, one more than its site. Otherwise it is 0.
    pub(super) site: u32,
    /// A tuple's tag, or a closure's function.
    pub tag: u32,
    /// For a view, the object that keeps its memory. For a dead object, the next one in its list.
    pub(super) link: Id,
    pub(super) len: usize,
    pub(super) raw: DLTensor,
    pub(super) block: Block,
    /// The dimensions of a tensor or a shape. A scalar keeps its bits here, as the only item.
    pub(super) shape: Vec<i64>,
    pub(super) fields: Vec<Id>,
}

impl Object {
    pub(super) fn blank() -> Self {
        let raw = DLTensor {
            data: EMPTY.as_ptr().cast(),
            device: HOST,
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
            site: 0,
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

    #[inline]
    pub fn location(&self) -> Location {
        if self.raw.device.device_type == kDLCPU { Location::Host } else { Location::Gpu }
    }

    /// The bytes of a tensor, a storage or a string, and an empty slice for anything else. It is `None` for
    /// memory that is not the host's.
    #[inline]
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: this is the type's invariant. Only kernels write, and none runs while the heap is
        // borrowed for this.
        (self.location() == Location::Host)
            .then(|| unsafe { slice::from_raw_parts(self.raw.data.cast(), self.len) })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[cold]
    pub fn is_not(&self, expected: Kind) -> Error {
        error!(Execution, "expected {}, found {}", expected.name(), self.kind.name())
    }
}
