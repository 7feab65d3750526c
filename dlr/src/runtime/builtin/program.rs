//! The form of a program that the machine runs.
#![forbid(unsafe_code)]

use std::ffi::CString;

use crate::format::device::Location;
#[cfg(feature = "relax")]
use crate::format::relax::builtin::Builtin;
use crate::value::{DType, RawType};

/// How many instructions after a call are searched for a return, to detect a tail call. Each level
/// of nested branches adds a few.
pub(super) const TAIL_CALL_LOOKAHEAD: usize = 1024;

/// The size of the largest tensor that waits for reuse. A larger one's kernel outlasts its allocation.
pub(super) const MAX_REUSED_BYTES: usize = 512;

/// A register of the current call. They are numbered without gaps, parameters first.
pub(super) type Slot = u32;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    Slot(Slot),
    /// One of the program's fixed values: its constants, and then its cells.
    Fixed(u32),
}

#[derive(Debug)]
pub(super) struct Program {
    /// The code of every function. Jumps and entries are positions in here.
    pub code: Vec<Op>,
    pub functions: Vec<Routine>,
    pub main: u32,
    pub cells: Vec<Cell>,
    /// The encoding of `bool` that the kernels expect.
    pub bool_type: RawType,
    /// How many values the `site` of [`Op::ReusedTensor`] has.
    pub sites: u32,
    /// How many values [`UnprovenArgument::parameter`] has.
    pub unproven_parameters: usize,
}

/// An argument that may be a weight, which a Relax kernel is expected but not yet known to only read.
#[derive(Clone, Copy, Debug)]
pub(super) struct UnprovenArgument {
    pub slot: Slot,
    /// A number that identifies the kernel and the position among its arguments.
    pub parameter: u32,
}

/// A small value that is made once, at load, and not in each run.
#[derive(Debug)]
pub(crate) enum Cell {
    /// An `int64` tensor with the value of a `LoadConsti`.
    Integer(i64),
    /// An `int64` tensor of that shape, for a shape or a size that a kernel works out.
    Scratch(Vec<i64>),
    Nothing,
    Scalar(DType, i64),
    Shape(Vec<i64>),
    Text(CString),
    /// A closure that has captured nothing.
    Function(u32),
}

#[derive(Debug)]
pub(super) struct Routine {
    pub name: String,
    pub entry: usize,
    pub params: usize,
    pub slots: usize,
}

#[derive(Debug)]
#[repr(u8)]
pub(super) enum Op {
    Move {
        source: Operand,
        dst: Slot,
    },
    /// Empties registers that nothing will read again.
    Release(Box<[Slot]>),
    Return(Operand),
    /// Without a `dst` it is a tail call, which takes the caller's place.
    Call {
        callee: Callee,
        args: Box<[Operand]>,
        dst: Option<Slot>,
    },
    Kernel {
        kernel: u32,
        args: Box<[Operand]>,
        outputs: u32,
    },
    /// A storage and the one tensor in it, as a single value.
    NewTensor {
        dtype: RawType,
        shape: Box<[i64]>,
        bytes: usize,
        dst: Slot,
    },
    /// As `NewTensor`, for a small one in a function that may run many times. It takes the last tensor that
    /// it made, if that has been released meanwhile.
    ReusedTensor {
        dtype: RawType,
        shape: Box<[i64]>,
        bytes: u32,
        site: u32,
        dst: Slot,
    },
    /// As `NewTensor`, on the GPU.
    NewGpuTensor {
        dtype: RawType,
        shape: Box<[i64]>,
        bytes: usize,
        dst: Slot,
    },
    Storage {
        size: Size,
        location: Location,
        dst: Slot,
    },
    View {
        storage: Operand,
        offset: Operand,
        dtype: RawType,
        shape: Shape,
        dst: Slot,
    },
    Reshape {
        tensor: Operand,
        shape: Operand,
        dst: Slot,
    },
    ShapeOf {
        tensor: Operand,
        dst: Slot,
    },
    Copy {
        tensor: Operand,
        location: Location,
        dst: Slot,
    },
    Tuple {
        tag: i32,
        fields: Box<[Operand]>,
        dst: Slot,
    },
    Closure {
        function: u32,
        captured: Box<[Operand]>,
        dst: Slot,
    },
    Field {
        tuple: Operand,
        index: u32,
        dst: Slot,
    },
    Tag {
        tuple: Operand,
        dst: Slot,
    },
    Branch {
        test: Operand,
        target: Operand,
        then: usize,
        otherwise: usize,
    },
    Jump(usize),
    Fatal,
    /// Jumps to `otherwise` if the condition, a scalar or a tensor, is zero.
    JumpIfZero {
        condition: Operand,
        otherwise: usize,
    },
    /// Calls a Relax kernel, which may take scalars and return one, and does not declare which
    /// arguments it writes.
    RelaxKernel {
        kernel: u32,
        args: Box<[Operand]>,
        unproven: Box<[UnprovenArgument]>,
        dst: Option<Slot>,
    },
    /// Replaces an input or a constant in this slot with a copy, so that a kernel may overwrite it.
    CopyIfShared(Slot),
    /// Replaces such a copy with the original again if no kernel has changed it, which frees the
    /// copy.
    ShareIfUnchanged {
        slot: Slot,
        original: Slot,
    },
    /// As `NewTensor`, with sizes that are fixed or come from Relax's table of symbolic sizes.
    #[cfg(feature = "relax")]
    SizedTensor {
        dtype: RawType,
        sizes: Box<[crate::format::relax::builtin::Size]>,
        table: Operand,
        location: Location,
        dst: Slot,
    },
    #[cfg(feature = "relax")]
    Builtin {
        builtin: Box<Builtin>,
        args: Box<[Operand]>,
        dst: Option<Slot>,
    },
}

impl Op {
    /// The operation that makes a tensor on the host. `sites` is given if it may run many times.
    pub fn new_tensor(
        dtype: RawType,
        shape: Box<[i64]>,
        bytes: usize,
        dst: Slot,
        sites: Option<&mut u32>,
    ) -> Self {
        let Some(sites) = sites.filter(|_| bytes <= MAX_REUSED_BYTES) else {
            return Self::NewTensor { dtype, shape, bytes, dst };
        };
        *sites += 1;
        Self::ReusedTensor { dtype, shape, bytes: bytes as u32, site: *sites - 1, dst }
    }

    /// Whether to check for cancellation before this operation. Every loop and every long step
    /// includes such a check.
    #[inline]
    pub fn is_stopping_point(&self) -> bool {
        matches!(
            self,
            Self::Kernel { .. }
                | Self::RelaxKernel { .. }
                | Self::Call { .. }
                | Self::Branch { .. }
                | Self::JumpIfZero { .. }
                | Self::Jump(_)
                | Self::Return(_)
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Callee {
    Function(u32),
    /// A function that receives the fields of this tuple, and then the arguments.
    WithFields(u32, Operand),
    /// A Relay closure, which receives its captured values and then the arguments.
    Closure(Operand),
    /// A Relax closure, which receives the arguments and then its captured values.
    RelaxClosure(Operand),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Size {
    Bytes(usize),
    In(Operand),
}

#[derive(Debug)]
pub(super) enum Shape {
    Dims(Box<[i64]>),
    In(Operand),
}
