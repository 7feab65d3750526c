//! What the arguments of several subcommands share.

use clap::builder::RangedU64ValueParser;

pub const MODEL_HELP: &str = "The model's folder, .tar.gz or .tar archive, or single library";

/// Bounded because `bench` keeps the time of every iteration.
pub fn iteration_count() -> RangedU64ValueParser<u32> {
    RangedU64ValueParser::new().range(1..=10_000_000)
}
