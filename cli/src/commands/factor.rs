use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use kernsmith::linalg::{Status, Triangle, extract_r, extract_v};
use kernsmith::solver::{Array, Field, Lu, Request, Route, Solver, Vectors};
use kernsmith::{Tensor, catalog};
use serde_json::{Value, json};

use crate::kernels::Kernels;
use crate::linalg::{Contents, account, common_dtype, row_major, with_field, with_solver};
use crate::npz::{self, Entry};
use crate::report::Report;

#[derive(Subcommand)]
pub enum Factor {
    /// a = q r, where q has orthonormal columns and r is upper triangular
    Qr {
        #[command(flatten)]
        files: Files,
        /// Make q square
        #[arg(long)]
        full: bool,
    },
    /// a = p l u, with partial pivoting
    Lu {
        #[command(flatten)]
        files: Files,
    },
    /// a = l l^H, from the lower triangle of a positive definite a
    Cholesky {
        #[command(flatten)]
        files: Files,
        /// Read the upper triangle, and write the u of a = u^H u
        #[arg(long)]
        upper: bool,
    },
    /// a = u diag(s) vh
    Svd {
        #[command(flatten)]
        files: Files,
        /// Make u and vh square
        #[arg(long, conflicts_with = "values_only")]
        full: bool,
        /// Write only s
        #[arg(long)]
        values_only: bool,
    },
    /// a = v diag(w) v^H, from the lower triangle of a Hermitian a
    Eigh {
        #[command(flatten)]
        files: Files,
        /// Read the upper triangle
        #[arg(long)]
        upper: bool,
        /// Write only w
        #[arg(long)]
        values_only: bool,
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

/// Each has one batch axis.
type Factors = Vec<(&'static str, Tensor)>;

impl Factor {
    pub fn execute(self) -> Result<Report> {
        let (Factor::Qr { files, .. }
        | Factor::Lu { files }
        | Factor::Cholesky { files, .. }
        | Factor::Svd { files, .. }
        | Factor::Eigh { files, .. }) = &self;
        let Files { input, output, kernels } = files;
        let device = kernels.device(&[input], output)?;
        let a = Contents::read(input)?;
        let ((batch, [rows, columns]), dtype) = (a.as_matrices(input)?, common_dtype(&[&a]));
        let may_be_oblong = !matches!(self, Factor::Cholesky { .. } | Factor::Eigh { .. });
        ensure!(
            rows == columns || may_be_oblong,
            "{} must be square, and its shape is {:?}",
            input.display(),
            a.shape()
        );
        let batch = &batch.to_vec()[..];
        let matrices =
            a.into_dense(input)?.upload(&device, dtype, [batch.iter().product(), rows, columns])?;
        let (factors, statuses, route) =
            with_solver(&device, |solver| with_field!(dtype, factor(&self, solver, matrices)))?;
        let statuses = account(batch, &statuses)?;

        let entry = |(name, factor): (_, Tensor)| {
            let shape = [batch, &factor.shape()[1..]].concat();
            Ok(Entry { name, dtype: factor.dtype(), shape, data: factor.to_bytes()? })
        };
        let entries = factors.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        let staged = npz::stage(output, &entries)?;

        let (path, route) =
            (output.to_string_lossy(), if route == Route::Generated { "generated" } else { "library" });
        let shapes: Value = entries.iter().map(|entry| (entry.name, json!(entry.shape))).collect();
        let json =
            json!({ "path": path, "dtype": dtype, "shapes": shapes, "status": statuses, "route": route });
        let listed: Vec<String> =
            entries.iter().map(|entry| format!("{} {:?}", entry.name, entry.shape)).collect();
        let text = format!("{path}: {dtype} {}, computed on {device}", listed.join(", "));
        Ok(Report::new(text, kernels.finish(&device, [staged], json)?))
    }
}

fn factor<T: Field>(command: &Factor, solver: &Solver, a: Tensor) -> Result<(Factors, Vec<Status>, Route)> {
    let a = a.typed::<T>()?;
    let triangle = |upper| if upper { Triangle::Upper } else { Triangle::Lower };
    let vectors = |full, values_only| match (full, values_only) {
        (_, true) => Vectors::None,
        (true, _) => Vectors::Full,
        _ => Vectors::Thin,
    };
    let named = |factors: &[(&'static str, Option<&Array<T>>)]| -> Result<Factors> {
        factors
            .iter()
            .filter_map(|&(name, factor)| Some(row_major(factor?).map(|factor| (name, factor))))
            .collect()
    };
    match *command {
        Factor::Qr { full, .. } => {
            let (qr, route) = answer(solver.qr(a, vectors(full, false)))?;
            Ok((named(&[("q", qr.q.as_ref()), ("r", Some(&qr.r))])?, qr.statuses, route))
        }
        Factor::Lu { .. } => {
            let (lu, route) = answer(solver.lu(a))?;
            Ok((unpack(&lu)?, lu.statuses().to_vec(), route))
        }
        Factor::Cholesky { upper, .. } => {
            let (cholesky, route) = answer(solver.cholesky(a, triangle(upper)))?;
            Ok((
                named(&[(if upper { "u" } else { "l" }, Some(cholesky.factor()))])?,
                cholesky.statuses().to_vec(),
                route,
            ))
        }
        Factor::Svd { full, values_only, .. } => {
            let (svd, route) = answer(solver.svd(a, vectors(full, values_only)))?;
            let mut factors = named(&[("u", svd.u.as_ref()), ("vh", svd.vh.as_ref())])?;
            factors.insert(factors.len() / 2, ("s", row_major(&svd.s)?));
            Ok((factors, svd.statuses, route))
        }
        Factor::Eigh { upper, values_only, .. } => {
            let (eigh, route) = answer(solver.eigh(a, triangle(upper), vectors(false, values_only)))?;
            let mut factors = named(&[("v", eigh.vectors.as_ref())])?;
            factors.insert(0, ("w", row_major(&eigh.values)?));
            Ok((factors, eigh.statuses, route))
        }
    }
}

fn answer<A: Send + 'static>(request: Request<A>) -> Result<(A, Route)> {
    let route = request.plan()?.route();
    Ok((request.wait()?, route))
}

/// As `scipy.linalg.lu` gives them.
fn unpack<T: Field>(lu: &Lu<T>) -> Result<Factors> {
    let packed = lu.factors().view().context("the factors have left the device")?;
    let [items, rows, columns] = packed.shape().try_into()?;
    let (device, count) = (packed.device(), rows.min(columns));
    let (mut l, mut u) =
        (device.zeros::<T>([items, rows, count])?, device.zeros::<T>([items, count, columns])?);
    extract_v(packed, &mut l).run()?;
    extract_r(packed, &mut u).run()?;

    // p[i, j] is 1 if the swaps bring row i to position j.
    let (pivots, mut origins) = (lu.pivots().to_vec()?, vec![]);
    for item in 0..items {
        let mut order: Vec<u32> = (0..rows as u32).collect();
        (0..count).for_each(|j| order.swap(j, (pivots[item * count + j] as usize).saturating_sub(1)));
        origins.extend(order);
    }
    let numbers = device.upload(&(0..rows as u32).collect::<Vec<_>>(), [rows, 1])?;
    let is_one = catalog::equal(&numbers, &device.upload(&origins, [items, 1, rows])?)?;
    let p = catalog::cast::<bool, T::Real>(&is_one)?;
    Ok(vec![("p", p.into_dyn()), ("l", l.into_dyn()), ("u", u.into_dyn())])
}
