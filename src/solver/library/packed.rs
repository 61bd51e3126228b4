//! QR and LU in LAPACK's packed form, by recursion on faer's products and triangular solves.
//!
//! faer's own QR has other reflectors and drops small columns, and its LU turns to NaN after a zero pivot.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve as triangular;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::ComplexField;
use faer::{Accum, ColMut, Conj, Mat, MatMut, MatRef, Par};

use crate::{Complex32, Complex64};

/// The reflectors that are applied at once.
const BLOCK: usize = 64;
/// faer's triangular solves recurse down to this order.
const FAER_UNROLLED_ORDER: usize = 4;
/// Below this many elements, waking other threads costs more than it saves.
const PARALLEL_ELEMENTS: usize = 1 << 16;

/// Sums down a column go in runs of this many rows. The roundings of one long sum of like terms do not cancel, and
/// would leave enough of a dependent column to pass for rank.
const RUN_ROWS: usize = 1024;

/// Steps on single numbers are done in `Complex64`, whatever the type.
pub(super) trait HostScalar: ComplexField + Copy {
    fn widen(self) -> Complex64;
    fn narrow(wide: Complex64) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $widen:expr, $narrow:expr;)*) => {$(
        impl HostScalar for $type {
            fn widen(self) -> Complex64 {
                $widen(self)
            }

            fn narrow(wide: Complex64) -> $type {
                $narrow(wide)
            }
        }
    )*};
}

numbers! {
    f32: |x| f64::from(x).into(), |z: Complex64| z.re as f32;
    f64: Complex64::from, |z: Complex64| z.re;
    Complex32: |z: Complex32| Complex64::new(z.re.into(), z.im.into()), |z: Complex64| Complex32::new(z.re as f32, z.im as f32);
    Complex64: |z| z, |z| z;
}

pub(super) fn parallelism<T>(matrix: MatRef<T>) -> Par {
    if matrix.nrows() * matrix.ncols() < PARALLEL_ELEMENTS { Par::Seq } else { Par::rayon(0) }
}

/// |re| + |im|, by which LAPACK chooses pivots.
fn abs1<T: HostScalar>(x: T) -> f64 {
    x.widen().l1_norm()
}

/// Divides without squaring the divisor, which may be at any scale.
fn divide<T: HostScalar>(column: ColMut<T>, divisor: Complex64) {
    let length = divisor.norm();
    let phase = (divisor / length).conj();
    column.iter_mut().for_each(|x| *x = T::narrow(x.widen() / length * phase));
}

/// `c -= left right`
fn subtract_product<T: HostScalar>(c: MatMut<T>, left: MatRef<T>, right: MatRef<T>) {
    let par = parallelism(c.rb());
    matmul(c, Accum::Add, left, right, T::narrow((-1.0).into()), par);
}

/// Solves with an upper triangle, in place.
pub(super) fn solve_upper<T: HostScalar>(upper: MatRef<T>, conj: Conj, mut b: MatMut<T>) {
    if has_finite_ratios(upper) {
        return triangular::solve_upper_triangular_in_place_with_conj(upper, conj, b, parallelism(upper));
    }
    let upper = if conj == Conj::Yes { upper.conjugate().to_owned() } else { upper.to_owned() };
    for j in (0..upper.ncols()).rev() {
        let (above, mut known) = b.rb_mut().get_mut(..j + 1, ..).split_at_row_mut(j);
        divide(known.rb_mut().row_mut(0).transpose_mut(), upper[(j, j)].widen());
        subtract_product(above, upper.get(..j, j..j + 1), known.rb());
    }
}

/// faer multiplies a row by its pivot's reciprocal, which may overflow where dividing the right-hand side would not.
/// It does so only near the diagonal.
fn has_finite_ratios<T: HostScalar>(upper: MatRef<T>) -> bool {
    (0..upper.nrows()).all(|j| {
        let near = upper.get(j, j..upper.ncols().min(j + FAER_UNROLLED_ORDER));
        let greatest = near.iter().fold(1.0, |greatest, &x| abs1(x).max(greatest));
        T::narrow((2.0 * (greatest / abs1(upper[(j, j)]))).into()).widen().is_finite()
    })
}

