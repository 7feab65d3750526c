//! From a model's files to an artifact: parsing each, and fitting them together.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::folder::Folder;
use super::part::{Contents, Part, Weight};
use super::signature::Signature;
use super::{Artifact, Inner, Program, dependencies, discover};
use crate::error::{bail, ensure, error, list};
use crate::format::executable::{Constant, Executable};
use crate::format::graph::Graph;
use crate::format::library::Library;
use crate::format::metadata::Metadata;
use crate::format::params::{self, NamedTensors};
use crate::{Error, Result};

pub(super) struct Sources {
    /// What to call the model in messages.
    pub path: PathBuf,
    pub library: Contents,
    pub folder: Folder,
    pub executable: Option<Contents>,
    pub graph: Option<Contents>,
    pub params: Option<Contents>,
    /// Whether the folder was given, so that a part which is not named here may be looked for in it.
    pub is_whole_folder: bool,
    pub metadata: Option<Contents>,
    pub manifest: Option<Contents>,
}

/// The files that an artifact was made from. A single library has only the first.
#[derive(Debug)]
pub(crate) struct Files {
    pub library: Contents,
    /// Libraries from the model's folder, each after those that it needs.
    pub dependencies: Vec<(PathBuf, Contents)>,
    pub executable: Option<Part>,
    pub graph: Option<Contents>,
    pub params: Option<Part>,
    pub metadata: Option<Contents>,
    pub manifest: Option<Contents>,
    pub folder: Folder,
}

impl Sources {
    pub fn new(path: PathBuf, library: Contents, folder: Folder) -> Self {
        let (executable, graph, params, metadata, manifest) = Default::default();
        Self { path, library, folder, executable, graph, params, is_whole_folder: false, metadata, manifest }
    }

    pub fn assemble(self) -> Result<Artifact> {
        let Self { path, library, folder, executable, graph, params, is_whole_folder, metadata, manifest } =
            self;
        if let (Some(executable), Some(graph)) = (&executable, &graph) {
            let both = list([&executable.path, &graph.path]);
            bail!(InvalidModel, "expected a VM executable or a graph, found both: {both}; remove one");
        }
        let parsed = library.parse(Library::parse)?;
        let dependencies = dependencies::gather(&parsed, &folder)?;
        let files = Files {
            library,
            dependencies,
            executable: None,
            graph,
            params: None,
            metadata,
            manifest,
            folder,
        };
        let mut assembly = Assembly { files, params, is_whole_folder };
        let program = assembly.program(&parsed, executable)?;

        let files = assembly.files;
        let metadata = files.metadata.as_ref().map(|file| file.parse(Metadata::parse)).transpose()?;
        let declaring = files.metadata.as_ref().map_or(&path, |file| &file.path);
        let signature =
            Signature::new(&program, metadata.as_ref()).map_err(|error| error.within(declaring.display()))?;
        Ok(Artifact(Arc::new(Inner {
            path,
            files,
            library: parsed,
            program,
            metadata,
            signature: Arc::new(signature),
        })))
    }
}

struct Assembly {
    files: Files,
    params: Option<Contents>,
    is_whole_folder: bool,
}

