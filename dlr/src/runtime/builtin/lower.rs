//! From verified Relay bytecode to the machine's program.
//!
//! Constants and the shapes that `main` works out become operands, a storage with a single tensor
//! merges with it, a closure that is called at once is never made, tail calls are marked, and each register
//! is released after its last use. That last makes `KillRegister` needless, so old layouts use as little
//! memory as new ones.
#![forbid(unsafe_code)]

use std::collections::{HashMap, HashSet};

use super::program::{Callee, Cell, Op, Operand, Program, Routine, Shape, Size, Slot, TAIL_CALL_LOOKAHEAD};
use crate::format::device::Location;
use crate::format::relay::bytecode::{Instruction, Register, StorageSize};
use crate::format::relay::executable::Function;
use crate::value::{ALIGNMENT, DType};

/// `scalars` has an item for each constant: its value, if it is a single integer. `locate` says where the
/// memory of a device is.
pub(super) fn lower(
    functions: &[Function],
    main: usize,
    scalars: Vec<Option<i64>>,
    locate: &dyn Fn(i64) -> Location,
) -> Program {
    let mut code = Vec::new();
    let mut routines = Vec::new();
    let mut fixed = FixedValues { scalars, integers: HashMap::new(), cells: Vec::new(), sites: 0 };
    let callee = |instruction: &Instruction| match *instruction {
        Instruction::Invoke { function, .. } | Instruction::AllocClosure { function, .. } => {
            Some(function as usize)
        }
        _ => None,
    };
    let called: HashSet<_> =
        functions.iter().flat_map(|function| &function.code).filter_map(callee).collect();
    for (index, function) in functions.iter().enumerate() {
        let entry = code.len();
        let mut lowering = Lowering::new(function, &mut fixed, locate);
        lowering.append_to(&mut code, !called.contains(&index));
        let name = function.name.clone();
        let params = function.params.len();
        routines.push(Routine { name, entry, params, slots: lowering.slots.len() });
    }
    Program {
        code,
        functions: routines,
        main: main as u32,
        cells: fixed.cells,
        sites: fixed.sites,
        bool_type: DType::Bool.raw(),
        unproven_parameters: 0,
    }
}

/// For the register of each storage that merges with its only tensor, that tensor's bytes and location.
type MergedStorages = HashMap<Register, (usize, Location)>;

struct FixedValues {
    scalars: Vec<Option<i64>>,
    integers: HashMap<i64, u32>,
    cells: Vec<Cell>,
    sites: u32,
}

impl FixedValues {
    fn add_scratch(&mut self, shape: &[i64]) -> u32 {
        self.cells.push(Cell::Scratch(shape.to_vec()));
        self.scalars.push(None);
        self.scalars.len() as u32 - 1
    }

