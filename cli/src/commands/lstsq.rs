use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use kernsmith::Tensor;
use kernsmith::linalg::Status;
use kernsmith::solver::{Field, Request, Solver};
use serde_json::json;

use crate::kernels::Kernels;
use crate::linalg::{
    Contents, account, common_dtype, nested, parts, row_major, sparse, with_field, with_solver,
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
        let device = self.kernels.device(&[&self.a, &self.b], &self.output)?;
        let (a, b) = (Contents::read(&self.a)?, Contents::read(&self.b)?);
        let (a_batch, [rows, columns]) =
            a.as_matrices(&self.a).map(|(batch, sizes)| (batch.to_vec(), sizes))?;
        let b_shape = match &b {
            // It has no way to hold a vector but as one column.
            Contents::Mtx(b) if b.shape[1] == 1 => vec![b.shape[0]],
            b => b.shape().to_vec(),
        };
        let has_vectors = b_shape.len() <= 1 || b_shape == a.shape()[..a.shape().len() - 1];
        let (leading, sides) = b_shape.split_at(b_shape.len() - usize::from(!has_vectors));
        let b_batch = &leading[..leading.len().saturating_sub(1)];
        let shapes = format!("A is {:?} and b is {b_shape:?}", a.shape());
        ensure!(
            leading.last() == Some(&rows),
            "{shapes}, but b must have A's {rows} rows; give a batch of vectors as [items, {rows}, 1]"
        );
        let batch = common_batch(&a_batch, b_batch)
            .with_context(|| format!("{shapes}; their batches must be alike, or one a single item"))?;

        let (dtype, count) = (common_dtype(&[&a, &b]), |axes: &[usize]| axes.iter().product());
        let b = b.into_dense(&self.b)?.upload(&device, dtype, [count(b_batch), rows, count(sides)])?;
        let is_sparse = matches!(&a, Contents::Mtx(a) if a.is_sparse);
        let ([x, residuals], ranks, statuses) = match a {
            Contents::Mtx(a) if is_sparse => {
                let solution = sparse::solve(&a, &b, self.tolerance)?;
                let (ranks, statuses) = (solution.rank.to_vec()?, solution.statuses()?);
                (
                    [solution.x, solution.residual],
                    ranks.into_iter().map(|rank| rank as usize).collect(),
                    statuses,
                )
            }
            a => {
                let a = a.into_dense(&self.a)?.upload(&device, dtype, [count(&a_batch), rows, columns])?;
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
            "sparse": is_sparse,
        });
        let rank = range(ranks.iter().map(|&rank| rank as f64), |rank| format!("{rank} of {columns}"));
        let residual = range(residuals.into_iter(), |residual| format!("{residual:.6e}"));
        let text =
            format!("{path}: {dtype} {shape:?}, rank {rank}, residual {residual}, computed on {device}");
        Ok(Report::new(text, self.kernels.finish(&device, [staged], json)?))
    }
}

/// Gives x and the residuals, the ranks and the statuses.
fn fit<T: Field>(
    solver: &Solver,
    [a, b]: [Tensor; 2],
    tolerance: Option<f64>,
) -> Result<([Tensor; 2], Vec<usize>, Vec<Status>)> {
    let request = solver.lstsq(a.typed::<T>()?, b.typed::<T>()?);
    let fit = tolerance.into_iter().fold(request, Request::tolerance).wait()?;
    Ok(([row_major(&fit.x)?, row_major(&fit.residual)?], fit.rank, fit.statuses))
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
