use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use kernsmith::linalg::Status;
use kernsmith::solver::{Field, Solver};
use kernsmith::{DType, Device, Tensor};
use serde_json::json;

use crate::kernels::Kernels;
use crate::linalg::{
    Fitting, MatrixFile, PrecisionOption, nested, parts, report_statuses, row_major, sparse, with_field,
    with_solver,
};
use crate::npy;
use crate::report::Report;

#[derive(Args)]
pub struct Lstsq {
    /// An .npy file of [m, n] or a batch of them, or an .mtx file, which is sparse if it has coordinates
    a: PathBuf,

    /// The right-hand sides: an .npy file of [m] or [m, nrhs] or a batch of them, or an .mtx file
    b: PathBuf,

    /// The .npy file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Count a column toward the rank only if its pivot is over this fraction of the longest column
    #[arg(long, value_name = "FRACTION", allow_negative_numbers = true)]
    tolerance: Option<f64>,

    /// An .npy or .mtx file with a weight for each row, by which its squared residual counts; or a batch of them
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,

    /// Add the square of this times the length of x to what is minimised
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    damping: Option<f64>,

    /// Find the shortest x for a sparse A of deficient rank too, which may take far more work
    #[arg(long)]
    shortest: bool,

    #[command(flatten)]
    precision: PrecisionOption,

    #[command(flatten)]
    kernels: Kernels,
}

/// The answers for a batch.
struct Fitted {
    x: Tensor,
    residuals: Tensor,
    ranks: Vec<usize>,
    conditions: Tensor,
    statuses: Vec<Status>,
}

impl Lstsq {
    pub fn execute(self) -> Result<Report> {
        let inputs: Vec<&Path> =
            [&self.a, &self.b].into_iter().chain(&self.weights).map(PathBuf::as_path).collect();
        let device = self.kernels.device(&inputs, &self.output)?;
        let a = MatrixFile::read(&self.a)?;
        let b = MatrixFile::read(&self.b)?;
        let (a_batch, [rows, columns]) =
            a.as_matrices(&self.a).map(|(batch, sizes)| (batch.to_vec(), sizes))?;
        let b_shape = b.shape_of_vectors().to_vec();
        let has_vectors = b_shape.len() <= 1 || b_shape == a.shape()[..a.shape().len() - 1];
        let (leading, rhs_axis) = b_shape.split_at(b_shape.len() - usize::from(!has_vectors));
        let b_batch = &leading[..leading.len().saturating_sub(1)];
        let shapes = format!("A is {:?} and b is {b_shape:?}", a.shape());
        ensure!(
            leading.last() == Some(&rows),
            "{shapes}, but b must have A's {rows} rows; give a batch of vectors as [items, {rows}, 1]"
        );
        let mut batch = common_batch(&a_batch, b_batch)
            .with_context(|| format!("{shapes}; their batches must be alike, or one a single item"))?;

        let dtype = self.precision.common_dtype(&[&a, &b]);
        let weights = self.weights.as_ref().map(|path| read_weights(path, &device, dtype, rows, &mut batch));
        let fitting =
            Fitting { tolerance: self.tolerance, weights: weights.transpose()?, damping: self.damping };
        let b = b.into_dense(&self.b)?.upload(&device, dtype, [count(b_batch), rows, count(rhs_axis)])?;
        let is_sparse = matches!(&a, MatrixFile::Mtx(a) if a.is_sparse);
        let Fitted { x, residuals, ranks, conditions, statuses } = match a {
            MatrixFile::Mtx(a) if is_sparse => {
                let solution = sparse::solve(&a, &b, dtype, fitting, self.shortest)?;
                Fitted {
                    ranks: solution.rank.to_vec()?.into_iter().map(|rank| rank as usize).collect(),
                    statuses: solution.statuses()?,
                    x: solution.x,
                    residuals: solution.residual,
                    conditions: solution.condition,
                }
            }
            a => {
                let a = a.into_dense(&self.a)?.upload(&device, dtype, [count(&a_batch), rows, columns])?;
                with_solver(&device, |solver| with_field!(dtype, fit(solver, [a, b], fitting)))?
            }
        };
        let statuses = report_statuses(&batch, &statuses)?;
        let shape = [&batch[..], &[columns], rhs_axis].concat();
        let staged = npy::stage(&self.output, dtype, &shape, &x.to_bytes()?)?;

        let path = self.output.to_string_lossy();
        let residuals = parts(dtype, &residuals.to_bytes()?);
        let conditions = parts(dtype, &conditions.to_bytes()?);
        let json = json!({
            "path": path,
            "dtype": dtype,
            "shape": shape,
            "rank": nested(&batch, &ranks),
            "residual": nested(&[&batch[..], rhs_axis].concat(), &residuals),
            "condition": nested(&batch, &conditions),
            "status": statuses,
            "sparse": is_sparse,
        });
        let rank = range(ranks.iter().map(|&rank| rank as f64), |rank| format!("{rank} of {columns}"));
        let residual = range(residuals.into_iter(), |residual| format!("{residual:.6e}"));
        let condition = range(conditions.into_iter(), |condition| format!("{condition:.1e}"));
        let text = format!(
            "{path}: {dtype} {shape:?}, rank {rank}, residual {residual}, condition {condition}, computed on {device}"
        );
        Ok(Report::new(text, self.kernels.finish(&device, [staged], json)?))
    }
}

