//! Bad items, and the values that users of other solvers have missed.

use kernsmith::linalg::Status::{NotFinite, NotPositiveDefinite, Ok, Singular};
use kernsmith::linalg::{Transpose, Triangle};
use kernsmith::solver::{Array, Route, Vectors};
use kernsmith::{Complex32, Error};

use super::{ROUTES, Tested, batch, for_each_type, items, solver};
use crate::linalg::oracle::{Dense, from_rows, norm};

#[test]
fn one_column_at_extreme_scales_and_one_that_is_imaginary() {
    for route in ROUTES {
        for s in [1e25f32, 1e-25] {
            let r = solver()
                .qr(Array::new(vec![3.0 * s, 4.0 * s], [2, 1]).unwrap(), Vectors::None)
                .route(route)
                .wait()
                .unwrap()
                .r;
            assert!((r.to_vec().unwrap()[0] / s + 5.0).abs() < 1e-6, "{r:?} by {route:?}");
        }
        let column = Array::new(vec![Complex32::new(0.0, 3.0), 4.0.into()], [2, 1]).unwrap();
        let r = solver().qr(column, Vectors::None).route(route).wait().unwrap().r;
        assert!((r.to_vec().unwrap()[0] + 5.0).norm() < 1e-6, "{r:?} by {route:?}");
    }
}

#[test]
fn a_subnormal_matrix_is_solved_with() {
    let a = [4.0, 2.0, 2.0, 3.0];
    let b = [8.0, 8.0];
    let tiny = 2f64.powi(-1000) * 2f64.powi(-50);
    for (route, transpose) in
        ROUTES.into_iter().flat_map(|route| [(route, Transpose::No), (route, Transpose::Yes)])
    {
        let solver = solver();
        let lu =
            solver.lu(Array::new(a.map(|x| x * tiny).to_vec(), [2, 2]).unwrap()).route(route).wait().unwrap();
        let b = Array::from(b.map(|x| x * tiny).to_vec());
        let solved = solver.lu_solve(&lu, transpose, b).route(route).wait().unwrap();
        assert_eq!((solved.statuses, solved.x.to_vec().unwrap()), (vec![Ok], vec![1.0, 2.0]), "by {route:?}");
    }
}

#[test]
fn one_subnormal_pivot_among_ordinary_ones_is_divided_by() {
    fn check<T: Tested>(tiny: f64) {
        let a = from_rows(&[[1.0, 1.0, 0.0], [0.0, 2.0 * tiny, 0.0], [0.0, tiny, 1.0]]);
        let factors = from_rows(&[[1.0, 1.0, 0.0], [0.0, 2.0 * tiny, 0.0], [0.0, 0.5, 1.0]]);
        let systems = [
            (Transpose::No, [[3.0], [4.0 * tiny], [0.0]], [[1.0], [2.0], [-2.0 * tiny]]),
            (Transpose::Yes, [[0.0], [7.0 * tiny], [3.0]], [[0.0], [2.0], [3.0]]),
        ];
        for route in ROUTES {
            let solver = solver();
            let lu = solver.lu(batch::<T>(std::slice::from_ref(&a))).route(route).wait().unwrap();
            assert_eq!(lu.statuses(), [Ok], "by {route:?}");
            assert!(items(lu.factors())[0] == factors, "by {route:?}");
            for (transpose, b, x) in &systems {
                let b = batch::<T>(&[from_rows(b), from_rows(b)]);
                let solved = solver.lu_solve(&lu, *transpose, b).route(route).wait().unwrap();
                assert_eq!(solved.statuses, [Ok, Ok], "{transpose:?} by {route:?}");
                assert!(items(&solved.x)[1] == from_rows(x), "{transpose:?} by {route:?}");
            }
        }
    }
    check::<f64>(f64::MIN_POSITIVE / 1024.0);
    check::<Complex32>(f64::from(f32::MIN_POSITIVE) / 1024.0);
}

