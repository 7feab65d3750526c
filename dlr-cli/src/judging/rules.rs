//! The YAML file of rules.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use dlr_cases::text_file;
use serde::Deserialize;

use super::expansion;
use super::patterns::{Budget, Patterns};
use super::unique_map::UniqueMap;

const FILE_SIZE: ByteSize = ByteSize::kib(64);
/// YAML's scanner takes quadratic time over nested brackets, before it looks at their depth.
const BRACKETS: usize = 2000;

pub struct Rule {
    pub name: String,
    pub category: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub max_change: Option<f64>,
    pub patterns: Patterns,
}

impl Rule {
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let text = text_file::read(path, FILE_SIZE)?;
        let file = path.display();
        let brackets = text.matches(['[', '{']).count();
        ensure!(brackets <= BRACKETS, "{file} opens {brackets} brackets, past the limit of {BRACKETS}");
        expansion::require_small(&text).with_context(|| file.to_string())?;
        let RulesFile { rules: UniqueMap(rules) } =
            yaml_serde::from_str(&text).with_context(|| file.to_string())?;
        ensure!(!rules.is_empty(), "{file}: expected at least one rule under `rules`, found none");
        let mut budget = Budget::default();
        let check = |(name, rule): (String, WrittenRule)| {
            rule.check(&name, &mut budget).with_context(|| format!("{file}: rule {name:?}"))
        };
        rules.into_iter().map(check).collect()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with the key `rules`")]
struct RulesFile {
    rules: UniqueMap<WrittenRule>,
}

/// An unknown key is refused, because a misspelt criterion would otherwise pass everything.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule with `category`, `metrics` and a criterion")]
struct WrittenRule {
    category: Option<String>,
    metrics: Option<Expressions>,
    #[serde(default, deserialize_with = "number")]
    min: Option<f64>,
    #[serde(default, deserialize_with = "number")]
    max: Option<f64>,
    #[serde(default, deserialize_with = "number")]
    max_change: Option<f64>,
}

/// A criterion may be left out, but not left blank.
fn number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    f64::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a regular expression or a list of them in `metrics`")]
enum Expressions {
    One(String),
    Many(Vec<String>),
}

impl WrittenRule {
    fn check(self, name: &str, budget: &mut Budget) -> Result<Rule> {
        let Self { category, metrics, min, max, max_change } = self;
        let category =
            category.filter(|category| !category.trim().is_empty()).context("it has no `category`")?;
        ensure!(
            min.or(max).or(max_change).is_some(),
            "it has no criterion: expected `min`, `max` or `max_change`"
        );
        for limit in [min, max, max_change].into_iter().flatten() {
            ensure!(limit.is_finite(), "expected a finite limit, found {limit}");
        }
        if let Some(fraction) = max_change {
            ensure!(fraction >= 0.0, "expected a `max_change` of 0 or more, found {fraction}");
        }
        if let Some((min, max)) = min.zip(max) {
            ensure!(min <= max, "no value can pass: `min` is {min} and `max` is {max}");
        }
        let expressions = match metrics.context("it has no `metrics`")? {
            Expressions::One(expression) => vec![expression],
            Expressions::Many(expressions) => expressions,
        };
        let patterns = budget.compile(&expressions)?;
        Ok(Rule { name: name.to_owned(), category, min, max, max_change, patterns })
    }
}
