//! Finds a model's files: shards by their index, the parts of a GGUF file, and the config.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::config::{Config, parse_json};
use super::mapped::Bytes;
use super::{Checkpoint, gguf};
use crate::{Error, Result};

/// What transformers loads, of all the indexes and safetensors files that a folder may have.
const MAIN_INDEX: &str = "model.safetensors.index.json";
const MAIN_FILE: &str = "model.safetensors";
const INDEX_SUFFIX: &str = ".safetensors.index.json";
/// The first of these that has a quantisation section counts. AutoGPTQ and AutoAWQ once wrote the last two.
const CONFIGS: [&str; 3] = ["config.json", "quantize_config.json", "quant_config.json"];

impl Checkpoint<'static> {
    /// Opens a model's folder, a GGUF file, or one safetensors file with the config beside it.
    ///
    /// Files are mapped, not copied, and only their headers are read now. Loading from one that has changed is an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Checkpoint<'static>> {
        let path = path.as_ref();
        let mut checkpoint = Checkpoint::new();
        if path.is_dir() {
            checkpoint.add_folder(path)?;
            checkpoint.find_config(path)?;
            return Ok(checkpoint);
        }
        let bytes = checkpoint.map(path)?;
        if bytes.get()?.starts_with(gguf::MAGIC)
            || path.extension().is_some_and(|extension| extension == "gguf")
        {
            checkpoint.add_gguf_parts(path, &bytes)?;
            return Ok(checkpoint);
        }
        let folder = path.parent().unwrap_or(path);
        // A projection's tensors may be in different shards.
        if is_shard(path) && folder.join(MAIN_INDEX).exists() {
            checkpoint.add_indexed(folder, MAIN_INDEX)?;
        } else {
            checkpoint.add_shard(&bytes).map_err(in_file(path))?;
        }
        checkpoint.find_config(folder)?;
        Ok(checkpoint)
    }

    fn map(&mut self, path: &Path) -> Result<Bytes<'static>> {
        self.files.push(path.to_owned());
        Bytes::map(path)
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let names = visible_files(folder)?;
        let ending_in = |suffix: &str| names.iter().filter(|name| name.ends_with(suffix)).collect::<Vec<_>>();
        let mut ggufs = ending_in(".gguf");
        ggufs.retain(|name| !name.contains("-of-0") || name.contains("-00001-of-"));
        let shards = match (&ending_in(INDEX_SUFFIX)[..], ending_in(".safetensors"), &ggufs[..]) {
            _ if names.contains(MAIN_FILE) => BTreeSet::from([MAIN_FILE.to_owned()]),
            _ if names.contains(MAIN_INDEX) => return self.add_indexed(folder, MAIN_INDEX),
            ([only], _, _) => return self.add_indexed(folder, only),
            (_, shards, _) if !shards.is_empty() => shards.into_iter().cloned().collect(),
            (_, _, [only]) => {
                let path = folder.join(only);
                let bytes = self.map(&path)?;
                return self.add_gguf_parts(&path, &bytes);
            }
            (_, _, [first, ..]) => {
                return Err(refusal(folder, format!("it has several GGUF files; name one, such as {first}")));
            }
            _ => {
                return Err(refusal(
                    folder,
                    "it has no .safetensors or .gguf file; PyTorch's .bin and .pt are not read",
                ));
            }
        };
        self.add_shards(folder, &shards)
    }

    fn add_indexed(&mut self, folder: &Path, index: &str) -> Result<()> {
        let path = folder.join(index);
        let index = parse_json(self.map(&path)?.get()?).map_err(in_file(&path))?;
        let files =
            index["weight_map"].as_object().ok_or_else(|| refusal(&path, "it has no `weight_map`"))?;
        let shard = |file: &Value| {
            let is_in_folder = |name: &&str| Path::new(name).file_name() == Some(name.as_ref());
            let name = file.as_str().filter(is_in_folder).map(str::to_owned);
            name.ok_or_else(|| {
                refusal(&path, format!("it names {file}, which is not a file of its own folder"))
            })
        };
        self.add_shards(folder, &files.values().map(shard).collect::<Result<_>>()?)?;
        match files.iter().find(|(name, _)| !self.tensors.contains_key(*name)) {
            Some((name, file)) => {
                Err(Error::checkpoint(name, format!("is missing from {file}, where the index has it")))
            }
            None => Ok(()),
        }
    }

    fn add_shards(&mut self, folder: &Path, names: &BTreeSet<String>) -> Result<()> {
        for path in names.iter().map(|name| folder.join(name)) {
            let bytes = self.map(&path)?;
            self.add_shard(&bytes).map_err(in_file(&path))?;
        }
        Ok(())
    }

    /// A model that is split has its parts in files such as `NAME-00002-of-00003.gguf`.
    fn add_gguf_parts(&mut self, path: &Path, bytes: &Bytes<'static>) -> Result<()> {
        let parts = self.add_gguf_part(bytes).map_err(in_file(path))?;
        if parts <= 1 {
            return Ok(());
        }
        let own = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let ending = format!("-of-{parts:05}.gguf");
        let stem = own.strip_suffix(&ending).and_then(|numbered| numbered.rsplit_once('-'));
        let (stem, _) = stem.ok_or_else(|| {
            refusal(path, format!("it is one of {parts} parts, so its name must end in {ending}"))
        })?;
        let names = (1..=parts).map(|number| format!("{stem}-{number:05}{ending}"));
        for other in names.filter(|name| name != own).map(|name| path.with_file_name(name)) {
            let bytes = self.map(&other)?;
            self.add_gguf_part(&bytes).map_err(in_file(&other))?;
        }
        Ok(())
    }

    fn find_config(&mut self, folder: &Path) -> Result<()> {
        let paths: Vec<PathBuf> =
            CONFIGS.iter().map(|name| folder.join(name)).filter(|path| path.exists()).collect();
        for path in paths {
            if let Some(config) = Config::parse(self.map(&path)?.get()?).map_err(in_file(&path))? {
                self.config = Some(config);
                break;
            }
        }
        Ok(())
    }
}

/// Whether it is named as the files of `MAIN_INDEX` are.
fn is_shard(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with("model-") && name.contains("-of-"))
}

/// Without those such as `._model.safetensors`, which macOS leaves beside the real ones.
fn visible_files(folder: &Path) -> Result<BTreeSet<String>> {
    let entries = folder
        .read_dir()
        .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
        .map_err(Error::io(folder))?;
    let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

fn refusal(path: &Path, reason: impl std::fmt::Display) -> Error {
    Error::format("checkpoint", format!("{}: {reason}", path.display()))
}

fn in_file(path: &Path) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::Format { reason, .. } => refusal(path, reason),
        other => other,
    }
}
