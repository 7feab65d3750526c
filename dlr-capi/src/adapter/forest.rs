//! Finds the sizes of a Treelite model, which only its code knows, by running it.

use anyhow::Result;
use dlr::{ErrorKind, Model};

/// Where the search for the number of features ends. A 32-bit machine can still describe a row of this size.
const TOO_MANY_FEATURES: usize = 1 << 28;

/// Finds the number of output columns by predicting rows that meet the model's rules. Callers need that
/// number before the first run, to size their buffers.
pub(super) fn result_columns(model: &mut Model) -> Result<i64> {
    if model.artifact().input_rules().len() > 0 {
        model.make_up_inputs(&[])?;
    } else {
        model.set_input(0, &[1, 1], &[f32::NAN])?;
    }
    let columns = model.run()?.get(0)?.shape().last().copied().unwrap_or(1);
    model.clear_inputs();
    Ok(columns as i64)
}

/// Finds the number of features, which is the most columns that a run accepts. The runs have no rows, so
/// they cost next to nothing. There is no answer if the metadata has rules, whose refusals look the same.
pub(super) fn features(model: &mut Model) -> Result<Option<i64>> {
    if model.artifact().input_rules().len() > 0 {
        return Ok(None);
    }
    let mut accepts = |columns| {
        model.set_input::<f32>(0, &[0, columns], &[])?;
        match model.run() {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::ShapeMismatch => Ok(false),
            Err(error) => Err(error),
        }
    };
    let (mut accepted, mut refused) = (0, TOO_MANY_FEATURES);
    while refused - accepted > 1 {
        let middle = accepted.midpoint(refused);
        if accepts(middle)? {
            accepted = middle;
        } else {
            refused = middle;
        }
    }
    model.clear_inputs();
    Ok((1..TOO_MANY_FEATURES - 1).contains(&accepted).then_some(accepted as i64))
}
