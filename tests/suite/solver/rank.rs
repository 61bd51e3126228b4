//! Ranks, conditions and shortest solutions, by each route.

use fastrand::Rng;
use kernsmith::DType;
use kernsmith::linalg::Status;

use super::fitting::*;
use crate::linalg::oracle::*;

/// Holds the rank and the residual to the singular values of `a` with its columns at unit length. It returns false,
/// and checks nothing, if those have no clear gap.
pub fn agrees_with_singular_values(what: &str, way: Way, a: &Dense, b: &Dense, answer: &Answer) -> bool {
    let lengths: Vec<f64> = a.col_iter().map(|column| column.norm_l2()).collect();
    let (u, s, _) = svd(&map(a, |_, j, x| if lengths[j] == 0.0 { x } else { x / lengths[j] }));
    let tolerance = 16.0 * (a.nrows().max(a.ncols()) as f64).sqrt() * roundoff(way.dtype);
    let rank = s.iter().filter(|&&value| value > 30.0 * tolerance).count();
    if s.get(rank).is_some_and(|&next| next > tolerance / 4.0) {
        return false;
    }
    assert_eq!(answer.rank, rank, "{what} by {way:?}");

    let range = u.subcols(0, rank);
    let least = (b - range * (range.adjoint() * b)).norm_l2();
    let condition = s[..rank].last().map_or(1.0, |last| s[0] / last);
    let allowed = b.norm_l2() * (roundoff(way.dtype).sqrt() + 10.0 * tolerance * condition);
    for residual in [answer.residual, (b - a * &answer.x).norm_l2()] {
        assert!(
            (residual - least).abs() <= allowed,
            "{what} by {way:?}: a residual of {residual} for {least}"
        );
    }
    true
}

/// Each column times a number between `2^-spread` and `2^spread`.
pub fn in_random_units(rng: &mut Rng, dtype: DType, a: &Dense, spread: i32) -> Dense {
    let units: Vec<f64> =
        (0..a.ncols()).map(|_| ((2.0 * rng.f64() - 1.0) * f64::from(spread)).exp2()).collect();
    rounded(dtype, &map(a, |_, j, x| x * units[j]))
}

/// Solves each matrix as it is, in mild units and in wild ones. Most must have a clear gap. Returns the items
/// that are flagged.
fn check_in_any_units(what: &str, way: Way, rng: &mut Rng, plain: &[Dense]) -> Vec<usize> {
    let spreads = [0, 8, way.wide_exponent()];
    let mut a = vec![];
    for matrix in plain {
        a.extend(spreads.map(|spread| in_random_units(rng, way.dtype, matrix, spread)));
    }
    let b: Vec<Dense> = a.iter().map(|a| random(rng, way.dtype, a.nrows(), 1)).collect();
    let mut clear = 0;
    let answers = way.fit(&a, &b, &Options::default());
    for (item, answer) in answers.iter().enumerate() {
        let what = format!("{what} {item} of {:?}", a[item].shape());
        clear += usize::from(agrees_with_singular_values(&what, way, &a[item], &b[item], answer));
    }
    assert!(3 * clear >= 2 * a.len(), "{what} by {way:?}: only {clear} have a clear gap");
    (0..a.len()).filter(|&item| answers[item].status != Status::Ok).collect()
}

/// A product through `inner` dimensions, whose factors have this fraction of their elements.
pub fn product(rng: &mut Rng, dtype: DType, [m, inner, n]: [usize; 3], density: f64) -> Dense {
    let mut factor = |rows, columns| {
        let full = random(rng, dtype, rows, columns);
        Dense::from_fn(rows, columns, |i, j| full[(i, j)] * f64::from(rng.f64() < density))
    };
    factor(m, inner) * factor(inner, n)
}

