use anyhow::{Context, Result};
use clap::Subcommand;
use indicatif::HumanBytes;
use kernsmith::{Cache, Config};
use serde_json::json;

use crate::report::Report;

#[derive(Subcommand)]
pub enum Action {
    /// Count the entries
    Stats,
    /// Check every entry, and delete those that are damaged
    Verify,
    /// Delete every entry; other files stay
    Clear,
}

impl Action {
    pub fn execute(self) -> Result<Report> {
        let cache = Cache::new(&Config::new());
        let dir =
            cache.dir().context("there is no cache: set KERNSMITH_CACHE_DIR or HOME")?.display().to_string();
        let deleted = match self {
            Action::Stats => None,
            Action::Verify => Some(("damaged", cache.verify()?.entries)),
            Action::Clear => Some(("cleared", cache.clear()?.entries)),
        };
        let stats = cache.stats()?;
        let mut text = format!("{dir}: {} entries, {}", stats.entries, HumanBytes(stats.bytes));
        let mut json = json!({ "dir": dir, "entries": stats.entries, "bytes": stats.bytes });
        if let Some((why, count)) = deleted {
            text += &format!("; {count} {why} entries are gone");
            json[why] = count.into();
        }
        Ok(Report::new(text, json))
    }
}
