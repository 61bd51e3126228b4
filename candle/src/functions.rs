//! What a language model needs most, ready made. Each has a gradient.

use candle_core::shape::Dim;
use candle_core::{Result, Tensor};
use kernsmith::{DType, Float, Integer, Op, Row, catalog, op};

use crate::apply::in_graph;
use crate::autograd::{constant, is_tracked};
use crate::memory::{Input, Output, device_of};
use crate::{ApplyOp, Wrap};

fn along(x: &Tensor, op: Op, dim: impl Dim) -> Result<Tensor> {
    x.apply_op(&op.over([dim.to_index(x.shape(), "kernsmith")?]), ())
}

/// `exp(x) / sum(exp(x))` along a dimension.
pub fn softmax(x: &Tensor, dim: impl Dim) -> Result<Tensor> {
    along(x, catalog::softmax::op(), dim)
}

/// The logarithm of [`softmax`].
pub fn log_softmax(x: &Tensor, dim: impl Dim) -> Result<Tensor> {
    along(x, catalog::log_softmax::op(), dim)
}

/// The sum so far along a dimension. That of integers is an `i64`.
pub fn cumsum(x: &Tensor, dim: impl Dim) -> Result<Tensor> {
    #[op]
    fn cumsum_of_integers<T: Integer>(x: Row<T>) -> Row<i64> {
        x.cumsum() as i64
    }
    along(x, if x.dtype().is_int() { cumsum_of_integers::op() } else { catalog::cumsum::op() }, dim)
}

/// `x / sqrt(mean(x * x) + epsilon) * gain` along the last dimension.
pub fn rms_norm(x: &Tensor, gain: &Tensor, epsilon: f32) -> Result<Tensor> {
    x.apply_op(&catalog::rms_norm::op(), (gain, epsilon))
}

/// `(x - mean(x)) / sqrt(var(x) + epsilon) * gain + bias` along the last dimension.
pub fn layer_norm(x: &Tensor, gain: &Tensor, bias: &Tensor, epsilon: f32) -> Result<Tensor> {
    x.apply_op(&catalog::layer_norm::op(), (gain, bias, epsilon))
}

/// The mean loss of logits whose last dimension is the classes, in `f32` or `f64`. A negative label marks padding, which
/// the mean leaves out.
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    #[op]
    fn loss<T: Float, L: Integer>(logits: Row<T>, label: L) -> T::Wide {
        catalog::cross_entropy(logits, label as i64)
    }
    #[op]
    fn mean_loss<T: Float, L: Integer>(losses: Row<T>, labels: Row<L>) -> T {
        losses.sum() / T::unrounded(labels >= 0).sum()
    }
    if logits.dims().split_last().map(|(_, rows)| rows) != Some(labels.dims()) {
        candle_core::bail!(
            "cross_entropy: logits of {:?} need a label for each row, and not {:?}",
            logits.dims(),
            labels.dims()
        );
    }
    let losses = logits.apply_op(&loss::op(), (labels,))?;
    losses.apply_op(&mean_loss::op().over(Vec::from_iter(0..losses.rank())), (labels,))
}

/// The `k` greatest along a dimension, from the greatest down, and their positions as `i64`s.
pub fn top_k(x: &Tensor, k: usize, dim: impl Dim) -> Result<(Tensor, Tensor)> {
    select(x, k, dim.to_index(x.shape(), "top_k")?, false)
}

/// A stable sort along a dimension, and the positions as `i64`s. NaN comes last.
pub fn sort(x: &Tensor, dim: impl Dim, ascending: bool) -> Result<(Tensor, Tensor)> {
    let axis = dim.to_index(x.shape(), "sort")?;
    select(x, x.dims()[axis], axis, ascending)
}

/// Only the positions of a [`sort`].
pub fn argsort(x: &Tensor, dim: impl Dim, ascending: bool) -> Result<Tensor> {
    let device = device_of(x.device())?;
    let input = Input::of(x)?;
    let sort = kernsmith::sort::argsort(input.view(&device)?).along(dim.to_index(x.shape(), "argsort")?);
    // SAFETY: a sort writes all of it.
    let mut positions = unsafe { Output::new(x.device(), DType::I64, x.dims())? };
    let sort = if ascending { sort } else { sort.descending() };
    sort.to(positions.view(&device)?.typed::<i64>().wrap()?).run().wrap()?;
    Ok(constant(positions))
}

fn select(x: &Tensor, k: usize, axis: usize, ascending: bool) -> Result<(Tensor, Tensor)> {
    if k > x.dims()[axis] {
        candle_core::bail!("top_k: k is {k}, and the dimension has {}", x.dims()[axis]);
    }
    let device = device_of(x.device())?;
    let mut shape = x.dims().to_vec();
    shape[axis] = k;
    let input = Input::of(x)?;
    let view = input.view(&device)?;
    // SAFETY: a sort writes all of both.
    let [values, positions] =
        [view.dtype(), DType::I64].map(|dtype| unsafe { Output::new(x.device(), dtype, &shape) });
    let [mut values, mut positions] = [values?, positions?];

    let sort = kernsmith::sort::top_k(view, k).along(axis);
    let sort = if ascending { sort.ascending() } else { sort };
    sort.to(values.view(&device)?, positions.view(&device)?).run().wrap()?;
    drop(input);
    let positions = constant(positions);
    if !is_tracked(x) {
        return Ok((constant(values), positions));
    }
    let take = Op::parse(&format!("take_along_axis(x, positions, axis={axis})")).wrap()?;
    Ok((in_graph(&take, &[x.into(), (&positions).into()], 0, values)?, positions))
}
