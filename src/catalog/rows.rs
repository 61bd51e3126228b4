use super::{derivatives, detach};
use crate::rows::methods::exponentials;
use crate::{Float, Number, Row, op};

/// `exp(x) / sum(exp(x))` along a row. An element of -inf gets 0, and a row of nothing else is NaN.
#[op]
pub fn softmax<T: Float>(x: Row<T>) -> Row<T> {
    let (weights, piece_peak, peak, total) = exponentials(x);
    let factor = if peak.is_finite() { (piece_peak - peak).exp() / total } else { T::NAN };
    weights * factor
}

/// The logarithm of [`softmax()`], which stays finite where that would underflow.
#[op]
pub fn log_softmax<T: Float>(x: Row<T>) -> Row<T> {
    let (_, _, peak, total) = exponentials(x);
    x - peak - total.ln()
}

/// `ln(sum(exp(x)))` along a row, without overflow. It is -inf for an empty one.
#[op]
pub fn logsumexp<T: Float>(x: Row<T>) -> T {
    x.logsumexp()
}

/// `x / sqrt(mean(x * x) + epsilon) * gain` along a row.
#[op]
pub fn rms_norm<T: Float>(x: Row<T>, gain: Row<T>, epsilon: f32) -> Row<T> {
    x * ((x * x).mean() + T::unrounded(epsilon)).rsqrt() * gain
}

/// `(x - mean(x)) / sqrt(var(x) + epsilon) * gain + bias` along a row.
#[op(backward = derivatives::layer_norm)]
pub fn layer_norm<T: Float>(x: Row<T>, gain: Row<T>, bias: Row<T>, epsilon: f32) -> Row<T> {
    // A large mean is rounded coarsely, and the second one makes up for that. `var` shares both.
    let deviations = x - detach(x.mean());
    let centred = deviations - deviations.mean();
    (centred * (x.var() + T::unrounded(epsilon)).rsqrt()).mul_add(gain, bias)
}

/// `-log_softmax(logits)[label]` for each row, in `f32` or `f64`. A negative label marks padding, whose loss is 0.
#[op]
pub fn cross_entropy<T: Float>(logits: Row<T>, label: i64) -> T::Wide {
    if label < 0 {
        return 0.0;
    }
    let (_, _, peak, total) = exponentials(logits);
    (total.ln() - (logits[label] - peak)) as T::Wide
}

/// The sum so far at each element of a row, in the dtype of a [`sum`](crate::reduce::sum).
#[op]
pub fn cumsum<T: Number>(x: Row<T>) -> Row<T::Total> {
    T::Total::unrounded(x.cumsum())
}

/// The product so far at each element of a row, in the dtype of a [`sum`](crate::reduce::sum).
#[op]
pub fn cumprod<T: Number>(x: Row<T>) -> Row<T::Total> {
    T::Total::unrounded(x.cumprod())
}
