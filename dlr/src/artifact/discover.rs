//! Which file of a folder plays which part.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::assemble::Sources;
use super::folder::{Folder, has_extension};
use super::part::{Contents, open_file};
use crate::error::{bail, error, list};
use crate::format::library::Library;
use crate::format::{executable, params};
use crate::limits::{BINARY_BYTES, GRAPH_BYTES, METADATA_BYTES};
use crate::{Error, Result};

pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const LIBRARIES: &[&str] = &["so", "dylib", "dll", "tensorrt"];
const RUNTIMES: &[&str] = &["libdlr", "dlr.dll", "libtvm", "libtvm_runtime"];
const UNCOMPILED: &[&str] = &["onnx", "pb", "tflite", "pt", "pth", "h5", "keras", "safetensors"];
const MANIFEST: &str = "manifest";

/// Gathers the parts of the folder, archive or single library at `path`.
pub(super) fn at(path: &Path) -> Result<Sources> {
    if path.is_dir() {
        return in_folder(Folder::on_disk(path)?);
    }
    let mut head = Vec::new();
    open_file(path)?
        .0
        .take(262)
        .read_to_end(&mut head)
        .map_err(|cause| Error::io(cause).within(path.display()))?;
    if head.starts_with(GZIP_MAGIC) || head.get(257..) == Some(b"ustar") || has_extension(path, &["tar"]) {
        #[cfg(feature = "archive")]
        return in_folder(super::archive::read(path, open_file(path)?.0)?);
        #[cfg(not(feature = "archive"))]
        bail!(Unsupported, "{} is an archive: unpack it, or enable dlr's `archive` feature", path.display());
    }
    if has_extension(path, UNCOMPILED) {
        return Err(uncompiled(path));
    }
    if has_extension(path, &["ro", "meta", "json", "params"]) {
        bail!(InvalidModel, "{} is only one part of a model: give the folder that holds it", path.display());
    }
    let mut sources = beside_library(path)?;
    if let Some(name) =
        path.file_name().and_then(|name| sources.folder.find(&Path::new(name).with_extension("meta")))
    {
        sources.metadata = Some(sources.folder.take(&name, METADATA_BYTES)?);
    }
    sources.manifest = read_manifest(&sources.folder);
    Ok(sources)
}

/// The library at `path`, with its folder as the place to find what it depends on.
pub(super) fn beside_library(path: &Path) -> Result<Sources> {
    let library = Contents::read_file(path, BINARY_BYTES)?;
    // The folder need not be listable unless something in it is needed, and then the load says so.
    let folder = path.parent().and_then(|parent| Folder::on_disk(parent).ok()).unwrap_or_default();
    Ok(Sources::new(path.into(), library, folder))
}

pub(super) fn in_folder(mut folder: Folder) -> Result<Sources> {
    let is_model = |folder: &Folder, name: &Path| {
        // A damaged library may still be the one that was meant.
        let parsed = folder.read(name, BINARY_BYTES).and_then(|file| file.parse(Library::parse));
        parsed.map_or_else(|_| folder.head(name, 4) == b"\x7fELF", |library| library.is_model())
    };
    let Some(library) = pick(&folder, "kernel library", may_be_library, is_model)? else {
        return Err(explain_no_library(&folder));
    };
    let is_executable = |folder: &Folder, name: &Path| {
        folder.head(name, 16).chunks(8).any(|word| word == executable::MAGIC.to_le_bytes())
    };
    let executable = pick(&folder, "VM executable", |name| has_extension(name, &["ro"]), is_executable)?;
    let is_graph_file = |name: &Path| has_extension(name, &["json"]) && is_graph(&folder, name);
    let graph = pick(&folder, "graph", is_graph_file, |_, _| true)?;
    let is_json = |folder: &Folder, name: &Path| {
        String::from_utf8_lossy(&folder.head(name, 256))
            .trim_start_matches('\u{feff}')
            .trim_start()
            .starts_with('{')
    };
    let metadata = pick(&folder, "metadata file", |name| has_extension(name, &["meta"]), is_json)?;

    let library = folder.take(&library, BINARY_BYTES)?;
    let mut take = |name: Option<PathBuf>, limit| name.map(|name| folder.take(&name, limit)).transpose();
    let (executable, graph) = (take(executable, BINARY_BYTES)?, take(graph, GRAPH_BYTES)?);
    let (metadata, manifest) = (take(metadata, METADATA_BYTES)?, read_manifest(&folder));
    let sources = Sources::new(folder.path.clone(), library, folder);
    Ok(Sources { executable, graph, metadata, manifest, is_whole_folder: true, ..sources })
}

