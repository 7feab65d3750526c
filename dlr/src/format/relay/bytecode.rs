//! The VM's instructions, in one form for every layout.

use super::layout::Layout;
use crate::value::{RawType, Result, bail, ensure, error, limits};

pub(crate) type Register = u32;

/// Jump targets are positions in the function, not offsets.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Instruction {
    Move {
        source: Register,
        dst: Register,
    },
    Ret {
        result: Register,
    },
    Invoke {
        function: u32,
        args: Vec<Register>,
        dst: Register,
    },
    InvokeClosure {
        closure: Register,
        args: Vec<Register>,
        dst: Register,
    },
    /// The last `outputs` of `args` are written by the kernel.
    InvokePacked {
        kernel: u32,
        args: Vec<Register>,
        outputs: u32,
    },
    AllocTensor {
        storage: Register,
        offset: Register,
        dtype: RawType,
        shape: Vec<i64>,
        dst: Register,
    },
    AllocTensorReg {
        storage: Register,
        offset: Register,
        dtype: RawType,
        shape: Register,
        dst: Register,
    },
    AllocAdt {
        tag: i32,
        fields: Vec<Register>,
        dst: Register,
    },
    AllocClosure {
        function: u32,
        captured: Vec<Register>,
        dst: Register,
    },
    GetField {
        object: Register,
        index: u32,
        dst: Register,
    },
    If {
        test: Register,
        target: Register,
        then: u32,
        otherwise: u32,
    },
    LoadConst {
        constant: u32,
        dst: Register,
    },
    Goto {
        target: u32,
    },
    GetTag {
        object: Register,
        dst: Register,
    },
    LoadConsti {
        value: i64,
        dst: Register,
    },
    Fatal,
    /// `device` is a device type before G3, and an index into the executable's devices from then on.
    AllocStorage {
        size: StorageSize,
        device: i64,
        dst: Register,
    },
    ShapeOf {
        tensor: Register,
        dst: Register,
    },
    ReshapeTensor {
        tensor: Register,
        shape: Register,
        dst: Register,
    },
    DeviceCopy {
        source: Register,
        devices: [i64; 2],
        dst: Register,
    },
    KillRegister {
        register: Register,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StorageSize {
    Bytes(usize),
    In(Register),
}

impl Instruction {
    /// Decodes the stored words (hash, opcode, fields) of the instruction at `position`.
    pub(super) fn decode(words: &[i64], position: usize, layout: Layout) -> Result<Self> {
        let &[stored_hash, opcode, ref fields @ ..] = words else {
            bail!(InvalidModel, "expected a hash and an opcode, found {} numbers", words.len());
        };
        let expected = hash(opcode, fields);
        let found = stored_hash as u64;
        // A fuzzer could change no field if it had to get the hash right too.
        ensure!(
            expected == found || cfg!(fuzzing),
            InvalidModel,
            "it is damaged: expected the hash {expected:#x}, found {found:#x}"
        );
        let jump = |offset: i64| index((position as i64).saturating_add(offset));
        let counted = |count: i64, rest: &[i64]| usize::try_from(count) == Ok(rest.len());
        let is_g6 = layout == Layout::G6;
        Ok(match (opcode, fields) {
            (0, &[source, dst]) => Self::Move { source: index(source)?, dst: index(dst)? },
            (1, &[result]) => Self::Ret { result: index(result)? },
            (2, &[function, count, dst, ref args @ ..]) if counted(count, args) => {
                Self::Invoke { function: index(function)?, args: indexes(args)?, dst: index(dst)? }
            }
            (3, &[closure, count, dst, ref args @ ..]) if counted(count, args) => {
                Self::InvokeClosure { closure: index(closure)?, args: indexes(args)?, dst: index(dst)? }
            }
            (4, &[kernel, count, outputs, ref args @ ..]) if counted(count, args) => {
                Self::InvokePacked { kernel: index(kernel)?, args: indexes(args)?, outputs: index(outputs)? }
            }
            (5, &[storage, offset, code, bits, lanes, rank, dst, ref shape @ ..]) if counted(rank, shape) => {
                let storage = index(storage)?;
                let offset = index(offset)?;
                let dtype = dtype(code, bits, lanes)?;
                byte_count(dtype, shape)?;
                Self::AllocTensor { storage, offset, dtype, shape: shape.to_vec(), dst: index(dst)? }
            }
            (6, &[storage, offset, shape, code, bits, lanes, dst]) => {
                let storage = index(storage)?;
                let offset = index(offset)?;
                let dtype = dtype(code, bits, lanes)?;
                Self::AllocTensorReg { storage, offset, dtype, shape: index(shape)?, dst: index(dst)? }
            }
            (7, &[tag, count, dst, ref fields @ ..]) if counted(count, fields) => {
                Self::AllocAdt { tag: tag as i32, fields: indexes(fields)?, dst: index(dst)? }
            }
            (8, &[function, count, dst, ref captured @ ..]) if counted(count, captured) => {
                Self::AllocClosure {
                    function: index(function)?,
                    captured: indexes(captured)?,
                    dst: index(dst)?,
                }
            }
            (9, &[object, field, dst]) => {
                Self::GetField { object: index(object)?, index: index(field)?, dst: index(dst)? }
            }
            (10, &[test, target, then, otherwise]) => {
                ensure!(then != 0 && otherwise != 0, InvalidModel, "a branch leads to itself");
                let test = index(test)?;
                let target = index(target)?;
                Self::If { test, target, then: jump(then)?, otherwise: jump(otherwise)? }
            }
            (11, &[constant, ref device @ .., dst]) if device.len() == usize::from(is_g6) => {
                Self::LoadConst { constant: index(constant)?, dst: index(dst)? }
            }
            (12, &[offset]) => Self::Goto { target: jump(offset)? },
            (13, &[object, dst]) => Self::GetTag { object: index(object)?, dst: index(dst)? },
            (14, &[value, dst]) => Self::LoadConsti { value, dst: index(dst)? },
            (15, []) => Self::Fatal,
            (16, &[size, _alignment, _, _, _, device, dst]) if !is_g6 => {
                Self::AllocStorage { size: StorageSize::In(index(size)?), device, dst: index(dst)? }
            }
            (16, &[size, _alignment, code, bits, lanes, device, rank, dst, ref shape @ ..])
                if is_g6 && counted(rank, shape) =>
            {
                // With a shape, the first field is a leftover address from the compiler.
                let size = match shape {
                    [] => StorageSize::In(index(size)?),
                    _ => StorageSize::Bytes(byte_count(dtype(code, bits, lanes)?, shape)?),
                };
                Self::AllocStorage { size, device, dst: index(dst)? }
            }
            (17, &[tensor, dst]) => Self::ShapeOf { tensor: index(tensor)?, dst: index(dst)? },
            (18, &[tensor, shape, dst]) => {
                Self::ReshapeTensor { tensor: index(tensor)?, shape: index(shape)?, dst: index(dst)? }
            }
            (19, &[source, from, to, dst]) => {
                Self::DeviceCopy { source: index(source)?, devices: [from, to], dst: index(dst)? }
            }
            (20, &[register]) if layout >= Layout::G5 => Self::KillRegister { register: index(register)? },
            _ => bail!(InvalidModel, "layout {layout} has no opcode {opcode} with {} fields", fields.len()),
        })
    }

    /// The register that receives the instruction's value.
    pub fn dst(&self) -> Option<Register> {
        match *self {
            Self::Move { dst, .. }
            | Self::Invoke { dst, .. }
            | Self::InvokeClosure { dst, .. }
            | Self::AllocTensor { dst, .. }
            | Self::AllocTensorReg { dst, .. }
            | Self::AllocAdt { dst, .. }
            | Self::AllocClosure { dst, .. }
            | Self::GetField { dst, .. }
            | Self::LoadConst { dst, .. }
            | Self::GetTag { dst, .. }
            | Self::LoadConsti { dst, .. }
            | Self::AllocStorage { dst, .. }
            | Self::ShapeOf { dst, .. }
            | Self::ReshapeTensor { dst, .. }
            | Self::DeviceCopy { dst, .. } => Some(dst),
            Self::Ret { .. }
            | Self::InvokePacked { .. }
            | Self::If { .. }
            | Self::Goto { .. }
            | Self::Fatal
            | Self::KillRegister { .. } => None,
        }
    }

    /// The registers whose values the instruction uses.
    pub fn reads(&self) -> impl Iterator<Item = Register> {
        let (single, listed): ([Option<Register>; 3], &[Register]) = match *self {
            Self::Move { source: a, .. }
            | Self::Ret { result: a }
            | Self::GetField { object: a, .. }
            | Self::GetTag { object: a, .. }
            | Self::AllocStorage { size: StorageSize::In(a), .. }
            | Self::ShapeOf { tensor: a, .. }
            | Self::DeviceCopy { source: a, .. } => ([Some(a), None, None], &[]),
            Self::AllocTensor { storage: a, offset: b, .. }
            | Self::If { test: a, target: b, .. }
            | Self::ReshapeTensor { tensor: a, shape: b, .. } => ([Some(a), Some(b), None], &[]),
            Self::AllocTensorReg { storage, offset, shape, .. } => ([storage, offset, shape].map(Some), &[]),
            Self::Invoke { args: ref list, .. }
            | Self::InvokePacked { args: ref list, .. }
            | Self::AllocAdt { fields: ref list, .. }
            | Self::AllocClosure { captured: ref list, .. } => ([None; 3], list),
            Self::InvokeClosure { closure, ref args, .. } => ([Some(closure), None, None], args),
            Self::LoadConst { .. }
            | Self::Goto { .. }
            | Self::LoadConsti { .. }
            | Self::Fatal
            | Self::AllocStorage { size: StorageSize::Bytes(_), .. }
            | Self::KillRegister { .. } => ([None; 3], &[]),
        };
        single.into_iter().flatten().chain(listed.iter().copied())
    }

    /// Where control can go from the instruction at `position`, within its function.
    pub fn successors(&self, position: usize) -> impl Iterator<Item = usize> + use<> {
        let targets = match *self {
            Self::If { then, otherwise, .. } => [Some(then as usize), Some(otherwise as usize)],
            Self::Goto { target } => [Some(target as usize), None],
            Self::Ret { .. } | Self::Fatal => [None; 2],
            _ => [Some(position + 1), None],
        };
        targets.into_iter().flatten()
    }

    pub(super) fn devices(&self) -> &[i64] {
        match self {
            Self::AllocStorage { device, .. } => std::slice::from_ref(device),
            Self::DeviceCopy { devices, .. } => devices,
            _ => &[],
        }
    }
}

fn hash(opcode: i64, fields: &[i64]) -> u64 {
    fields.iter().fold(opcode as u64, |hash, &field| {
        hash ^ (field as u64).wrapping_add(0x9e37_79b9).wrapping_add(hash << 6).wrapping_add(hash >> 2)
    })
}

fn index(field: i64) -> Result<u32> {
    u32::try_from(field).map_err(|_| error!(InvalidModel, "expected an index, found {field}"))
}

fn indexes(fields: &[i64]) -> Result<Vec<u32>> {
    fields.iter().copied().map(index).collect()
}

fn dtype(code: i64, bits: i64, lanes: i64) -> Result<RawType> {
    match (code.try_into(), bits.try_into(), lanes.try_into()) {
        (Ok(code), Ok(bits @ 1..), Ok(lanes @ 1..)) => Ok(RawType { code, bits, lanes }),
        _ => bail!(InvalidModel, "expected a dtype, found code {code} with {bits} bits and {lanes} lanes"),
    }
}

fn byte_count(dtype: RawType, shape: &[i64]) -> Result<usize> {
    limits::check("the rank", shape.len() as u64, limits::RANK)?;
    let bytes = dtype.byte_count(shape.iter().copied());
    bytes.ok_or_else(|| error!(InvalidModel, "{dtype}{shape:?} is not a possible tensor"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn hashes_match_those_that_tvm_wrote() {
        assert_eq!(super::hash(1, &[0]), 0x9e37_79f8);
        assert_eq!(super::hash(0, &[1, 2]), 0x28_cd94_bf13);
        assert_eq!(super::hash(12, &[-3]), 0x9e37_7cb5);
    }
}
