//! Test matrices and reference arithmetic, all in `Complex64`.

use faer::Mat;
use fastrand::Rng;
use kernsmith::linalg::{Side, Transpose};
use kernsmith::{Complex64, DType};

pub type Dense = Mat<Complex64>;

pub const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::C32, DType::C64];
/// What LAPACK's tests allow of each ratio.
pub const THRESHOLD: f64 = 30.0;

pub fn is_complex(dtype: DType) -> bool {
    matches!(dtype, DType::C32 | DType::C64)
}

pub fn is_single(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::C32)
}

pub fn roundoff(dtype: DType) -> f64 {
    0.5f64.powi(if is_single(dtype) { 24 } else { 53 })
}

/// LAPACK's scale for a matrix near underflow. Its reciprocal is near overflow.
pub fn tiny(dtype: DType) -> f64 {
    0.5f64.powi(if is_single(dtype) { 105 } else { 972 })
}

pub fn map(a: &Dense, change: impl Fn(usize, usize, Complex64) -> Complex64) -> Dense {
    Dense::from_fn(a.nrows(), a.ncols(), |i, j| change(i, j, a[(i, j)]))
}

pub fn scaled(a: &Dense, factor: f64) -> Dense {
    map(a, |_, _, x| x * factor)
}

pub fn rounded(dtype: DType, a: &Dense) -> Dense {
    let part = |x: f64| if is_single(dtype) { f64::from(x as f32) } else { x };
    map(a, |_, _, x| Complex64::new(part(x.re), part(x.im)))
}

pub fn from_rows<const N: usize>(rows: &[[f64; N]]) -> Dense {
    Dense::from_fn(rows.len(), N, |i, j| rows[i][j].into())
}

pub fn upper(a: &Dense) -> Dense {
    Dense::from_fn(a.nrows().min(a.ncols()), a.ncols(), |i, j| if i <= j { a[(i, j)] } else { 0.0.into() })
}

/// The first reflectors of packed factors.
pub fn unpacked(factors: &Dense, count: usize) -> Dense {
    Dense::from_fn(
        factors.nrows(),
        count,
        |i, j| if i > j { factors[(i, j)] } else { f64::from(i == j).into() },
    )
}

/// The 1-norm, which is NaN if any element is.
pub fn norm(a: &Dense) -> f64 {
    let sums = (0..a.ncols()).map(|j| a.col_as_slice(j).iter().map(|x| x.norm()).sum::<f64>());
    sums.fold(0.0, |most, sum| if sum > most || sum.is_nan() { sum } else { most })
}

/// Holds `|error| / (size * scale * roundoff)` under the threshold, and returns it.
#[track_caller]
pub fn check_ratio(what: &str, dtype: DType, error: &Dense, size: usize, scale: f64) -> f64 {
    let error = norm(error);
    let ratio = if error == 0.0 { 0.0 } else { error / scale / size.max(1) as f64 / roundoff(dtype) };
    assert!(ratio < THRESHOLD, "{what} in {dtype}: the ratio is {ratio}");
    ratio
}

pub fn random(rng: &mut Rng, dtype: DType, rows: usize, columns: usize) -> Dense {
    let mut part = |is_used: bool| if is_used { rng.f64() * 2.0 - 1.0 } else { 0.0 };
    rounded(dtype, &Dense::from_fn(rows, columns, |_, _| Complex64::new(part(true), part(is_complex(dtype)))))
}

/// `line -= left * (right . line)`. It is spelt out, as it is most of the tests' work and they are not optimised.
fn subtract_projection(line: &mut [Complex64], left: &[Complex64], right: &[Complex64]) {
    let mut re = 0.0;
    let mut im = 0.0;
    let mut i = 0;
    while i < line.len() {
        let x = line[i];
        let y = right[i];
        (re, im, i) = (re + x.re * y.re - x.im * y.im, im + x.re * y.im + x.im * y.re, i + 1);
    }
    while i > 0 {
        i -= 1;
        let x = &mut line[i];
        let y = left[i];
        (x.re, x.im) = (x.re - (re * y.re - im * y.im), x.im - (re * y.im + im * y.re));
    }
}