#[test]
fn cholesky_tells_indefinite_from_not_finite() {
    let all = [[[4.0, 2.0], [2.0, 2.0]], [[4.0, 2.0], [2.0, 1.0]], [[f64::NAN, 0.0], [0.0, 1.0]]]
        .map(|rows| from_rows(&rows));
    for route in ROUTES {
        let found = solver().cholesky(batch::<f64>(&all), Triangle::Lower).route(route).wait().unwrap();
        assert_eq!(found.statuses(), [Ok, NotPositiveDefinite { at: 2 }, NotFinite]);
        assert!(items(found.factor())[0] == from_rows(&[[2.0, 0.0], [1.0, 1.0]]));
    }
}

#[test]
fn an_item_that_is_not_finite_is_flagged_and_spoils_no_other() {
    let good = from_rows(&[[4.0, 1.0, 0.5], [1.0, 3.0, 0.25], [0.5, 0.25, 2.0]]);
    for (route, bad) in ROUTES.into_iter().flat_map(|route| [(route, f64::INFINITY), (route, f64::NAN)]) {
        let mut planted = good.clone();
        planted[(2, 0)] = bad.into();
        let solver = solver();
        let b = Array::from(vec![1.0, 2.0, 3.0]);
        let answers = |neighbour: &Dense| {
            let a = batch::<f64>(&[neighbour.clone(), good.clone()]);
            let qr = solver.qr(&a, Vectors::Thin).route(route).wait().unwrap();
            let fit = solver.lstsq(&a, &b).route(route).wait().unwrap();
            let lu = solver.lu(&a).route(route).wait().unwrap();
            let solved = solver.lu_solve(&lu, Transpose::No, &b).route(route).wait().unwrap();
            let cholesky = solver.cholesky(&a, Triangle::Lower).route(route).wait().unwrap();
            let also_solved = solver.cholesky_solve(&cholesky, &b).route(route).wait().unwrap();
            let svd = solver.svd(&a, Vectors::Thin).route(route).wait().unwrap();
            let eigh = solver.eigh(&a, Triangle::Lower, Vectors::Thin).route(route).wait().unwrap();
            [
                (qr.statuses, qr.q.unwrap()),
                (fit.statuses, fit.x),
                (solved.statuses, solved.x),
                (also_solved.statuses, also_solved.x),
                (svd.statuses, svd.u.unwrap()),
                (eigh.statuses, eigh.vectors.unwrap()),
            ]
        };
        for (routine, ((status, found), (_, expected))) in
            answers(&planted).into_iter().zip(answers(&good)).enumerate()
        {
            assert_eq!(status, [NotFinite, Ok], "routine {routine} by {route:?}");
            assert!(items(&found)[1] == items(&expected)[1], "routine {routine} by {route:?}");
        }
    }
}

#[test]
fn a_solve_reports_a_singular_factor_a_bad_side_and_an_overflow() {
    for route in ROUTES {
        let diagonals = [1.0, 0.0, 1.0, 1e-300].map(|last| from_rows(&[[1.0, 0.0], [0.0, last]]));
        let sides = [1.0, 1.0, f64::NAN, 1e300].map(|last| from_rows(&[[1.0], [last]]));
        let lu = solver().lu(batch::<f64>(&diagonals)).route(route).wait().unwrap();
        let solved = solver().lu_solve(&lu, Transpose::No, batch(&sides)).route(route).wait().unwrap();
        assert_eq!(solved.statuses, [Ok, Singular { at: 2 }, NotFinite, NotFinite]);
    }
}

#[test]
fn the_least_number_is_a_better_pivot_than_zero() {
    let lu = solver().lu(Array::new(vec![0.0, 1.0, 5e-324, 1.0], [2, 2]).unwrap()).wait().unwrap();
    assert_eq!((lu.statuses(), lu.pivots().to_vec().unwrap()), (&[Ok][..], vec![2, 2]));
}

