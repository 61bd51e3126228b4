//! Dense rows, which are set aside and brought back by an update.

use fastrand::Rng;
use kernsmith::DType;
use kernsmith::linalg::Status;
use kernsmith::sparse::{Analysis, Options};

use super::matrix::Sparse;
use super::ratios::{check_factors, check_solution, items, reals, residuals, solve};
use crate::linalg::oracle::{Dense, norm, random};
use crate::linalg::stored::{Order, Stored};
use crate::support::{algebra_device, cpp_device};

/// Enough columns for a full row to be dense.
const WIDE_ENOUGH: usize = 1100;

fn with_dense_rows(mut a: Sparse, rows: &Dense) -> Sparse {
    for i in 0..rows.nrows() {
        a.entries.extend((0..rows.ncols()).map(|j| (a.shape[0] + i, j, rows[(i, j)])));
    }
    a.shape[0] += rows.nrows();
    a
}

/// A diagonal, with a full last row and column.
fn arrow(rng: &mut Rng, dtype: DType, n: usize) -> Sparse {
    let column = random(rng, dtype, n, 1);
    let entries = (0..n - 1).flat_map(|i| [(i, i, 3.0.into()), (i, n - 1, column[(i, 0)])]).collect();
    with_dense_rows(Sparse { shape: [n - 1, n], entries }, &random(rng, dtype, 1, n))
}

/// The differences of neighbours, which leave a constant free.
fn differences(n: usize) -> Sparse {
    Sparse {
        shape: [n - 1, n],
        entries: (1..n).flat_map(|j| [(j - 1, j - 1, (-1.0).into()), (j - 1, j, 1.0.into())]).collect(),
    }
}

/// Checks both kinds of solution, and gives the shortest.
fn check(what: &str, dtype: DType, a: &Sparse, b: &Dense, rank: usize) -> Dense {
    let (analysis, qr) = a.factor(algebra_device(dtype), dtype, &Options::new(), None);
    let lines = a.shape[0] + a.shape[1];
    assert!(
        analysis.memory(dtype, 1) < 100 * lines * dtype.size() + 100 * a.entries.len(),
        "{what}: {analysis:?}"
    );
    let stored = Stored::new(algebra_device(dtype), dtype, Order::Rows, std::slice::from_ref(b));
    let [_, shortest] =
        [qr.solve(stored.view(3)).unwrap(), qr.solve_shortest(stored.view(3)).unwrap()].map(|solution| {
            assert_eq!(
                (solution.rank.to_vec().unwrap(), solution.statuses().unwrap()),
                (vec![rank as i32], vec![Status::Ok]),
                "{what}"
            );
            let x = items(&solution.x).remove(0);
            check_solution(what, dtype, a, b, &x, &residuals(&solution));
            x
        });
    shortest
}

fn check_arrow(dtype: DType, n: usize, accuracy: f64) {
    let mut rng = Rng::with_seed(1);
    let a = arrow(&mut rng, dtype, n);
    let x = random(&mut rng, dtype, n, 2);
    assert!(norm(&(check("an arrow", dtype, &a, &a.times(&x), n) - &x)) < accuracy * norm(&x));
}

#[test]
fn an_arrow_solves_in_memory_proportional_to_its_side() {
    check_arrow(DType::F64, 4000, 1e-10);
    check_arrow(DType::C32, WIDE_ENOUGH, 1e-3);
}

#[test]
#[ignore = "slow on the host"]
fn so_does_one_of_a_hundred_thousand() {
    check_arrow(DType::F64, 100_000, 1e-10);
}