/// The params file, which is looked for only when the model turns out to need one.
pub(super) fn take_params(folder: &mut Folder) -> Result<Option<Contents>> {
    let has_magic = |folder: &Folder, name: &Path| is_params(&folder.head(name, 8));
    let name = match pick(folder, "params file", |name| has_extension(name, &["params"]), has_magic)? {
        Some(name) => Some(name),
        // Late-bound constants go by whatever name the user chose.
        None => pick(folder, "params file", |name| has_magic(folder, name), |_, _| true)?,
    };
    name.map(|name| folder.take(&name, BINARY_BYTES)).transpose()
}

pub(super) fn may_be_library(name: &Path) -> bool {
    let is_runtime = |runtime: &&str| [name.file_stem(), name.file_name()].contains(&Some(runtime.as_ref()));
    has_extension(name, LIBRARIES) && !RUNTIMES.iter().any(is_runtime)
}

/// How large a file that begins with `head` may be, if it could be a part or a dependency.
#[cfg(feature = "archive")]
pub(super) fn size_limit_if_useful(name: &Path, head: &[u8]) -> Option<u64> {
    if has_extension(name, &["json"]) {
        Some(GRAPH_BYTES)
    } else if has_extension(name, &["meta"]) || name.ends_with(MANIFEST) {
        Some(METADATA_BYTES)
    } else {
        let is_named = has_extension(name, LIBRARIES) || has_extension(name, &["ro", "params"]);
        (is_named || head.starts_with(b"\x7fELF") || is_params(head)).then_some(BINARY_BYTES)
    }
}

fn is_params(head: &[u8]) -> bool {
    head == params::MAGIC.to_le_bytes()
}

/// One of these words comes early in any graph, however its keys are ordered.
fn is_graph(folder: &Folder, name: &Path) -> bool {
    let head = folder.head(name, 1 << 20);
    let has = |key: &str| memchr::memmem::find(&head, key.as_bytes()).is_some();
    has("\"tvm_op\"") || has("\"node_row_ptr\"") || has("\"dltype\"")
}

/// The one file with a fitting name. Among several, only those whose contents fit too are counted.
fn pick(
    folder: &Folder,
    role: &str,
    is_named: impl Fn(&Path) -> bool,
    is_real: impl Fn(&Folder, &Path) -> bool,
) -> Result<Option<PathBuf>> {
    let mut names: Vec<_> = folder.names().filter(|name| is_named(name)).collect();
    if names.len() > 1 {
        let real: Vec<_> = names.iter().copied().filter(|name| is_real(folder, name)).collect();
        names = if real.is_empty() { names } else { real };
    }
    match names[..] {
        [] => Ok(None),
        [name] => Ok(Some(name.into())),
        _ => bail!(
            InvalidModel,
            "{}: expected one {role}, found {}; remove all but one, or name the parts with Artifact::builder",
            folder.path.display(),
            list(names)
        ),
    }
}

fn read_manifest(folder: &Folder) -> Option<Contents> {
    folder.read(Path::new(MANIFEST), METADATA_BYTES).ok()
}

fn explain_no_library(folder: &Folder) -> Error {
    let (place, find) =
        (folder.path.display(), |extensions| folder.names().find(|name| has_extension(name, extensions)));
    let is_compiled = find(&["ro", "params"]).is_some();
    if let Some(objects) = folder.names().find(|name| ["mod.tar", "lib.tar"].map(Path::new).contains(name)) {
        error!(
            Unsupported,
            "{place}: {objects:?} holds kernels that have not been linked; link them with `cc -shared` into a \
             .so file, or compile with tvmc's `--output-format so`"
        )
    } else if let Some(archive) = find(&["gz", "tgz", "tar"]).filter(|_| !is_compiled) {
        error!(InvalidModel, "{place}: found no kernel library; if {archive:?} is the model, give its path")
    } else if let Some(source) = find(UNCOMPILED).filter(|_| !is_compiled) {
        uncompiled(&folder.path.join(source))
    } else {
        error!(
            InvalidModel,
            "{place}: expected a kernel library such as compiled.so, found {}",
            list(folder.names())
        )
    }
}

fn uncompiled(path: &Path) -> Error {
    error!(
        Unsupported,
        "{} has not been compiled: compile it with Apache TVM 0.19 or earlier, or with SageMaker Neo; \
         dlr's docs/guide.md shows how for ONNX",
        path.display()
    )
}
