//! Shapes, and where arrays come from and go.

use faer::mat;
use kernsmith::linalg::{Transpose, Triangle};
use kernsmith::solver::{Array, Solver, Vectors};
use kernsmith::{Error, catalog};
use ndarray::{Array1, Array3, array};

use super::{ROUTES, solver};
use crate::support::cpp_device;

fn ones(shape: &[usize]) -> Array<f64> {
    Array::new(vec![1.0; shape.iter().product()], shape).unwrap()
}

#[test]
fn the_shapes_of_a_and_b_decide_that_of_x() {
    let cases: [[&[usize]; 3]; 8] = [
        [&[1, 1], &[1], &[1]],
        [&[1, 1], &[1, 3], &[1, 3]],
        [&[1, 1], &[4, 1, 3], &[4, 1, 3]],
        [&[4, 1, 1], &[1], &[4, 1]],
        [&[4, 1, 1], &[4, 1], &[4, 1]],
        [&[1, 1, 1], &[4, 1], &[4, 1]],
        [&[0, 1, 1], &[1], &[0, 1]],
        [&[1, 1], &[2, 1, 0], &[2, 1, 0]],
    ];
    let solver = solver();
    for (route, [a, b, x]) in ROUTES.into_iter().flat_map(|route| cases.map(|case| (route, case))) {
        let lu = solver.lu(ones(a)).route(route).wait().unwrap();
        let cholesky = solver.cholesky(ones(a), Triangle::Upper).route(route).wait().unwrap();
        for found in [
            solver.lu_solve(&lu, Transpose::Yes, ones(b)).route(route).wait().unwrap().x,
            solver.cholesky_solve(&cholesky, ones(b)).route(route).wait().unwrap().x,
            solver.lstsq(ones(a), ones(b)).route(route).wait().unwrap().x,
        ] {
            assert_eq!(
                (found.shape(), found.to_vec().unwrap()),
                (x, ones(x).to_vec().unwrap()),
                "{a:?} {b:?}"
            );
        }
    }
}

#[test]
fn a_batch_of_70000_and_one_of_none() {
    let solver = solver();
    for items in [70_000, 0] {
        let squares =
            Array::new((1..=items).map(|item| (item * item) as f64).collect(), [items, 1, 1]).unwrap();
        let roots = solver.cholesky(&squares, Triangle::Lower).wait().unwrap();
        assert!(roots.factor().to_vec().unwrap().into_iter().eq((1..=items).map(|item| item as f64)));
        let eigh = solver.eigh(&squares, Triangle::Lower, Vectors::Thin).wait().unwrap();
        let svd = solver.svd(&squares, Vectors::Thin).wait().unwrap();
        assert!(
            [eigh.values, svd.s].iter().all(|values| values.to_vec().unwrap() == squares.to_vec().unwrap())
        );
        assert_eq!(solver.qr(&squares, Vectors::Full).wait().unwrap().statuses.len(), items);
    }
}

#[test]
fn wrong_shapes_are_named() {
    let solver = solver();
    let tall = solver.lu(ones(&[3, 2])).wait().unwrap();
    for (error, expected) in [
        (solver.lu(ones(&[3])).wait().unwrap_err(), "lu: `a` must be a matrix or a batch of them"),
        (
            solver.eigh(ones(&[3, 2]), Triangle::Lower, Vectors::None).plan().unwrap_err(),
            "`a` must be square",
        ),
        (solver.lu_solve(&tall, Transpose::No, ones(&[3])).wait().unwrap_err(), "`a` must be square"),
        (solver.lstsq(ones(&[3, 2]), ones(&[2])).wait().unwrap_err(), "`b` must have 3 rows"),
        (
            solver.lstsq(ones(&[2, 3, 2]), ones(&[5, 3])).wait().unwrap_err(),
            "`b` must have a batch of 2 or 1",
        ),
        (solver.lstsq(ones(&[3, 2]), ones(&[3])).tolerance(2.0).wait().unwrap_err(), "the tolerance must be"),
        (solver.qr(ones(&[1 << 40, 0, 0]), Vectors::None).wait().unwrap_err(), "a batch has at most"),
        (Solver::with_queue(cpp_device(), 0).unwrap_err(), "a queue holds 1 to"),
    ] {
        assert!(matches!(error, Error::Op(_)) && error.to_string().contains(expected), "{error}");
    }
    assert!(matches!(Array::new(vec![1.0; 5], [2, 3]), Err(Error::Layout(_))));
}

#[test]
fn what_comes_from_the_device_stays_there() {
    for route in ROUTES {
        let a = Array::from(cpp_device().upload(&[0.0, 2.0, 4.0, 1.0], [2, 2]).unwrap());
        let lu = solver().lu(&a).route(route).wait().unwrap();
        let doubled = catalog::mul(lu.factors().view().unwrap(), 2.0).unwrap();
        assert_eq!(
            (doubled.to_vec().unwrap(), a.to_vec().unwrap()),
            (vec![8.0, 2.0, 0.0, 4.0], vec![0.0, 2.0, 4.0, 1.0])
        );
        let x = solver().lu_solve(&lu, Transpose::No, vec![6.0, 7.0]).route(route).wait().unwrap().x;
        assert!(x.view().is_none() && x.to_vec().unwrap() == [1.0, 3.0]);
    }
}

#[test]
fn faer_and_ndarray_go_in_and_come_back() {
    let solver = solver();
    let a = mat![[4.0, 2.0], [2.0, 10.0]];
    let factor = solver.cholesky(&a, Triangle::Upper).wait().unwrap();
    assert_eq!(faer::Mat::try_from(factor.factor()).unwrap(), mat![[2.0, 1.0], [0.0, 3.0]]);
    let x = solver.cholesky_solve(&factor, array![6.0, 12.0]).wait().unwrap().x;
    assert_eq!(Array1::try_from(&x).unwrap(), array![1.0, 1.0]);

    let turned = Array3::from_shape_fn((2, 3, 4), |(i, j, k)| (100 * i + 10 * j + k) as f32).reversed_axes();
    let array = Array::from(turned.view());
    assert_eq!(Array3::try_from(&array).unwrap(), turned);
    assert!(faer::Mat::try_from(&array).is_err() && Array1::try_from(&array).is_err());
    let wide = mat![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    assert_eq!(Array::from(wide.transpose()).to_vec().unwrap(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
}