#[test]
fn dense_rows_add_to_the_rank_only_what_is_new() {
    let n = WIDE_ENOUGH;
    let mut rng = Rng::with_seed(2);
    let sum = Dense::from_fn(1, n, |_, _| 1.0.into());
    let twice = with_dense_rows(with_dense_rows(differences(n), &sum), &sum);
    check("a sum, twice", DType::F64, &twice, &random(&mut rng, DType::F64, n + 1, 2), n);

    let alternating = Dense::from_fn(2, n, |i, j| if (j >> i) % 2 == 0 { 1.0 } else { -1.0 }.into());
    let blind = with_dense_rows(differences(n), &alternating);
    let x = check("blind to a constant", DType::F64, &blind, &random(&mut rng, DType::F64, n + 1, 1), n - 1);
    assert!(norm(&(sum * &x)) < 1e-12 * norm(&x));
}

#[test]
fn the_sparse_rows_alone_may_be_badly_conditioned() {
    let n = WIDE_ENOUGH;
    let mut rng = Rng::with_seed(3);
    for pin in [1e-4, 1e-8, 1e-11, 1e-14] {
        let mut a = differences(n);
        a.entries.push((n - 1, 0, pin.into()));
        a.shape[0] += 1;
        let a = with_dense_rows(a, &Dense::from_fn(1, n, |_, _| 0.03.into()));
        let b = random(&mut rng, DType::F64, n + 1, 1);
        check(&format!("pinned by {pin}"), DType::F64, &a, &b, n);
        let qr = a.factor(cpp_device(), DType::F64, &Options::new(), None).1;
        // It is 2 over the least singular value of the differences.
        let condition = reals(&solve(cpp_device(), DType::F64, &qr, &[b]).condition)[0];
        assert!((70.0..7000.0).contains(&condition), "{condition}");
    }
}

#[test]
fn a_wide_matrix_has_its_dense_columns_set_aside() {
    let mut rng = Rng::with_seed(4);
    let tall = Sparse::full_rank(&mut rng, DType::C64, [WIDE_ENOUGH + 20, WIDE_ENOUGH], 300);
    let tall = with_dense_rows(tall, &random(&mut rng, DType::C64, 3, WIDE_ENOUGH));
    // It is the shortest solution, as it is a combination of the rows.
    let x = tall.times(&random(&mut rng, DType::C64, WIDE_ENOUGH, 1));
    let a = tall.adjoint();
    assert!(norm(&(check("wide", DType::C64, &a, &a.times(&x), WIDE_ENOUGH) - &x)) < 1e-11 * norm(&x));
}

#[test]
fn each_item_and_each_side_stands_alone() {
    let mut rng = Rng::with_seed(5);
    let a = arrow(&mut rng, DType::F64, WIDE_ENOUGH);
    let batch = [
        a.clone(),
        a.map(|i, _, x| if i == WIDE_ENOUGH - 1 { f64::NAN.into() } else { x }),
        a.map(|_, _, x| 2.0 * x),
    ];
    let values =
        Stored::new(cpp_device(), DType::F64, Order::Rows, &batch.each_ref().map(|a| a.values(DType::F64)));
    let qr = Analysis::new(cpp_device(), &a.pattern(), &Options::new())
        .unwrap()
        .factor(values.view(2))
        .run()
        .unwrap();
    let mut b = vec![random(&mut rng, DType::F64, WIDE_ENOUGH, 2); 3];
    b[2][(7, 0)] = f64::INFINITY.into();
    let solution = solve(cpp_device(), DType::F64, &qr, &b);
    assert_eq!(solution.statuses().unwrap(), [Status::Ok, Status::NotFinite, Status::NotFinite]);
    let x = items(&solution.x);
    assert!((x[0].col(1) - x[2].col(1) * 2.0).norm_max() < 1e-12 && x[2][(0, 0)].is_nan());
}

#[test]
#[ignore = "slow on the host"]
fn r_and_q_are_still_those_of_all_the_rows() {
    let a = arrow(&mut Rng::with_seed(6), DType::F64, WIDE_ENOUGH);
    let qr = a.factor(cpp_device(), DType::F64, &Options::new(), None).1;
    assert_eq!(check_factors("an arrow", cpp_device(), DType::F64, &a, &qr).rank, WIDE_ENOUGH);
}
