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
    tokio::runtime::Runtime::new()?.block_on(fetch(name))
}

#[cfg(feature = "hub")]
async fn fetch(name: &str) -> Result<PathBuf> {
    let repository = hf_hub::api::tokio::ApiBuilder::from_env().build()?.model(name.to_owned());
    let config = repository.get("config.json").await?;
    // Refuse another kind of model before its weights are fetched.
    let folder = config.parent().context("the cache has no folder")?;
    crate::Config::read(folder)?;
    for file in repository.info().await?.siblings.iter().map(|file| file.rfilename.as_str()) {
        let is_weights = file.starts_with("model") && file.contains(".safetensors");
        let is_settings =
            file.ends_with("config.json") || ["tokenizer.json", "chat_template.jinja"].contains(&file);
        if (is_weights || is_settings) && !file.contains('/') {
            repository.get(file).await?;
        }
    }
    Ok(folder.into())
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
