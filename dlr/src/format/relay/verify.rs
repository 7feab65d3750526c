//! The checks that TVM leaves out: every register, jump, index and arity of an executable.

use super::bytecode::Instruction;
use super::executable::{Executable, Function};
use crate::value::{Result, ensure};

pub(super) fn executable(executable: &Executable) -> Result<()> {
    executable.functions.iter().try_for_each(|checked| {
        function(executable, checked)
            .map_err(|error| error.within(format_args!("function {:?}", checked.name)))
    })
}

fn function(executable: &Executable, function: &Function) -> Result<()> {
    let params = function.params.len();
    let registers = function.registers as usize;
    ensure!(params <= registers, InvalidModel, "it has {params} parameters, but only {registers} registers");
    ensure!(!function.code.is_empty(), InvalidModel, "it has no instructions");
    (0..function.code.len()).try_for_each(|position| {
        instruction(executable, function, position)
            .map_err(|error| error.within(format_args!("instruction {position}")))
    })
}

fn instruction(executable: &Executable, function: &Function, position: usize) -> Result<()> {
    let instruction = &function.code[position];
    let check_register = |register: u32| in_range("register", register as usize, function.registers as usize);
    instruction.reads().chain(instruction.dst()).try_for_each(check_register)?;
    instruction
        .successors(position)
        .try_for_each(|next| in_range("instruction", next, function.code.len()))?;
    let arity = |callee: u32| {
        in_range("function", callee as usize, executable.functions.len())
            .map(|()| executable.functions[callee as usize].params.len())
    };
    match *instruction {
        Instruction::Invoke { function, ref args, .. } => {
            let expected = arity(function)?;
            let found = args.len();
            ensure!(expected == found, InvalidModel, "expected {expected} arguments, found {found}");
        }
        Instruction::AllocClosure { function, ref captured, .. } => {
            let most = arity(function)?;
            let found = captured.len();
            ensure!(found <= most, InvalidModel, "expected at most {most} captured values, found {found}");
        }
        Instruction::InvokePacked { kernel, ref args, outputs } => {
            in_range("kernel", kernel as usize, executable.kernels.len())?;
            let most = args.len();
            ensure!(
                outputs as usize <= most,
                InvalidModel,
                "expected at most {most} outputs, found {outputs}"
            );
        }
        Instruction::LoadConst { constant, .. } => {
            in_range("constant", constant as usize, executable.constants.len())?;
        }
        Instruction::KillRegister { register } => check_register(register)?,
        _ => {}
    }
    Ok(())
}

fn in_range(what: &str, index: usize, count: usize) -> Result<()> {
    ensure!(index < count, InvalidModel, "it refers to {what} {index}, but there are {count}");
    Ok(())
}