#[test]
fn a_multiple_of_one_column_has_rank_one() {
    for route in ROUTES {
        let a = Array::new(vec![1.0f64, 2.0, 2.0, 4.0, 3.0, 6.0], [3, 2]).unwrap();
        let fit = solver().lstsq(a, vec![5.0, 10.0, 15.0]).route(route).wait().unwrap();
        assert!(fit.rank == [1] && fit.residual.to_vec().unwrap()[0] < 1e-13, "{fit:?}");
    }
}

#[test]
fn a_diagonal_keeps_its_smallest_values() {
    let a = batch::<f64>(&[from_rows(&[[1.0, 0.0, 0.0], [0.0, 1e-200, 0.0], [0.0, 0.0, -3.0]])]);
    let svd = solver().svd(&a, Vectors::None).wait().unwrap();
    let eigh = solver().eigh(&a, Triangle::Upper, Vectors::None).wait().unwrap();
    assert_eq!(norm(&(&items(&svd.s)[0] - from_rows(&[[3.0], [1.0], [1e-200]]))), 0.0);
    assert_eq!(eigh.values.to_vec().unwrap(), [-3.0, 1e-200, 1.0]);
}

#[test]
fn plans_say_who_does_the_work() {
    let solver = solver();
    let zeros = |shape: [usize; 3]| Array::new(vec![0f32; shape.iter().product()], shape).unwrap();
    for (plan, route) in [
        (solver.lu(zeros([2, 64, 64])).plan(), Route::Generated),
        (solver.lu(zeros([2, 65, 64])).plan(), Route::Library),
        (solver.cholesky(zeros([1, 65, 65]), Triangle::Lower).plan(), Route::Library),
        (solver.eigh(zeros([1, 64, 64]), Triangle::Lower, Vectors::Full).plan(), Route::Generated),
        (solver.svd(zeros([1, 100, 64]), Vectors::Full).plan(), Route::Generated),
        (solver.svd(zeros([1, 65, 65]), Vectors::None).plan(), Route::Library),
        (solver.qr(zeros([1, 100, 80]), Vectors::Thin).plan(), Route::Generated),
        (solver.qr(zeros([1, 2000, 1000]), Vectors::Thin).plan(), Route::Library),
    ] {
        assert_eq!(plan.unwrap().route(), route);
    }
    let forced = solver.lu(zeros([1, 65, 65])).route(Route::Generated);
    assert!(
        matches!(forced.wait(), Err(Error::Op(error)) if error.to_string().contains("no generated kernel takes 65 x 65"))
    );
}

#[test]
fn tiny_elements_beside_a_zero_diagonal_do_not_stall_an_iteration() {
    fn check<T: Tested>(tiny: f64) {
        let beside = [tiny, tiny, 1.0];
        let element =
            |i: usize, j: usize| beside.get(i.min(j)).filter(|_| i.abs_diff(j) == 1).map_or(0.0, |&x| x);
        let a = batch::<T>(&[Dense::from_fn(65, 65, |i, j| element(i, j).into())]);
        let eigh = solver().eigh(&a, Triangle::Lower, Vectors::Full).wait().unwrap();
        let svd = solver().svd(&a, Vectors::Full).wait().unwrap();
        assert_eq!([eigh.statuses, svd.statuses], [[Ok], [Ok]], "{tiny} in {}", T::DTYPE);
        let values = &items(&eigh.values)[0];
        let s = &items(&svd.s)[0];
        for (found, expected) in
            [(values[(0, 0)], -1.0), (values[(64, 0)], 1.0), (s[(1, 0)], 1.0), (s[(2, 0)], 0.0)]
        {
            assert!((found - expected).norm() < 1e-6, "{tiny} in {}: {found} is not {expected}", T::DTYPE);
        }
    }
    for tiny in [1e-12, 1e-20, 1e-25, 1e-37, 1e-160, 1e-200] {
        for_each_type!(check(tiny));
    }
}
