use fastrand::Rng;
use kernsmith::linalg::{Status, Transpose, geqrf, lstsq};
use kernsmith::sparse::{Analysis, Options, Ordering, Pattern};
use kernsmith::{DType, Device, Target};
use rayon::prelude::*;

use super::matrix::Sparse;
use super::ratios::{apply, check_all, check_factors, check_solution, items, residuals, solve, triangle};
use crate::linalg::oracle::{
    DTYPES, Dense, check_ratio, from_rows, lapack_types, map, norm, random, scaled, tiny,
};
use crate::linalg::stored::{Order, Stored};
use crate::support::{algebra_device, checked, compiler, cpp_device, is_webgpu};

fn orderings(rng: &mut Rng, columns: usize) -> [Ordering; 3] {
    let mut order = Vec::from_iter(0..columns);
    rng.shuffle(&mut order);
    [Ordering::Colamd, Ordering::Natural, Ordering::Given(order)]
}

/// The magnitudes of R's diagonal, and the shortest least-squares solution, by the dense routines.
fn by_dense_qr(factored: &Dense, order: &[usize], a: &Dense, b: &Dense) -> (Vec<f64>, Dense) {
    // Padded to one shape, so that they compile one kernel each.
    const SIDE: usize = 64;
    let padded = |a: &Dense, columns| {
        let inside = |i, j| if i < a.nrows() && j < a.ncols() { a[(i, j)] } else { 0.0.into() };
        Stored::new(cpp_device(), DType::C64, Order::Columns, &[Dense::from_fn(SIDE, columns, inside)])
    };
    let mut r = padded(&map(factored, |i, j, _| factored[(i, order[j])]), SIDE);
    geqrf(r.view_mut(3), &mut cpp_device().zeros_of(DType::C64, [1, SIDE]).unwrap()).run().unwrap();
    let solution = lstsq(padded(a, SIDE).view(3), padded(b, b.ncols()).view(3)).run().unwrap();
    let r = r.download().remove(0);
    let x = items(&solution.x).remove(0);
    ((0..order.len()).map(|j| r[(j, j)].norm()).collect(), x.subrows(0, a.ncols()).to_owned())
}

#[test]
fn random_patterns_agree_with_dense_qr() {
    for seed in 0..36 {
        let rng = &mut Rng::with_seed(seed);
        let dtype = DTYPES[seed as usize % 4];
        let shape @ [m, n] = [rng.usize(1..=60), rng.usize(1..=60)];
        let count = rng.usize(..3 * m.max(n));
        let a = Sparse::full_rank(rng, dtype, shape, count);
        let b = random(rng, dtype, m, 1 + seed as usize % 3);
        let ordering = orderings(rng, m.min(n))[seed as usize % 3].clone();
        let what = format!("seed {seed}");
        let (found, x) = check_all(
            &what,
            algebra_device(dtype),
            dtype,
            &a,
            &Options::new().ordering(ordering.clone()),
            &b,
        );
        assert_eq!(found.rank, m.min(n), "{what}");
        match ordering {
            Ordering::Given(order) => assert_eq!(found.column_order, order),
            Ordering::Natural => assert!(found.column_order.is_sorted()),
            _ => {}
        }

        let factored = if m < n { a.adjoint().dense() } else { a.dense() };
        let (diagonal, expected) = by_dense_qr(&factored, &found.column_order, &a.dense(), &b);
        let errors = Dense::from_fn(1, found.rank, |_, j| (found.diagonal[j].abs() - diagonal[j]).into());
        check_ratio(&what, dtype, &errors, m.max(n), a.norm());
        check_ratio(&what, dtype, &(x - &expected), m.max(n), norm(&expected).max(norm(&b)));
    }
}

