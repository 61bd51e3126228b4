//! Kernels compiled ahead of time, in one file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::{fmt, fs};

use kernsmith_codegen::kernel::{Sku, Target};
use serde::{Deserialize, Serialize};

use super::container::Format;
use super::record::Listing;
use crate::compile::{in_parallel, recipe};
use crate::file::Staged;
use crate::{Compiler, Error, Record, Result};

const FORMAT: Format = Format { magic: b"KSBUNDLE", version: 1 };

/// Compiled kernels for any number of targets, so that an application can run with no compiler.
///
/// A kernel is taken from a bundle only if its text and options are exactly those that would be compiled
/// now. The compiler's version does not matter.
#[derive(Clone)]
pub struct Bundle {
    bytes: Cow<'static, [u8]>,
    skus: Vec<Sku>,
    /// Where the binary of each kernel is, unless it was built with other options.
    binaries: HashMap<Sku, Range<usize>>,
}

/// Version 1 of the description. The payload is the binaries, one after another.
#[derive(Serialize, Deserialize)]
struct Description {
    record: Listing,
    lengths: Vec<usize>,
}

impl Bundle {
    #[doc(hidden)]
    pub const MAGIC: &[u8] = FORMAT.magic;

    pub(crate) fn has_bytes_of(&self, other: &Bundle) -> bool {
        self.bytes == other.bytes
    }

    /// Compiles each kernel for each target, in parallel and with no GPU. `on_done` hears of each as it is ready.
    ///
    /// A kernel is left out for a target that it does not [suit](Sku::suits), which would plan another.
    pub fn build(
        compiler: &Compiler,
        skus: &[Sku],
        targets: &[Target],
        on_done: impl Fn(&Sku) + Sync,
    ) -> Result<Bundle> {
        if targets.contains(&Target::WEBGPU) {
            return Err(Error::unsupported("WebGPU needs no bundle, as its driver compiles the shaders"));
        }
        if compiler.config().checked && targets.contains(&Target::HOST) {
            return Err(Error::unsupported("checked kernels cannot be bundled"));
        }
        let retargeted = skus.iter().flat_map(|sku| targets.iter().map(|&target| sku.for_target(target)));
        let record: Record = retargeted.filter(|sku| sku.suits(sku.target())).collect();
        let binaries = in_parallel(record.skus(), |sku| compiler.binary(sku).inspect(|_| on_done(sku)))?;
        let description = Description {
            record: Listing::of(record.skus()),
            lengths: binaries.iter().map(Vec::len).collect(),
        };
        let description = serde_json::to_vec(&description).map_err(|error| unusable(error.to_string()))?;
        // SAFETY: each binary was compiled from its kernel's text just now.
        unsafe { Bundle::from_bytes(FORMAT.pack(&[], &description, &binaries.concat())) }
    }

    /// Checks and opens a bundle, such as one from `include_bytes!`.
    ///
    /// # Safety
    /// A bundle is machine code, and its checksum finds damage but not forgery. If it opens and a device is given it,
    /// kernsmith must have built it.
    pub unsafe fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Bundle> {
        let bytes = bytes.into();
        let (description, payload) = FORMAT.unpack(&[], &bytes).map_err(unusable)?;
        let Description { record, lengths } =
            serde_json::from_slice(description).map_err(|error| unusable(error.to_string()))?;
        let skus = record.skus().map_err(unusable)?;
        let total = lengths.iter().try_fold(0usize, |total, &length| total.checked_add(length));
        if lengths.len() != skus.len() || total != Some(payload.len()) {
            return Err(unusable("its index does not match its contents".to_owned()));
        }
        let mut binaries = HashMap::new();
        let mut start = bytes.len() - payload.len();
        for ((sku, kernel), length) in skus.iter().zip(&record.kernels).zip(lengths) {
            if kernel.options == recipe(sku.target()) {
                binaries.insert(sku.clone(), start..start + length);
            }
            start += length;
        }
        Ok(Bundle { bytes, skus, binaries })
    }

    /// Reads, checks and opens a bundle.
    ///
    /// # Safety
    /// As for [`Bundle::from_bytes`].
    pub unsafe fn load(path: impl AsRef<Path>) -> Result<Bundle> {
        let bytes = fs::read(&path).map_err(Error::io(path.as_ref()))?;
        // SAFETY: the caller vouches for the file.
        unsafe { Bundle::from_bytes(bytes) }
    }

    /// Writes the bundle, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Staged::write(path.as_ref(), &[&self.bytes])?.publish()
    }

    /// The kernels that it holds.
    pub fn skus(&self) -> &[Sku] {
        &self.skus
    }

    /// A cubin also runs on later GPUs of its own major version.
    pub(crate) fn find(&self, sku: &Sku) -> Option<&[u8]> {
        let earlier_minors = |capability: u32| {
            let first_of_major = capability / 10 * 10;
            (first_of_major..capability).rev().map(Target::sm)
        };
        let earlier = sku.target().capability().into_iter().flat_map(earlier_minors);
        let mut targets = std::iter::once(sku.target()).chain(earlier);
        let range = targets.find_map(|target| self.binaries.get(&sku.for_target(target)))?;
        Some(&self.bytes[range.clone()])
    }
}

fn unusable(reason: String) -> Error {
    Error::format("bundle", reason)
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bundle({} kernels, {} bytes)", self.skus.len(), self.bytes.len())
    }
}