    /// The value that `instruction` loads, if it is one that never changes.
    fn loaded_by(&mut self, instruction: &Instruction) -> Option<u32> {
        match *instruction {
            Instruction::LoadConst { constant, .. } => Some(constant),
            Instruction::LoadConsti { value, .. } => Some(*self.integers.entry(value).or_insert_with(|| {
                self.cells.push(Cell::Integer(value));
                self.scalars.push(Some(value));
                self.scalars.len() as u32 - 1
            })),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Usage {
    reads: usize,
    writes: usize,
    last_write: Option<usize>,
    last_mention: usize,
}

struct Lowering<'a> {
    code: &'a [Instruction],
    fixed: &'a mut FixedValues,
    locate: &'a dyn Fn(i64) -> Location,
    usage: HashMap<Register, Usage>,
    slots: HashMap<Register, Slot>,
    scratch: HashMap<Register, u32>,
    /// The positions that can be reached from elsewhere than the one before.
    jumped_to: HashSet<usize>,
    /// Whether an instruction can run more than once in a run.
    repeats: bool,
}

impl<'a> Lowering<'a> {
    fn new(function: &'a Function, fixed: &'a mut FixedValues, locate: &'a dyn Fn(i64) -> Location) -> Self {
        let params = 0..function.params.len() as Register;
        let mut usage: HashMap<_, _> =
            params.clone().map(|param| (param, Usage { writes: 1, ..Usage::default() })).collect();
        for (position, instruction) in function.code.iter().enumerate() {
            for register in instruction.reads() {
                let usage = usage.entry(register).or_default();
                usage.reads += 1;
                usage.last_mention = position;
            }
            if let Some(register) = instruction.dst() {
                let usage = usage.entry(register).or_default();
                usage.writes += 1;
                usage.last_write = Some(position);
                usage.last_mention = position;
            }
        }
        let code = function.code.iter().enumerate();
        let jumps = code.flat_map(|(at, it)| it.successors(at).filter(move |&next| next != at + 1));
        Self {
            code: &function.code,
            fixed,
            locate,
            usage,
            slots: params.map(|param| (param, param)).collect(),
            scratch: HashMap::new(),
            jumped_to: jumps.collect(),
            repeats: true,
        }
    }

    fn append_to(&mut self, ops: &mut Vec<Op>, is_entered_once: bool) {
        let code = self.code;
        let merged: HashMap<_, _> =
            code.iter().filter_map(|instruction| self.sole_storage(instruction)).collect();
        // The compiler never jumps back. Where a file does, a register may be read again after all.
        let runs_forward = (0..code.len()).all(|at| code[at].successors(at).all(|next| next > at));
        self.repeats = !(is_entered_once && runs_forward);
        if !self.repeats {
            self.assign_scratch(&merged);
        }
        let entry = ops.len();
        let mut starts = Vec::new();
        for (position, instruction) in code.iter().enumerate() {
            starts.push(ops.len());
            let is_absorbed = |dst| merged.contains_key(&dst) || self.fixed_value(dst).is_some();
            if instruction.dst().is_some_and(is_absorbed) {
                continue;
            }
            let Some(op) = self.op(position, &merged) else { continue };
            let falls_through = !matches!(
                op,
                Op::Return(_) | Op::Call { dst: None, .. } | Op::Branch { .. } | Op::Jump(_) | Op::Fatal
            );
            ops.push(op);
            let captured = self.fresh_closure(position).map_or(&[][..], |(_, captured)| captured);
            let is_last = |register: &Register, at| self.usage[register].last_mention == at;
            let dead = instruction.reads().chain(instruction.dst()).filter(|it| is_last(it, position));
            let dead = dead.chain(captured.iter().copied().filter(|it| is_last(it, position - 1)));
            let dead: Box<_> = dead.filter_map(|register| self.slots.get(&register).copied()).collect();
            if runs_forward && falls_through && !dead.is_empty() {
                ops.push(Op::Release(dead));
            }
        }
        for op in &mut ops[entry..] {
            match op {
                Op::Branch { then, otherwise, .. } => {
                    *then = starts[*then];
                    *otherwise = starts[*otherwise];
                }
                Op::Jump(target) => *target = starts[*target],
                _ => {}
            }
        }
    }

    /// If this instruction calls a closure that the one before made for it alone: its function and its values.
    fn fresh_closure(&self, position: usize) -> Option<(u32, &'a [Register])> {
        let code = self.code;
        match *code.get(position.checked_sub(1)?..=position)? {
            [
                Instruction::AllocClosure { function, ref captured, dst },
                Instruction::InvokeClosure { closure, .. },
            ] if closure == dst && self.usage[&dst].reads == 1 && !self.jumped_to.contains(&position) => {
                Some((function, captured))
            }
            _ => None,
        }
    }

    /// Where no instruction runs twice, each shape or size can have a place of its own.
    fn assign_scratch(&mut self, merged: &MergedStorages) {
        for instruction in self.code {
            if let &Instruction::AllocTensor { storage, dtype, ref shape, dst, .. } = instruction
                && dtype == DType::I64.raw()
                && merged
                    .get(&storage)
                    .is_some_and(|&(bytes, location)| bytes <= ALIGNMENT && location == Location::Host)
                && self.definition(dst).is_some()
            {
                self.scratch.insert(dst, self.fixed.add_scratch(shape));
            }
        }
    }

    /// The instruction that gives `register` its value, if there is only one.
    fn definition(&self, register: Register) -> Option<&'a Instruction> {
        let usage = &self.usage[&register];
        Some(&self.code[usage.last_write.filter(|_| usage.writes == 1)?])
    }

    fn fixed_value(&mut self, register: Register) -> Option<u32> {
        self.scratch.get(&register).copied().or_else(|| self.fixed.loaded_by(self.definition(register)?))
    }

    fn fixed_size(&mut self, register: Register) -> Option<usize> {
        let index = self.fixed_value(register)?;
        self.fixed.scalars[index as usize]?.try_into().ok()
    }

    /// For a tensor that is the only use of its storage and known to fit: its entry of [`MergedStorages`].
    fn sole_storage(&mut self, instruction: &Instruction) -> Option<(Register, (usize, Location))> {
        let &Instruction::AllocTensor { storage, offset, dtype, ref shape, .. } = instruction else {
            return None;
        };
        let &Instruction::AllocStorage { size, device, .. } = self.definition(storage)? else { return None };
        let available = match size {
            StorageSize::Bytes(bytes) => bytes,
            StorageSize::In(size) => self.fixed_size(size)?,
        };
        let bytes = dtype.byte_count(shape.iter().copied())?;
        (self.usage[&storage].reads == 1 && self.fixed_size(offset)? == 0 && bytes <= available)
            .then_some((storage, (bytes, (self.locate)(device))))
    }

    /// The register for a call's result, unless that is returned without further ado.
    fn destination(&mut self, position: usize, dst: Register) -> Option<Slot> {
        let mut holder = dst;
        let mut next = position + 1;
        for _ in 0..TAIL_CALL_LOOKAHEAD {
            next = match self.code[next] {
                Instruction::Ret { result } if result == holder => return None,
                Instruction::Goto { target } => target as usize,
                Instruction::KillRegister { .. } => next + 1,
                Instruction::Move { source, dst } if source == holder => {
                    holder = dst;
                    next + 1
                }
                _ => break,
            };
        }
        Some(self.slot(dst))
    }

    fn slot(&mut self, register: Register) -> Slot {
        let next = self.slots.len() as Slot;
        *self.slots.entry(register).or_insert(next)
    }

    fn operand(&mut self, register: Register) -> Operand {
        self.fixed_value(register).map_or_else(|| Operand::Slot(self.slot(register)), Operand::Fixed)
    }

    fn operands(&mut self, registers: &[Register]) -> Box<[Operand]> {
        registers.iter().map(|&register| self.operand(register)).collect()
    }

    fn op(&mut self, position: usize, merged: &MergedStorages) -> Option<Op> {
        use Instruction::*;
        let instruction = &self.code[position];
        Some(match *instruction {
            Move { source, dst } => Op::Move { source: self.operand(source), dst: self.slot(dst) },
            LoadConst { dst, .. } | LoadConsti { dst, .. } => {
                Op::Move { source: Operand::Fixed(self.fixed.loaded_by(instruction)?), dst: self.slot(dst) }
            }
            Ret { result } => Op::Return(self.operand(result)),
            Invoke { function, ref args, dst } => Op::Call {
                callee: Callee::Function(function),
                args: self.operands(args),
                dst: self.destination(position, dst),
            },
            InvokeClosure { closure, ref args, dst } => {
                let (callee, args) = match self.fresh_closure(position) {
                    Some((function, captured)) => {
                        (Callee::Function(function), self.operands(&[captured, args].concat()))
                    }
                    None => (Callee::Closure(self.operand(closure)), self.operands(args)),
                };
                Op::Call { callee, args, dst: self.destination(position, dst) }
            }
            InvokePacked { kernel, ref args, outputs } => {
                Op::Kernel { kernel, args: self.operands(args), outputs }
            }
            AllocTensor { storage, offset, dtype, ref shape, dst } => {
                let shape = shape[..].into();
                let dst = self.slot(dst);
                match merged.get(&storage) {
                    Some(&(bytes, Location::Host)) => Op::new_tensor(
                        dtype,
                        shape,
                        bytes,
                        dst,
                        self.repeats.then_some(&mut self.fixed.sites),
                    ),
                    Some(&(bytes, Location::Gpu)) => Op::NewGpuTensor { dtype, shape, bytes, dst },
                    None => Op::View {
                        storage: self.operand(storage),
                        offset: self.operand(offset),
                        dtype,
                        shape: Shape::Dims(shape),
                        dst,
                    },
                }
            }
            AllocTensorReg { storage, offset, dtype, shape, dst } => {
                let [storage, offset, shape] =
                    [storage, offset, shape].map(|register| self.operand(register));
                Op::View { storage, offset, dtype, shape: Shape::In(shape), dst: self.slot(dst) }
            }
            AllocAdt { tag, ref fields, dst } => {
                Op::Tuple { tag, fields: self.operands(fields), dst: self.slot(dst) }
            }
            AllocClosure { .. } if self.fresh_closure(position + 1).is_some() => return None,
            AllocClosure { function, ref captured, dst } => {
                Op::Closure { function, captured: self.operands(captured), dst: self.slot(dst) }
            }
            GetField { object, index, dst } => {
                Op::Field { tuple: self.operand(object), index, dst: self.slot(dst) }
            }
            If { test, target, then, otherwise } => {
                let test = self.operand(test);
                let target = self.operand(target);
                Op::Branch { test, target, then: then as usize, otherwise: otherwise as usize }
            }
            Goto { target } => Op::Jump(target as usize),
            GetTag { object, dst } => Op::Tag { tuple: self.operand(object), dst: self.slot(dst) },
            Fatal => Op::Fatal,
            AllocStorage { size, device, dst } => {
                let size = match size {
                    StorageSize::Bytes(bytes) => Size::Bytes(bytes),
                    StorageSize::In(size) => Size::In(self.operand(size)),
                };
                Op::Storage { size, location: (self.locate)(device), dst: self.slot(dst) }
            }
            ShapeOf { tensor, dst } => Op::ShapeOf { tensor: self.operand(tensor), dst: self.slot(dst) },
            ReshapeTensor { tensor, shape, dst } => {
                Op::Reshape { tensor: self.operand(tensor), shape: self.operand(shape), dst: self.slot(dst) }
            }
            DeviceCopy { source, devices: [_, to], dst } => {
                Op::Copy { tensor: self.operand(source), location: (self.locate)(to), dst: self.slot(dst) }
            }
            KillRegister { .. } => return None,
        })
    }
}
