//! Applying rules to results.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::results::{Column, Metric, Results, Sample};
use super::rules::Rule;
use crate::statistics::median;

/// In binary, 1.05 is a hair more than 5% above 1. A value right on its limit must pass.
const ROUNDING_SLACK: f64 = 1.0 + 1e-12;

pub struct Violation<'a> {
    pub rule: &'a Rule,
    pub metric: &'a Metric,
    pub sample: &'a Sample,
    pub limit: String,
}

#[derive(Default)]
pub struct Judgement<'a> {
    /// One for each value and each criterion that applies to it.
    pub checks: usize,
    pub violations: Vec<Violation<'a>>,
    /// What was left unjudged, perhaps on purpose.
    pub warnings: BTreeSet<String>,
    judged_models: BTreeSet<&'a str>,
}

impl<'a> Judgement<'a> {
    /// An error means that the rule cannot judge these results, which must never look like a pass.
    pub fn apply(&mut self, rule: &'a Rule, results: &'a Results, baseline: Option<&Results>) -> Result<()> {
        let mut matches = rule.patterns.matcher();
        let matched: Vec<_> = results.metrics().filter(|(metric, _)| matches(&metric.to_string())).collect();
        // A metric that only the baseline still has is missing from every line.
        let earlier = baseline.into_iter().flat_map(Results::metrics);
        let earlier =
            earlier.filter(|(metric, column)| !column.samples.is_empty() && matches(&metric.to_string()));
        for (metric, _) in matched.iter().copied().chain(earlier) {
            results.require_on_every_line(metric)?;
        }
        ensure!(
            matched.iter().any(|(_, column)| !column.samples.is_empty()),
            "it matches no metric; the results have {}",
            results.some_names()
        );
        for (metric, Column { samples, nulls, .. }) in matched {
            if let Some(origin) = nulls.first() {
                self.warnings.insert(format!("{origin}: {metric} is null, so it is not judged"));
            }
            if samples.is_empty() {
                continue;
            }
            self.judged_models.insert(&metric.model);
            let change = match rule.max_change {
                Some(fraction) => Some((fraction, Reference::new(metric, samples, baseline)?)),
                None => None,
            };
            if change.is_some() && baseline.is_none() && samples.len() == 1 {
                self.warnings
                    .insert(format!("{metric} has one value, so max_change needs --baseline to judge it"));
            }
            for sample in samples {
                let value = sample.value;
                let criteria = [
                    rule.min.map(|min| (value < min).then(|| format!("min {min}"))),
                    rule.max.map(|max| (value > max).then(|| format!("max {max}"))),
                    change.as_ref().map(|(fraction, reference)| reference.broken_limit(sample, *fraction)),
                ];
                for broken_limit in criteria.into_iter().flatten() {
                    self.checks += 1;
                    self.violations.extend(broken_limit.map(|limit| Violation {
                        rule,
                        metric,
                        sample,
                        limit,
                    }));
                }
            }
        }
        Ok(())
    }

    /// After the last rule. A folder that one device spells differently shows up here.
    pub fn warn_of_unjudged_models(&mut self, results: &Results) {
        for (model, origin) in results.models().filter(|(model, _)| !self.judged_models.contains(model)) {
            self.warnings.insert(format!("{origin}: no rule applies to the model {model:?}"));
        }
    }
}

/// What `max_change` compares one metric's values with.
struct Reference<'a> {
    name: &'static str,
    by_host: BTreeMap<&'a str, f64>,
    for_other_hosts: f64,
}

impl<'a> Reference<'a> {
    /// Each host counts once in a median, however often it was measured.
    fn new(metric: &Metric, fleet: &'a [Sample], baseline: Option<&'a Results>) -> Result<Self> {
        let samples = match baseline {
            Some(baseline) => {
                let column = baseline.column(metric).filter(|column| !column.samples.is_empty());
                let column = column.with_context(|| format!("the baseline has no {metric}"))?;
                column.require_numbers(metric)?;
                &column.samples
            }
            None => fleet,
        };
        let by_host = medians_by_host(samples);
        let for_other_hosts = median(&mut by_host.values().copied().collect::<Vec<_>>());
        Ok(match baseline {
            Some(_) => Self { name: "baseline", by_host, for_other_hosts },
            None => Self { name: "fleet median", by_host: BTreeMap::new(), for_other_hosts },
        })
    }

    /// Either direction counts, since a name does not tell whether more is better.
    fn broken_limit(&self, sample: &Sample, fraction: f64) -> Option<String> {
        let reference =
            self.by_host.get(sample.origin.host.as_str()).copied().unwrap_or(self.for_other_hosts);
        let change = sample.value - reference;
        (change.abs() > fraction * reference.abs() * ROUNDING_SLACK).then(|| {
            let percent = 100.0 * change / reference.abs();
            let percent = if percent.is_finite() { format!(" ({percent:+.1}%)") } else { String::new() };
            format!("max_change {fraction} from {} {reference}{percent}", self.name)
        })
    }
}

fn medians_by_host(samples: &[Sample]) -> BTreeMap<&str, f64> {
    let mut values: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for sample in samples {
        values.entry(&sample.origin.host).or_default().push(sample.value);
    }
    values.into_iter().map(|(host, mut values)| (host, median(&mut values))).collect()
}