pub(super) fn swap_rows<T: HostScalar>(
    matrix: MatMut<T>,
    swaps: impl Iterator<Item = (usize, usize)> + Clone,
) {
    for mut column in matrix.col_iter_mut() {
        swaps.clone().for_each(|(i, j)| (column[i], column[j]) = (column[j], column[i]));
    }
}

/// Returns the first step whose pivot is zero.
pub(super) fn getrf<T: HostScalar>(a: MatMut<T>, pivots: &mut [i64]) -> Option<usize> {
    let swaps = |pivots: &[i64]| {
        pivots.iter().map(|&pivot| pivot as usize - 1).enumerate().collect::<Vec<_>>().into_iter()
    };
    let half = pivots.len().div_ceil(2);
    let (mut left, mut right) = a.split_at_col_mut(half);
    let (first, second) = pivots.split_at_mut(half);
    let zero = if half > 1 {
        getrf(left.rb_mut(), first)
    } else {
        eliminate(left.rb_mut().col_mut(0), &mut first[0])
    };

    swap_rows(right.rb_mut(), swaps(first));
    let (top_left, mut bottom_left) = left.split_at_row_mut(half);
    let (mut top, mut rest) = right.split_at_row_mut(half);
    let par = parallelism(top.rb());
    triangular::solve_unit_lower_triangular_in_place_with_conj(top_left.rb(), Conj::No, top.rb_mut(), par);
    if second.is_empty() {
        return zero;
    }
    subtract_product(rest.rb_mut(), bottom_left.rb(), top.rb());
    let later_zero = getrf(rest, second);
    swap_rows(bottom_left.rb_mut(), swaps(second));
    second.iter_mut().for_each(|pivot| *pivot += half as i64);
    zero.or(later_zero.map(|step| half + step))
}

fn eliminate<T: HostScalar>(mut column: ColMut<T>, pivot: &mut i64) -> Option<usize> {
    let larger = |best: usize, row: usize| if abs1(column[row]) > abs1(column[best]) { row } else { best };
    let best = (1..column.nrows()).fold(0, larger);
    (column[0], column[best]) = (column[best], column[0]);
    *pivot = best as i64 + 1;
    if abs1(column[0]) == 0.0 {
        return Some(0);
    }
    let divisor = column[0].widen();
    divide(column.split_at_row_mut(1).1, divisor);
    None
}

pub(super) fn geqrf<T: HostScalar>(mut a: MatMut<T>, tau: &mut [T]) {
    let width = tau.len().div_ceil(2).min(BLOCK);
    let mut done = 0;
    for tau in tau.chunks_mut(width) {
        let (mut panel, rest) = a.rb_mut().get_mut(done.., done..).split_at_col_mut(tau.len());
        match tau {
            [only] => *only = larfg(panel.rb_mut().col_mut(0)),
            _ => geqrf(panel.rb_mut(), tau),
        }
        apply_block(unpacked(panel.rb(), tau), tau, true, rest);
        done += tau.len();
    }
}

fn larfg<T: HostScalar>(mut x: ColMut<T>) -> T {
    let alpha = x[0].widen();
    let tail_max = x.rb().iter().skip(1).fold(0.0, |most: f64, &x| most.max(abs1(x) / 2.0));
    if alpha.im == 0.0 && x.rb().iter().skip(1).all(|&x| abs1(x) == 0.0) {
        return T::narrow(0.0.into());
    }
    // Any scale near the largest part keeps the squares in range.
    let scale = tail_max.max(alpha.re.abs()).max(alpha.im.abs()).clamp(f64::MIN_POSITIVE, f64::MAX);
    let squares =
        |rows: Range<usize>| x.rb().get(rows).iter().map(|x| (x.widen() / scale).norm_sqr()).sum::<f64>();
    let length = runs(x.nrows()).map(squares).sum::<f64>().sqrt();
    let beta = -length.copysign(alpha.re);
    let gap = alpha / scale - beta;
    let factor = gap.inv();
    x.rb_mut().iter_mut().for_each(|x| *x = T::narrow(x.widen() / scale * factor));
    x[0] = T::narrow((beta * scale).into());
    T::narrow(-gap / beta)
}

