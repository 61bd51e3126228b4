//! Reports the status of each batch entry.

use anyhow::{Result, ensure};
use kernsmith::linalg::Status;
use serde_json::{Value, json};

use crate::report::names;

/// Row-major values as lists of lists. With no axes it is the one value, and with no values an empty list.
pub fn nested<T: Clone + Into<Value>>(shape: &[usize], values: &[T]) -> Value {
    match (shape, values) {
        (_, []) => json!([]),
        ([], [value, ..]) => value.clone().into(),
        ([size, rest @ ..], _) => values.chunks(values.len() / size).map(|part| nested(rest, part)).collect(),
    }
}

/// Each batch entry's status for the JSON. Bad ones draw a warning, or an error if none has an answer.
pub fn report_statuses(batch: &[usize], statuses: &[Status]) -> Result<Value> {
    let mut bad = statuses.iter().enumerate().filter(|(_, status)| **status != Status::Ok);
    if let Some((first, status)) = bad.next() {
        let cause = match status {
            Status::NotFinite => {
                "not finite: the input holds NaN or infinity, or the work on it overflows".to_owned()
            }
            Status::NotConverged => {
                "not converged: an iteration did not settle, or the columns' units are too uneven for the shortest solution"
                    .to_owned()
            }
            other => other.to_string(),
        };
        let finding = match statuses.len() {
            1 => format!("the matrix is {cause}"),
            all => format!("{} of {all} items are flagged; item {first} is {cause}", 1 + bad.count()),
        };
        // A singular matrix's LU factors are right.
        ensure!(
            statuses.iter().any(|status| matches!(status, Status::Ok | Status::Singular { .. })),
            finding
        );
        tracing::warn!("{finding}");
    }
    Ok(nested(batch, &names(statuses)))
}
