use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use kernsmith::linalg::{Status, extract_r, geqrf, orgqr};
use kernsmith::{Device, Tensor};
use serde_json::{Value, json};

use crate::kernels::Kernels;
use crate::linalg::{Dense, account, common_dtype, parts};
use crate::npz::{self, Entry};
use crate::report::Report;

#[derive(Subcommand)]
pub enum Factor {
    /// a = q r, where q has orthonormal columns and r is upper triangular
    Qr {
        #[command(flatten)]
        files: Files,

        /// Make q square, as NumPy's mode "complete" does
        #[arg(long)]
        full: bool,
    },
}

#[derive(Args)]
pub struct Files {
    /// An .npy file; axes before the last two are a batch
    input: PathBuf,

    /// The .npz file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    kernels: Kernels,
}

impl Factor {
    pub fn execute(self) -> Result<Report> {
        let Factor::Qr { files: Files { input, output, kernels }, full } = self;
        let (device, a) = (kernels.device([&output])?, Dense::read(&input)?);
        let ((batch, [rows, columns]), dtype) = (a.as_matrices(&input)?, common_dtype(&[&a]));
        let items = batch.iter().product();
        let factors = qr(&device, a.upload(&device, dtype, [items, rows, columns])?, full)?;

        let entry = |(name, factor): (_, Tensor)| {
            Ok(Entry { name, dtype, shape: [batch, &factor.shape()[1..]].concat(), data: factor.to_bytes()? })
        };
        let entries = factors.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        let status = |item: usize| {
            let is_finite = |Entry { data, .. }: &Entry| {
                let bytes = data.len() / items;
                parts(dtype, &data[item * bytes..][..bytes]).iter().all(|part| part.is_finite())
            };
            if entries.iter().all(is_finite) { Status::Ok } else { Status::NotFinite }
        };
        let statuses = account(batch, &(0..items).map(status).collect::<Vec<_>>())?;
        let staged = npz::stage(&output, &entries)?;

        let path = output.to_string_lossy();
        let shapes: Value = entries.iter().map(|entry| (entry.name, json!(entry.shape))).collect();
        let json = json!({ "path": path, "dtype": dtype, "shapes": shapes, "status": statuses });
        let listed: Vec<String> =
            entries.iter().map(|entry| format!("{} {:?}", entry.name, entry.shape)).collect();
        let text = format!("{path}: {dtype} {}, computed on {device}", listed.join(", "));
        Ok(Report::new(text, kernels.finish(&device, [staged], json)?))
    }
}

fn qr(device: &Device, mut a: Tensor, full: bool) -> Result<Vec<(&'static str, Tensor)>> {
    let ([items, rows, columns], dtype) = (<[usize; 3]>::try_from(a.shape())?, a.dtype());
    let inner = if full { rows } else { rows.min(columns) };
    let mut tau = device.zeros_of(dtype, [items, rows.min(columns)])?;
    let (mut q, mut r) =
        (device.zeros_of(dtype, [items, rows, inner])?, device.zeros_of(dtype, [items, inner, columns])?);
    geqrf(&mut a, &mut tau).run()?;
    orgqr(&a, &tau, &mut q).run()?;
    extract_r(&a, &mut r).run()?;
    Ok(vec![("q", q), ("r", r)])
}