/// V, with a column of zeros for each reflector that is the identity.
fn unpacked<T: HostScalar>(packed: MatRef<T>, tau: &[T]) -> Mat<T> {
    Mat::from_fn(packed.nrows(), tau.len(), |i, j| match abs1(tau[j]) {
        0.0 => T::narrow(0.0.into()),
        _ if i > j => packed[(i, j)],
        _ => T::narrow(f64::from(i == j).into()),
    })
}

fn runs(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(RUN_ROWS).map(move |first| first..rows.min(first + RUN_ROWS))
}

/// `v^H c`
fn inner_products<T: HostScalar>(v: MatRef<T>, c: MatRef<T>, par: Par) -> Mat<T> {
    let mut sums = Mat::zeros(v.ncols(), c.ncols());
    for rows in runs(v.nrows()) {
        matmul(
            &mut sums,
            Accum::Add,
            v.get(rows.clone(), ..).adjoint(),
            c.get(rows, ..),
            T::narrow(1.0.into()),
            par,
        );
    }
    sums
}

/// T's inverse is V^H V above its diagonal, and 1 / tau on it.
fn apply_block<T: HostScalar>(v: Mat<T>, tau: &[T], is_adjoint: bool, c: MatMut<T>) {
    if c.ncols() == 0 {
        return;
    }
    let one = T::narrow(1.0.into());
    let par = parallelism(c.rb());
    let mut inverse = inner_products(v.as_ref(), v.as_ref(), par);
    for (j, &tau) in tau.iter().enumerate() {
        inverse[(j, j)] = if abs1(tau) == 0.0 { one } else { T::narrow(tau.widen().inv()) };
    }
    let mut weights = inner_products(v.as_ref(), c.rb(), par);
    if is_adjoint {
        triangular::solve_lower_triangular_in_place_with_conj(
            inverse.transpose(),
            Conj::Yes,
            weights.as_mut(),
            par,
        );
    } else {
        triangular::solve_upper_triangular_in_place_with_conj(
            inverse.as_ref(),
            Conj::No,
            weights.as_mut(),
            par,
        );
    }
    subtract_product(c, v.as_ref(), weights.as_ref());
}

pub(super) fn apply_adjoint<T: HostScalar>(factors: MatRef<T>, tau: &[T], mut c: MatMut<T>) {
    for (block, tau) in tau.chunks(BLOCK).enumerate() {
        let first = block * BLOCK;
        apply_block(unpacked(factors.get(first.., first..), tau), tau, true, c.rb_mut().get_mut(first.., ..));
    }
}

/// From the last block to the first, each of which turns its own columns into the identity's and then acts.
pub(super) fn orgqr<T: HostScalar>(mut q: MatMut<T>, tau: &[T]) {
    let reset = |q: MatMut<T>, columns: Range<usize>| {
        let mut q = q.get_mut(.., columns.clone());
        q.fill(T::narrow(0.0.into()));
        columns.enumerate().for_each(|(j, i)| q[(i, j)] = T::narrow(1.0.into()));
    };
    let columns = q.ncols();
    reset(q.rb_mut(), tau.len()..columns);
    for (block, tau) in tau.chunks(BLOCK).enumerate().rev() {
        let first = block * BLOCK;
        let v = unpacked(q.rb().get(first.., first..), tau);
        reset(q.rb_mut(), first..first + tau.len());
        apply_block(v, tau, false, q.rb_mut().get_mut(first.., first..));
    }
}
