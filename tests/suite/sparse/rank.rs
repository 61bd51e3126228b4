//! Ranks that Heath's method alone gets wrong. `solver::rank` has the cases that every method shares.

use fastrand::Rng;
use kernsmith::DType;
use kernsmith::linalg::Status;
use kernsmith::sparse::{Analysis, Options, Ordering, Qr};

use super::fitting::answers;
use super::matrix::Sparse;
use super::ratios::{check_all, check_factors, solve};
use crate::linalg::oracle::*;
use crate::linalg::stored::{Order, Stored};
use crate::solver::fitting::{Answer, Method, Way, check_condition, ones, shortest, svd};
use crate::solver::rank::{agrees_with_singular_values, chain, in_random_units, product};
use crate::support::{algebra_device, checked, cpp_device};

fn factor(dtype: DType, a: &Sparse, tolerance: Option<f64>) -> Qr {
    a.factor(algebra_device(dtype), dtype, &Options::new(), tolerance).1
}

/// By `solve`, and by `solve_shortest`.
fn both(dtype: DType, qr: &Qr, b: &Dense) -> [Answer; 2] {
    let b = Stored::new(algebra_device(dtype), dtype, Order::Rows, std::slice::from_ref(b));
    [qr.solve(b.view(3)), qr.solve_shortest(b.view(3))].map(|solution| answers(&solution.unwrap()).remove(0))
}

#[track_caller]
fn assert_fits(a: &Dense, b: &Dense, rank: usize, residual: f64) -> [Answer; 2] {
    let answers = both(DType::F64, &factor(DType::F64, &Sparse::from_dense(a), None), b);
    for answer in &answers {
        assert_eq!((answer.rank, answer.status), (rank, Status::Ok));
        assert!((answer.residual - residual).abs() < 1e-3, "{answer:?}");
    }
    answers
}

/// The transposed generator of a queue, at any size.
fn queue(states: usize) -> Sparse {
    let mut entries = vec![];
    for from in 1..states {
        entries.extend([
            (from, from - 1, 1.0),
            (from - 1, from - 1, -1.0),
            (from - 1, from, 2.0),
            (from, from, -2.0),
        ]);
    }
    Sparse { shape: [states; 2], entries: entries.into_iter().map(|(i, j, x)| (i, j, x.into())).collect() }
}

#[test]
fn columns_in_far_different_units_keep_their_rank() {
    let mut rng = Rng::with_seed(1);
    let a = from_rows(&[(); 200].map(|()| [1.0, 1e11 + 2e13 * rng.f64(), 0.1 * rng.f64()]));
    let x = from_rows(&[[5.0], [1e-12], [30.0]]);
    for answer in assert_fits(&a, &(&a * &x), 3, 0.0) {
        assert!(norm(&map(&answer.x, |j, _, found| found / x[(j, 0)] - 1.0)) < 1e-12, "{answer:?}");
    }
}

#[test]
fn a_penalty_on_the_boundary_leaves_the_rank_full() {
    let is_end = |i| i == 0 || i == 49;
    let a = Sparse::grid(50, 1).map(|i, j, x| if i == j && is_end(i) { 1e20.into() } else { x });
    let b = Dense::from_fn(50, 1, |i, _| f64::from(!is_end(i)).into());
    for answer in assert_fits(&a.dense(), &b, 50, 0.0) {
        assert!((answer.x.norm_max() - 300.0).abs() < 1e-9, "{answer:?}");
    }
}

#[test]
fn a_queue_is_singular_at_any_length_and_in_any_order() {
    assert_fits(&chain(20, 2.0), &ones(20), 19, 4.472);
    for (dtype, states) in [(DType::F64, 100), (DType::F64, 3000), (DType::F32, 400)] {
        let backward = Ordering::Given((0..states).rev().collect());
        for ordering in [Ordering::Colamd, Ordering::Natural, backward] {
            let what = format!("{states} states in {dtype}");
            let options = Options::new().ordering(ordering);
            let (_, qr) = queue(states).factor(algebra_device(dtype), dtype, &options, None);
            check_factors(&what, algebra_device(dtype), dtype, &queue(states), &qr);
            for answer in both(dtype, &qr, &ones(states)) {
                assert_eq!((answer.rank, answer.status), (states - 1, Status::Ok), "{what}");
                assert!(
                    (answer.residual / (states as f64).sqrt() - 1.0).abs() < 1e-4,
                    "{what}: {}",
                    answer.residual
                );
            }
        }
    }
}

