//! Each step by itself.

use fastrand::Rng;
use kernsmith::linalg::{extract_r, extract_v, geqrf, larf, larfb, larfg, larft};
use kernsmith::{Complex64, DType};
use rayon::prelude::*;

use super::oracle::*;
use super::stored::{ORDERS, Order, Stored};
use crate::support::{algebra_device, cpp_device};

/// beta, the rest of v, and tau. The vector is padded with zeros to `length`.
fn reflector(dtype: DType, x: &[Complex64], length: usize) -> (Vec<Complex64>, Complex64) {
    // WebGPU may flush the subnormal cases.
    let is_normal = x.iter().all(|x| x.norm() == 0.0 || x.norm() > f32::MIN_POSITIVE.into());
    let device = if is_normal { algebra_device(dtype) } else { cpp_device() };
    let column = Dense::from_fn(length, 1, |i, _| x.get(i).copied().unwrap_or_default());
    let mut stored = Stored::new(device, dtype, Order::Columns, &[column]);
    let mut tau = Stored::blank(device, dtype, Order::Columns, [1, 1, 1]);
    larfg(stored.view_mut(2), tau.view_mut(1)).run().unwrap();
    (stored.download()[0].col_as_slice(0)[..x.len()].to_vec(), tau.download()[0][(0, 0)])
}

#[test]
fn larfg_gives_lapacks_values_at_every_scale() {
    let real = Complex64::from;
    let complex = Complex64::new;
    let three_four =
        |dtype, s: f64| (dtype, vec![real(3.0 * s), real(4.0 * s)], vec![-5.0 * s, 0.5], real(1.6));
    let mut cases = vec![
        (DType::F64, vec![real(-3.0), real(0.0)], vec![-3.0, 0.0], real(0.0)),
        (DType::F64, vec![real(0.0), real(2.0)], vec![-2.0, 1.0], real(1.0)),
        (DType::F64, vec![real(-0.0), real(2.0)], vec![2.0, -1.0], real(1.0)),
        (DType::F64, vec![real(1.0), real(1e-200)], vec![-1.0, 5e-201], real(2.0)),
        // LAPACK's own tau overflows here.
        (
            DType::F64,
            vec![real(1e308); 2],
            vec![-2f64.sqrt() * 1e308, 2f64.sqrt() - 1.0],
            real(1.0 + 0.5f64.sqrt()),
        ),
        (DType::C64, vec![complex(3.0, 4.0)], vec![-5.0], complex(1.6, 0.8)),
        (DType::C64, vec![complex(3.0, 4.0), real(0.0)], vec![-5.0, 0.0], complex(1.6, 0.8)),
        (DType::C32, vec![complex(0.0, 3.0), real(4.0)], vec![-5.0], complex(1.0, 0.6)),
    ];
    cases.extend([1.0, 1e300, 1e-310, 5e-324].map(|scale| three_four(DType::F64, scale)));
    cases.extend([1e25, 1e-25, 0.5f64.powi(149)].map(|scale| three_four(DType::F32, scale)));
    for (dtype, x, expected, expected_tau) in cases {
        // The longer one is too tall for registers.
        for length in [x.len(), 2049] {
            let (found, tau) = reflector(dtype, &x, length);
            let pairs =
                found.iter().copied().zip(expected.iter().map(Complex64::from)).chain([(tau, expected_tau)]);
            for (found, expected) in pairs {
                let is_near = (found - expected).norm() <= 4.0 * roundoff(dtype) * expected.norm();
                assert!(is_near, "{x:?} in {length} {dtype}s: {found} for {expected}");
            }
        }
    }
}

#[test]
fn larfg_hides_neither_nan_nor_infinity() {
    for (bad, length) in [f64::NAN, f64::INFINITY].into_iter().flat_map(|bad| [(bad, 2), (bad, 2049)]) {
        for x in [[1.0, bad], [bad, 1.0], [bad, 0.0]] {
            assert!(!reflector(DType::F64, &x.map(Complex64::from), length).0[0].is_finite(), "{x:?}");
        }
    }
}

