//! A call of a row op that has not run yet.

use crate::family::Job;
use crate::{Arg, Axes, Input, Integer, Op, Output, Plan, Result, Tensor};

/// A row op with its arguments. Running it gives `Results`: a tensor, a tuple of them, or `()`.
///
/// ```
/// use kernsmith::{Device, catalog::softmax};
///
/// let device = Device::best()?;
/// let scores = device.upload(&[7.0f32; 8], [2, 4])?;
/// let lengths = device.upload(&[1i32, 2], [2])?;
/// let weights = softmax::lazy(&scores).lengths(&lengths).run()?;
/// assert_eq!(weights.to_vec()?, [1.0, 0.0, 0.0, 0.0, 0.5, 0.5, 0.0, 0.0]);
/// # Ok::<(), kernsmith::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct Lazy<'a, Results> {
    pub(crate) op: Op,
    pub(crate) args: Vec<Arg<'a>>,
    typed: Typing<Results>,
}

type Typing<Results> = fn(Result<Vec<Tensor>>) -> Result<Results>;

/// For the macro's launchers.
pub fn lazy_rows<'a, Results>(
    op: Op,
    args: impl Into<Vec<Arg<'a>>>,
    typed: Typing<Results>,
) -> Lazy<'a, Results> {
    Lazy { op, args: args.into(), typed }
}

impl<'a, Results> Lazy<'a, Results> {
    /// Takes rows along these axes, and not along the last. A row runs through them in row-major order.
    pub fn over<N>(self, axes: impl Axes<N>) -> Self {
        Lazy { op: self.op.over(axes), ..self }
    }

    /// Ends each row after its own number of elements. The lengths broadcast to one for each row, and are read
    /// when the kernel runs, so a graph can be replayed as they grow.
    ///
    /// The op sees only those elements. Past them, a result is zero and a `&mut` row is left as it is. A length that is
    /// negative or too great is taken as the nearest that is not, and reported as a [bad index](crate::Error::BadIndex).
    pub fn lengths<L: Integer>(mut self, lengths: impl Input<'a, L>) -> Self {
        self.args.push(lengths.into());
        Lazy { op: self.op.with_lengths(), ..self }
    }

    /// Runs it, into new tensors.
    pub fn run(self) -> Result<Results> {
        (self.typed)(self.op.call(self.args))
    }

    /// Checks the operands and chooses the kernel, but neither compiles nor launches it.
    pub fn plan(&self) -> Result<Plan> {
        self.op.plan(&self.args)
    }

    /// Names an output for each result.
    pub fn job(mut self, outputs: impl IntoIterator<Item = Arg<'a>>) -> Job<'a, Op> {
        self.args.extend(outputs);
        Job::new(self.op, self.args)
    }
}

impl<'a, T> Lazy<'a, Tensor<T>> {
    /// Names the output.
    pub fn to(self, out: impl Output<'a, T>) -> Job<'a, Op> {
        self.job([out.into()])
    }
}
