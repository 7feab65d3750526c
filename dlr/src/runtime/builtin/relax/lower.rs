//! From a verified Relax executable to the machine's program.
//!
//! Registers keep their numbers, and are released where the program says. Tail calls are marked, so
//! that a loop runs in constant memory.
//!
//! A kernel may overwrite an argument. Inputs must persist and constants are shared, so such a
//! kernel gets a copy. Every input that `main` checks is copied. Weights are too large for that, so
//! one is copied just before a kernel that [may write it](super::overwrites), and the copy is kept
//! only if it was changed. The weights of any other kernel are marked as unproven, and the machine
//! watches them for writes in the first call.

use std::collections::{HashMap, HashSet};

use super::fusion::{Fusion, NewTensor};
use super::overwrites::{SharedArguments, Writes, find_shared, recorded_functions};
use crate::format::device::Location;
use crate::format::relax::builtin::{Builtin, Size};
use crate::format::relax::executable::{Callee, Executable, Function, Instruction, Register, Value};
use crate::runtime::builtin::program::{
    self, Cell, Op, Operand, Program, Routine, Slot, TAIL_CALL_LOOKAHEAD, UnprovenArgument,
};
use crate::value::DType;

pub(crate) fn lower(executable: &Executable) -> Program {
    let mut fixed = FixedValues { executable, indexes: HashMap::new(), cells: Vec::new(), sites: 0 };
    let kernels: Vec<_> = executable.kernels.iter().map(Writes::of).collect();
    let mut code = Vec::new();
    let mut routines = Vec::new();
    let mut parameters = HashMap::new();
    let recorded = recorded_functions(executable);
    for (index, function) in executable.functions.iter().enumerate() {
        let entry = code.len();
        let shared = find_shared(function, &kernels, recorded.contains(&(index as u32)));
        let mut lowering =
            Lowering::new(function, index == executable.main, shared, &mut fixed, &mut code, &mut parameters);
        lowering.append();
        let slots = lowering.slots();
        routines.push(Routine { name: function.name.clone(), entry, params: function.params.len(), slots });
    }
    let main = executable.main as u32;
    Program {
        code,
        functions: routines,
        main,
        cells: fixed.cells,
        sites: fixed.sites,
        bool_type: executable.bool_type,
        unproven_parameters: parameters.len(),
    }
}

struct FixedValues<'a> {
    executable: &'a Executable,
    indexes: HashMap<Value, u32>,
    cells: Vec<Cell>,
    sites: u32,
}

impl FixedValues<'_> {
    fn operand(&mut self, value: Value) -> Operand {
        if let Some(&index) = self.indexes.get(&value) {
            return Operand::Fixed(index);
        }
        let cell = match value {
            Value::Register(register) => return Operand::Slot(register),
            Value::Tensor(index) => return Operand::Fixed(index),
            Value::Null => Cell::Nothing,
            Value::Integer(value) => Cell::Scalar(DType::I64, value),
            Value::Float(bits) => Cell::Scalar(DType::F64, bits as i64),
            Value::Shape(index) => Cell::Shape(self.executable.shapes[index as usize].clone()),
            Value::Text(index) => Cell::Text(self.executable.texts[index as usize].clone()),
            Value::Function(function) => Cell::Function(function),
        };
        let index = (self.executable.tensors.len() + self.cells.len()) as u32;
        self.cells.push(cell);
        self.indexes.insert(value, index);
        Operand::Fixed(index)
    }
}

struct Lowering<'a, 'e> {
    is_main: bool,
    function: &'a Function,
    fixed: &'a mut FixedValues<'e>,
    ops: &'a mut Vec<Op>,
    /// The number of each unproven parameter, by its kernel and its position among that kernel's
    /// arguments.
    parameters: &'a mut HashMap<(u32, usize), u32>,
    /// For the position of each kernel call, the arguments that may be inputs or constants.
    shared: HashMap<usize, SharedArguments>,
    /// A slot for each constant among those, in which a copy can replace it.
    constant_slots: HashMap<u32, Slot>,
    /// The number of slots that hold the originals of copied arguments during one kernel call.
    original_slots: usize,
}

