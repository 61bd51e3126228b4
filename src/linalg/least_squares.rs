//! Least squares, as a caller asks for it.

use kernsmith_codegen::linalg::Operands;

use super::lstsq::Lstsq;
#[cfg(feature = "solver")]
use super::lstsq::Portion;
use super::routine::Routine;
use super::{Job, Status};
use crate::family::{launch_device, uninitialized};
use crate::{Arg, DType, OpError, Result, Tensor};

/// Finds the `x` that brings `a x` nearest to `b`, and the shortest such `x` if there are many.
///
/// `a` is `[m, n]` or a batch of them, and neither it nor `b` is changed. One `a` for a batch of `b` is factored once.
///
/// | `b` | is | `x` |
/// |---|---|---|
/// | `[m]` | one right-hand side | `[n]`, after the batch axis of `a` if it has one |
/// | `[m, nrhs]`, with a plain `a` | `nrhs` of them | `[n, nrhs]` |
/// | `[batch, m]`, with a batch of `a` | one for each batch entry | `[batch, n]` |
/// | `[batch, m, nrhs]` | several for each batch entry | `[batch, n, nrhs]` |
///
/// ```
/// use kernsmith::Device;
/// use kernsmith::linalg::lstsq;
///
/// let device = Device::best()?;
/// let a = device.upload(&[1.0f64, 2.0, 2.0, 4.0, 3.0, 6.0], [3, 2])?;
/// let b = device.upload(&[5.0f64, 10.0, 15.0], [3])?;
/// let solution = lstsq(&a, &b).run()?;
/// assert_eq!(solution.rank.to_vec()?, [1]);
/// let x = solution.x.typed::<f64>()?.to_vec()?;
/// assert!((x[0] - 1.0).abs() < 1e-14 && (x[1] - 2.0).abs() < 1e-14);
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub fn lstsq<'a>(a: impl Into<Arg<'a>>, b: impl Into<Arg<'a>>) -> LeastSquares<'a> {
    LeastSquares {
        options: Lstsq::default(),
        args: vec![a.into(), b.into()],
        condition: None,
        repeated: None,
    }
}

/// Least-squares problems that are about to be solved.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct LeastSquares<'a> {
    options: Lstsq,
    /// The operands that come before the outputs.
    args: Vec<Arg<'a>>,
    condition: Option<Arg<'a>>,
    /// An option that was given twice, which the job refuses.
    repeated: Option<&'static str>,
}

/// The answers of [`lstsq`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Solution {
    /// The solutions. One that is not finite is all NaN.
    pub x: Tensor,
    /// The 2-norm of `b - a x` for each right-hand side, as a real number. It has the weights, and not the damping.
    pub residual: Tensor,
    /// Of each batch entry; 0 if its `a` is not finite.
    pub rank: Tensor<i32>,
    /// An estimate of each batch entry's condition number over its rank, `sigma_1 / sigma_rank`, as a real number. It
    /// is that of the weighted and damped matrix in the caller's units, and within about a factor of 10. It is 1 at
    /// rank 0, and NaN if the matrix is not finite.
    pub condition: Tensor,
    /// The code of each batch entry's [`Status`].
    pub status: Tensor<i32>,
}

impl Solution {
    /// Waits for the work, and copies out each batch entry's status.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        Status::download(&self.status)
    }
}

impl<'a> LeastSquares<'a> {
    /// Counts a column toward the rank only if, under QR with column pivoting, its pivot is over this fraction of
    /// the first. It must be at least 0, and under 1.
    ///
    /// That is in the caller's units. By default the columns count as if each had unit length, and a pivot must be
    /// larger than rounding could have made it.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        let is_repeated = self.options.tolerance.replace(tolerance).is_some();
        self.noting("tolerance", is_repeated)
    }

    /// Minimises the sum of `weights[i] |r[i]|^2` over the rows of the residual r. They are real, and `[m]` or
    /// `[batch, m]`.
    ///
    /// A weight of zero drops its row, whatever that holds. One that is negative or not finite makes its batch entry
    /// [`Status::NotFinite`].
    pub fn weights(mut self, weights: impl Into<Arg<'a>>) -> Self {
        let is_repeated = std::mem::replace(&mut self.options.has_weights, true);
        if !is_repeated {
            self.args.push(weights.into());
        }
        self.noting("weights", is_repeated)
    }

    /// Adds `damping^2 |x|^2` to what is minimised, as ridge regression does. It must be finite, and at least 0.
    pub fn damping(mut self, damping: f64) -> Self {
        let is_repeated = self.options.damping.replace(damping).is_some();
        self.noting("damping", is_repeated)
    }

    /// Has [`LeastSquares::to`] also write [`Solution::condition`], to this output.
    pub fn condition(mut self, condition: impl Into<Arg<'a>>) -> Self {
        let is_repeated = self.condition.replace(condition.into()).is_some();
        self.noting("condition", is_repeated)
    }

    /// Names the outputs, which are as the fields of a [`Solution`].
    pub fn to(
        mut self,
        x: impl Into<Arg<'a>>,
        residual: impl Into<Arg<'a>>,
        rank: impl Into<Arg<'a>>,
        status: impl Into<Arg<'a>>,
    ) -> Job<'a> {
        self.options.has_condition = self.condition.is_some();
        self.args.extend([x.into(), residual.into(), rank.into(), status.into()]);
        self.args.extend(self.condition.take());
        self.into_job()
    }

    /// Runs it, into new tensors.
    pub fn run(self) -> Result<Solution> {
        let routine = Routine::Lstsq(self.options);
        let call = routine.name();
        if self.condition.is_some() {
            return Err(
                OpError::misuse(call, "`condition` goes with `to`, as `run` makes its own outputs").into()
            );
        }
        let device = launch_device(call, &self.args)?;
        let dtype = self.args[0].dtype();
        let shapes = self.options.shapes(&Operands { call, operands: &routine.bind(&self.args) })?;
        // SAFETY: the job writes every element, or fails and they are dropped.
        let mut out = unsafe {
            Solution {
                x: uninitialized(device, dtype, &shapes.x)?,
                residual: uninitialized(device, dtype.real_part(), &shapes.residual)?,
                rank: uninitialized(device, DType::I32, &shapes.rank)?,
                condition: uninitialized(device, dtype.real_part(), &shapes.rank)?,
                status: uninitialized(device, DType::I32, &shapes.rank)?,
            }
        };
        self.condition(&mut out.condition)
            .to(&mut out.x, &mut out.residual, &mut out.rank, &mut out.status)
            .run()?;
        Ok(out)
    }

    /// Only writes the balanced `a`, its exponents, and the same for `b`, so that a library can do the QR.
    #[cfg(feature = "solver")]
    pub(crate) fn before_qr(mut self, balanced: [Arg<'a>; 4]) -> Job<'a> {
        self.options.portion = Portion::BeforeQr;
        self.args.extend(balanced);
        self.into_job()
    }

    /// Goes on from those, once `a` is factored and `b` is multiplied by Q's adjoint. It is the last option.
    #[cfg(feature = "solver")]
    pub(crate) fn after_qr(mut self, factored: [Arg<'a>; 4]) -> Self {
        self.options.portion = Portion::AfterQr;
        self.args.extend(factored);
        self
    }

    fn noting(self, option: &'static str, is_repeated: bool) -> Self {
        LeastSquares { repeated: self.repeated.or(is_repeated.then_some(option)), ..self }
    }

    fn into_job(self) -> Job<'a> {
        let mut job = Job::of(Routine::Lstsq(self.options), self.args);
        job.family.repeated = self.repeated;
        job
    }
}
