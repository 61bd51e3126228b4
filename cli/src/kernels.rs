//! What the commands that compute share: where their kernels come from, and the account of them afterwards.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use kernsmith::__private::Staged;
use kernsmith::{Bundle, Config, Device, Record};
use serde_json::{Value, json};

use crate::files::{check_distinct, check_spared};
use crate::report::names;

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Kernels")]
pub struct Kernels {
    /// Save the kernels that ran, for `bundle` and `inspect`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

    /// Look for kernels in this bundle first
    #[arg(long = "bundle", value_name = "FILE")]
    bundles: Vec<PathBuf>,

    /// Fail unless a bundle has each kernel
    #[arg(long, requires = "bundles")]
    forbid_compiling: bool,
}

impl Kernels {
    /// The device for a command that reads `inputs` and writes a file that is none of them.
    pub fn device(&self, inputs: &[&Path], output: &Path) -> Result<Device> {
        check_spared(inputs, &[output])?;
        self.device_in_place(inputs, &[output])
    }

    /// The device for a command whose `outputs` may replace its `inputs`.
    pub fn device_in_place(&self, inputs: &[&Path], outputs: &[&Path]) -> Result<Device> {
        let record = self.record.as_deref();
        let written = [outputs, record.as_slice()].concat();
        let bundles: Vec<&Path> = self.bundles.iter().map(PathBuf::as_path).collect();
        check_distinct(&written)?;
        check_spared(inputs, record.as_slice())?;
        check_spared(&bundles, &written)?;

        let mut config = Config::new().forbid_compiling(self.forbid_compiling);
        for path in &self.bundles {
            // SAFETY: whoever names a bundle asks for its code to be run.
            let bundle = unsafe { Bundle::load(path) };
            config = config.bundle(bundle.with_context(|| format!("cannot use {}", path.display()))?);
        }
        Ok(Device::open(&config)?)
    }

    /// Saves the record, and only then lets the outputs appear. Returns `json` with the account added.
    pub fn finish(
        &self,
        device: &Device,
        outputs: impl IntoIterator<Item = Staged>,
        mut json: Value,
    ) -> Result<Value> {
        if let Some(path) = &self.record {
            Record::from_iter(device.loaded()).save(path)?;
        }
        outputs.into_iter().try_for_each(Staged::publish)?;

        let counters = device.counters();
        json["device"] = json!(device.to_string());
        json["skus"] = json!(names(device.loaded()));
        json["compiles"] = json!(counters.compiles);
        json["disk_hits"] = json!(counters.disk_hits);
        json["bundle_hits"] = json!(counters.bundle_hits);
        Ok(json)
    }
}
