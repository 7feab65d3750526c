use std::path::PathBuf;
use std::slice;

use anyhow::{Context, Result, bail};
use clap::Args;

use crate::console::{self, counted};
use crate::judging::{Judgement, Results, Rule, Violation};

/// Judge the lines that `dlr bench --json` writes by a file of rules
#[derive(Args)]
pub struct Check {
    /// A file with one JSON object a line, from one device or many
    #[arg(value_name = "RESULTS.jsonl", required = true)]
    results: Vec<PathBuf>,

    /// The rules, in YAML
    #[arg(long, value_name = "FILE")]
    rules: PathBuf,

    /// Earlier results, which max_change compares with [default: the fleet's median]
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
}

impl Check {
    pub fn execute(&self) -> Result<()> {
        let rules = Rule::read_all(&self.rules)?;
        let results = Results::read(&self.results)?;
        let baseline = self.baseline.as_ref().map(|path| Results::read(slice::from_ref(path))).transpose()?;

        let mut judgement = Judgement::default();
        for rule in &rules {
            judgement
                .apply(rule, &results, baseline.as_ref())
                .with_context(|| format!("{}: rule {:?}", self.rules.display(), rule.name))?;
        }
        judgement.warn_of_unjudged_models(&results);
        judgement.warnings.iter().for_each(|warning| console::report("warning", warning));

        let checks = counted(judgement.checks, "check");
        let mut violations = judgement.violations;
        if violations.is_empty() {
            return console::print(format_args!("{checks} passed"));
        }
        violations.sort_by_key(|Violation { metric, sample, .. }| (*metric, &sample.origin.host));
        let header = ["Host", "Category", "Metric", "Value", "Limit", "Rule", "Line"].map(String::from);
        console::print_table([header].into_iter().chain(violations.iter().map(row)))?;
        bail!("{} of {checks} failed", violations.len())
    }
}

fn row(Violation { rule, metric, sample, limit }: &Violation) -> [String; 7] {
    [
        sample.origin.host.clone(),
        rule.category.clone(),
        metric.to_string(),
        sample.value.to_string(),
        limit.clone(),
        rule.name.clone(),
        sample.origin.to_string(),
    ]
}
