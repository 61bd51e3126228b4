use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use kernsmith::Tensor;
use kernsmith::linalg::Status;
use kernsmith::solver::{Field, Solver};
use kernsmith::sparse::{Analysis, Options, Pattern};
use serde_json::json;

use crate::kernels::Kernels;
use crate::linalg::{
    Contents, Dense, account, common_dtype, nested, parts, row_major, with_field, with_solver,
};
use crate::npy;
use crate::report::Report;

#[derive(Args)]
pub struct Lstsq {
    /// An .npy file of [m, n] or a batch of them, or an .mtx file, which is sparse if it has coordinates
    a: PathBuf,

    /// An .npy file of [m] or [m, sides] or a batch of them, or an .mtx file
    b: PathBuf,

    /// The .npy file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Count a column toward the rank only if its pivot is over this fraction of the longest column
    #[arg(long, value_name = "FRACTION", allow_negative_numbers = true)]
    tolerance: Option<f64>,

    #[command(flatten)]
    kernels: Kernels,
}

impl Lstsq {
    pub fn execute(self) -> Result<Report> {
        let device = self.kernels.device([&self.output])?;
        let (a, pattern) = match Contents::read(&self.a)? {
            Contents::Mtx(a) if a.is_sparse => {
                let pattern = Pattern::triplets(a.shape, &a.rows, &a.columns)?;
                (Dense::holding(a.dtype, &[a.values.len()], &a.values), Some(pattern))
            }
            a => (a.into_dense(&self.a)?, None),
        };
        let (a_batch, [rows, columns]) = match &pattern {
            Some(pattern) => (&[][..], pattern.shape()),
            None => a.as_matrices(&self.a)?,
        };
        let (a_shape, b) = ([a_batch, &[rows, columns]].concat(), read_sides(&self.b)?);
        let has_vectors = b.shape.len() <= 1 || b.shape == a_shape[..a_shape.len() - 1];
        let (leading, sides) = b.shape.split_at(b.shape.len() - usize::from(!has_vectors));
        let b_batch = &leading[..leading.len().saturating_sub(1)];
        let shapes = format!("A is {a_shape:?} and b is {:?}", b.shape);
        ensure!(
            leading.last() == Some(&rows),
            "{shapes}, but b must have A's {rows} rows; give a batch of vectors as [items, {rows}, 1]"
        );
        let batch = common_batch(a_batch, b_batch)
            .with_context(|| format!("{shapes}; their batches must be alike, or one a single item"))?;

        let (dtype, count) = (common_dtype(&[&a, &b]), |axes: &[usize]| axes.iter().product());
        let b = b.upload(&device, dtype, [count(b_batch), rows, count(sides)])?;
        let ([x, residuals], ranks, statuses) = match &pattern {
            Some(pattern) => {
                let values =
                    a.upload(&device, dtype, [1, 1, pattern.entries()])?.reshape([pattern.entries()])?;
                fit_sparse(pattern, [values, b], self.tolerance)?
            }
            None => {
                let a = a.upload(&device, dtype, [count(a_batch), rows, columns])?;
                with_solver(&device, |solver| with_field!(dtype, fit(solver, [a, b], self.tolerance)))?
            }
        };
        let (statuses, shape) = (account(&batch, &statuses)?, [&batch[..], &[columns], sides].concat());
        let staged = npy::stage(&self.output, dtype, &shape, &x.to_bytes()?)?;

        let (path, residuals) = (self.output.to_string_lossy(), parts(dtype, &residuals.to_bytes()?));
        let json = json!({
            "path": path,
            "dtype": dtype,
            "shape": shape,
            "rank": nested(&batch, &ranks),
            "residual": nested(&[&batch[..], sides].concat(), &residuals),
            "status": statuses,
            "sparse": pattern.is_some(),
        });
        let rank = range(ranks.iter().map(|&rank| rank as f64), |rank| format!("{rank} of {columns}"));
        let residual = range(residuals.into_iter(), |residual| format!("{residual:.6e}"));
        let text =
            format!("{path}: {dtype} {shape:?}, rank {rank}, residual {residual}, computed on {device}");
        Ok(Report::new(text, self.kernels.finish(&device, [staged], json)?))
    }
}

/// An `.mtx` file has no way to hold a vector but as one column.
fn read_sides(path: &Path) -> Result<Dense> {
    let contents = Contents::read(path)?;
    let is_vector = matches!(&contents, Contents::Mtx(b) if b.shape[1] == 1);
    let mut b = contents.into_dense(path)?;
    b.shape.truncate(b.shape.len() - usize::from(is_vector));
    Ok(b)
}

/// x and the residuals, the ranks and the statuses.
type Fit = ([Tensor; 2], Vec<usize>, Vec<Status>);

fn fit_sparse(pattern: &Pattern, [values, b]: [Tensor; 2], tolerance: Option<f64>) -> Result<Fit> {
    let factor =
        |options: &Options| Analysis::new(values.device(), pattern, options)?.factor(&values, tolerance);
    let ([rows, columns], mut qr) = (pattern.shape(), factor(&Options::new())?);
    // A wide matrix's adjoint gives a least-squares solution only at full rank.
    if rows < columns && qr.ranks()? != [rows] {
        drop(qr);
        qr = factor(&Options::new().adjoint(false))?;
    }
    let solution = qr.solve(&b)?;
    let (ranks, statuses) = (solution.rank.to_vec()?, solution.statuses()?);
    Ok(([solution.x, solution.residual], ranks.into_iter().map(|rank| rank as usize).collect(), statuses))
}

fn fit<T: Field>(solver: &Solver, [a, b]: [Tensor; 2], tolerance: Option<f64>) -> Result<Fit> {
    let fit = solver.lstsq(a.typed::<T>()?, b.typed::<T>()?, tolerance).wait()?;
    Ok(([row_major(&fit.x)?, row_major(&fit.residual)?], fit.rank, fit.status))
}

/// The axes that two batches broadcast to, if they are alike or one has a single item.
fn common_batch(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let padded = |axes: &[usize]| [&vec![1; a.len().max(b.len()) - axes.len()], axes].concat();
    let is_single = |axes: &[usize]| axes.iter().all(|&size| size == 1);
    let (a, b) = (padded(a), padded(b));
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
