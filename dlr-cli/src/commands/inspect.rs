use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::Args;
use dlr::{Artifact, DType, Device, Dim, KernelInfo, Runtime, TensorInfo};
use serde::Serialize;

use super::arguments::MODEL_HELP;
use super::provenance::Provenance;
use crate::{console, loading};

/// Describe a model and say whether this machine can run it; runs no model code
#[derive(Args)]
pub struct Inspect {
    #[arg(help = MODEL_HELP)]
    model: PathBuf,

    #[arg(long, value_name = "NAME", help = loading::RECIPE_HELP)]
    recipe: Option<String>,

    /// Print one line of JSON
    #[arg(long)]
    json: bool,

    /// Add each kernel with its attributes
    #[arg(long)]
    kernels: bool,

    /// Add the disassembly of a VM model
    #[arg(long)]
    bytecode: bool,
}

impl Inspect {
    pub fn execute(&self) -> Result<()> {
        let artifact = loading::open(&self.model, self.recipe.as_deref())?;
        let refusal = Runtime::builtin().supports(&artifact).err();
        let output_names = artifact.output_info().unwrap_or_default().iter().map(TensorInfo::name);
        let description = Description {
            kind: artifact.kind().to_string(),
            tvm_version: artifact.tvm_version(),
            layout: artifact.layout().map(|layout| layout.to_string()),
            architecture: artifact.architecture(),
            os: artifact.os(),
            device: artifact.default_device().to_string(),
            weight_bytes: artifact.weight_bytes(),
            runnable: refusal.is_none(),
            reason: refusal.map(|error| error.to_string()),
            recipe: artifact.recipe(),
            variants: artifact.variants().iter().map(Variant::from).collect(),
            inputs: artifact.input_info().iter().map(Declared::from).collect(),
            outputs: artifact.output_info().map(|outputs| outputs.iter().map(Declared::from).collect()),
            input_rules: artifact.input_rules().collect(),
            takes_table: artifact.takes_table(),
            table_columns: artifact.metadata("TableColumns.Names").unwrap_or_default(),
            labelled_outputs: output_names.filter(|name| artifact.has_labels(name)).collect(),
            provenance: artifact.provenance().map(Provenance::from),
            warnings: artifact.warnings().collect(),
            kernels: self.kernels.then(|| artifact.kernels().iter().map(Kernel::from).collect()),
            bytecode: self.bytecode.then(|| self.disassemble(&artifact)).transpose()?,
        };
        if self.json { console::print(serde_json::to_string(&description)?) } else { description.print() }
    }

    fn disassemble(&self, artifact: &Artifact) -> Result<String> {
        let path = self.model.display();
        let kind = artifact.kind();
        let disassembly = artifact.disassembly().map(|disassembly| disassembly.to_string());
        disassembly
            .with_context(|| format!("{path} is a {kind} model, and only a relayvm model has bytecode"))
    }
}

#[derive(Serialize)]
struct Description<'a> {
    kind: String,
    tvm_version: Option<&'a str>,
    layout: Option<String>,
    architecture: &'a str,
    os: &'a str,
    device: String,
    weight_bytes: usize,
    runnable: bool,
    reason: Option<String>,
    recipe: Option<&'a str>,
    variants: Vec<Variant<'a>>,
    inputs: Vec<Declared<'a>>,
    outputs: Option<Vec<Declared<'a>>>,
    input_rules: Vec<&'a str>,
    takes_table: bool,
    #[serde(skip)]
    table_columns: Vec<String>,
    labelled_outputs: Vec<&'a str>,
    provenance: Option<Provenance<'a>>,
    /// The model's warnings. The text form omits them, since they go to standard error.
    warnings: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernels: Option<Vec<Kernel<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytecode: Option<String>,
}

