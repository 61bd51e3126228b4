//! Lists of kernels with their text, as JSON.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use kernsmith_codegen::kernel::{Header, Sku, Source, Target};
use serde::{Deserialize, Serialize};

use super::container::check_version;
use crate::compile::recipe;
use crate::file::Staged;
use crate::{Error, Result};

const FORMAT_NAME: &str = "kernsmith record";
const VERSION: u32 = 1;

/// The kernels that a run used, with their source and options, to bundle or inspect elsewhere.
///
/// Collect one from [`Device::loaded`](crate::Device::loaded), or from any other SKUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    skus: Vec<Sku>,
}

/// Version 1 of the format. Kernels share most headers, so they name them by position.
#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    format: String,
    version: u32,
    headers: Vec<Header>,
    pub kernels: Vec<ListedKernel>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListedKernel {
    name: String,
    target: Target,
    pub options: String,
    entry: String,
    text: String,
    headers: Vec<usize>,
}

impl Listing {
    pub fn of(skus: &[Sku]) -> Listing {
        let mut shared: Vec<Header> = vec![];
        let mut position = |header: &Header| {
            shared.iter().position(|known| known == header).unwrap_or_else(|| {
                shared.push(header.clone());
                shared.len() - 1
            })
        };
        let kernels = skus.iter().map(|sku| {
            let Source { entry, text, headers } = sku.full_source();
            let target = sku.target();
            let name = sku.name_without_target().to_owned();
            let headers = headers.iter().map(&mut position).collect();
            ListedKernel {
                name,
                target,
                options: recipe(target),
                entry: entry.clone(),
                text: text.clone(),
                headers,
            }
        });
        let kernels = kernels.collect();
        Listing { format: FORMAT_NAME.to_owned(), version: VERSION, headers: shared, kernels }
    }

    pub fn skus(&self) -> Result<Vec<Sku>, String> {
        let sku = |kernel: &ListedKernel| {
            let headers = kernel
                .headers
                .iter()
                .map(|&position| self.headers.get(position).cloned())
                .collect::<Option<_>>()?;
            Some(Sku::from_parts(
                &kernel.name,
                kernel.target,
                Source { entry: kernel.entry.clone(), text: kernel.text.clone(), headers },
            ))
        };
        self.kernels
            .iter()
            .map(sku)
            .collect::<Option<_>>()
            .ok_or_else(|| "a kernel names a header that is not there".to_owned())
    }
}

impl Record {
    /// The kernels, each once.
    pub fn skus(&self) -> &[Sku] {
        &self.skus
    }

    /// Reads a record that [`Record::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Record> {
        #[derive(Deserialize)]
        struct Start {
            format: String,
            version: u32,
        }
        let bytes = fs::read(&path).map_err(Error::io(path.as_ref()))?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let parse = || {
            let start: Start = serde_json::from_slice(json).map_err(|error| error.to_string())?;
            if start.format != FORMAT_NAME {
                return Err(format!("its format is `{}`", start.format));
            }
            check_version(start.version, VERSION)?;
            serde_json::from_slice::<Listing>(json).map_err(|error| error.to_string())?.skus()
        };
        parse().map(Record::from_iter).map_err(|reason| Error::format("record", reason))
    }

    /// Writes the record, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let json = serde_json::to_vec_pretty(&Listing::of(&self.skus));
        let json = json.map_err(|error| Error::io(path.as_ref())(error.into()))?;
        Staged::write(path.as_ref(), &[&json])?.publish()
    }
}

impl FromIterator<Sku> for Record {
    fn from_iter<I: IntoIterator<Item = Sku>>(skus: I) -> Record {
        let mut seen = HashSet::new();
        Record { skus: skus.into_iter().filter(|sku| seen.insert(sku.clone())).collect() }
    }
}
