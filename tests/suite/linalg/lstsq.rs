//! Least squares.

use fastrand::Rng;
use kernsmith::linalg::{Status, lstsq};
use kernsmith::{DType, Device, Tensor};
use rayon::prelude::*;

use super::oracle::*;
use super::stored::{ORDERS, Order, Stored, decode};
use crate::support::{algebra_device, checked, cpp_device, test_data};

#[derive(Debug)]
struct Answer {
    x: Dense,
    residuals: Vec<f64>,
    rank: usize,
    status: Option<Status>,
}

fn solve(
    device: &Device,
    dtype: DType,
    order: Order,
    a: &[Dense],
    b: &[Dense],
    tolerance: Option<f64>,
) -> Vec<Answer> {
    let items = b.len();
    let unknowns = a[0].ncols();
    let sides = b[0].ncols();
    let stored_a = Stored::new(device, dtype, order, a);
    let stored_b = Stored::new(device, dtype, order, b);
    let mut x = Stored::blank(device, dtype, order, [items, unknowns, sides]);
    let mut residual = Stored::blank(device, real_part(dtype), order, [items, sides, 1]);
    let [mut rank, mut status] = [(); 2].map(|()| device.upload(&vec![-7; items], [items]).unwrap());
    let call =
        tolerance.into_iter().fold(lstsq(stored_a.view(3), stored_b.view(3)), |call, t| call.tolerance(t));
    call.to(x.view_mut(3), residual.view_mut(2), &mut rank, &mut status).run().unwrap();

    let same = |found: Vec<Dense>, given: &[Dense]| {
        found.iter().zip(given).all(|(a, b)| a == b || !norm(b).is_finite())
    };
    assert!(same(stored_a.download(), a) && same(stored_b.download(), b), "an input was changed");
    let rank = rank.to_vec().unwrap();
    let status = status.to_vec().unwrap();
    let answer = |(item, (x, residuals)): (usize, (Dense, Dense))| Answer {
        x,
        residuals: residuals.col_as_slice(0).iter().map(|residual| residual.re).collect(),
        rank: rank[item] as usize,
        status: Status::from_code(status[item]),
    };
    x.download().into_iter().zip(residual.download()).enumerate().map(answer).collect()
}

fn solve_one(dtype: DType, a: &Dense, b: &Dense, tolerance: Option<f64>) -> Answer {
    solve(
        algebra_device(dtype),
        dtype,
        Order::Rows,
        std::slice::from_ref(a),
        std::slice::from_ref(b),
        tolerance,
    )
    .remove(0)
}

/// A matrix of condition 10 within its rank, and its pseudo-inverse.
fn with_rank(rng: &mut Rng, dtype: DType, [m, n]: [usize; 2], rank: usize) -> [Dense; 2] {
    let left = orthonormal(rng, dtype, m, rank);
    let right = orthonormal(rng, dtype, n, rank);
    let value = spectrum(rank, 10.0);
    let a = map(&left, |_, j, x| x * value(j)) * right.adjoint();
    [rounded(dtype, &a), map(&right, |_, j, x| x / value(j)) * left.adjoint()]
}

/// Full, deficient and zero rank, each at a plain, a tiny and a huge scale.
fn check_shape(device: &Device, dtype: DType, order: Order, [m, n, sides]: [usize; 3], is_shared: bool) {
    let mut rng = Rng::with_seed((m * n) as u64);
    let full = m.min(n);
    let kinds =
        [(full * 3 / 4, 1.0), (full, 1.0), (0, 1.0), (full, tiny(dtype)), (full / 2, 1.0 / tiny(dtype))];
    let kinds = if is_shared { vec![kinds[0]; 3] } else { kinds.into() };
    let mut problems: Vec<_> =
        kinds.iter().map(|&(rank, _)| with_rank(&mut rng, dtype, [m, n], rank)).collect();
    problems.truncate(if is_shared { 1 } else { kinds.len() });
    let b: Vec<Dense> = kinds.iter().map(|_| random(&mut rng, dtype, m, sides)).collect();
    let at_scale = |(matrix, kind): (&Dense, &(usize, f64))| rounded(dtype, &scaled(matrix, kind.1));
    let given_a: Vec<Dense> = problems.iter().map(|[a, _]| a).zip(&kinds).map(at_scale).collect();
    let given_b: Vec<Dense> = b.iter().zip(&kinds).map(at_scale).collect();

    for (item, answer) in solve(device, dtype, order, &given_a, &given_b, None).iter().enumerate() {
        let [a, inverse] = &problems[item % problems.len()];
        let b = &b[item];
        let (rank, scale) = kinds[item];
        let what = format!("item {item} of {m} x {n} x {sides}");
        let size = m.max(n).max(sides);
        assert_eq!((answer.rank, answer.status), (rank, Some(Status::Ok)), "{what} in {dtype}");
        let residual = b - a * &answer.x;
        check_ratio(&what, dtype, &(residual.adjoint() * a), size, norm(a) * norm(b).max(norm(&answer.x)));
        check_ratio(&what, dtype, &(&answer.x - inverse * b), size, 10.0 * norm(inverse) * norm(b));
        let lengths =
            Dense::from_fn(1, sides, |_, j| (residual.col(j).norm_l2() - answer.residuals[j] / scale).into());
        check_ratio(&what, dtype, &lengths, size, norm(b).max(norm(&answer.x)));
    }
}