impl Assembly {
    fn program(&mut self, library: &Library, executable: Option<Contents>) -> Result<Program> {
        let image = &self.files.library;
        if let Some(file) = executable {
            let executable = file.parse(|bytes| Executable::parse(bytes, 0..bytes.len()))?;
            let (part, stored) = file.align_weights(&stored_constants(&executable))?;
            self.files.executable = Some(part);
            self.vm(executable, stored)
        } else if let Some(file) = &self.files.graph {
            let graph = file.parse(Graph::parse)?;
            let mut weights = self.load_params()?;
            // A graph factory's library is often shipped beside its graph, with the weights still inside.
            if let Some(factory) = library.blob.factory.as_ref().filter(|_| self.files.params.is_none()) {
                weights = self.embedded(&factory.weights)?;
            }
            Ok(Program::Graph { graph, weights })
        } else if let Some(range) = &library.blob.executable {
            let executable = image.parse(|bytes| Executable::parse(bytes, range.clone()))?;
            let stored = image.copy_weights(&stored_constants(&executable))?;
            self.vm(executable, stored)
        } else if let Some(factory) = &library.blob.factory {
            let graph = image.parse(|bytes| Graph::parse(&bytes[factory.graph.clone()]))?;
            let weights = if factory.weights.is_empty() {
                self.load_params()?
            } else {
                self.embedded(&factory.weights)?
            };
            Ok(Program::Graph { graph, weights })
        } else if library.is_relax() {
            Ok(Program::Relax)
        } else if library.is_treelite() {
            Ok(Program::Treelite)
        } else {
            Err(self.explain_no_program(library))
        }
    }

    fn vm(&mut self, executable: Executable, stored: Vec<Weight>) -> Result<Program> {
        let has_late_bound = stored.len() < executable.constants.len();
        let late_bound = if has_late_bound { self.load_params()? } else { HashMap::new() };
        let mut stored = stored.into_iter();
        let constants = executable.constants.iter().map(|constant| match constant {
            Constant::Stored(_) => stored.next(),
            Constant::LateBound(name) => late_bound.get(name).cloned(),
        });
        Ok(Program::Vm { constants: constants.collect(), executable })
    }

    fn load_params(&mut self) -> Result<HashMap<String, Weight>> {
        if self.is_whole_folder {
            self.params = discover::take_params(&mut self.files.folder)?;
        }
        let Some(file) = self.params.take() else { return Ok(HashMap::new()) };
        let named = file.parse(params::parse)?;
        let (part, weights) =
            file.align_weights(&named.iter().map(|(_, tensor)| tensor).collect::<Vec<_>>())?;
        by_name(&named, weights)
            .map_err(|error| error.within(part.path.display()))
            .inspect(|_| self.files.params = Some(part))
    }

    fn embedded(&self, named: &NamedTensors) -> Result<HashMap<String, Weight>> {
        let library = &self.files.library;
        let weights = library.copy_weights(&named.iter().map(|(_, tensor)| tensor).collect::<Vec<_>>())?;
        by_name(named, weights).map_err(|error| error.within(library.path.display()))
    }

    fn explain_no_program(&self, library: &Library) -> Error {
        let path = self.files.library.path.display();
        match &library.blob.foreign_module {
            _ if library.os != "linux" => error!(
                Unsupported,
                "{path} was built for {} on {}, and dlr runs on linux; compile the model for this machine",
                library.architecture,
                library.os
            ),
            Some(key) if key == "AotExecutorFactory" => error!(
                Unsupported,
                "{path} was compiled for TVM's AOT executor; compile it for the VM or the graph executor"
            ),
            _ if self.is_whole_folder => error!(
                InvalidModel,
                "{path} holds only kernels: expected a VM executable (code.ro) or a graph (compiled_model.json) \
                 in its folder, found {}",
                list(self.files.folder.names())
            ),
            _ => error!(
                InvalidModel,
                "{path} holds only kernels: give the folder that also has the model's VM executable (code.ro) \
                 or graph, or name that part too"
            ),
        }
    }
}

fn stored_constants(executable: &Executable) -> Vec<&params::StoredTensor> {
    let stored = executable.constants.iter().filter_map(|constant| match constant {
        Constant::Stored(tensor) => Some(tensor),
        Constant::LateBound(_) => None,
    });
    stored.collect()
}

fn by_name(named: &NamedTensors, weights: Vec<Weight>) -> Result<HashMap<String, Weight>> {
    let mut by_name = HashMap::new();
    for ((name, _), weight) in named.iter().zip(weights) {
        ensure!(
            by_name.insert(name.clone(), weight).is_none(),
            InvalidModel,
            "two weights are named {name:?}"
        );
    }
    Ok(by_name)
}
