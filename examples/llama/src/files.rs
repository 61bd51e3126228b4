//! Finds a model's files, and reads those of JSON.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

/// The folder of that name, or else that of the model on the Hugging Face Hub, which is downloaded once.
pub fn find_folder(name: &str) -> Result<PathBuf> {
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    download(name).with_context(|| format!("`{name}` is no folder, and could not be downloaded"))
}

#[cfg(feature = "hub")]
fn download(name: &str) -> Result<PathBuf> {
    let (owner, model) = hf_hub::split_id(name);
    let repository = hf_hub::HFClientSync::new()?.model(owner, model);
    let config = repository.download_file().filename("config.json").send()?;
    // Refuse another kind of model before its weights are fetched.
    crate::Config::read(config.parent().context("the cache has no folder")?)?;
    let wanted = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors*"];
    Ok(repository.snapshot_download().allow_patterns(wanted.map(String::from).into()).send()?)
}

#[cfg(not(feature = "hub"))]
fn download(_: &str) -> Result<PathBuf> {
    anyhow::bail!("this build has no hub client; add `--features hub`")
}

/// A file that a model may lack.
pub fn read_optional(path: &Path) -> Result<Option<String>> {
    path.exists().then(|| read(path)).transpose()
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read(path)?).with_context(|| format!("cannot understand {}", path.display()))
}

/// A text file as any editor or checkout may have saved it.
pub fn read(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