#[test]
fn tall_wide_and_deficient_items_get_the_shortest_solution() {
    let shapes = [[0, 3, 2], [3, 0, 2], [3, 3, 0], [64, 7, 1], [5, 10, 2], [31, 13, 15], [33, 65, 2]];
    let cases: Vec<_> = DTYPES.iter().flat_map(|&dtype| shapes.map(|shape| (dtype, shape))).collect();
    cases.par_iter().enumerate().for_each(|(number, &(dtype, shape))| {
        check_shape(algebra_device(dtype), dtype, ORDERS[number % 3], shape, false);
    });
}

#[test]
fn problems_too_large_for_a_tile() {
    [[1025, 12, 2], [3, 520, 1]]
        .par_iter()
        .for_each(|&shape| check_shape(cpp_device(), DType::F64, Order::Rows, shape, false));
}

/// Their leaves' triangles are too many for one more factorisation.
#[test]
fn tsqr_takes_several_levels() {
    check_shape(cpp_device(), DType::C64, Order::Scattered, [8000, 16, 2], true);
}

#[test]
#[ignore = "takes minutes on the host"]
fn tsqr_with_each_height_of_leaf() {
    let cases = [
        (DType::F64, [9000, 32, 1]),
        (DType::F32, [4200, 100, 2]),
        (DType::C32, [1100, 130, 1]),
        (DType::F64, [2100, 256, 1]),
        (DType::C64, [2100, 210, 1]),
    ];
    cases
        .par_iter()
        .for_each(|&(dtype, shape)| check_shape(algebra_device(dtype), dtype, Order::Rows, shape, true));
}

#[test]
#[ignore = "takes minutes on the host"]
fn sizes_around_each_change_of_team() {
    let shapes = [
        [128, 12, 1],
        [129, 12, 1],
        [8192, 3, 1],
        [8193, 3, 1],
        [40, 32, 2],
        [40, 33, 2],
        [9, 128, 2],
        [9, 129, 2],
        [9, 256, 1],
        [9, 257, 1],
    ];
    let cases: Vec<_> = DTYPES.iter().flat_map(|&dtype| shapes.map(|shape| (dtype, shape))).collect();
    cases
        .par_iter()
        .for_each(|&(dtype, shape)| check_shape(algebra_device(dtype), dtype, Order::Columns, shape, false));
}

#[test]
fn one_a_serves_a_batch() {
    [(DType::F64, [64, 7, 1]), (DType::C32, [33, 33, 3]), (DType::F32, [5, 10, 2])]
        .par_iter()
        .for_each(|&(dtype, shape)| check_shape(algebra_device(dtype), dtype, Order::Columns, shape, true));
}

#[test]
fn kernels_stay_in_bounds_and_do_not_race() {
    [[5, 6, 2], [6, 13, 1], [3, 257, 1]]
        .par_iter()
        .for_each(|&shape| check_shape(checked(), DType::F64, Order::Rows, shape, shape[1] > 13));
}

