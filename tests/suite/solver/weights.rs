//! Weights and damping, by each route.

use fastrand::Rng;
use kernsmith::DType;
use kernsmith::linalg::Status;
use kernsmith::solver::Array;

use super::fitting::*;
use super::rank::product;
use super::solver;
use crate::linalg::oracle::*;

/// Holds an answer to that of the problem with its rows weighted, and the damping's rows added.
fn check(way: Way, [a, b]: [&Dense; 2], weights: &[f64], damping: f64, answer: &Answer) {
    let weighted =
        |given| map(given, |i, _, x| if weights[i] == 0.0 { 0.0.into() } else { x * weights[i].sqrt() });
    let [a, b] = [a, b].map(weighted);
    let (m, n) = a.shape();
    let stacked = |top: &Dense, diagonal: f64| {
        let element = |i, j| if i < m { top[(i, j)] } else { (diagonal * f64::from(i - m == j)).into() };
        Dense::from_fn(m + n, top.ncols(), element)
    };
    let rank = if damping > 0.0 { n } else { n.min(weights.iter().filter(|&&weight| weight > 0.0).count()) };
    assert_eq!((answer.rank, answer.status), (rank, Status::Ok), "{way:?} on {m} x {n}");

    let (_, s, _) = svd(&stacked(&a, damping));
    let condition = s[0] / s[rank - 1];
    let x = shortest(&stacked(&a, damping), &stacked(&b, 0.0), rank);
    let what = format!("{m} x {n} damped by {damping}, by {:?}", way.method);
    check_condition(&what, answer, condition);
    check_ratio(&what, way.dtype, &(&answer.x - &x), m + n, condition * norm(&x));
    let residual = (&b - &a * &x).col(0).norm_l2();
    check_ratio(&what, way.dtype, &from_rows(&[[answer.residual - residual]]), m + n, b.col(0).norm_l2());
}

#[test]
fn weights_and_damping_give_the_answers_of_the_stacked_problem() {
    for_each_way(&DTYPES, |way| {
        let mut rng = Rng::with_seed(1);
        for [m, n] in [[20, 6], [5, 9]] {
            let a = [(); 2].map(|()| random(&mut rng, way.dtype, m, n));
            let b = [(); 2].map(|()| random(&mut rng, way.dtype, m, 2));
            let weights =
                [(); 2].map(|()| (0..m).map(|i| f64::from(rng.u8(1..)) * f64::from(i != 1)).collect());
            // How many items each of a, b and the weights has.
            for (counts, damping) in [([2, 2, 2], 0.0), ([1, 1, 2], 0.5), ([1, 2, 1], 3.0), ([2, 1, 0], 0.5)]
            {
                let weights: Vec<Vec<f64>> = weights[..counts[2]].to_vec();
                let options = Options { weights, damping: Some(damping), ..Options::default() };
                let answers = way.fit(&a[..counts[0]], &b[..counts[1]], &options);
                assert_eq!(answers.len(), 2);
                for (item, answer) in answers.iter().enumerate() {
                    let weights =
                        options.weights.get(item % counts[2].max(1)).cloned().unwrap_or(vec![1.0; m]);
                    check(way, [&a[item % counts[0]], &b[item % counts[1]]], &weights, damping, answer);
                }
            }
        }
    });
}

#[test]
fn tall_matrices_are_weighted_and_damped_leaf_by_leaf() {
    for_each_way(&[DType::F64], |way| {
        let mut rng = Rng::with_seed(2);
        let a = [(); 2].map(|()| random(&mut rng, way.dtype, 1300, 6));
        let b = [(); 2].map(|()| random(&mut rng, way.dtype, 1300, 2));
        let weights: Vec<f64> = (0..1300).map(|_| rng.f64()).collect();
        let options = Options { weights: vec![weights.clone()], damping: Some(7.0), ..Options::default() };
        for matrices in [1, 2] {
            for (item, answer) in way.fit(&a[..matrices], &b, &options).iter().enumerate() {
                check(way, [&a[item % matrices], &b[item]], &weights, 7.0, answer);
            }
        }
    });
}

#[test]
fn a_zero_weight_drops_its_row_and_a_bad_one_flags_its_item() {
    for_each_way(&DTYPES, |way| {
        let a = from_rows(&[[1.0], [f64::NAN], [1.0]]);
        let b = from_rows(&[[1.0], [f64::INFINITY], [5.0]]);
        let weights = [
            [3.0, 0.0, 1.0],
            [3.0, 1.0, 1.0],
            [-1.0, 0.0, 1.0],
            [f64::NAN, 0.0, 1.0],
            [1.0, 0.0, f64::INFINITY],
        ];
        let answers =
            way.fit(&[a], &[b], &Options { weights: weights.map(Vec::from).into(), ..Options::default() });
        let good = &answers[0];
        assert!(
            (good.x[(0, 0)] - 2.0).norm() < 1e-5 && (good.residual - 12f64.sqrt()).abs() < 1e-5,
            "{good:?}"
        );
        assert_eq!(good.status, Status::Ok);
        for bad in &answers[1..] {
            assert_eq!((bad.rank, bad.status), (0, Status::NotFinite), "{way:?}");
            assert!(bad.x[(0, 0)].is_nan() && bad.residual.is_nan() && bad.condition.is_nan(), "{bad:?}");
        }
    });
}

