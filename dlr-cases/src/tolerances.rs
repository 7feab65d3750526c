//! How far an output may be from the recorded one.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use serde::Deserialize;

use crate::text_file;

const DEFAULT: Tolerance = Tolerance(1e-4);
const FILE_SIZE: ByteSize = ByteSize::kib(64);

/// Finite, and not negative.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Tolerance(f64);

impl TryFrom<f64> for Tolerance {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        let valid = value.is_finite() && value >= 0.0;
        valid
            .then_some(Self(value))
            .ok_or_else(|| format!("expected a finite tolerance of 0 or more, found {value}"))
    }
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<f64>().map_err(|_| "expected a number, such as 1e-4")?.try_into()
    }
}

/// One that is not stated is 1e-4.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with \"rtol\" and \"atol\"")]
pub struct Tolerances {
    /// As a fraction of the expected value.
    pub rtol: Option<Tolerance>,
    /// Whatever the expected value is.
    pub atol: Option<Tolerance>,
}

impl Tolerances {
    /// Allows no difference.
    pub const EXACT: Self = Self { rtol: Some(Tolerance(0.0)), atol: Some(Tolerance(0.0)) };

    pub(crate) fn read(path: &Path) -> Result<Self> {
        serde_json::from_str(&text_file::read(path, FILE_SIZE)?).with_context(|| path.display().to_string())
    }

    /// Each of the two falls back by itself.
    pub fn or(self, fallback: Self) -> Self {
        Self { rtol: self.rtol.or(fallback.rtol), atol: self.atol.or(fallback.atol) }
    }

    /// The difference that is allowed, as in `numpy.isclose`.
    pub(crate) fn around(self, expected: f64) -> f64 {
        self.atol.unwrap_or(DEFAULT).0 + self.rtol.unwrap_or(DEFAULT).0 * expected.abs()
    }
}

impl fmt::Display for Tolerances {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rtol {:?}, atol {:?}", self.rtol.unwrap_or(DEFAULT).0, self.atol.unwrap_or(DEFAULT).0)
    }
}
