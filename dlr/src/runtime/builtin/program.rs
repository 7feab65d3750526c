//! The form of a program that the machine runs.
#![forbid(unsafe_code)]

use crate::value::RawType;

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
}

/// A small `int64` tensor that is made once, at load, and not in each run.
#[derive(Debug)]
pub(super) enum Cell {
    /// The value of a `LoadConsti`.
    Integer(i64),
    /// Room of that shape, for a shape or a size that a kernel works out.
    Scratch(Vec<i64>),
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
    Storage {
        size: Size,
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
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Callee {
    Function(u32),
    Closure(Operand),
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
