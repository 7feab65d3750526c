//! The functions that a Treelite library exports, and what can be learnt of a forest without loading it.
#![forbid(unsafe_code)]

use crate::artifact::Artifact;
use crate::value::{Result, ensure, error};

pub(super) const FEATURE_COUNT: &str = "get_num_feature";
pub(super) const PREDICT: &str = "predict";
pub(super) const PREDICT_MULTICLASS: &str = "predict_multiclass";
pub(super) const THRESHOLD_TYPE: &str = "get_threshold_type";
pub(super) const LEAF_TYPE: &str = "get_leaf_output_type";

const SPARSE_INPUT: &str = "Model.SparseInput";

/// The two interfaces that the libraries for DLR 1.x have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interface {
    /// That of Treelite 0.32 to 0.93, in which every number is a `float`.
    Untyped,
    /// That of Treelite 1.0 to 3.9, in which a library names the types of its thresholds and leaves.
    Typed,
}

impl Interface {
    pub fn of(artifact: &Artifact) -> Result<Self> {
        let has = |name: &str| artifact.library().functions.contains(name);
        let lacks = |functions: String| {
            error!(
                Unsupported,
                "{} has Treelite's {FEATURE_COUNT} but not {functions}; compile the model with a release of \
                 Treelite from 0.32 to 3.9",
                artifact.library_file().path().display()
            )
        };
        let interface = if has(Self::Typed.class_count()) { Self::Typed } else { Self::Untyped };
        if !has(interface.class_count()) {
            return Err(lacks(format!("{} or {}", Self::Typed.class_count(), Self::Untyped.class_count())));
        }
        if !has(PREDICT) && !has(PREDICT_MULTICLASS) {
            return Err(lacks(format!("{PREDICT} or {PREDICT_MULTICLASS}")));
        }
        match [THRESHOLD_TYPE, LEAF_TYPE].into_iter().find(|name| !has(name)) {
            Some(name) if interface == Self::Typed => Err(lacks(name.into())),
            _ => Ok(interface),
        }
    }

    /// The name of the function that gives the number of classes, which is 1 for a binary classifier.
    pub fn class_count(self) -> &'static str {
        match self {
            Self::Untyped => "get_num_output_group",
            Self::Typed => "get_num_class",
        }
    }
}

/// Whether a zero in the input is a missing value, as it is for a model that was trained on sparse data.
///
/// As in DLR from 1.9, only the string `1` says so, and a value that is no string is an error.
pub(super) fn zero_is_missing(artifact: &Artifact) -> Result<bool> {
    let text = artifact.metadata_text(SPARSE_INPUT);
    ensure!(
        text.is_some() || !artifact.has_attribute(SPARSE_INPUT),
        InvalidModel,
        "expected \"1\" or \"0\" as the metadata's {SPARSE_INPUT}, found a value that is not a string"
    );
    Ok(text == Some("1"))
}

/// Fails for a forest that cannot be loaded, as far as that shows without running its code.
pub(in crate::runtime::builtin) fn check(artifact: &Artifact) -> Result<()> {
    Interface::of(artifact)?;
    zero_is_missing(artifact).map(drop)
}
