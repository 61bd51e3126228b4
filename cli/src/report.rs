//! What a command has to say, for a person and for a program.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use serde_json::Value;

pub struct Report {
    text: String,
    json: Value,
    /// For a command whose findings are worth printing even though it failed.
    failure: Option<anyhow::Error>,
}

impl Report {
    pub fn new(text: impl Into<String>, json: Value) -> Report {
        Report { text: text.into(), json, failure: None }
    }

    pub fn with_failure(self, failure: Option<anyhow::Error>) -> Report {
        Report { failure, ..self }
    }

    pub fn print(self, as_json: bool) -> Result<()> {
        let text = if as_json { format!("{:#}", self.json) } else { self.text };
        match writeln!(io::stdout(), "{}", text.trim_end()) {
            // A reader such as `head` has seen all that it wants.
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => {}
            written => written.context("cannot write to standard output")?,
        }
        self.failure.map_or(Ok(()), Err)
    }
}

/// Rows of cells, in columns that line up.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; COLUMNS] = std::array::from_fn(width);
    let line = |row: &[String; COLUMNS]| {
        let (last, padded) = row.split_last().map_or(("", &[][..]), |(last, rest)| (last, rest));
        let cells: String =
            padded.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{cells}{last}\n")
    };
    rows.iter().map(line).collect()
}

/// Labels, each with its value beside it.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(fields.into_iter().map(|(label, value)| [label.to_owned(), value]))
}

pub fn names<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