#[test]
fn small_integer_matrices_have_their_exact_ranks() {
    assert_fits(&from_rows(&[[-1.0, 0.0, -1.0], [100.0, 100.0, 101.0], [1.0, 100.0, 2.0]]), &ones(3), 2, 1.0);
    let rows = [
        [2, 0, 0, -1, 999],
        [-1, 6, 2, 2, 1],
        [-1000, 300, 100, 2000, 1000],
        [-2, 0, 0, 1, -999],
        [3, 0, 0, 0, 1999],
    ];
    let a = from_rows(&rows.map(|row| row.map(f64::from)));
    let [_, answer] = assert_fits(&a, &ones(5), 3, 1.539);
    assert!(norm(&(answer.x - shortest(&a, &ones(5), 3))) < 1e-10);
}

#[test]
fn a_wide_matrix_fits_its_dependent_rows_too() {
    let a = from_rows(&[[1.0, 1.0, 0.0], [1.0, 1.0, 0.0]]);
    for answer in assert_fits(&a, &from_rows(&[[1.0], [3.0]]), 1, 2f64.sqrt()) {
        assert!(norm(&(answer.x - from_rows(&[[1.0], [1.0], [0.0]]))) < 1e-14);
    }
}

fn check_products(dtype: DType, [m, inner, n]: [usize; 3], seeds: std::ops::Range<u64>) {
    let mut clear = 0;
    for seed in seeds.clone() {
        let mut rng = Rng::with_seed(seed);
        let plain = product(&mut rng, dtype, [m, inner, n], 0.05);
        let a = in_random_units(&mut rng, dtype, &plain, [0, 0, 10][seed as usize % 3]);
        let b = random(&mut rng, dtype, m, 1);
        let sparse = Sparse::from_dense(&a);
        let qr = factor(dtype, &sparse, None);
        let what = format!("seed {seed}");
        check_factors(
            &what,
            algebra_device(dtype),
            dtype,
            &if m < n { sparse.adjoint() } else { sparse },
            &qr,
        );
        let [basic, short] = both(dtype, &qr, &b);
        assert_eq!([basic.status, short.status], [Status::Ok; 2], "{what} in {dtype}");
        assert!(short.x.norm_l2() <= 1.001 * basic.x.norm_l2(), "{what} in {dtype}");
        let way = Way { dtype, method: Method::Sparse };
        clear += usize::from(
            [basic, short].iter().all(|answer| agrees_with_singular_values(&what, way, &a, &b, answer)),
        );
    }
    assert!(2 * clear >= seeds.count(), "only {clear} have a clear gap in {dtype}");
}

#[test]
fn products_of_sparse_factors_fit_as_dense_ones_do() {
    check_products(DType::F64, [120, 60, 90], 0..6);
    check_products(DType::F64, [90, 60, 120], 0..3);
    check_products(DType::C32, [120, 60, 90], 0..3);
}

#[test]
#[ignore = "slow on the host"]
fn many_products_of_sparse_factors() {
    check_products(DType::F64, [120, 60, 90], 100..200);
    DTYPES.into_iter().for_each(|dtype| check_products(dtype, [90, 60, 120], 200..215));
}

#[test]
#[ignore = "slow on the host"]
fn larger_products_of_sparse_factors() {
    check_products(DType::F64, [400, 200, 300], 0..6);
}

