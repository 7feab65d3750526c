//! Neo's `.meta` file.

use serde_json::Value;

use super::annotations::{self, InputRules};
use super::caches::DeclaredCaches;
use super::json::Node;
use super::provenance::Provenance;
use super::rules::hints::Hint;
use super::spelling::resembles;
use super::transform::plan::DataTransform;
use super::{duplicate_keys, stray_keys};
use crate::value::{DType, Dim, Result, TensorInfo, bail, limits};

/// The top-level keys that decide what a model accepts and how it runs.
const SECTIONS: &[&str] = &[
    "Model",
    "Requirements",
    "DimensionNames",
    "InputRules",
    "DataTransform",
    "TableColumns",
    "KeyValueCaches",
];
/// The top-level keys that a variant of a fleet may have of its own. No run depends on them.
const VARIANT_SECTIONS: [&str; 3] = ["Provenance", "KernelNodes", "InputHints"];

#[derive(Debug, Default)]
pub(crate) struct Metadata {
    document: Value,
    pub inputs: Option<Vec<Declared>>,
    pub outputs: Option<Vec<Declared>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Declared {
    pub name: Option<String>,
    pub dtype: Option<DType>,
    pub dims: Option<Vec<Dim>>,
}

impl Metadata {
    /// Reads the metadata from `document`, the parsed form of `text`.
    pub fn new(document: Value, text: &[u8]) -> Result<Self> {
        let root = Node::root(&document)?;
        duplicate_keys::refuse(text, SECTIONS)?;
        let model = root.key("Model");
        model.optional(Node::require_object)?;
        let tensors = |key| model.key(key).optional(|list| list.list(read_declared));
        let inputs = tensors("Inputs")?;
        let outputs = tensors("Outputs")?;
        Ok(Self { document, inputs, outputs })
    }

    /// Whether a metadata file that is invalid JSON can be ignored, because it seems to have no
    /// rules, dimension names or transform.
    pub fn is_dispensable(text: &[u8]) -> bool {
        !stray_keys::mentions_checks(text)
    }

    /// Adds a variant's `own` metadata. A key that is here already stays, and an object gets the
    /// members that it lacks.
    pub fn complete_from(&mut self, mut own: Value) {
        for key in VARIANT_SECTIONS {
            let Some(value) = own.get_mut(key).map(Value::take) else { continue };
            match (&mut self.document[key], value) {
                (shared @ Value::Null, value) => *shared = value,
                (Value::Object(shared), Value::Object(members)) => {
                    members.into_iter().for_each(|(name, member)| _ = shared.entry(name).or_insert(member));
                }
                _ => {}
            }
        }
    }

    pub fn provenance(&self) -> Result<Option<Provenance>> {
        Node::root(&self.document)?.key("Provenance").optional(Provenance::read)
    }

    /// Names the dimensions of a model's tensors, and returns the rules for its inputs.
    pub fn annotate(&self, inputs: &mut [TensorInfo], outputs: &mut [TensorInfo]) -> Result<InputRules> {
        annotations::apply(&Node::root(&self.document)?, inputs, outputs)
    }

    pub fn caches(&self, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Result<DeclaredCaches> {
        DeclaredCaches::read(&Node::root(&self.document)?.key("KeyValueCaches"), inputs, outputs)
    }

    pub fn input_hints(&self, inputs: &[TensorInfo]) -> Result<Vec<Hint>> {
        Hint::read_all(&Node::root(&self.document)?.key("InputHints"), inputs)
    }

    pub fn transform(&self, inputs: &[TensorInfo], outputs: Option<&[TensorInfo]>) -> Result<DataTransform> {
        DataTransform::read(&Node::root(&self.document)?, inputs, outputs)
    }

    /// The value at a dotted path, in which a number picks an item of a list.
    pub fn get(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.document, |value, step| match value {
            Value::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => value.get(step),
        })
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str()
    }
}

/// Takes the document apart in a loop. Dropping it whole would recurse, and the caller's stack may be small.
impl Drop for Metadata {
    fn drop(&mut self) {
        let mut pending = vec![self.document.take()];
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(entries) => pending.extend(entries.into_values()),
                _ => {}
            }
        }
    }
}

fn read_declared(tensor: Node) -> Result<Declared> {
    tensor.require_object()?;
    tensor.refuse_misspelling_of("dtype")?;
    tensor.refuse_misspelling_of("shape")?;
    // `dlr inspect --json` shows a tensor's dimension names under such a key, so users may copy it
    // here, where it has no effect.
    if let Some(key) = tensor.keys().find(|key| resembles(key, "DimensionNames")) {
        bail!(InvalidModel, "expected \"DimensionNames\" at the top level, found {}", tensor.key(key));
    }
    let name =
        tensor.key("name").optional(|name| name.text().map(String::from))?.filter(|name| !name.is_empty());
    let dtype = tensor.key("dtype").optional(|dtype| {
        dtype.text()?.parse().map_err(|_| dtype.expected("a dtype such as \"float32\" or \"uint8\""))
    })?;
    let dims = tensor.key("shape").optional(|shape| {
        let dims = shape.list(read_dim)?;
        limits::check(&format!("the rank at {shape}"), dims.len() as u64, limits::RANK)?;
        Ok(dims)
    })?;
    Ok(Declared { name, dtype, dims })
}

fn read_dim(dim: Node) -> Result<Dim> {
    // Some tools write 224.0, or "224".
    let quoted = dim.value.as_str().and_then(|text| text.parse::<u32>().ok()).filter(|&size| size > 0);
    match dim.value.as_f64().or(quoted.map(f64::from)) {
        None if dim.value.is_null() || dim.value.is_string() => Ok(Dim::Dynamic),
        Some(size) if size.fract() == 0.0 && size < 0.0 => Ok(Dim::Dynamic),
        Some(size) if size.fract() == 0.0 && size <= f64::from(u32::MAX) => Ok(Dim::Fixed(size as usize)),
        _ => Err(dim.expected("a size, or null, -1 or a string for a dynamic one")),
    }
}