#[test]
fn deficient_products_in_any_units() {
    for_each_way(&DTYPES, |way| {
        let mut rng = Rng::with_seed(1);
        for [m, n] in [[30, 18], [14, 22]] {
            let kinds = [(1, 1.0), (7, 1.0), (13, 1.0), (40, 1.0), (10, 0.3), (12, 0.15)];
            let plain = kinds.map(|(inner, density)| product(&mut rng, way.dtype, [m, inner, n], density));
            let flagged = check_in_any_units("product", way, &mut rng, &plain);
            // Sparse QR cannot pivot, and may give up on the shortest solution of a wide matrix in wild units.
            let may_flag = m < n && !matches!(way.method, Method::Dense(_));
            let is_allowed =
                flagged.len() <= usize::from(may_flag) && flagged.iter().all(|item| item % 3 == 2);
            assert!(is_allowed, "{m} x {n} by {way:?}: {flagged:?}");
        }
    });
}

/// The transposed generator of a queue, whose null vector falls by `down` from each state to the next.
pub fn chain(states: usize, down: f64) -> Dense {
    let rate = |from: usize, to: usize| f64::from(to == from + 1) + down * f64::from(to + 1 == from);
    let leaving = |from| (0..states).map(|to| rate(from, to)).sum::<f64>();
    Dense::from_fn(states, states, |i, j| if i == j { -leaving(j) } else { rate(j, i) }.into())
}

#[test]
fn chains_in_any_units() {
    for_each_way(&DTYPES, |way| {
        let chains = [2.0, 0.5, 1.0, 10.0].map(|down| chain(20, down));
        let transposes = chains.each_ref().map(|chain| chain.transpose().to_owned());
        let flagged =
            check_in_any_units("chain", way, &mut Rng::with_seed(2), &[chains, transposes].concat());
        // In wild units the shortest solution may do without a column that the others can barely replace.
        assert!(flagged.len() <= 2 && flagged.iter().all(|item| item % 3 == 2), "{way:?}: {flagged:?}");

        let answer = way.fit_one(&chain(20, 2.0), &ones(20));
        assert!(answer.rank == 19 && (answer.residual - 20f64.sqrt()).abs() < 1e-4, "{way:?}: {answer:?}");
    });
}

/// Its columns have one length, and pivoting takes them in order and finds none small.
#[test]
fn kahans_matrix_is_found_to_be_singular() {
    for_each_way(&[DType::F32], |way| {
        let (sine, cosine) = 1.0f64.sin_cos();
        let element = |i: usize, j: usize| {
            let shrunk = sine.powi(i as i32) * if i == j { 0.999 } else { 1.0 };
            if i == j { shrunk } else { -cosine * shrunk * f64::from(i < j) * (1.0 + 1e-4 * j as f64) }
        };
        let a = rounded(way.dtype, &Dense::from_fn(30, 30, |i, j| element(i, j).into()));
        let answer = way.fit_one(&a, &ones(30));
        assert!(agrees_with_singular_values("Kahan", way, &a, &ones(30), &answer));
        assert_eq!((answer.rank, answer.status), (29, Status::Ok), "{way:?}");
    });
}

/// So many columns are pivoted by several blocks.
#[test]
fn a_crew_shares_a_large_triangle() {
    for_each_way(&[DType::F64], |way| {
        let mut rng = Rng::with_seed(3);
        let plain = product(&mut rng, way.dtype, [24, 12, 90], 1.0);
        assert!(check_in_any_units("product", way, &mut rng, &[plain]).is_empty(), "{way:?}");
    });
}

#[test]
#[ignore = "takes minutes on the host"]
fn large_deficient_matrices() {
    for_each_way(&DTYPES, |way| {
        let mut rng = Rng::with_seed(4);
        for shape in [[200, 90, 160], [1200, 50, 100], [60, 40, 300]] {
            let plain = product(&mut rng, way.dtype, shape, 1.0);
            assert!(check_in_any_units("product", way, &mut rng, &[plain]).is_empty(), "{way:?}");
        }
    });
}