/// Copies of some matrices along the diagonal.
fn stacked(blocks: &[Sparse], copies: usize) -> Sparse {
    let mut all = Sparse { shape: [0, 0], entries: vec![] };
    for block in blocks.iter().cycle().take(copies * blocks.len()) {
        let [top, left] = all.shape;
        all.entries.extend(block.entries.iter().map(|&(i, j, x)| (top + i, left + j, x)));
        all.shape = [top + block.shape[0], left + block.shape[1]];
    }
    all
}

#[test]
fn hundreds_of_hidden_dependences_are_all_found() {
    // Each has a start, an end and a duration.
    let times = [[1e9, 1e9 + 7.0, 7.0], [2e9, 2e9 + 1.0, 1.0], [3e9, 3e9 + 50.0, 50.0], [1e9, 1e9, 0.0]];
    let mut a = stacked(&[Sparse::from_dense(&from_rows(&times))], 300);
    let natural = Options::new().ordering(Ordering::Natural);
    assert_eq!(check_all("apart", cpp_device(), DType::F64, &a, &natural, &ones(1200)).0.rank, 600);

    // An intercept ties them together.
    a.entries.extend((0..1200).map(|i| (i, 900, 1.0.into())));
    a.shape[1] += 1;
    assert_eq!(check_all("tied", cpp_device(), DType::F64, &a, &natural, &ones(1200)).0.rank, 601);
}

#[test]
fn a_large_null_space_is_removed_by_a_second_factorisation() {
    let mut rng = Rng::with_seed(2);
    let block = product(&mut rng, DType::F64, [7, 3, 6], 1.0);
    for block in [block.clone(), block.adjoint().to_owned()] {
        let (m, n) = block.shape();
        let b = random(&mut rng, DType::F64, m, 1);
        let x = shortest(&block, &b, 3);
        let qr = factor(DType::F64, &stacked(&[Sparse::from_dense(&block)], 150), None);
        let [_, answer] = both(DType::F64, &qr, &Dense::from_fn(150 * m, 1, |i, _| b[(i % m, 0)]));
        assert_eq!((answer.rank, answer.status), (450, Status::Ok));
        assert!(map(&answer.x, |j, _, found| found - x[(j % n, 0)]).norm_max() < 1e-11, "{m} x {n}");
    }
}

#[test]
fn each_item_of_a_batch_is_repaired_for_itself() {
    let singular = queue(70);
    let regular = singular.map(|i, j, x| if i == j { 2.0 * x } else { x });
    let batch = [&regular, &singular, &singular.map(|_, _, _| f64::NAN.into()), &singular, &regular];
    for device in [cpp_device(), checked()] {
        let values = Stored::new(device, DType::F64, Order::Rows, &batch.map(|a| a.values(DType::F64)));
        let options = Options::new().ordering(Ordering::Natural);
        let qr = Analysis::new(device, &singular.pattern(), &options)
            .unwrap()
            .factor(values.view(2))
            .run()
            .unwrap();
        let found = answers(&solve(device, DType::F64, &qr, &[ones(70)]));
        assert_eq!(found.iter().map(|answer| answer.rank).collect::<Vec<_>>(), [70, 69, 0, 69, 70]);
        assert_eq!(
            qr.statuses().unwrap(),
            [Status::Ok, Status::Ok, Status::NotFinite, Status::Ok, Status::Ok]
        );
        assert!(found[0].residual < 1e-13 && (found[1].residual - 70f64.sqrt()).abs() < 1e-12);
        assert_eq!((&found[0].x, &found[1].x), (&found[4].x, &found[3].x));
    }
}

