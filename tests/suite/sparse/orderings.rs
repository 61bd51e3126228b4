//! The orders of the columns, and the trees that they give.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMat;
use faer::sparse::linalg::colamd;
use fastrand::Rng;
use kernsmith::DType;
use kernsmith::sparse::{Analysis, Options, Ordering};
use rayon::prelude::*;

use super::matrix::Sparse;
use super::ratios::{check_all, check_solution, items, residuals, solve, triangle};
use crate::linalg::oracle::random;
use crate::support::{checked, cpp_device};

fn analyse(a: &Sparse, ordering: Ordering) -> Analysis {
    Analysis::new(cpp_device(), &a.pattern(), &Options::new().ordering(ordering)).unwrap()
}

/// Its levels and its bytes, which tell two trees apart.
fn outline(a: &Sparse, ordering: Ordering) -> (usize, usize) {
    let analysis = analyse(a, ordering);
    (analysis.levels(), analysis.memory(DType::F64, 1))
}

fn column_order(a: &Sparse, ordering: Ordering) -> Vec<usize> {
    let (_, qr) = a.factor(cpp_device(), DType::F64, &Options::new().ordering(ordering), None);
    triangle(&qr, DType::F64, 0).column_order
}

/// A square matrix whose diagonal dominates these other positions.
fn dominant(order: usize, positions: impl IntoIterator<Item = (usize, usize)>) -> Sparse {
    let mut diagonal = vec![1.0; order];
    let mut entries = vec![];
    for (i, j) in positions.into_iter().filter(|(i, j)| i != j) {
        diagonal[i] += 1.0;
        entries.push((i, j, (-1.0).into()));
    }
    entries.extend(diagonal.into_iter().enumerate().map(|(i, value)| (i, i, value.into())));
    Sparse { shape: [order, order], entries }
}

fn band(order: usize, half_width: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..order)
        .flat_map(move |i| (i.saturating_sub(half_width)..order.min(i + half_width + 1)).map(move |j| (i, j)))
}

