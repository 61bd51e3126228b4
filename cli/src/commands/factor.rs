use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use kernsmith::Tensor;
use kernsmith::linalg::{Status, Triangle};
use kernsmith::solver::{Array, Field, Lu, Request, Route, Solver, Vectors};
use serde_json::{Value, json};

use crate::kernels::Kernels;
use crate::linalg::{MatrixFile, PrecisionOption, report_statuses, row_major, with_field, with_solver};
use crate::npz::{self, Entry};
use crate::report::Report;

/// A permutation matrix that is larger than its input, and has more elements than this, must be asked for.
const MAX_UNASKED_P: usize = 1 << 30;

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
        /// Write p as row numbers, so that a = l[p] u
        #[arg(long, conflicts_with = "dense_p")]
        pivots: bool,
        /// Write p as a matrix, however large
        #[arg(long)]
        dense_p: bool,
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
    /// An .npy or .mtx file; axes before the last two are a batch
    input: PathBuf,

    /// The .npz file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    precision: PrecisionOption,

    #[command(flatten)]
    kernels: Kernels,
}

/// Each has one batch axis.
type Factors = Vec<(&'static str, Tensor)>;

struct Factored {
    factors: Factors,
    statuses: Vec<Status>,
    route: Route,
}

impl Factor {
    pub fn execute(self) -> Result<Report> {
        let (Factor::Qr { files, .. }
        | Factor::Lu { files, .. }
        | Factor::Cholesky { files, .. }
        | Factor::Svd { files, .. }
        | Factor::Eigh { files, .. }) = &self;
        let Files { input, output, precision, kernels } = files;
        let device = kernels.device(&[input], output)?;
        let a = MatrixFile::read(input)?;
        let (batch, [rows, columns]) = a.as_matrices(input)?;
        let dtype = precision.common_dtype(&[&a]);
        let may_be_oblong = !matches!(self, Factor::Cholesky { .. } | Factor::Eigh { .. });
        ensure!(
            rows == columns || may_be_oblong,
            "{} must be square, and its shape is {:?}",
            input.display(),
            a.shape()
        );
        let batch = &batch.to_vec()[..];
        if let Factor::Lu { pivots: false, dense_p: false, .. } = self {
            let elements =
                batch.iter().chain([&rows, &rows]).fold(1, |count: usize, &size| count.saturating_mul(size));
            ensure!(
                rows <= columns || elements <= MAX_UNASKED_P,
                "p would be {rows} x {rows}, and take {:.1} GB; write it as row numbers with --pivots, or ask for the \
                 matrix with --dense-p",
                elements as f64 * dtype.real_part().size() as f64 / 1e9
            );
        }
        let matrices =
            a.into_dense(input)?.upload(&device, dtype, [batch.iter().product(), rows, columns])?;
        let Factored { factors, statuses, route } =
            with_solver(&device, |solver| with_field!(dtype, factor(&self, solver, matrices)))?;
        let statuses = report_statuses(batch, &statuses)?;

        let entry = |(name, factor): (_, Tensor)| {
            let shape = [batch, &factor.shape()[1..]].concat();
            Ok(Entry { name, dtype: factor.dtype(), shape, data: factor.to_bytes()? })
        };
        let entries = factors.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        let staged = npz::stage(output, &entries)?;

        let path = output.to_string_lossy();
        let route = if route == Route::Generated { "generated" } else { "library" };
        let shapes: Value = entries.iter().map(|entry| (entry.name, json!(entry.shape))).collect();
        let json =
            json!({ "path": path, "dtype": dtype, "shapes": shapes, "status": statuses, "route": route });
        let listed: Vec<String> =
            entries.iter().map(|entry| format!("{} {:?}", entry.name, entry.shape)).collect();
        let text = format!("{path}: {dtype} {}, computed on {device}", listed.join(", "));
        Ok(Report::new(text, kernels.finish(&device, [staged], json)?))
    }
}

fn factor<T: Field>(command: &Factor, solver: &Solver, a: Tensor) -> Result<Factored> {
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
            let factors = named(&[("q", qr.q.as_ref()), ("r", Some(&qr.r))])?;
            Ok(Factored { factors, statuses: qr.statuses, route })
        }
        Factor::Lu { pivots, .. } => {
            let (lu, route) = answer(solver.lu(a))?;
            Ok(Factored { factors: unpack(&lu, pivots)?, statuses: lu.statuses().to_vec(), route })
        }
        Factor::Cholesky { upper, .. } => {
            let (cholesky, route) = answer(solver.cholesky(a, triangle(upper)))?;
            let name = if upper { "u" } else { "l" };
            let factors = named(&[(name, Some(cholesky.factor()))])?;
            Ok(Factored { factors, statuses: cholesky.statuses().to_vec(), route })
        }
        Factor::Svd { full, values_only, .. } => {
            let (svd, route) = answer(solver.svd(a, vectors(full, values_only)))?;
            let mut factors = named(&[("u", svd.u.as_ref()), ("vh", svd.vh.as_ref())])?;
            factors.insert(factors.len() / 2, ("s", row_major(&svd.s)?));
            Ok(Factored { factors, statuses: svd.statuses, route })
        }
        Factor::Eigh { upper, values_only, .. } => {
            let (eigh, route) = answer(solver.eigh(a, triangle(upper), vectors(false, values_only)))?;
            let mut factors = named(&[("v", eigh.vectors.as_ref())])?;
            factors.insert(0, ("w", row_major(&eigh.values)?));
            Ok(Factored { factors, statuses: eigh.statuses, route })
        }
    }
}

fn answer<A: Send + 'static>(request: Request<A>) -> Result<(A, Route)> {
    let route = request.plan()?.route();
    Ok((request.wait()?, route))
}

/// As `scipy.linalg.lu` gives them, with `p_indices` or without.
fn unpack<T: Field>(lu: &Lu<T>, as_indices: bool) -> Result<Factors> {
    let unpacked = lu.unpack()?;
    let p = if as_indices { unpacked.positions.into_dyn() } else { unpacked.p()?.into_dyn() };
    Ok(vec![("p", p), ("l", unpacked.l.into_dyn()), ("u", unpacked.u.into_dyn())])
}