/// Ones, some of whose columns are sums of others, and its rank by exact elimination modulo a prime.
fn dependent(rng: &mut Rng, shape @ [m, n]: [usize; 2], count: usize) -> (Sparse, usize) {
    const PRIME: u64 = 2_147_483_647;
    let mut a = Sparse::random(rng, DType::F64, shape, count).map(|_, _, _| 1.0.into());
    for _ in 0..n / 8 {
        let [sum, first, second] = [0; 3].map(|_| rng.usize(..n));
        let terms =
            a.entries.iter().filter(|entry| [first, second].contains(&entry.1)).map(|&(i, _, x)| (i, sum, x));
        a.entries = a.entries.iter().copied().filter(|entry| entry.1 != sum).chain(terms).collect();
    }
    let mut rows = vec![vec![0u64; n]; m];
    a.entries.iter().for_each(|&(i, j, _)| rows[i][j] += 1);
    for j in 0..n {
        let Some(found) = rows.iter().position(|row| row[j] != 0) else { continue };
        let pivot = rows.swap_remove(found);
        for row in rows.iter_mut().filter(|row| row[j] != 0) {
            let factor = PRIME - row[j];
            (j..n).for_each(|k| row[k] = (row[k] * pivot[j] + pivot[k] * factor) % PRIME);
        }
    }
    (a, m - rows.len())
}

fn check_ranks(device: &Device, seeds: std::ops::Range<u64>, most: usize) {
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        let what = format!("seed {seed}");
        let shape @ [m, n] = [rng.usize(1..most), rng.usize(1..most)];
        let count = rng.usize(..3 * n);
        let (a, rank) = dependent(rng, shape, count);
        let b = random(rng, DType::F64, m, 2);
        let options = Options::new().ordering(orderings(rng, m.min(n))[seed as usize % 3].clone());
        let (found, x) = check_all(&what, device, DType::F64, &a, &options, &b);
        assert_eq!(found.rank, rank, "{what}");
        assert!(m < n || found.column_order[rank..].iter().all(|&dead| x[(dead, 0)] == 0.0.into()), "{what}");
    }
}

#[test]
fn the_shortest_solution_is_that_of_dense_qr_at_any_rank() {
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        let dtype = [DType::F64, DType::C64][seed as usize % 2];
        let shape @ [m, n] = [rng.usize(8..=50), rng.usize(8..=50)];
        let (a, rank) = dependent(rng, shape, 2 * n);
        let b = random(rng, dtype, m, 2);
        let turns = random(rng, dtype, n, 1);
        let a = a.map(|_, j, x| x * turns[(j, 0)] / turns[(j, 0)].norm());
        let (_, qr) = a.factor(algebra_device(dtype), dtype, &Options::new(), None);
        let solution = qr
            .solve_shortest(
                Stored::new(algebra_device(dtype), dtype, Order::Rows, std::slice::from_ref(&b)).view(3),
            )
            .unwrap();
        let x = items(&solution.x).remove(0);
        let (_, expected) = by_dense_qr(&Dense::zeros(0, 0), &[], &a.dense(), &b);
        assert_eq!(solution.rank.to_vec().unwrap(), [rank as i32], "seed {seed}");
        check_solution("shortest", dtype, &a, &b, &x, &residuals(&solution));
        assert!(norm(&(x - &expected)) < 1e-11 * norm(&expected), "seed {seed}");
    }
}

#[test]
fn dependent_columns_are_dead_and_their_unknowns_zero() {
    check_ranks(cpp_device(), 0..40, 90);
}

#[test]
#[ignore = "slow on the host"]
fn dependent_columns_of_larger_matrices() {
    check_ranks(cpp_device(), 100..160, 400);
}

#[test]
fn no_access_strays_or_races() {
    check_ranks(checked(), 3..6, 50);
    let rng = &mut Rng::with_seed(2);
    let a = Sparse::full_rank(rng, DType::F64, [100, 18], 400);
    let b = random(rng, DType::F64, 100, 1);
    check_all("four warps", checked(), DType::F64, &a, &Options::new(), &b);
}

