//! Factoring and solving as one call, which can be a job.

use super::factor::Factor;
use super::family::Call;
use super::symbolic::DenseRows;
use crate::linalg::Solution;
use crate::{Arg, Error, OpError, Result, family};

/// A factoring and a solve with all their operands, which have not run yet.
pub type Job<'a> = family::Job<'a, Call>;

/// A job with its operands checked and its kernels chosen. It runs a job of the same analysis, options, dtypes and shapes.
pub type Plan = family::Plan<Call>;

impl<'a> Factor<'a> {
    /// Goes on to solve for `b`, as [`Qr::solve`](super::Qr::solve) would, and keeps no factors.
    pub fn lstsq(self, b: impl Into<Arg<'a>>) -> LeastSquares<'a> {
        LeastSquares { factor: self, b: b.into(), condition: None }
    }
}

/// Sparse least-squares problems that are about to be solved.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct LeastSquares<'a> {
    factor: Factor<'a>,
    b: Arg<'a>,
    condition: Option<Arg<'a>>,
}

impl<'a> LeastSquares<'a> {
    /// Has [`LeastSquares::to`] also write [`Solution::condition`], to this output.
    pub fn condition(mut self, condition: impl Into<Arg<'a>>) -> Self {
        let is_repeated = self.condition.replace(condition.into()).is_some();
        LeastSquares { factor: self.factor.noting("condition", is_repeated), ..self }
    }

    /// Runs it, into new tensors. It waits for the device, to check each item's rank and repair it if need be.
    pub fn run(self) -> Result<Solution> {
        if self.condition.is_some() {
            let reason = "`condition` goes with `to`, as `run` makes its own outputs";
            return Err(OpError::misuse("lstsq", reason).into());
        }
        self.factor.run()?.solve(self.b)
    }

    /// Names the outputs, which are as the fields of a [`Solution`].
    ///
    /// A job never waits, so it cannot repair a rank. An item whose rank is in doubt gets the status
    /// [`NotConverged`](crate::linalg::Status::NotConverged); give that one to [`LeastSquares::run`]. A pattern with
    /// dense rows always needs the host, and is refused.
    ///
    /// An analysis's first job, and its first with a damping, uploads its tables. Make that one before a capture.
    pub fn to(
        self,
        x: impl Into<Arg<'a>>,
        residual: impl Into<Arg<'a>>,
        rank: impl Into<Arg<'a>>,
        status: impl Into<Arg<'a>>,
    ) -> Result<Job<'a>> {
        let Factor { analysis, values, weights, settings } = self.factor;
        let symbolic = analysis.symbolic(settings.is_damped(), DenseRows::SetAside)?;
        if !symbolic.dense_rows.is_empty() {
            return Err(Error::unsupported(
                "dense rows are brought back by the host, which a job cannot wait for; use `run`",
            ));
        }
        let call = Call {
            symbolic: symbolic.clone(),
            shape: analysis.pattern().shape,
            entries: analysis.pattern().entries(),
            settings,
            has_weights: weights.is_some(),
            has_condition: self.condition.is_some(),
        };
        let mut operands = vec![values];
        operands.extend(weights);
        operands.extend([self.b, x.into(), residual.into(), rank.into(), status.into()]);
        operands.extend(self.condition);
        operands.push((&symbolic.uploaded()?.tensor).into());
        Ok(Job::new(call, operands))
    }
}