#[test]
fn larfg_of_no_elements_is_the_identity() {
    assert_eq!(reflector(DType::F64, &[], 0).1, 0.0.into());
}

#[test]
fn larf_applies_what_larfg_makes() {
    let mut rng = Rng::with_seed(0);
    for dtype in [DType::F32, DType::C64] {
        let store = |items: &[Dense]| Stored::new(algebra_device(dtype), dtype, Order::Rows, items);
        let mut v = store(&[random(&mut rng, dtype, 3, 1), random(&mut rng, dtype, 3, 1)]);
        let mut tau = Stored::blank(algebra_device(dtype), dtype, Order::Scattered, [2, 1, 1]);
        larfg(v.view_mut(2), tau.view_mut(1)).run().unwrap();
        for (side, transpose) in sides_and_transposes() {
            let c = [random(&mut rng, dtype, 3, 3), random(&mut rng, dtype, 3, 3)];
            let mut product = store(&c);
            larf(side, transpose, v.view(2), tau.view(1), product.view_mut(3)).run().unwrap();
            for (item, found) in product.download().iter().enumerate() {
                let expected =
                    multiply(side, transpose, &v.download()[item], &tau.download()[item], &c[item]);
                check_ratio("larf", dtype, &(found - expected), 3, norm(&c[item]));
            }
        }
    }
}

#[test]
fn t_and_v_make_each_block_and_t_can_be_reused() {
    DTYPES.par_iter().enumerate().for_each(|(number, &dtype)| {
        let mut rng = Rng::with_seed(4);
        let order = ORDERS[number % 3];
        let [m, n] = [63, 40];
        let blank = |shape| Stored::blank(cpp_device(), dtype, order, shape);
        // The second is triangular from the start, so its taus are zero.
        let a = random(&mut rng, dtype, m, n);
        let triangular = map(&a, |i, j, x| (x.re * f64::from(i <= j)).into());
        let mut factors = Stored::new(cpp_device(), dtype, order, &[a, triangular]);
        let mut tau = blank([2, n, 1]);
        geqrf(factors.view_mut(3), tau.view_mut(2)).run().unwrap();
        let mut v = blank([2, m, n]);
        let mut r = blank([2, n, n]);
        let mut t = blank([2, 32, n]);
        extract_v(factors.view(3), v.view_mut(3)).run().unwrap();
        extract_r(factors.view(3), r.view_mut(3)).run().unwrap();
        let job = larft(factors.view(3), tau.view(2), t.view_mut(3));
        assert_eq!(job.plan().unwrap().skus().len(), 1);
        job.run().unwrap();

        let [packed, taus, vs, rs, ts] = [&factors, &tau, &v, &r, &t].map(Stored::download);
        assert_eq!(norm(&ts[1]), 0.0);
        assert!(vs[0] == unpacked(&packed[0], n) && rs[0] == upper(&packed[0]));
        let mut q = Dense::identity(m, m);
        for (first, size) in [(0, 32), (32, 8)] {
            let v = vs[0].subcols(first, size);
            let t = ts[0].subcols(first, size).to_owned();
            assert!(
                (0..size).all(|j| t[(j, j)] == taus[0][(first + j, 0)]) && t.subrows(0, size) == upper(&t)
            );
            q = &q - &q * v * upper(&t) * v.adjoint();
        }
        for (side, transpose) in sides_and_transposes() {
            let c = random(&mut rng, dtype, m, m);
            let mut product = Stored::new(cpp_device(), dtype, order, &[c.clone(), c.clone()]);
            larfb(side, transpose, factors.view(3), t.view(3), product.view_mut(3)).run().unwrap();
            let found = product.download();
            let expected = multiply(side, transpose, &packed[0], &taus[0], &c);
            check_ratio("larfb", dtype, &(&found[0] - &expected), m, norm(&c));
            assert!(found[1] == c);
            if (side, transpose) == sides_and_transposes().next().unwrap() {
                check_ratio("I - V T V^H", dtype, &(&q * &c - &expected), m, norm(&c));
            }
        }
    });
}
