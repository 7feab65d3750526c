//! A program's inputs and outputs. It stores neither, but `main` checks the one and allocates the other.

use std::collections::{HashMap, HashSet};

use super::builtin::{Builtin, Expected, Pattern, Size};
use super::executable::{Callee, Executable, Function, Instruction, Value};
use super::forms::Form;
use super::inference::infer;
use crate::value::{DType, Dim, Result, TensorInfo, bail, default_output_name};

#[derive(Debug)]
pub(crate) struct Interface {
    pub inputs: Vec<TensorInfo>,
    /// `None` if not even their number shows before a run.
    pub outputs: Option<Vec<TensorInfo>>,
}

/// Each axis of each output has its own copy of a name.
const LONGEST_SIZE_NAME: usize = 64;

/// By their slots.
type SizeNames = HashMap<usize, String>;

impl Interface {
    /// A `main` that takes anything but tensors, or has a dtype that no caller has, is `Unsupported`.
    pub fn of(executable: &Executable) -> Result<Self> {
        let main = executable.main();
        refuse_other_parameters(main)?;
        let forms = infer(executable);
        let names = name_sizes(main);
        let inputs = main.params.iter().zip(&forms.params);
        let inputs = inputs.map(|(name, form)| describe("input", name.clone(), form, &names));
        let mut leaves = Vec::new();
        let outputs = flatten(&forms.result, &mut leaves).map(|()| {
            let numbered = leaves.iter().enumerate();
            numbered
                .map(|(index, form)| describe("output", default_output_name(index), form, &names))
                .collect()
        });
        Ok(Self { inputs: inputs.collect::<Result<_>>()?, outputs: outputs.transpose()? })
    }
}

/// Each call that is given a parameter first, with that parameter's name.
fn calls_on_parameters(main: &Function) -> impl Iterator<Item = (&Callee, &String)> {
    main.code.iter().filter_map(|instruction| match instruction {
        Instruction::Call { callee, args, .. } => match args[..] {
            [Value::Register(register), ..] => Some((callee, main.params.get(register as usize)?)),
            _ => None,
        },
        _ => None,
    })
}

fn refuse_other_parameters(main: &Function) -> Result<()> {
    for (callee, name) in calls_on_parameters(main) {
        let kind = match callee {
            Callee::Builtin(Builtin::Check(Expected::Tensor { .. }, _)) => continue,
            Callee::Builtin(Builtin::Check(expected, _)) => expected.to_string(),
            Callee::Field(_) => "a tuple".into(),
            _ => continue,
        };
        bail!(
            Unsupported,
            "input {name:?} is {kind}, and dlr passes only tensors; give {:?} a tensor for each value, or \
             bind it before compiling",
            main.name
        );
    }
    Ok(())
}

/// As the annotations spell them. Two variables may have one name there, and must not here.
fn name_sizes(main: &Function) -> SizeNames {
    let mut names = SizeNames::new();
    let mut taken = HashSet::new();
    for (callee, _) in calls_on_parameters(main) {
        let Callee::Builtin(Builtin::Match(patterns, note)) = callee else { continue };
        let spellings = note.dimensions().filter(|all| all.len() == patterns.len());
        for (axis, pattern) in patterns.iter().enumerate() {
            let (Pattern::Store(slot) | Pattern::Same(slot)) = *pattern else { continue };
            names.entry(slot).or_insert_with(|| {
                let spelling = spellings.as_ref().map(|all| all[axis]);
                let mut name =
                    spelling.filter(|it| it.len() <= LONGEST_SIZE_NAME).unwrap_or("size").to_owned();
                while !taken.insert(name.clone()) {
                    name = format!("{name}_{slot}");
                }
                name
            });
        }
    }
    names
}

fn flatten<'a>(form: &'a Form, leaves: &mut Vec<&'a Form>) -> Option<()> {
    match form {
        Form::Tuple { fields, .. } => fields.iter().try_for_each(|field| flatten(field, leaves))?,
        Form::Tensor { .. } | Form::Shape(_) | Form::Scalar(_) => leaves.push(form),
        Form::Absent | Form::Function(_) | Form::Unknown => return None,
    }
    Some(())
}

/// A run hands out a shape as a list of integers, and a scalar as a tensor of rank 0.
fn describe(role: &str, name: String, form: &Form, names: &SizeNames) -> Result<TensorInfo> {
    let (dtype, dims) = match *form {
        Form::Shape(ref dims) => {
            let rank = dims.as_ref().map(|dims| Size::Fixed(dims.len() as i64));
            (Some(DType::I64.raw()), Some([rank].into()))
        }
        Form::Scalar(dtype) => (dtype, Some([].into())),
        _ => (form.dtype(), form.dims()),
    };
    let dim = |size: &Option<Size>| match *size {
        Some(Size::Fixed(size)) => usize::try_from(size).map_or(Dim::Dynamic, Dim::Fixed),
        _ => Dim::Dynamic,
    };
    let dim_name = |size: &Option<Size>| match size {
        Some(Size::Slot(slot)) => names.get(slot).cloned(),
        _ => None,
    };
    let dtype = dtype.map(DType::from_raw).transpose();
    let dtype = dtype.map_err(|error| error.within(format_args!("{role} {name:?}")))?;
    let mut info = TensorInfo::new(name, dtype, dims.as_ref().map(|dims| dims.iter().map(dim).collect()));
    info.name_dims(dims.iter().flat_map(|dims| dims.iter().map(dim_name)).collect());
    Ok(info)
}