impl Description<'_> {
    fn print(&self) -> Result<()> {
        console::print_table(self.facts().iter().map(|(label, value)| [*label, value]))?;
        print_unless_empty(
            "Variants",
            self.variants.iter().map(|variant| variant.row(self.recipe)).collect(),
        )?;
        print_section("Inputs", self.inputs.iter().enumerate().map(Declared::row))?;
        match &self.outputs {
            Some(outputs) => print_section("Outputs", outputs.iter().enumerate().map(Declared::row))?,
            None => print_section("Outputs", [["unknown until it runs: the model has no metadata".into()]])?,
        }
        print_unless_empty("Input rules", self.input_rules.iter().map(|&rule| [rule.into()]).collect())?;
        if let Some(provenance) = &self.provenance {
            print_unless_empty("Provenance", provenance.rows())?;
            print_unless_empty("Properties", provenance.property_rows())?;
        }
        if let Some(kernels) = &self.kernels {
            print_section("Kernels", kernels.iter().map(Kernel::row))?;
        }
        if let Some(bytecode) = &self.bytecode {
            console::print(format_args!("\n{bytecode}"))?;
        }
        Ok(())
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = vec![("Kind", self.kind.clone())];
        if let (Some(layout), Some(version)) = (&self.layout, self.tvm_version) {
            facts.push(("Format version", format!("TVM {version}, layout {layout}")));
        }
        facts.extend(
            self.recipe.filter(|_| !self.variants.is_empty()).map(|recipe| ("Variant", recipe.into())),
        );
        facts.push(("Built for", format!("{} {}", self.architecture, self.os)));
        if self.device != Device::Cpu.to_string() {
            facts.push(("Device", format!("{}, which is looked for when the model loads", self.device)));
        }
        facts.push(("Weights", ByteSize(self.weight_bytes as u64).to_string()));
        if self.takes_table {
            facts.push(("Takes", "a JSON table, from which its inputs are made".into()));
        }
        if !self.table_columns.is_empty() {
            facts.push(("Its columns", self.table_columns.join(", ")));
        }
        if !self.labelled_outputs.is_empty() {
            facts.push(("Has labels for", self.labelled_outputs.join(", ")));
        }
        // If no variant runs, the reason goes on with a line for each, which their table shows too.
        let reason = self.reason.as_ref().and_then(|reason| reason.split("\n  ").next());
        facts.push(("Runs here", reason.map_or("yes".into(), |reason| format!("no: {reason}"))));
        facts
    }
}

fn print_section<const N: usize>(title: &str, rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    console::print(format_args!("\n{title}"))?;
    console::print_table(rows.into_iter().map(|row| [String::new()].into_iter().chain(row)))
}

fn print_unless_empty<const N: usize>(title: &str, rows: Vec<[String; N]>) -> Result<()> {
    if rows.is_empty() { Ok(()) } else { print_section(title, rows) }
}

#[derive(Serialize)]
struct Declared<'a> {
    name: &'a str,
    dtype: Option<&'static str>,
    shape: Option<Vec<Option<usize>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dimension_names: Option<Vec<Option<&'a str>>>,
}

impl<'a> From<&'a TensorInfo> for Declared<'a> {
    fn from(info: &'a TensorInfo) -> Self {
        let shape = info.dims().map(|dims| dims.iter().copied().map(Dim::fixed).collect());
        let names: Vec<_> = (0..info.rank().unwrap_or(0)).map(|axis| info.dim_name(axis)).collect();
        let dimension_names = names.iter().any(Option::is_some).then_some(names);
        Self { name: info.name(), dtype: info.dtype().map(DType::name), shape, dimension_names }
    }
}

impl Declared<'_> {
    fn row((position, tensor): (usize, &Self)) -> [String; 4] {
        let shape = tensor.shape.as_ref().map_or("unknown shape".into(), |shape| {
            let name = |axis: usize| tensor.dimension_names.as_ref().and_then(|names| names[axis]);
            let dims = shape.iter().enumerate().map(|(axis, size)| match (name(axis), size) {
                (Some(name), Some(size)) => format!("{name}={size}"),
                (None, Some(size)) => size.to_string(),
                (name, None) => name.unwrap_or("?").into(),
            });
            format!("[{}]", dims.collect::<Vec<_>>().join(", "))
        });
        [position.to_string(), tensor.name.into(), tensor.dtype.unwrap_or("unknown dtype").into(), shape]
    }
}

#[derive(Serialize)]
struct Variant<'a> {
    recipe: &'a str,
    architecture: &'a str,
    precision: &'a str,
    needs: Vec<&'a str>,
    runnable: bool,
    reason: Option<String>,
}

impl<'a> From<&'a dlr::Variant> for Variant<'a> {
    fn from(variant: &'a dlr::Variant) -> Self {
        let reason = variant.obstacle();
        Self {
            recipe: variant.recipe(),
            architecture: variant.architecture(),
            precision: variant.precision(),
            needs: variant.needs().collect(),
            runnable: reason.is_none(),
            reason,
        }
    }
}

impl Variant<'_> {
    fn row(&self, chosen: Option<&str>) -> [String; 3] {
        let with = if self.needs.is_empty() { "" } else { " with " };
        let verdict = match &self.reason {
            Some(reason) => format!("no: {reason}"),
            None if chosen == Some(self.recipe) => "runs here, chosen".into(),
            None => "runs here".into(),
        };
        [self.recipe.into(), format!("needs {}{with}{}", self.architecture, self.needs.join(", ")), verdict]
    }
}

#[derive(Serialize)]
struct Kernel<'a> {
    name: &'a str,
    attributes: BTreeMap<&'a str, &'a str>,
}

impl<'a> From<&'a KernelInfo> for Kernel<'a> {
    fn from(kernel: &'a KernelInfo) -> Self {
        Self { name: kernel.name(), attributes: kernel.attributes().collect() }
    }
}

impl Kernel<'_> {
    fn row(&self) -> [String; 2] {
        let attributes: Vec<_> =
            self.attributes.iter().map(|(key, value)| format!("{key}={value}")).collect();
        [self.name.into(), attributes.join(" ")]
    }
}