fn check_heights(dtype: DType) {
    // Each has more rows than its block holds at once.
    for rows in [90, 300, 1100] {
        let mut rng = Rng::with_seed(rows as u64);
        let mut a = Sparse::full_rank(&mut rng, dtype, [rows, 35], 12 * rows);
        a.entries
            .extend(a.entries.clone().into_iter().filter(|entry| entry.1 == 3).map(|(i, _, x)| (i, 35, x)));
        a.shape[1] += 1;
        let what = format!("{rows} rows");
        let b = random(&mut rng, dtype, rows, 17);
        assert_eq!(check_all(&what, algebra_device(dtype), dtype, &a, &Options::new(), &b).0.rank, 35);
        let reachable = a.adjoint().times(&random(&mut rng, dtype, rows, 1));
        check_all(&what, algebra_device(dtype), dtype, &a.adjoint(), &Options::new(), &reachable);
    }
}

#[test]
fn fronts_of_every_height() {
    check_heights(if is_webgpu() { DType::F32 } else { DType::F64 });
}

#[test]
#[ignore = "slow on the host"]
fn fronts_of_every_height_in_the_other_dtypes() {
    [DType::F32, DType::C32, DType::C64].into_iter().for_each(check_heights);
}

#[test]
fn lapacks_types_and_scales() {
    for dtype in DTYPES {
        let rng = &mut Rng::with_seed(4);
        for (kind, a) in lapack_types(rng, dtype, 24, 19).iter().enumerate() {
            let a = Sparse::from_dense(a);
            let what = format!("type {kind}");
            let (_, qr) = a.factor(algebra_device(dtype), dtype, &Options::new(), Some(0.0));
            assert_eq!(check_factors(&what, algebra_device(dtype), dtype, &a, &qr).rank, 19, "{what}");
        }
    }
}

#[test]
fn only_an_explicit_tolerance_is_relative_to_the_longest_column() {
    let rng = &mut Rng::with_seed(5);
    let dtype = DType::F64;
    let a = Sparse::full_rank(rng, dtype, [30, 20], 60);
    let b = random(rng, dtype, 30, 1);
    let (_, expected) = check_all("plain", algebra_device(dtype), dtype, &a, &Options::new(), &b);
    for scale in [tiny(dtype), 1.0 / tiny(dtype)] {
        let (found, x) = check_all(
            "scaled",
            algebra_device(dtype),
            dtype,
            &a.map(|_, _, x| x * scale),
            &Options::new(),
            &scaled(&b, scale),
        );
        check_ratio("scaled", dtype, &(x - &expected), 30, norm(&expected));
        assert_eq!(found.rank, 20);
    }

    let scale = |j| {
        if j == 7 {
            1e-5
        } else if j == 11 {
            1e-200
        } else {
            1.0
        }
    };
    let uneven = a.map(|_, j, x| x * scale(j));
    let factor = |tolerance| uneven.factor(algebra_device(dtype), dtype, &Options::new(), tolerance).1;
    assert_eq!(
        [Some(1e-3), None, Some(0.0)].map(|tolerance| factor(tolerance).ranks().unwrap()[0]),
        [18, 20, 20]
    );
    let x = items(&solve(algebra_device(dtype), dtype, &factor(Some(0.0)), &[b]).x).remove(0);
    check_ratio("uneven", dtype, &(map(&x, |j, _, x| x * scale(j)) - &expected), 30, norm(&expected));
}

