//! Files of benchmark results, one JSON object a line.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use dlr_cases::text_file;
use serde_json::Value;

use super::unique_map::UniqueMap;

const FILE_SIZE: ByteSize = ByteSize::mib(64);
const LINE_SIZE: ByteSize = ByteSize::kib(64);

/// Sorts by model first, which groups a report by model.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub model: Rc<str>,
    field: String,
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.model, self.field)
    }
}

pub struct Sample {
    pub value: f64,
    pub origin: Rc<Origin>,
}

/// The line that a value comes from.
pub struct Origin {
    pub host: String,
    file: Rc<Path>,
    line: usize,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

#[derive(Default)]
pub struct Results {
    numbers: BTreeMap<Metric, Vec<Sample>>,
    /// Where each field first holds a string.
    texts: BTreeMap<Metric, Rc<Origin>>,
    /// Where each field first holds `null`.
    nulls: BTreeMap<Metric, Rc<Origin>>,
    /// Where each model first appears.
    models: BTreeMap<Rc<str>, Rc<Origin>>,
}

impl Results {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        // A file that two patterns of the shell match counts once.
        let mut files = BTreeMap::new();
        for path in paths {
            files.entry(path.canonicalize().unwrap_or_else(|_| path.clone())).or_insert(path);
        }
        let mut namesakes = BTreeMap::new();
        files.values().for_each(|path| *namesakes.entry(path.file_name()).or_insert(0) += 1);

        let mut results = Self::default();
        for path in files.values() {
            // `a/results.jsonl` and `b/results.jsonl` are two hosts.
            let name =
                path.file_name().filter(|name| namesakes[&Some(*name)] == 1).unwrap_or(path.as_os_str());
            results.add_file(path.as_path().into(), &name.to_string_lossy())?;
        }
        Ok(results)
    }

    pub fn metrics(&self) -> impl Iterator<Item = (&Metric, &[Sample])> {
        self.numbers.iter().map(|(metric, samples)| (metric, samples.as_slice()))
    }

    pub fn samples(&self, metric: &Metric) -> Option<&[Sample]> {
        self.numbers.get(metric).map(Vec::as_slice)
    }

    /// A line on which the metric is quoted, and so would escape every rule.
    pub fn text_in_place_of(&self, metric: &Metric) -> Option<&Origin> {
        self.texts.get(metric).map(Rc::as_ref)
    }

    pub fn null_in_place_of(&self, metric: &Metric) -> Option<&Origin> {
        self.nulls.get(metric).map(Rc::as_ref)
    }

    pub fn models(&self) -> impl Iterator<Item = (&str, &Origin)> {
        self.models.iter().map(|(model, origin)| (&**model, &**origin))
    }

    /// Enough metric names for a message to show their form.
    pub fn some_names(&self) -> String {
        const SHOWN: usize = 10;
        let shown: Vec<_> =
            self.numbers.keys().take(SHOWN).map(|metric| format!("{:?}", metric.to_string())).collect();
        match self.numbers.len() {
            0 => "none".into(),
            1..=SHOWN => shown.join(", "),
            count => format!("{} and {} more", shown.join(", "), count - SHOWN),
        }
    }

    fn add_file(&mut self, file: Rc<Path>, default_host: &str) -> Result<()> {
        let text = text_file::read(&file, FILE_SIZE)?;
        // A device whose benchmark crashed leaves an empty file, and must not pass.
        ensure!(!text.trim().is_empty(), "{}: expected a line of results, found none", file.display());
        for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
            let origin = Origin { host: default_host.to_owned(), file: Rc::clone(&file), line };
            self.add_line(text, origin).with_context(|| format!("{}: line {line}", file.display()))?;
        }
        Ok(())
    }

    fn add_line(&mut self, text: &str, mut origin: Origin) -> Result<()> {
        // Joining files with `cat` leaves their byte order marks at the starts of lines.
        let mut fields = parse_object(text.trim_start_matches('\u{feff}'))?;
        let model: Rc<str> = take_name(&mut fields, "model")?.context("it has no \"model\"")?.into();
        if let Some(host) = take_name(&mut fields, "host")? {
            origin.host = host;
        }
        let origin = Rc::new(origin);
        self.models.entry(Rc::clone(&model)).or_insert_with(|| Rc::clone(&origin));
        for (field, value) in fields {
            let metric = Metric { model: Rc::clone(&model), field };
            let origin = Rc::clone(&origin);
            if let Some(value) = value.as_f64() {
                self.numbers.entry(metric).or_default().push(Sample { value, origin });
            } else if value.is_string() {
                self.texts.entry(metric).or_insert(origin);
            } else if value.is_null() {
                self.nulls.entry(metric).or_insert(origin);
            }
        }
        Ok(())
    }
}

fn parse_object(line: &str) -> Result<BTreeMap<String, Value>> {
    ensure!(line.len() as u64 <= LINE_SIZE.as_u64(), "it is longer than the limit of {LINE_SIZE}");
    serde_json::from_str(line).map(|UniqueMap(fields)| fields).map_err(|error| {
        // The parser sees one line at a time, so its line number would mislead.
        let reason = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow!("expected one JSON object on each line: {reason}")
    })
}

fn take_name(fields: &mut BTreeMap<String, Value>, key: &str) -> Result<Option<String>> {
    match fields.remove(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(name)) => Ok(Some(name).filter(|name| !name.is_empty())),
        Some(other) => bail!("expected a string for {key:?}, found {other}"),
    }
}