#[test]
fn weighting_damping_and_pivoting_twice_stay_in_bounds_and_do_not_race() {
    // Its first two columns are parallel.
    let a = checked().upload(&[3e9, 4e9, 0.0, 3e9, 4e9, 0.0, 0.0, 0.0, 1e-9], [3, 3]).unwrap();
    let b = checked().upload(&[25e9f64, 0.0, 1e9], [3]).unwrap();
    let weights = checked().upload(&[1.0f64, 1.0, 1.0, 1.0, 0.0, 1.0], [2, 3]).unwrap();
    let solution = lstsq(&a, &b).weights(&weights).run().unwrap();
    assert_eq!(solution.rank.to_vec().unwrap(), [2, 2]);
    let expected = [1.5, 2.0, 1e18, 3.0, 4.0, 1e18];
    assert!(values(&solution.x).iter().zip(expected).all(|(x, expected)| (x / expected - 1.0).abs() < 1e-13));
    assert_eq!(lstsq(&a, &b).damping(1e9).run().unwrap().rank.to_vec().unwrap(), [3]);
}

/// So many have a thread each.
#[test]
fn seventy_thousand_items_of_every_rank() {
    let kinds = [[1.0, 0.0, 0.0, 1.0], [1.0, 1.0, 1.0, 1.0], [0.0; 4], [1.0, 1e7, 0.0, 1e7]];
    let a = cpp_device().upload(&kinds.concat().repeat(17_500), [70_000, 2, 2]).unwrap();
    let solution = lstsq(&a, &cpp_device().upload(&[2.0f64, 2.0], [2]).unwrap()).run().unwrap();
    assert_eq!(solution.rank.to_vec().unwrap(), [2, 1, 0, 2].repeat(17_500));
    let expected = [2.0, 2.0, 1.0, 1.0, 0.0, 0.0, 0.0, 2e-7].into_iter().cycle();
    assert!(values(&solution.x).iter().zip(expected).all(|(x, expected)| (x - expected).abs() < 1e-14));
}

#[test]
fn a_multiple_of_one_column_has_rank_one() {
    for dtype in DTYPES {
        let a = from_rows(&[[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]]);
        let b = from_rows(&[[5.0], [10.0], [15.0]]);
        let answer = solve_one(dtype, &a, &b, None);
        assert!(answer.rank == 1 && answer.residuals[0] < 100.0 * roundoff(dtype), "{answer:?}");
        check_ratio("x", dtype, &(answer.x - from_rows(&[[1.0], [2.0]])), 1, 1.0);
    }
}

#[test]
fn a_small_difference_of_large_columns_adds_no_rank() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..20 {
        let times: Vec<[f64; 3]> = (0..64)
            .map(|_| [rng.u32(1 << 30..).into(), rng.u8(..).into()])
            .map(|[start, took]: [f64; 2]| [start, start + took, took])
            .collect();
        assert_eq!(
            solve_one(DType::F64, &from_rows(&times), &random(&mut rng, DType::F64, 64, 1), None).rank,
            2
        );
    }
}

#[test]
fn the_tolerance_decides_the_rank_and_the_residual_is_the_true_one() {
    let a = from_rows(&[[1.0, 1.0, 0.5], [0.0, 1e-3, 0.0], [0.0, 0.0, 1e-20]]);
    let b = from_rows(&[[1.0], [1.0], [1.0]]);
    for (tolerance, rank) in [(None, 2), (Some(0.0), 3), (Some(1e-6), 2), (Some(0.01), 1)] {
        let answer = solve_one(DType::F64, &a, &b, tolerance);
        assert_eq!(answer.rank, rank, "{tolerance:?}");
        assert!(
            rank == 3 || ((&b - &a * &answer.x).norm_l2() - answer.residuals[0]).abs() < 1e-12,
            "{answer:?}"
        );
    }
}

#[test]
fn with_no_tolerance_a_column_whose_square_underflows_still_counts() {
    let a = from_rows(&[[1.0, 0.0, 0.0], [0.0, 0.0, 0.0], [0.0, 0.0, 1e-170]]);
    assert_eq!(solve_one(DType::F64, &a, &from_rows(&[[1.0]; 3]), Some(0.0)).rank, 2);
}