impl<'a, 'e> Lowering<'a, 'e> {
    fn new(
        function: &'a Function,
        is_main: bool,
        shared: HashMap<usize, SharedArguments>,
        fixed: &'a mut FixedValues<'e>,
        ops: &'a mut Vec<Op>,
        parameters: &'a mut HashMap<(u32, usize), u32>,
    ) -> Self {
        let original_slots = shared.values().map(|call| call.overwritten.len()).max().unwrap_or(0);
        Self {
            function,
            fixed,
            ops,
            parameters,
            shared,
            constant_slots: HashMap::new(),
            original_slots,
            is_main,
        }
    }

    /// Returns the slot for results that the program discards. It follows the registers. After it
    /// come the slots of the originals, and then those of the constants.
    fn spare_slot(&self) -> Slot {
        self.function.registers
    }

    fn slots(&self) -> usize {
        self.spare_slot() as usize + 1 + self.original_slots + self.constant_slots.len()
    }

    fn append(&mut self) {
        let entry = self.ops.len();
        self.prologue();
        let code = &self.function.code;
        let targets = code.iter().filter_map(|instruction| match *instruction {
            Instruction::Goto(target) | Instruction::If { otherwise: target, .. } => Some(target),
            _ => None,
        });
        let targets: HashSet<_> = targets.collect();
        let mut fusion = Fusion::of(self.function, self.fixed.executable, &targets);
        let mut starts: HashMap<_, _> = targets.into_iter().map(|target| (target, 0)).collect();
        for (position, instruction) in code.iter().enumerate() {
            starts.entry(position).and_modify(|start| *start = self.ops.len());
            let after_call = self.copy_overwritten(position);
            let op = match *instruction {
                Instruction::Call { callee: Callee::Identity, dst: None, .. } => continue,
                Instruction::Call { dst: Some(dst), .. } if fusion.unread.contains(&dst) => continue,
                Instruction::Call { ref callee, ref args, dst } => match fusion.tensors.remove(&position) {
                    Some(tensor) => self.allocation(tensor, dst.unwrap_or(self.spare_slot())),
                    None => self.call(position, callee, args, dst),
                },
                Instruction::Return(value) => Op::Return(self.operand(value)),
                Instruction::Goto(target) => Op::Jump(target),
                Instruction::If { condition, otherwise } => {
                    Op::JumpIfZero { condition: self.operand(condition), otherwise }
                }
            };
            self.ops.push(op);
            self.ops.extend(after_call);
        }
        for op in &mut self.ops[entry..] {
            if let Op::Jump(target) | Op::JumpIfZero { otherwise: target, .. } = op {
                *target = starts[target];
            }
        }
    }

    /// Makes the step for a fused allocation. If its sizes are all fixed, its bytes are counted now.
    fn allocation(&mut self, NewTensor { dtype, sizes, table, location }: NewTensor, dst: Slot) -> Op {
        let fixed = |size: &Size| if let Size::Fixed(size) = *size { Some(size) } else { None };
        let shape: Option<Box<[i64]>> = sizes.iter().map(fixed).collect();
        match (shape.and_then(|shape| Some((dtype.byte_count(shape.iter().copied())?, shape))), location) {
            (Some((bytes, shape)), Location::Host) => {
                Op::new_tensor(dtype, shape, bytes, dst, (!self.is_main).then_some(&mut self.fixed.sites))
            }
            (Some((bytes, shape)), Location::Gpu) => Op::NewGpuTensor { dtype, shape, bytes, dst },
            (None, _) => Op::SizedTensor { dtype, sizes, table: self.operand(table), location, dst },
        }
    }

    /// Copies what the kernel at `position` may overwrite. Returns the steps that must follow its call.
    fn copy_overwritten(&mut self, position: usize) -> Vec<Op> {
        let mut after_call = Vec::new();
        let values = self.shared.get(&position).map(|call| call.overwritten.clone()).unwrap_or_default();
        for (value, original) in values.into_iter().zip(self.spare_slot() + 1..) {
            if let source @ Operand::Slot(slot) = self.operand(value) {
                self.ops.extend([Op::Move { source, dst: original }, Op::CopyIfShared(slot)]);
                after_call.extend([Op::ShareIfUnchanged { slot, original }, Op::Release([original].into())]);
            }
        }
        after_call
    }

