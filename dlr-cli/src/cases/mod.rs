//! Acceptance cases: `MODEL/cases/CASE/` with `input_N.npy`, `output_N.npy` and `tolerances.json`.

mod compare;
pub mod junit;
mod outcome;
mod record;
mod tolerances;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use dlr::Model;
pub use outcome::{Outcome, Verdict};
pub use record::{Recording, parse_case_name};
pub use tolerances::{Tolerance, Tolerances};

use crate::console::{counted, printable};
use crate::loading::model_name;
use crate::{inputs, npy};

pub struct Case {
    name: String,
    id: String,
    folder: PathBuf,
}

impl Case {
    /// A model's cases, sorted. Having none is an error: nothing would have been accepted.
    pub fn find_all(model: &Path) -> Result<Vec<Self>> {
        let (parent, model_name) = (cases_folder(model)?, model_name(model));
        let mut cases = Vec::new();
        for name in if parent.exists() { visible_names(&parent)? } else { Vec::new() } {
            let folder = parent.join(&name);
            // A dangling link stays in, so that it fails instead of vanishing.
            if !folder.is_file() {
                let name = name.to_string_lossy().into_owned();
                cases.push(Self { id: case_id(&model_name, &name), name, folder });
            }
        }
        ensure!(!cases.is_empty(), "no case in {}; `dlr run --record CASE` saves one", parent.display());
        Ok(cases)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// An error means that the outputs could not be compared at all.
    pub fn run(&self, model: &mut Model, overrides: Tolerances) -> Result<Verdict> {
        let tolerances = overrides.or(Tolerances::of_case(&self.folder)?);
        let (input_files, output_files) = (self.files(Role::Input)?, self.files(Role::Output)?);
        // Inputs persist, so a missing one would silently keep the value of the previous case.
        self.require_count(Role::Input, model.input_info().len(), input_files.len())?;
        for (position, path) in input_files.iter().enumerate() {
            inputs::set_from_file(model, position, path)?;
        }
        let outputs = model.run()?;
        self.require_count(Role::Output, outputs.len(), output_files.len())?;

        let mut differences = Vec::new();
        for (position, (name, path)) in outputs.names().zip(&output_files).enumerate() {
            let difference =
                compare::difference(npy::read(path)?.view(), outputs.get(position)?, tolerances)?;
            differences
                .extend(difference.map(|difference| format!("output {position} {name:?}: {difference}")));
        }
        Ok(if differences.is_empty() { Verdict::Passed } else { Verdict::Differs(differences.join("\n")) })
    }

    /// The files of one role by position. A gap or a misnumbered file is an error.
    fn files(&self, role: Role) -> Result<Vec<PathBuf>> {
        let mut found = visible_names(&self.folder)?;
        found.retain(|name| role.owns(&name.to_string_lossy()));
        let file_at = |position| {
            let (name, folder) = (role.file_name(position), self.folder.display());
            let present = found.binary_search(&OsString::from(&name)).is_ok();
            ensure!(present, "{folder} has no {name}: expected files numbered from 0, found {found:?}");
            Ok(self.folder.join(name))
        };
        (0..found.len()).map(file_at).collect()
    }

    fn require_count(&self, role: Role, expected: usize, found: usize) -> Result<()> {
        let (folder, noun) = (self.folder.display(), role.noun());
        let files = counted(found, &format!("{noun}_N.npy file"));
        ensure!(
            found == expected,
            "{folder}: the model has {}, but the case has {files}",
            counted(expected, noun)
        );
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Role {
    Input,
    Output,
}

impl Role {
    fn noun(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
        }
    }

    fn file_name(self, position: usize) -> String {
        format!("{}_{position}.npy", self.noun())
    }

    fn owns(self, file_name: &str) -> bool {
        let number =
            file_name.strip_prefix(self.noun()).and_then(|rest| rest.strip_prefix('_')?.strip_suffix(".npy"));
        number.is_some_and(|number| number.parse::<usize>().is_ok())
    }
}

fn case_id(model: &str, case: &str) -> String {
    printable(format_args!("{model}::{case}"))
}

fn cases_folder(model: &Path) -> Result<PathBuf> {
    let metadata = model.metadata().with_context(|| format!("cannot read {}", model.display()))?;
    ensure!(metadata.is_dir(), "{} is a file, and only a model's folder can hold cases", model.display());
    Ok(model.join("cases"))
}

/// Sorted, and without what starts with a dot: macOS's `._` files and recordings in progress.
fn visible_names(folder: &Path) -> Result<Vec<OsString>> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>())
        .with_context(|| format!("cannot read {}", folder.display()))?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    Ok(names)
}