/// Multiples of one column share its coefficient in proportion to their lengths, however long the other columns are.
#[test]
fn the_shortest_solution_is_in_the_users_units() {
    for_each_way(&DTYPES, |way| {
        let mut rng = Rng::with_seed(5);
        let distinct = random(&mut rng, way.dtype, 30, 6);
        let coefficients = map(&random(&mut rng, way.dtype, 6, 1), |_, _, x| x + 2.0);
        let b = rounded(way.dtype, &(&distinct * &coefficients));
        let mut units = |spread: i32| -> Vec<f64> {
            let of_group: Vec<i32> = (0..6).map(|_| rng.i32(-spread..=spread)).collect();
            (0..18)
                .map(|j| (1.0 + rng.f64()) * 2f64.powi(of_group[j % 6] + rng.i32(0..=spread / 4)))
                .collect()
        };
        let units = [0, 2, 10, 20, way.wide_exponent() / 2, way.wide_exponent() * 4 / 5].map(&mut units);
        let a = units.each_ref().map(|units| Dense::from_fn(30, 18, |i, j| distinct[(i, j % 6)] * units[j]));

        for (answer, units) in way.fit(&a, &[b], &Options::default()).iter().zip(&units) {
            assert_eq!((answer.rank, answer.status), (6, Status::Ok), "{way:?}");
            for (j, unit) in units.iter().enumerate() {
                let length = units.iter().skip(j % 6).step_by(6).fold(0.0, |sum: f64, unit| sum.hypot(*unit));
                let error = (answer.x[(j, 0)] * length - coefficients[(j % 6, 0)] * (unit / length)).norm();
                assert!(
                    error < 2000.0 * roundoff(way.dtype),
                    "{way:?}: x[{j}] is off by {error} for {units:?}"
                );
            }
        }
    });
}

#[test]
fn the_rounding_in_a_difference_of_large_columns_does_not_stand_in_for_a_small_one() {
    for_each_way(&[DType::F64], |way| {
        let mut rng = Rng::with_seed(6);
        let mut row = || {
            let start = f64::from(rng.u32(1 << 30..));
            let took = f64::from(rng.u8(..));
            [start, start + took, took, 1e-20 * rng.f64()]
        };
        let a = from_rows(&[(); 64].map(|()| row()));
        let answer = way.fit_one(&a, &(&a * from_rows(&[[0.0], [0.0], [0.003], [1e20]])));
        assert_eq!((answer.rank, answer.status), (3, Status::Ok), "{way:?}");
        for (found, expected) in answer.x.col_as_slice(0).iter().zip([-0.001, 0.001, 0.002, 1e20]) {
            assert!((found / expected - 1.0).norm() < 1e-5, "{way:?}: {answer:?}");
        }
    });
}

/// The two long columns can fit b only as a difference that rounding swamps.
#[test]
fn a_shortest_solution_that_cannot_be_rounded_is_flagged_and_gives_way_to_one_that_fits() {
    for_each_way(&[DType::F64], |way| {
        let a = from_rows(&[[1e30, 1e30, 0.0], [0.0, 1e18, 1.0]]);
        let answer = way.fit_one(&a, &ones(2));
        assert_eq!((answer.rank, answer.status), (2, Status::NotConverged), "{way:?}: {answer:?}");
        assert!((&a * &answer.x - ones(2)).norm_l2() < 1e-14, "{way:?}: {answer:?}");
    });
}

#[test]
fn an_intercept_beside_one_hot_columns_adds_no_rank() {
    for_each_way(&[DType::F32, DType::F64], |way| {
        let mut rng = Rng::with_seed(7);
        let a = Dense::from_fn(100_000, 6, |i, j| f64::from(j == 0 || j == 1 + i % 5).into());
        let b = rounded(way.dtype, &Dense::from_fn(100_000, 1, |_, _| (2.0 * rng.f64()).into()));
        let answer = way.fit_one(&a, &b);
        assert_eq!((answer.rank, answer.status), (5, Status::Ok), "{way:?}");

        let mean =
            |group| b.col_as_slice(0).iter().skip(group).step_by(5).map(|x| x.re).sum::<f64>() / 20_000.0;
        let intercept = (0..5).map(mean).sum::<f64>() / 6.0;
        let expected =
            Dense::from_fn(6, 1, |j, _| if j == 0 { intercept } else { mean(j - 1) - intercept }.into());
        check_ratio("x", way.dtype, &(answer.x - expected), 100, 1.0);
    });
}

