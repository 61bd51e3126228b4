//! LAPACK's checks of a factorisation and of a solution.

use fastrand::Rng;
use kernsmith::linalg::{Solution, Status, Transpose};
use kernsmith::sparse::{Options, Qr};
use kernsmith::{Complex32, Complex64, DType, Device, Element, Tensor};

use super::matrix::Sparse;
use crate::linalg::oracle::{Dense, check_ratio, map, norm, random, scaled};
use crate::linalg::stored::{ORDERS, Order, Stored, decode};

/// Wider matrices are checked on this many combinations of their columns.
const PROBES: usize = 16;
const MOST_WHOLE: usize = 48;

/// R, with its rows and columns where they are in Q^H A.
pub struct Triangle {
    pub r: Sparse,
    pub rank: usize,
    pub column_order: Vec<usize>,
    pub diagonal: Vec<f64>,
}

pub fn triangle(qr: &Qr, dtype: DType, item: usize) -> Triangle {
    match dtype {
        DType::F32 => typed_triangle(qr, item, |x: f32| f64::from(x).into()),
        DType::F64 => typed_triangle(qr, item, |x: f64| x.into()),
        DType::C32 => typed_triangle(qr, item, |x: Complex32| Complex64::new(x.re.into(), x.im.into())),
        _ => typed_triangle(qr, item, |x: Complex64| x),
    }
}

fn typed_triangle<T: Element + Default>(qr: &Qr, item: usize, widen: fn(T) -> Complex64) -> Triangle {
    let upper = qr.r::<T>(item).unwrap();
    for order in [&upper.row_order, &upper.column_order] {
        let mut sorted = order.clone();
        sorted.sort();
        assert!(sorted.into_iter().eq(0..order.len()));
    }
    let mut entries = vec![];
    let mut diagonal = vec![];
    for (j, ends) in upper.pointers.windows(2).enumerate() {
        let rows = &upper.rows[ends[0]..ends[1]];
        let values = &upper.values[ends[0]..ends[1]];
        assert!(rows.is_sorted_by(|a, b| a < b) && rows.last().is_none_or(|&i| i <= j && i < upper.rank));
        if j < upper.rank {
            let pivot = widen(values[values.len() - 1]);
            assert!(rows.last() == Some(&j) && pivot.im == 0.0);
            diagonal.push(pivot.re);
        }
        entries.extend(
            rows.iter().zip(values).map(|(&i, &x)| (upper.row_order[i], upper.column_order[j], widen(x))),
        );
    }
    let r = Sparse { shape: [upper.row_order.len(), upper.column_order.len()], entries };
    Triangle { r, rank: upper.rank, column_order: upper.column_order, diagonal }
}

pub fn apply(device: &Device, dtype: DType, qr: &Qr, transpose: Transpose, c: &Dense) -> Dense {
    let mut stored = Stored::new(device, dtype, ORDERS[c.nrows() % 3], std::slice::from_ref(c));
    qr.apply_q(transpose, stored.view_mut(3)).unwrap();
    stored.download().remove(0)
}

/// Each item of a tensor of `[items, rows, columns]`.
pub fn items(tensor: &Tensor) -> Vec<Dense> {
    let (bytes, dtype, &[count, rows, columns]) =
        (tensor.to_bytes().unwrap(), tensor.dtype(), tensor.shape())
    else {
        panic!("{tensor:?}")
    };
    let element = |at: usize| decode(dtype, &bytes[at * dtype.size()..][..dtype.size()]);
    (0..count)
        .map(|item| Dense::from_fn(rows, columns, |i, j| element((item * rows + i) * columns + j)))
        .collect()
}

pub fn solve(device: &Device, dtype: DType, qr: &Qr, b: &[Dense]) -> Solution {
    qr.solve(Stored::new(device, dtype, Order::Scattered, b).view(3)).unwrap()
}

pub fn reals(tensor: &Tensor) -> Vec<f64> {
    let dtype = tensor.dtype();
    tensor.to_bytes().unwrap().chunks(dtype.size()).map(|bytes| decode(dtype, bytes).re).collect()
}

pub fn residuals(solution: &Solution) -> Vec<f64> {
    reals(&solution.residual)
}

/// Holds Q^H A to R, and Q to being unitary. `a` is the factored matrix.
pub fn check_factors(what: &str, device: &Device, dtype: DType, a: &Sparse, qr: &Qr) -> Triangle {
    let [m, n] = a.shape;
    let rng = &mut Rng::with_seed(1);
    let found = triangle(qr, dtype, 0);
    assert_eq!((qr.ranks().unwrap(), qr.statuses().unwrap()), (vec![found.rank], vec![Status::Ok]), "{what}");
    let mut probes = |rows: usize| {
        if rows <= MOST_WHOLE {
            return Dense::identity(rows, rows);
        }
        // Half are single columns, and the others have every column in them.
        let single = Vec::from_iter((0..PROBES).map(|_| rng.usize(..rows)));
        let mixed = random(rng, dtype, rows, PROBES);
        map(&mixed, |i, j, x| if j % 2 == 0 { f64::from(i == single[j]).into() } else { x / rows as f64 })
    };

    let x = probes(n);
    let product = apply(device, dtype, qr, Transpose::Conjugate, &a.times(&x));
    check_ratio(&format!("{what}: Q^H A - R"), dtype, &(product - found.r.times(&x)), m, a.norm());
    let c = probes(m);
    let q = apply(device, dtype, qr, Transpose::No, &c);
    let back = apply(device, dtype, qr, Transpose::Conjugate, &q);
    check_ratio(&format!("{what}: Q^H Q - I"), dtype, &(back - &c), m, 1.0);
    found
}

/// Holds x to the normal equations, and the residual to its length.
pub fn check_solution(what: &str, dtype: DType, a: &Sparse, b: &Dense, x: &Dense, residuals: &[f64]) {
    let size = a.shape[0].max(a.shape[1]).max(b.ncols());
    let scale = a.norm().max(a.adjoint().norm());
    let bound = norm(b) + scale * norm(x);
    let left = scaled(&(b - a.times(x)), 1.0 / bound.max(f64::MIN_POSITIVE));
    check_ratio(&format!("{what}: A^H r"), dtype, &a.adjoint().times(&left), size, scale);
    let length = |j| left.col_as_slice(j).iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
    let errors =
        Dense::from_fn(1, b.ncols(), |_, j| (residuals[j] / bound.max(f64::MIN_POSITIVE) - length(j)).into());
    check_ratio(&format!("{what}: the residual"), dtype, &errors, size, 1.0);
}

/// Factors and solves, checks both, and gives R and x.
pub fn check_all(
    what: &str,
    device: &Device,
    dtype: DType,
    a: &Sparse,
    options: &Options,
    b: &Dense,
) -> (Triangle, Dense) {
    let (analysis, qr) = a.factor(device, dtype, options, None);
    let found =
        check_factors(what, device, dtype, &if analysis.is_adjoint() { a.adjoint() } else { a.clone() }, &qr);
    let solution = solve(device, dtype, &qr, std::slice::from_ref(b));
    assert_eq!(solution.rank.to_vec().unwrap(), [found.rank as i32], "{what}");
    assert_eq!(solution.statuses().unwrap(), [Status::Ok], "{what}");
    let x = items(&solution.x).remove(0);
    check_solution(what, dtype, a, b, &x, &residuals(&solution));
    (found, x)
}