/// Bands as they come: plain, wide, closed into a ring, with a dense column, and with their columns shuffled.
fn bands(order: usize) -> [(&'static str, Sparse); 5] {
    let mut places = Vec::from_iter(0..order);
    Rng::with_seed(0).shuffle(&mut places);
    [
        ("tridiagonal", dominant(order, band(order, 1))),
        ("wide", dominant(order, band(order, 6))),
        ("ring", dominant(order, band(order, 1).chain([(0, order - 1), (order - 1, 0)]))),
        ("bordered", dominant(order, band(order, 1).chain((0..order).map(|i| (i, 0))))),
        ("shuffled", dominant(order, band(order, 2).map(|(i, j)| (places[i], places[j])))),
    ]
}

fn check_solves(what: &str, a: &Sparse, ordering: Ordering) {
    let b = random(&mut Rng::with_seed(1), DType::F64, a.shape[0], 1);
    let (_, qr) = a.factor(cpp_device(), DType::F64, &Options::new().ordering(ordering), None);
    let solution = solve(cpp_device(), DType::F64, &qr, std::slice::from_ref(&b));
    assert_eq!(solution.rank.to_vec().unwrap(), [a.shape[1] as i32], "{what}");
    check_solution(what, DType::F64, a, &b, &items(&solution.x)[0], &residuals(&solution));
}

#[test]
fn a_band_has_few_levels_by_default() {
    for (name, a) in bands(20_000) {
        let (levels, bytes) = outline(&a, Ordering::Automatic);
        let (chain_levels, chain_bytes) = outline(&a, Ordering::Colamd);
        assert!(levels <= 20 && chain_levels > 1000, "{name}: {levels} and {chain_levels}");
        assert!(bytes < 3 * chain_bytes, "{name}: {bytes} and {chain_bytes}");
    }
}

#[test]
fn a_dissected_band_solves() {
    for (name, a) in bands(900) {
        for ordering in [Ordering::Automatic, Ordering::NestedDissection] {
            assert!(analyse(&a, ordering.clone()).levels() < 30, "{name} by {ordering:?}");
            check_solves(name, &a, ordering);
        }
    }
}

#[test]
fn a_dissected_tree_makes_no_access_stray() {
    let a = dominant(450, band(450, 1));
    assert!(analyse(&a, Ordering::Automatic).levels() < analyse(&a, Ordering::Colamd).levels());
    let b = random(&mut Rng::with_seed(2), DType::F64, 450, 1);
    let (_, qr) = a.factor(checked(), DType::F64, &Options::new(), None);
    let solution = solve(checked(), DType::F64, &qr, std::slice::from_ref(&b));
    check_solution("checked", DType::F64, &a, &b, &items(&solution.x)[0], &residuals(&solution));
}

#[test]
fn the_default_is_colamd_where_dissection_would_not_repay() {
    for a in [Sparse::grid(50, 2), Sparse::grid(14, 3)] {
        assert_eq!(outline(&a, Ordering::Automatic), outline(&a, Ordering::Colamd));
        assert_ne!(outline(&a, Ordering::Automatic), outline(&a, Ordering::NestedDissection));
    }
}

#[test]
fn the_default_dissects_a_mesh_that_takes_seconds_to_factor() {
    let a = Sparse::grid(6, 6);
    let (_, bytes) = outline(&a, Ordering::Automatic);
    let (_, colamd_bytes) = outline(&a, Ordering::Colamd);
    assert!(bytes < colamd_bytes, "{bytes} and {colamd_bytes}");
}

#[test]
fn dissection_takes_any_pattern() {
    let options = Options::new().ordering(Ordering::NestedDissection);
    let rng = &mut Rng::with_seed(3);
    let patterns = [
        ("no entries", Sparse::random(rng, DType::F64, [7, 5], 0), 0),
        ("one entry", dominant(1, []), 1),
        ("many components", Sparse::full_rank(rng, DType::F64, [260, 240], 100), 240),
        ("wide", Sparse::full_rank(rng, DType::F64, [30, 70], 150), 30),
        ("dense column", dominant(150, (0..150).map(|i| (i, 9))), 150),
        ("grid", Sparse::grid(16, 2), 256),
    ];
    for (name, a, rank) in patterns {
        let b = random(rng, DType::F64, a.shape[0], 1);
        assert_eq!(check_all(name, cpp_device(), DType::F64, &a, &options, &b).0.rank, rank, "{name}");
    }
    for shape in [[0, 0], [3, 0], [0, 3]] {
        let a = Sparse { shape, entries: vec![] };
        assert_eq!(analyse(&a, Ordering::NestedDissection).levels(), 0);
    }
}

#[test]
fn dissection_leaves_out_rows_that_would_swell_the_graph() {
    // Each row is too short to be dense, but joins 300 columns.
    let rng = &mut Rng::with_seed(4);
    let long_rows = (0..12).flat_map(|i| rng.choose_multiple(0..2000, 300).into_iter().map(move |j| (i, j)));
    let a = dominant(2000, long_rows);
    let (_, bytes) = outline(&a, Ordering::NestedDissection);
    // Without them no column has a neighbour, so none moves.
    assert_eq!(bytes, outline(&a, Ordering::Natural).1);
}

#[test]
fn an_order_is_the_same_on_every_thread() {
    let a = dominant(600, band(600, 2));
    for ordering in [Ordering::Automatic, Ordering::NestedDissection] {
        let orders: Vec<_> = (0..4).into_par_iter().map(|_| column_order(&a, ordering.clone())).collect();
        assert!(orders.iter().all(|order| *order == orders[0]), "{ordering:?}");
        assert_ne!(orders[0], column_order(&a, Ordering::Colamd), "{ordering:?}");
    }
}

fn by_faer(a: &Sparse) -> Vec<usize> {
    let [m, n] = a.shape;
    let positions: Vec<_> = a.entries.iter().map(|&(i, j, _)| faer::sparse::Pair::new(i, j)).collect();
    let (pattern, _) = SymbolicSparseColMat::<usize>::try_new_from_indices(m, n, &positions).unwrap();
    // faer takes the limits as fractions of n.
    let dense = 10.0 / (n as f64).sqrt();
    let control = colamd::Control { dense_row: dense, dense_col: dense, aggressive: true };
    let mut scratch = MemBuffer::new(colamd::order_scratch::<usize>(m, n, positions.len()));
    let mut order = vec![0; n];
    colamd::order(&mut order, &mut vec![0; n], pattern.as_ref(), control, MemStack::new(&mut scratch))
        .unwrap();
    order
}

#[test]
fn colamd_gives_the_order_that_faers_does() {
    let rng = &mut Rng::with_seed(5);
    let mut matrices = vec![Sparse::grid(15, 2), Sparse::grid(6, 3)];
    matrices.push(dominant(200, band(200, 1).chain((0..200).map(|i| (i, 70)))));
    for _ in 0..20 {
        let n = rng.usize(2..120);
        let m = n + rng.usize(..n);
        let count = rng.usize(..3 * n);
        matrices.push(Sparse::full_rank(rng, DType::F64, [m, n], count));
    }
    for (number, a) in matrices.iter().enumerate() {
        assert_eq!(column_order(a, Ordering::Colamd), by_faer(a), "matrix {number}");
    }
}

#[test]
fn a_large_tree_is_the_same_from_entries_in_any_order() {
    // Its tables are large enough to be made on threads.
    let mut a = Sparse::grid(160, 2);
    let (levels, bytes) = outline(&a, Ordering::Colamd);
    a.entries.sort_by_key(|&(i, j, _)| (j, i));
    assert_eq!(outline(&a, Ordering::Colamd), (levels, bytes));
    assert_eq!(outline(&a, Ordering::Given(by_faer(&a))), (levels, bytes));
}