#[test]
fn a_quartic_keeps_its_columns_in_32_bits() {
    for_each_way(&[DType::F32, DType::C32], |way| {
        let at = |i: usize| 100.0 * i as f64 / 199.0;
        let a = Dense::from_fn(200, 5, |i, j| at(i).powi(j as i32).into());
        let b = Dense::from_fn(200, 1, |i, _| (0..5).map(|k| (at(i) / 100.0).powi(k)).sum::<f64>().into());
        let answer = way.fit_one(&a, &b);
        assert!(
            answer.rank == 5 && answer.residual < 1e-5 && answer.status == Status::Ok,
            "{way:?}: {answer:?}"
        );
        for (k, found) in answer.x.col_as_slice(0).iter().enumerate() {
            assert!((found * 100f64.powi(k as i32) - 1.0).norm() < 1e-3, "{way:?}: {answer:?}");
        }
        let (_, s, _) = svd(&a);
        check_condition("the quartic", &answer, s[0] / s[4]);
    });
}

#[test]
fn nothing_overflows_or_underflows_on_the_way_to_an_answer_that_is_in_range() {
    for_each_way(&DTYPES, |way| {
        let (huge, subnormal) = if is_single(way.dtype) { (2e38, 2f64.powi(-140)) } else { (1e308, 1e-320) };
        let cases = [(1.0, huge), (huge, huge), (subnormal, subnormal), (1.0, subnormal)];
        // In registers and by TSQR, at full rank and not.
        for (rows, columns) in [(4, 1), (4, 2), (2100, 1)] {
            let a = cases.map(|(a, _)| Dense::from_fn(rows, columns, |_, _| a.into()));
            let b = cases.map(|(_, b)| scaled(&ones(rows), b));
            for (answer, (a, b)) in way.fit(&a, &b, &Options::default()).iter().zip(cases) {
                assert_eq!((answer.rank, answer.status), (1, Status::Ok), "{way:?}: {a} x = {b}");
                let error = answer.x[(0, 0)].re * columns as f64 / (b / a) - 1.0;
                assert!(error.abs() < 200.0 * roundoff(way.dtype), "{way:?}: {a} x = {b} gave {answer:?}");
            }
        }
    });
}

#[test]
fn the_condition_is_over_the_rank_and_in_the_users_units() {
    for_each_way(&DTYPES, |way| {
        let mut rng = Rng::with_seed(8);
        for [m, n] in [[30, 18], [14, 22]] {
            let mut a = vec![];
            for (inner, spread) in [(1, 0), (9, 0), (9, 6), (40, 0), (40, 6), (40, 15)] {
                let plain = product(&mut rng, way.dtype, [m, inner, n], 1.0);
                a.push(in_random_units(&mut rng, way.dtype, &plain, spread));
            }
            for (answer, a) in way.fit(&a, &[ones(m)], &Options::default()).iter().zip(&a) {
                let (_, s, _) = svd(a);
                check_condition(
                    &format!("{way:?} at rank {}", answer.rank),
                    answer,
                    s[0] / s[answer.rank - 1],
                );
            }
        }
        let a = [0.0, 3.0, f64::NAN].map(|diagonal| from_rows(&[[diagonal, 0.0], [0.0, diagonal]]));
        let answers = way.fit(&a, &[ones(2)], &Options::default());
        let error = if matches!(way.method, Method::Dense(_)) { 1e-5 } else { 0.5 };
        assert!(answers[0].condition == 1.0 && (answers[1].condition - 1.0).abs() < error, "{answers:?}");
        assert!(answers[2].condition.is_nan());
    });
}

#[test]
fn a_chosen_tolerance_is_in_the_users_units() {
    for_each_way(&DTYPES, |way| {
        let a = [from_rows(&[[0.25, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1e-30]])];
        for (tolerance, rank) in
            [(None, 3), (Some(0.0), 3), (Some(1e-31), 3), (Some(0.24), 2), (Some(0.25), 1)]
        {
            let answer = way.fit(&a, &[ones(3)], &Options { tolerance, ..Options::default() }).remove(0);
            assert_eq!((answer.rank, answer.status), (rank, Status::Ok), "{way:?} with {tolerance:?}");
            assert!((answer.residual - (3.0 - rank as f64).sqrt()).abs() < 1e-6, "{way:?}: {answer:?}");
        }
    });
}