#[test]
fn one_items_repair_serves_only_the_items_that_it_is_right_for() {
    let states = 70;
    let falling = queue(states);
    let rising = falling.map(|_, _, x| 3.0 * x.re.signum() - x);
    // It is in doubt, but of full rank.
    let nudged = falling.map(|i, j, x| if (i, j) == (0, 0) { x + 2e-12 } else { x });
    let split = falling.map(|i, j, x| if i.min(j) >= states - 3 { 0.0.into() } else { x });
    let kinds = [&falling, &rising, &nudged, &split];
    let batch: Vec<Sparse> = (0..20)
        .map(|item| kinds[[0, 1, 0, 2, 0, 3][item % 6]].map(|_, _, x| x * (item + 1) as f64))
        .collect();
    let values: Vec<Dense> = batch.iter().map(|a| a.values(DType::F64)).collect();
    let values = Stored::new(cpp_device(), DType::F64, Order::Rows, &values);
    let analysis =
        Analysis::new(cpp_device(), &falling.pattern(), &Options::new().ordering(Ordering::Natural)).unwrap();
    let b = [random(&mut Rng::with_seed(4), DType::F64, states, 1)];
    let together =
        answers(&solve(cpp_device(), DType::F64, &analysis.factor(values.view(2)).run().unwrap(), &b));
    for (item, found) in together.iter().enumerate() {
        let qr = analysis.factor(values.view(2).slice(0, item..=item).unwrap()).run().unwrap();
        let alone = answers(&solve(cpp_device(), DType::F64, &qr, &b)).remove(0);
        assert_eq!((found.rank, found.status), (alone.rank, Status::Ok), "item {item}");
        assert!((found.residual - alone.residual).abs() < 1e-2, "item {item}: {found:?}");
        check_condition(&format!("item {item}"), found, alone.condition);
    }
    assert_eq!([0, 1, 3].map(|item| together[item].rank), [69, 69, 70]);
}

#[test]
fn an_explicit_tolerance_does_not_hide_a_dependence_unless_it_is_zero() {
    let ranks = [1e-6, 1e-15, 0.0].map(|tolerance| {
        let mut a = queue(100);
        // Only the last column's remainder shows that it is singular, and this spoils that.
        a.entries.push((99, 99, 1.0.into()));
        let options = Options::new().ordering(Ordering::Natural);
        a.factor(cpp_device(), DType::F64, &options, Some(tolerance)).1.ranks().unwrap()[0]
    });
    assert_eq!(ranks, [99, 99, 100]);
}

#[test]
fn the_condition_of_a_large_matrix_is_estimated() {
    // The Laplacian's eigenvalues are known.
    let side = 60;
    let answer = &both(DType::F64, &factor(DType::F64, &Sparse::grid(side, 2), None), &ones(side * side))[0];
    check_condition("a grid", answer, (std::f64::consts::FRAC_PI_2 / (side + 1) as f64).tan().powi(-2));

    let identity = stacked(&[Sparse::from_dense(&ones(1))], 20_000);
    check_condition(
        "the identity",
        &both(DType::F64, &factor(DType::F64, &identity, None), &ones(20_000))[0],
        1.0,
    );

    let mut rng = Rng::with_seed(5);
    let signs: Vec<f64> = (0..200).map(|_| if rng.bool() { 1.0 } else { -1.0 }).collect();
    let a = Sparse::from_dense(&Dense::from_fn(200, 200, |i, j| {
        (f64::from(i == j) + signs[i] * signs[j]).into()
    }));
    check_condition("mixed signs", &both(DType::F64, &factor(DType::F64, &a, None), &ones(200))[0], 201.0);

    let a = Sparse::full_rank(&mut Rng::with_seed(3), DType::F64, [40, 70], 150);
    let (_, s, _) = svd(&a.dense());
    check_condition("wide", &both(DType::F64, &factor(DType::F64, &a, None), &ones(40))[0], s[0] / s[39]);
}

#[test]
#[ignore = "slow on the host"]
fn a_long_second_difference_keeps_its_rank() {
    let n = 100_000;
    let answer = &both(DType::F64, &factor(DType::F64, &Sparse::grid(n, 1), None), &ones(n))[0];
    assert_eq!((answer.rank, answer.status), (n, Status::Ok));
    check_condition("the second difference", answer, 4e9);
    assert!((answer.x.norm_max() / 1.25e9 - 1.0).abs() < 1e-4, "{}", answer.x.norm_max());
}