    fn unproven(&mut self, position: usize, kernel: u32) -> Box<[UnprovenArgument]> {
        let mut unproven = Vec::new();
        for (index, value) in self.shared.remove(&position).unwrap_or_default().unproven {
            if let Operand::Slot(slot) = self.operand(value) {
                let next = self.parameters.len() as u32;
                unproven.push(UnprovenArgument {
                    slot,
                    parameter: *self.parameters.entry((kernel, index)).or_insert(next),
                });
            }
        }
        unproven.into()
    }

    /// Emits the function's prologue, which copies the checked inputs and fills the constants'
    /// slots.
    fn prologue(&mut self) {
        let inputs = if self.is_main { self.function.params.len() as Register } else { 0 };
        let mut copied = HashSet::new();
        for (position, instruction) in self.function.code.iter().enumerate() {
            if let Instruction::Call { callee: Callee::Builtin(Builtin::Check(..)), args, .. } = instruction
                && let [Value::Register(register)] = args[..]
                && register < inputs
                && copied.insert(register)
            {
                self.ops.push(Op::CopyIfShared(register));
            }
            for value in self.shared.get(&position).into_iter().flat_map(SharedArguments::values) {
                if let Value::Tensor(index) = value
                    && !self.constant_slots.contains_key(&index)
                {
                    let dst = self.slots() as Slot;
                    self.constant_slots.insert(index, dst);
                    self.ops.push(Op::Move { source: Operand::Fixed(index), dst });
                }
            }
        }
    }

    fn operand(&mut self, value: Value) -> Operand {
        match value {
            Value::Tensor(index) if self.constant_slots.contains_key(&index) => {
                Operand::Slot(self.constant_slots[&index])
            }
            _ => self.fixed.operand(value),
        }
    }

    fn call(&mut self, position: usize, callee: &Callee, values: &[Value], result: Option<Register>) -> Op {
        let args: Box<[_]> = values.iter().map(|&value| self.operand(value)).collect();
        let dst = result.unwrap_or(self.spare_slot());
        let unless_returned = || Some(dst).filter(|_| !self.is_tail_call(position, dst));
        match *callee {
            Callee::Kernel(kernel) => {
                Op::RelaxKernel { kernel, args, unproven: self.unproven(position, kernel), dst: result }
            }
            Callee::Function(function) => {
                Op::Call { callee: program::Callee::Function(function), args, dst: unless_returned() }
            }
            Callee::WithFields(function) => Op::Call {
                callee: program::Callee::WithFields(function, args[0]),
                args: [].into(),
                dst: unless_returned(),
            },
            Callee::Closure => {
                let callee = program::Callee::RelaxClosure(args[0]);
                Op::Call { callee, args: args[1..].into(), dst: unless_returned() }
            }
            Callee::MakeClosure(function) => Op::Closure { function, captured: args, dst },
            Callee::MakeTuple => Op::Tuple { tag: 0, fields: args, dst },
            Callee::Field(index) => Op::Field { tuple: args[0], index, dst },
            Callee::Identity => Op::Move { source: args[0], dst },
            Callee::Copy(location) => Op::Copy { tensor: args[0], location, dst },
            Callee::Builtin(ref builtin) => {
                Op::Builtin { builtin: Box::new(builtin.clone()), args, dst: result }
            }
        }
    }

    /// Whether the call at `position` is a tail call: its result is returned with nothing but moves
    /// and jumps between.
    fn is_tail_call(&self, position: usize, mut holder: Register) -> bool {
        let mut next = position + 1;
        for _ in 0..TAIL_CALL_LOOKAHEAD {
            next = match self.function.code[next] {
                Instruction::Return(value) => return value == Value::Register(holder),
                Instruction::Goto(target) => target,
                Instruction::Call { callee: Callee::Identity, ref args, dst } => {
                    match dst {
                        Some(dst) if args[0] == Value::Register(holder) => holder = dst,
                        Some(dst) if dst == holder => return false,
                        _ => {}
                    }
                    next + 1
                }
                _ => return false,
            };
        }
        false
    }
}
