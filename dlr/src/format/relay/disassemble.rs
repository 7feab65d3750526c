//! An executable as text for people to read.

use std::fmt::{self, Display, Formatter};

use super::bytecode::{Instruction, Register, StorageSize};
use super::executable::{Constant, Executable};
use crate::format::listing::write_function;

impl Display for Executable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, function) in self.functions.iter().enumerate() {
            write_function(f, index, &function.name, &function.params, function.registers)?;
            for (position, instruction) in function.code.iter().enumerate() {
                write!(f, "{position:>6}  ")?;
                if let Some(dst) = instruction.dst() {
                    write!(f, "${dst} = ")?;
                }
                self.write_instruction(f, instruction)?;
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

impl Executable {
    fn write_instruction(&self, f: &mut Formatter<'_>, instruction: &Instruction) -> fmt::Result {
        use Instruction::*;
        let name = |function: &u32| &self.functions[*function as usize].name;
        match instruction {
            Move { source, .. } => write!(f, "Move ${source}"),
            Ret { result } => write!(f, "Ret ${result}"),
            Invoke { function, args, .. } => write!(f, "Invoke {:?}({})", name(function), registers(args)),
            InvokeClosure { closure, args, .. } => write!(f, "InvokeClosure ${closure}({})", registers(args)),
            InvokePacked { kernel, args, outputs } => {
                let (inputs, outputs) = args.split_at(args.len() - *outputs as usize);
                let name = &self.kernels[*kernel as usize].name;
                write!(f, "InvokePacked {name:?}({}) -> {}", registers(inputs), registers(outputs))
            }
            AllocTensor { storage, offset, dtype, shape, .. } => {
                write!(f, "AllocTensor {dtype}{shape:?} in ${storage} at ${offset}")
            }
            AllocTensorReg { storage, offset, dtype, shape, .. } => {
                write!(f, "AllocTensorReg {dtype} of shape ${shape} in ${storage} at ${offset}")
            }
            AllocAdt { tag, fields, .. } => write!(f, "AllocADT tag {tag} ({})", registers(fields)),
            AllocClosure { function, captured, .. } => {
                write!(f, "AllocClosure {:?} capturing ({})", name(function), registers(captured))
            }
            GetField { object, index, .. } => write!(f, "GetField ${object}.{index}"),
            If { test, target, then, otherwise } => {
                write!(f, "If ${test} == ${target} goto {then} else {otherwise}")
            }
            LoadConst { constant, .. } => match &self.constants[*constant as usize] {
                Constant::Stored(tensor) => {
                    write!(f, "LoadConst {constant}: {}{:?}", tensor.dtype, tensor.shape)
                }
                Constant::LateBound(name) => write!(f, "LoadConst {constant}: late-bound {name:?}"),
            },
            Goto { target } => write!(f, "Goto {target}"),
            GetTag { object, .. } => write!(f, "GetTag ${object}"),
            LoadConsti { value, .. } => write!(f, "LoadConsti {value}"),
            Fatal => write!(f, "Fatal"),
            AllocStorage { size: StorageSize::Bytes(bytes), .. } => write!(f, "AllocStorage {bytes} bytes"),
            AllocStorage { size: StorageSize::In(size), .. } => write!(f, "AllocStorage ${size} bytes"),
            ShapeOf { tensor, .. } => write!(f, "ShapeOf ${tensor}"),
            ReshapeTensor { tensor, shape, .. } => write!(f, "ReshapeTensor ${tensor} to ${shape}"),
            DeviceCopy { source, devices: [from, to], .. } => {
                write!(f, "DeviceCopy ${source} from device {from} to {to}")
            }
            KillRegister { register } => write!(f, "KillRegister ${register}"),
        }
    }
}

fn registers(list: &[Register]) -> String {
    list.iter().map(|register| format!("${register}")).collect::<Vec<_>>().join(", ")
}
