//! Reading JSON with errors that say where a value is, and what it should have been.

use std::fmt;

use serde_json::Value;

use crate::value::{Error, ErrorKind, Result, ensure, error};

pub(crate) fn parse(bytes: &[u8]) -> Result<Value> {
    let is_wide = bytes.starts_with(b"\xFF\xFE")
        || bytes.starts_with(b"\xFE\xFF")
        || bytes.iter().take(2).any(|&b| b == 0);
    ensure!(
        !is_wide,
        InvalidModel,
        "expected JSON in UTF-8, found UTF-16 or binary data; save the file as UTF-8"
    );
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(text).map_err(|cause| {
        // serde_json has no other way to tell that a document passed its limit of 128 levels.
        if cause.to_string().starts_with("recursion limit") {
            error!(LimitExceeded, "the JSON is nested past the limit of 127 levels")
        } else {
            Error::caused_by(ErrorKind::InvalidModel, cause).within("expected JSON")
        }
    })
}

/// A short description of a value, for "found ...".
pub(crate) fn describe(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("a list of {}", items.len()),
        Value::Object(_) => "an object".into(),
        Value::String(text) => format!("the string {:?}", text.chars().take(60).collect::<String>()),
        scalar => scalar.to_string(),
    }
}

/// A value together with the way to it. A missing key reads as `null`.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub value: &'a Value,
    parent: Option<(&'a Node<'a>, Step)>,
}

#[derive(Clone, Copy)]
enum Step {
    Key(&'static str),
    Index(usize),
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value) -> Result<Self> {
        let root = Self { value, parent: None };
        if value.is_object() { Ok(root) } else { Err(root.expected("an object")) }
    }

    pub fn key(&self, key: &'static str) -> Node<'_> {
        Node { value: &self.value[key], parent: Some((self, Step::Key(key))) }
    }

    pub fn at(&self, index: usize) -> Node<'_> {
        Node { value: &self.value[index], parent: Some((self, Step::Index(index))) }
    }

    pub fn optional<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        if self.value.is_null() { Ok(None) } else { read(self).map(Some) }
    }

    pub fn list<T>(&self, mut read: impl FnMut(Node<'_>) -> Result<T>) -> Result<Vec<T>> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list"))?;
        (0..items.len()).map(|index| read(self.at(index))).collect()
    }

    pub fn text(&self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn integer(&self) -> Result<i64> {
        self.value.as_i64().ok_or_else(|| self.expected("an integer"))
    }

    /// An index into something of `count` items.
    pub fn index(&self, count: usize) -> Result<usize> {
        let index = self.value.as_u64().filter(|&index| index < count as u64);
        index.map(|index| index as usize).ok_or_else(|| self.expected(format_args!("an index below {count}")))
    }

    pub fn expected(&self, what: impl fmt::Display) -> Error {
        let found = if self.value.is_null() { "nothing".into() } else { describe(self.value) };
        error!(InvalidModel, "expected {what} at {self}, found {found}")
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((parent, step)) = self.parent else { return f.write_str("the top level") };
        if parent.parent.is_some() {
            write!(f, "{parent}.")?;
        }
        match step {
            Step::Key(key) => f.write_str(key),
            Step::Index(index) => write!(f, "{index}"),
        }
    }
}