fn count(axes: &[usize]) -> usize {
    axes.iter().product()
}

/// Gives them as `[batch, rows]`, for problems in `dtype`. A batch of them joins the problems' `batch`.
fn read_weights(
    path: &Path,
    device: &Device,
    dtype: DType,
    rows: usize,
    batch: &mut Vec<usize>,
) -> Result<Tensor> {
    let weights = MatrixFile::read(path)?;
    ensure!(!weights.is_complex(), "the weights must be real, and {} is complex", path.display());
    let shape = weights.shape_of_vectors().to_vec();
    let own_batch = shape.strip_suffix(&[rows]).with_context(|| {
        format!("the weights are {shape:?}, but must have one for each of A's {rows} rows")
    })?;
    *batch = common_batch(batch, own_batch).with_context(|| {
        format!("the weights are {shape:?}, but must have the batch {batch:?} or a single item")
    })?;
    let items = count(own_batch);
    Ok(weights
        .into_dense(path)?
        .upload(device, dtype.real_part(), [items, rows, 1])?
        .reshape([items, rows])?)
}

fn fit<T: Field>(solver: &Solver, [a, b]: [Tensor; 2], fitting: Fitting) -> Result<Fitted> {
    let device = a.device().clone();
    let mut request = solver.lstsq(a.typed::<T>()?, b.typed::<T>()?);
    if let Some(tolerance) = fitting.tolerance {
        request = request.tolerance(tolerance);
    }
    if let Some(damping) = fitting.damping {
        request = request.damping(damping);
    }
    if let Some(weights) = fitting.weights {
        request = request.weights(weights.typed::<T::Real>()?);
    }
    let fit = request.wait()?;
    Ok(Fitted {
        x: row_major(&fit.x)?,
        residuals: row_major(&fit.residual)?,
        ranks: fit.rank,
        conditions: device.upload(&fit.condition, [fit.condition.len()])?.into_dyn(),
        statuses: fit.statuses,
    })
}

/// The axes that two batches broadcast to, if they are alike or one has a single entry.
fn common_batch(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let padded = |axes: &[usize]| [&vec![1; a.len().max(b.len()) - axes.len()], axes].concat();
    let is_single = |axes: &[usize]| axes.iter().all(|&size| size == 1);
    let a = padded(a);
    let b = padded(b);
    if is_single(&a) { Some(b) } else { (is_single(&b) || a == b).then_some(a) }
}

/// The least and the greatest of some values, leaving out NaN.
fn range(values: impl Iterator<Item = f64>, show: impl Fn(f64) -> String) -> String {
    match values.fold((f64::NAN, f64::NAN), |(least, most), value| (least.min(value), most.max(value))) {
        (least, _) if least.is_nan() => "none".to_owned(),
        (least, most) if least == most => show(least),
        (least, most) => format!("from {} to {}", show(least), show(most)),
    }
}