#[test]
fn weights_and_damping_may_be_at_any_scale() {
    for_each_way(&[DType::F64], |way| {
        let fit =
            |size: f64, options: Options| way.fit(&[scaled(&ones(4), size)], &[ones(4)], &options).remove(0);
        let assert_near = |found: f64, expected: f64| {
            assert!((found / expected - 1.0).abs() < 1e-5, "{way:?}: {found} is not {expected}");
        };
        // The weighted elements are out of range, which only the dense routes allow.
        let size = if matches!(way.method, Method::Dense(_)) { 1e200 } else { 1e100 };
        for (size, weight) in [(size, 1e300), (1.0 / size, 1e-300)] {
            assert_near(
                fit(size, Options { weights: vec![vec![weight; 4]], ..Options::default() }).x[(0, 0)].re,
                1.0 / size,
            );
        }
        assert_near(fit(1.0, Options { damping: Some(1e100), ..Options::default() }).x[(0, 0)].re, 4e-200);
        // Nearly all of the damped problem's residual is the damping's.
        assert_near(fit(1.0, Options { damping: Some(1e-4), ..Options::default() }).residual, 0.5e-8);
    });
}

#[test]
fn a_damping_that_outweighs_the_matrix_costs_no_digits() {
    for_each_way(&[DType::F32, DType::C64], |way| {
        let mut rng = Rng::with_seed(4);
        for [m, n] in [[20, 6], [5, 9]] {
            let a = [random(&mut rng, way.dtype, m, n)];
            let b = [random(&mut rng, way.dtype, m, 1)];
            let answer = way.fit(&a, &b, &Options { damping: Some(1e9), ..Options::default() }).remove(0);
            let x = scaled(&(a[0].adjoint() * &b[0]), 1e-18);
            check_ratio(&format!("{m} x {n} by {way:?}"), way.dtype, &(&answer.x - &x), m + n, norm(&x));
        }
    });
}

#[test]
fn a_damping_that_rounding_swamps_leaves_a_wide_matrix_deficient() {
    for_each_way(&[DType::F32, DType::F64], |way| {
        let mut rng = Rng::with_seed(3);
        let a = [rounded(way.dtype, &product(&mut rng, way.dtype, [14, 7, 22], 1.0))];
        let b = [random(&mut rng, way.dtype, 14, 1)];
        let answer = way.fit(&a, &b, &Options { damping: Some(1e-20), ..Options::default() }).remove(0);
        assert_eq!((answer.rank, answer.status), (7, Status::Ok), "{way:?}");
        let x = shortest(&a[0], &b[0], 7);
        check_ratio("x", way.dtype, &(&answer.x - &x), 36, answer.condition * norm(&x));
    });
}

#[test]
fn a_damping_that_long_columns_swamp_still_holds_short_ones() {
    for_each_way(&[DType::F64], |way| {
        let a = [from_rows(&[[1e18, 2e18, 0.0, 0.0], [1e18, 2e18, 0.0, 0.0], [0.0, 0.0, 1.0, 1.0]])];
        let b = [from_rows(&[[1.0], [3.0], [3.0]])];
        let answer = way.fit(&a, &b, &Options { damping: Some(1.0), ..Options::default() }).remove(0);
        assert_eq!(answer.status, Status::Ok, "{way:?}");
        for (found, expected) in answer.x.col_as_slice(0).iter().zip([0.4e-18, 0.8e-18, 1.0, 1.0]) {
            assert!((found / expected - 1.0).norm() < 1e-7, "{way:?}: {answer:?}");
        }
    });
}

#[test]
fn bad_options_are_refused() {
    let solver = solver();
    let request = || solver.lstsq(Array::new(vec![1.0f64; 12], [2, 3, 2]).unwrap(), vec![1.0; 3]);
    let weights = |shape: &[usize]| Array::new(vec![1.0; shape.iter().product()], shape).unwrap();
    for (request, phrase) in [
        (request().weights(weights(&[2])), "one for each of the 3 rows"),
        (request().weights(weights(&[5, 3])), "a batch of 2 or 1"),
        (request().weights(weights(&[2, 3, 1])), "be a vector or a batch"),
        (request().weights(weights(&[3])).weights(weights(&[3])), "`weights`"),
        (request().damping(1.0).damping(1.0), "`damping`"),
        (request().tolerance(0.1).tolerance(0.1), "`tolerance`"),
        (request().damping(-1.0), "finite and at least 0"),
        (request().damping(f64::NAN), "finite and at least 0"),
    ] {
        let message = request.wait().unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}