#[test]
fn an_item_that_is_not_finite_is_flagged_and_spoils_no_other() {
    for [m, n] in [[64, 7], [31, 13], [5, 10]] {
        let mut rng = Rng::with_seed(6);
        let dtype = DType::F64;
        let a = random(&mut rng, dtype, m, n);
        let b = random(&mut rng, dtype, m, 1);
        let planted =
            |matrix: &Dense, at, bad: f64| map(matrix, |i, j, x| if (i, j) == at { bad.into() } else { x });
        let mut items = vec![(a.clone(), b.clone()), (scaled(&a, 1e-200), scaled(&b, 1e200))];
        for bad in [f64::NAN, f64::INFINITY] {
            items.extend(
                [(0, 0), (m - 1, 0), (0, n - 1), (m - 1, n - 1)].map(|at| (planted(&a, at, bad), b.clone())),
            );
            items.extend([&a, &scaled(&a, 0.0)].map(|a| (a.clone(), planted(&b, (m - 1, 0), bad))));
        }
        let (all_a, all_b): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let answers = solve(algebra_device(dtype), dtype, Order::Columns, &all_a, &all_b, None);
        assert!(answers[0].status == Some(Status::Ok) && answers[0].x == solve_one(dtype, &a, &b, None).x);
        for answer in &answers[1..] {
            assert_eq!(answer.status, Some(Status::NotFinite));
            assert!(answer.residuals[0].is_nan() && answer.x.col_as_slice(0).iter().all(|x| x.is_nan()));
        }
    }
}

#[test]
fn the_shapes_of_a_and_b_decide_those_of_the_answers() {
    let ones = |shape: &[usize]| cpp_device().upload(&vec![1.0f64; shape.iter().product()], shape).unwrap();
    let cases: [[&[usize]; 5]; 7] = [
        [&[3, 2], &[3], &[2], &[], &[]],
        [&[3, 2], &[3, 1], &[2, 1], &[1], &[]],
        [&[3, 2], &[4, 3, 1], &[4, 2, 1], &[4, 1], &[4]],
        [&[4, 3, 2], &[3], &[4, 2], &[4], &[4]],
        [&[4, 3, 2], &[4, 3], &[4, 2], &[4], &[4]],
        [&[1, 3, 2], &[70_000, 3], &[70_000, 2], &[70_000], &[70_000]],
        [&[3, 2], &[0, 3, 1], &[0, 2, 1], &[0, 1], &[0]],
    ];
    for [a, b, x, residual, rank] in cases {
        let solution = lstsq(&ones(a), &ones(b)).run().unwrap();
        assert_eq!(
            [solution.x.shape(), solution.residual.shape(), solution.rank.shape()],
            [x, residual, rank]
        );
        assert_eq!(solution.condition.shape(), rank);
        assert!(solution.statuses().unwrap().iter().all(|&status| status == Status::Ok));
        assert!(values(&solution.x).iter().all(|x| (x - 0.5).abs() < 1e-14));
    }
}

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_bytes().unwrap().chunks(8).map(|bytes| decode(DType::F64, bytes).re).collect()
}

/// The fewest correct digits that LAPACK's dgels gets among each set's parameters.
const LAPACK_DIGITS: [(&str, f64); 8] = [
    ("Norris", 13.3),
    ("NoInt1", 14.7),
    ("NoInt2", 15.0),
    ("Filip", 8.1),
    ("Longley", 10.9),
    ("Wampler1", 9.5),
    ("Wampler2", 13.3),
    ("Wampler4", 7.8),
];

#[test]
#[ignore = "needs KERNSMITH_TEST_DATA"]
fn validation_sets_of_nist() {
    for (name, lapack) in LAPACK_DIGITS {
        let text = std::fs::read_to_string(test_data().join(format!("strd/{name}.dat"))).unwrap();
        let lines: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
        let parameter = |words: &Vec<&str>| {
            Some((words.first()?.strip_prefix('B')?.parse().ok()?, words[1].parse().ok()?))
        };
        let certified: Vec<(usize, f64)> = lines[30..60].iter().filter_map(parameter).collect();
        let data: Vec<Vec<f64>> = lines[60..]
            .iter()
            .filter(|words| !words.is_empty())
            .map(|words| words.iter().map(|word| word.parse().unwrap()).collect())
            .collect();
        let a = Dense::from_fn(data.len(), certified.len(), |i, j| match (certified[j].0, &data[i][1..]) {
            (0, _) => 1.0.into(),
            (power, [x]) => x.powf(power as f64).into(),
            (number, predictors) => predictors[number - 1].into(),
        });
        let answer =
            solve_one(DType::F64, &a, &Dense::from_fn(data.len(), 1, |i, _| data[i][0].into()), None);
        let errors =
            certified.iter().zip(answer.x.col_as_slice(0)).map(|(&(_, value), x)| (x.re / value - 1.0).abs());
        let digits = -errors.fold(1e-15, f64::max).log10();
        println!("{name}: {digits:.1} digits, where LAPACK has {lapack}");
        assert!(
            answer.rank == certified.len() && answer.status == Some(Status::Ok) && digits >= lapack - 1.5,
            "{name}"
        );
    }
}