#[test]
fn each_item_has_its_own_rank_and_status() {
    let rng = &mut Rng::with_seed(6);
    let dtype = DType::F64;
    let a = Sparse::full_rank(rng, dtype, [70, 50], 120);
    let spoilt = |bad: f64| a.map(|_, j, x| if j == 9 { bad.into() } else { x });
    let batch = [
        a.clone(),
        spoilt(f64::NAN),
        spoilt(0.0),
        spoilt(f64::INFINITY),
        a.map(|_, _, _| 0.0.into()),
        a.clone(),
    ];
    let values =
        Stored::new(algebra_device(dtype), dtype, Order::Rows, &batch.each_ref().map(|a| a.values(dtype)));
    let analysis = Analysis::new(cpp_device(), &a.pattern(), &Options::new()).unwrap();
    let qr = analysis.factor(values.view(2)).run().unwrap();
    let ok = Status::Ok;
    let bad = Status::NotFinite;
    assert_eq!(qr.ranks().unwrap(), [50, 0, 49, 0, 0, 50]);
    assert_eq!(qr.statuses().unwrap(), [ok, bad, ok, bad, ok, ok]);
    assert_eq!(triangle(&qr, dtype, 0).r.entries, triangle(&qr, dtype, 5).r.entries);
    assert_eq!(triangle(&qr, dtype, 2).column_order[49], 9);

    let mut b = Vec::from_iter((0..6).map(|_| random(rng, dtype, 70, 2)));
    b[5][(3, 1)] = f64::NAN.into();
    let solution = solve(algebra_device(dtype), dtype, &qr, &b);
    assert_eq!(solution.statuses().unwrap(), [ok, bad, ok, bad, ok, bad]);
    let x = items(&solution.x);
    let left = residuals(&solution);
    [0, 2, 4]
        .into_iter()
        .for_each(|k| check_solution("item", dtype, &batch[k], &b[k], &x[k], &left[2 * k..]));
    let is_nan =
        |k: usize, side| x[k].col_as_slice(side).iter().all(|x| x.re.is_nan()) && left[2 * k + side].is_nan();
    assert_eq!([is_nan(1, 0), is_nan(3, 1), is_nan(5, 0), is_nan(5, 1)], [true, true, false, true]);

    // One matrix serves a batch of right-hand sides.
    let alone = analysis.factor(values.view(2).slice(0, 2..3).unwrap()).run().unwrap();
    let shared = solve(algebra_device(dtype), dtype, &alone, &b[..3]);
    assert_eq!((shared.rank.to_vec().unwrap(), &items(&shared.x)[2]), (vec![49; 3], &x[2]));
}

#[test]
fn the_three_forms_sum_repeats_and_give_answers_their_shapes() {
    // [[1, 2], [2, 4], [3, 6]], with its 6 given as 1 + 5 and an order of its own in each form.
    let forms = [
        (
            Pattern::triplets([3, 2], &[2u8, 0, 1, 2, 0, 1, 2], &[1, 0, 0, 0, 1, 1, 1]),
            [1.0, 1.0, 2.0, 3.0, 2.0, 4.0, 5.0],
        ),
        (Pattern::csc([3, 2], &[0i64, 3, 7], &[2, 1, 0, 2, 0, 1, 2]), [3.0, 2.0, 1.0, 1.0, 2.0, 4.0, 5.0]),
        (Pattern::csr([3, 2], &[0i32, 2, 4, 7], &[1, 0, 0, 1, 1, 0, 1]), [2.0, 1.0, 2.0, 4.0, 1.0, 3.0, 5.0]),
    ];
    for (pattern, values) in forms {
        let analysis =
            Analysis::new(cpp_device(), &pattern.unwrap(), &Options::new().ordering(Ordering::Natural))
                .unwrap();
        let cases: [[&[usize]; 4]; 4] = [
            [&[7], &[3], &[2], &[]],
            [&[7], &[3, 1], &[2, 1], &[1]],
            [&[1, 7], &[1, 3], &[1, 2], &[1]],
            [&[1, 7], &[3], &[1, 2], &[1]],
        ];
        for [given, b, x, residual] in cases {
            let qr = analysis.factor(&cpp_device().upload::<f64>(&values, given).unwrap()).run().unwrap();
            let solution = qr.solve(&cpp_device().upload(&[5.0, 10.0, 15.0], b).unwrap()).unwrap();
            assert_eq!((solution.x.shape(), solution.residual.shape()), (x, residual));
            assert!(solution.rank.to_vec().unwrap() == [1] && residuals(&solution)[0] < 1e-14);
            let x = solution.x.typed::<f64>().unwrap().to_vec().unwrap();
            assert!((x[0] - 5.0).abs() < 1e-14 && x[1] == 0.0, "{x:?}");
        }
    }
}

