use std::time::Duration;

use dlr::{CancelToken, ErrorKind, Model, Outputs, Result, RunOptions};

/// `None` if the frame took too long, and an error once another thread has called `stop.cancel()`.
pub fn run_or_skip<'m>(
    model: &'m mut Model,
    limit: Duration,
    stop: &CancelToken,
) -> Result<Option<Outputs<'m>>> {
    match model.run_with(&RunOptions::new().timeout(limit).cancel_token(stop)) {
        Err(error) if error.kind() == ErrorKind::DeadlineExceeded => Ok(None),
        result => result.map(Some),
    }
}
