use kernsmith::{Op, catalog};
use serde_json::json;

use crate::report::{Report, names, table};

pub fn execute() -> Report {
    let row = |op: &Op| {
        [format!("{}({})", op.name(), names(op.parameters()).join(", ")), names(op.dtypes()).join(" ")]
    };
    let entry = |op: &Op| {
        json!({
            "name": op.name(),
            "signature": op.to_string(),
            "parameters": names(op.parameters()),
            "dtypes": op.dtypes(),
        })
    };
    Report::new(table(catalog::all().iter().map(row)), catalog::all().iter().map(entry).collect())
}