#[test]
fn empty_shapes_rows_and_columns() {
    let rng = &mut Rng::with_seed(7);
    let dtype = DType::F64;
    for shape @ [m, n] in [[0, 0], [0, 3], [3, 0], [4, 3], [3, 4]] {
        for sides in [0, 2] {
            let a = Sparse::random(rng, dtype, shape, 0);
            let b = random(rng, dtype, m, sides);
            let (found, x) = check_all("empty", algebra_device(dtype), dtype, &a, &Options::new(), &b);
            assert_eq!((found.rank, x), (0, Dense::zeros(n, sides)));
        }
    }
    let analysis = Analysis::new(cpp_device(), &Sparse::grid(3, 2).pattern(), &Options::new()).unwrap();
    let none = analysis.factor(&cpp_device().zeros::<f64>([0, 33]).unwrap()).run().unwrap();
    assert_eq!(none.solve(&cpp_device().zeros::<f64>([9]).unwrap()).unwrap().x.shape(), [0, 9]);
}

#[test]
fn a_triangle_is_left_as_it_is_and_q_has_a_plain_transpose() {
    let given = from_rows(&[[2.0, 1.0, 0.0], [0.0, -3.0, 1e-300], [0.0, 0.0, 4.0]]);
    let natural = Options::new().ordering(Ordering::Natural);
    let (_, qr) = Sparse::from_dense(&given).factor(cpp_device(), DType::F64, &natural, None);
    assert_eq!(triangle(&qr, DType::F64, 0).r.dense(), given);

    let rng = &mut Rng::with_seed(8);
    let dtype = DType::C64;
    let (_, qr) =
        Sparse::full_rank(rng, dtype, [30, 20], 50).factor(algebra_device(dtype), dtype, &natural, None);
    let [q, transposed] = [Transpose::No, Transpose::Yes]
        .map(|form| apply(algebra_device(dtype), dtype, &qr, form, &Dense::identity(30, 30)));
    check_ratio("Q^T", dtype, &(q.transpose() - transposed), 30, 1.0);
}

#[test]
fn memory_and_levels_follow_the_factors() {
    // A chain of columns, and then a tree of them. Dense, either would need 800 MB.
    let chain = Analysis::new(cpp_device(), &Sparse::grid(10_000, 1).pattern(), &Options::new()).unwrap();
    assert!(chain.memory(DType::F64, 1) < 8 << 20, "{}", chain.memory(DType::F64, 1));
    let grid = Analysis::new(cpp_device(), &Sparse::grid(100, 2).pattern(), &Options::new()).unwrap();
    assert!(
        grid.memory(DType::F64, 1) < 64 << 20 && grid.levels() < 40,
        "{grid:?} {}",
        grid.memory(DType::F64, 1)
    );
}

#[test]
fn kernels_compile_for_gpus_old_and_new() {
    let a = Sparse::full_rank(&mut Rng::with_seed(9), DType::F64, [1100, 35], 9000);
    let analysis = Analysis::new(cpp_device(), &a.pattern(), &Options::new()).unwrap();
    [(90, DType::F64), (75, DType::C32)].par_iter().for_each(|&(capability, dtype)| {
        for sku in analysis.skus(dtype, Target::sm(capability)).unwrap() {
            let stats = compiler().inspect(&sku).unwrap().stats();
            let name = sku.to_string();
            let multiplies = capability == 90 && (name.contains("-factor") || name.contains("-reflect"));
            assert_eq!(stats.tensor_core_instructions > 0, multiplies, "{name}");
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_grid_of_a_million_unknowns_solves() {
    let a = Sparse::grid(1000, 2);
    let dtype = DType::F64;
    let expected = random(&mut Rng::with_seed(10), dtype, 1_000_000, 1);
    let (analysis, qr) = a.factor(algebra_device(dtype), dtype, &Options::new(), None);
    println!("{analysis:?} needs {} bytes", analysis.memory(dtype, 1));
    let solution = solve(algebra_device(dtype), dtype, &qr, &[a.times(&expected)]);
    assert_eq!(solution.rank.to_vec().unwrap(), [1_000_000]);
    // Its condition is 4e5.
    assert!(norm(&(&items(&solution.x)[0] - &expected)) < 1e-10 * norm(&expected));
}
