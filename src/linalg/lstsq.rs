//! Least squares.

use kernsmith_codegen::linalg::Form;
use kernsmith_runtime::memory::uninitialized;

use super::routine::Routine;
use super::{Job, Status};
use crate::planning::launch_device;
use crate::{Arg, DType, Result, Tensor};

/// Finds the `x` that brings `a x` nearest to `b`, and the shortest such `x` if there are many.
///
/// `a` is `[m, n]` or a batch of them, and neither it nor `b` is changed. One `a` for a batch of `b` is factored once.
///
/// | `b` | is | `x` |
/// |---|---|---|
/// | `[m]` | one right-hand side | `[n]`, after the batch axis of `a` if it has one |
/// | `[m, sides]`, with a plain `a` | several | `[n, sides]` |
/// | `[items, m]`, with a batch of `a` | one for each item | `[items, n]` |
/// | `[items, m, sides]` | several for each item | `[items, n, sides]` |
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
    LeastSquares { inputs: [a.into(), b.into()], tolerance: None, repeated: None, is_reduced: false }
}

/// Least-squares problems that are about to be solved.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct LeastSquares<'a> {
    inputs: [Arg<'a>; 2],
    tolerance: Option<f64>,
    /// An option that was given twice, which the job refuses.
    repeated: Option<&'static str>,
    is_reduced: bool,
}

/// The answers of [`lstsq`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Solution {
    /// The solutions. One that is not finite is all NaN.
    pub x: Tensor,
    /// The 2-norm of `b - a x` for each right-hand side, as a real number.
    pub residual: Tensor,
    /// Of each item; 0 if its `a` is not finite.
    pub rank: Tensor<i32>,
    /// An estimate of each item's condition number over its rank, `sigma_1 / sigma_rank`, as a real number. It is that
    /// of the weighted and damped matrix in the caller's units, and within about a factor of 10. It is 1 at rank 0,
    /// and NaN if the matrix is not finite.
    pub condition: Tensor,
    /// The code of each item's [`Status`].
    pub status: Tensor<i32>,
}

impl Solution {
    /// Waits for the work, and copies out each item's status.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        Status::download(&self.status)
    }
}

/// Whether an item of `b` is a vector or a matrix.
pub(crate) fn form_of_b(a_is_batch: bool, b: &[usize]) -> Form {
    if b.len() <= 1 || (b.len() == 2 && a_is_batch) { Form::Vector } else { Form::Matrix }
}

impl<'a> LeastSquares<'a> {
    /// Counts a column toward the rank only if, under QR with column pivoting, its pivot is over this fraction of
    /// the first. It must be at least 0, and under 1.
    ///
    /// By default that fraction is the dtype's epsilon, and a pivot must also be larger than rounding could have
    /// made it.
    pub fn tolerance(self, tolerance: f64) -> Self {
        LeastSquares { tolerance: Some(tolerance), repeated: self.tolerance.and(Some("tolerance")), ..self }
    }

    /// Takes `a` as packed QR factors, and `b` as multiplied by Q's adjoint.
    #[cfg(feature = "solver")]
    pub(crate) fn reduced(self) -> Self {
        LeastSquares { is_reduced: true, ..self }
    }

    /// Names the outputs, which are as the fields of a [`Solution`].
    pub fn to(
        self,
        x: impl Into<Arg<'a>>,
        residual: impl Into<Arg<'a>>,
        rank: impl Into<Arg<'a>>,
        status: impl Into<Arg<'a>>,
    ) -> Job<'a> {
        let [a, b] = self.inputs;
        let mut job = Job::new(
            Routine::Lstsq { tolerance: self.tolerance, is_reduced: self.is_reduced },
            [a, b, x.into(), residual.into(), rank.into(), status.into()],
        );
        job.repeated = self.repeated;
        job
    }

    /// Runs it, into new tensors.
    pub fn run(self) -> Result<Solution> {
        let (device, dtype) = (launch_device("lstsq", &self.inputs)?, self.inputs[0].dtype());
        let [x, residual, rank] = Routine::lstsq_shapes(&self.inputs)?;
        // SAFETY: the job writes every element, or fails and they are dropped.
        let mut out = unsafe {
            Solution {
                x: uninitialized(device, dtype, &x)?,
                residual: uninitialized(device, dtype.real_part(), &residual)?,
                rank: uninitialized(device, DType::I32, &rank)?,
                condition: device.zeros_of(dtype.real_part(), &rank)?,
                status: uninitialized(device, DType::I32, &rank)?,
            }
        };
        self.to(&mut out.x, &mut out.residual, &mut out.rank, &mut out.status).run()?;
        Ok(out)
    }
}
