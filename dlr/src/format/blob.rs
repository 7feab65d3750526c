//! The modules that TVM packs into a library, under the symbol `__tvm_dev_mblob`.

use std::ops::Range;

use super::params::{NamedTensors, read_named, read_tensor};
use super::reader::Reader;
use crate::value::Result;

/// Ranges count from the start of the library.
#[derive(Debug, Default)]
pub(crate) struct Blob {
    pub executable: Option<Range<usize>>,
    pub factory: Option<GraphFactory>,
    /// The key of a module that only a C++ runtime can load, such as `cuda` or `tensorrt`.
    pub foreign_module: Option<String>,
}

#[derive(Debug)]
pub(crate) struct GraphFactory {
    pub graph: Range<usize>,
    pub weights: NamedTensors,
}

impl Blob {
    /// `range` runs from the symbol to the end of its section.
    pub fn parse(library: &[u8], range: Range<usize>) -> Result<Self> {
        let mut outer = Reader::new(library).section(range);
        let span = outer.span()?;
        let reader = &mut outer.section(span);
        let mut blob = Self::default();
        for _ in 0..reader.count()? {
            let key = reader.name()?;
            match key.as_str() {
                "_lib" => {}
                "_import_tree" => drop((reader.list(Reader::u64)?, reader.list(Reader::u64)?)),
                "VMExecutable" => blob.executable = Some(reader.span()?),
                "GraphRuntimeFactory" | "GraphExecutorFactory" => blob.factory = Some(read_factory(reader)?),
                "metadata" | "const_loader" => {
                    if feeds_external_code(reader)? {
                        blob.foreign_module = Some(key);
                    }
                }
                // Payloads have no length, so nothing past an unknown one can be read.
                _ => return Ok(Self { foreign_module: Some(key), ..blob }),
            }
        }
        Ok(blob)
    }
}

fn read_factory(reader: &mut Reader) -> Result<GraphFactory> {
    let graph = reader.span()?;
    let count = reader.u64()?;
    let names = reader.list(Reader::name)?;
    let weights = read_named(reader, names, count)?;
    let _module_name = reader.name()?;
    Ok(GraphFactory { graph, weights })
}

/// Reads a constant loader, and says whether any generated function takes constants from it.
fn feeds_external_code(reader: &mut Reader) -> Result<bool> {
    let _names = reader.list(Reader::name)?;
    let _tensors = reader.list(read_tensor)?;
    let _symbols = reader.list(Reader::name)?;
    Ok(reader.list(|reader| reader.list(Reader::name))?.iter().any(|constants| !constants.is_empty()))
}