/// Random orthonormal columns.
pub fn orthonormal(rng: &mut Rng, dtype: DType, rows: usize, columns: usize) -> Dense {
    let mut q = random(rng, dtype, rows, columns);
    let mut earlier: Vec<[Vec<Complex64>; 2]> = vec![];
    for j in 0..columns {
        let column = q.col_as_slice_mut(j);
        earlier.iter().chain(&earlier).for_each(|[q, conjugate]| subtract_projection(column, q, conjugate));
        let length = column.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
        column.iter_mut().for_each(|x| *x /= length);
        earlier.push([column.to_vec(), column.iter().map(Complex64::conj).collect()]);
    }
    q
}

/// `count` values that fall geometrically from 1 to `1 / condition`.
pub fn spectrum(count: usize, condition: f64) -> impl Fn(usize) -> f64 {
    move |i| condition.powf(-(i as f64) / (count.max(2) - 1) as f64)
}

/// LAPACK's eight types: diagonal, upper, lower and full; two bad conditions; two extreme scales.
pub fn lapack_types(rng: &mut Rng, dtype: DType, rows: usize, columns: usize) -> Vec<Dense> {
    let count = rows.min(columns);
    let left = orthonormal(rng, dtype, rows, count);
    let right = orthonormal(rng, dtype, columns, count);
    let conditioned = |condition| map(&left, |_, j, x| x * spectrum(count, condition)(j)) * right.adjoint();
    let full = conditioned(2.0);
    let worst = 0.05 / roundoff(dtype);
    // What is off the diagonal has a norm under 0.1, so the condition stays near 2.
    let banded = |keeps: fn(usize, usize) -> bool| {
        let off = 0.1 / (count.max(1) as f64).sqrt();
        map(
            &full,
            |i, j, x| if i == j { spectrum(count, 2.0)(i).into() } else { x * off * f64::from(keeps(i, j)) },
        )
    };
    let types = [
        banded(|_, _| false),
        banded(|i, j| i < j),
        banded(|i, j| i > j),
        full.clone(),
        conditioned(worst.sqrt()),
        conditioned(worst),
        scaled(&full, tiny(dtype)),
        scaled(&full, 1.0 / tiny(dtype)),
    ];
    types.iter().map(|a| rounded(dtype, a)).collect()
}

/// The product of Q and `c`, one reflector at a time, straight from the definition.
pub fn multiply(side: Side, transpose: Transpose, factors: &Dense, tau: &Dense, c: &Dense) -> Dense {
    let mut lines = if side == Side::Left { c.clone() } else { c.transpose().to_owned() };
    let mut order: Vec<usize> = (0..tau.nrows()).collect();
    if (side == Side::Left) == (transpose == Transpose::No) {
        order.reverse();
    }
    for j in order {
        let mut v = factors.col_as_slice(j)[j..].to_vec();
        let tau = tau[(j, 0)];
        v[0] = 1.0.into();
        // This form of the reflector is I - column row.
        let tau = if transpose == Transpose::Conjugate { tau.conj() } else { tau };
        let (mut column, mut row): (Vec<_>, Vec<_>) = v.iter().map(|x| (tau * x, x.conj())).unzip();
        if transpose == Transpose::Yes {
            std::mem::swap(&mut column, &mut row);
        }
        let (left, right) = if side == Side::Left { (&column, &row) } else { (&row, &column) };
        (0..lines.ncols())
            .for_each(|k| subtract_projection(&mut lines.col_as_slice_mut(k)[j..], left, right));
    }
    if side == Side::Left { lines } else { lines.transpose().to_owned() }
}

pub fn sides_and_transposes() -> impl Iterator<Item = (Side, Transpose)> {
    let transposes = [Transpose::No, Transpose::Yes, Transpose::Conjugate];
    [Side::Left, Side::Right].into_iter().flat_map(move |side| transposes.map(|transpose| (side, transpose)))
}

pub fn real_part(dtype: DType) -> DType {
    if is_single(dtype) { DType::F32 } else { DType::F64 }
}

/// The first columns, each times its value.
pub fn weighted(vectors: &Dense, values: &Dense) -> Dense {
    Dense::from_fn(vectors.nrows(), values.nrows(), |i, j| vectors[(i, j)] * values[(j, 0)])
}
