//! The routines for small matrices on views. The solver's tests hold them to LAPACK's ratios.

use fastrand::Rng;
use kernsmith::linalg::{Status, Transpose, Triangle, eigh, getrf, getrs, potrf, potrs, svd, svdvals};
use kernsmith::{DType, Device, Error, Tensor};
use rayon::prelude::*;

use super::oracle::*;
use super::stored::{Order, Stored, described};
use crate::support::{checked, cpp_device};

fn check_all(device: &Device, dtype: DType, order: Order, n: usize) {
    let mut rng = Rng::with_seed(n as u64);
    let a = random(&mut rng, dtype, n, n);
    let b = random(&mut rng, dtype, n, 2);
    let a = rounded(dtype, &(&a + a.adjoint() + scaled(&Dense::identity(n, n), 3.0 * n as f64)));
    let store = |matrix: &Dense| Stored::new(device, dtype, order, std::slice::from_ref(matrix));
    let check = |what, error: Dense| check_ratio(what, dtype, &error, n, norm(&a));
    let mut status = device.upload(&[-1], []).unwrap();
    let is_ok =
        |status: &Tensor<i32>| assert_eq!(Status::from_code(status.to_vec().unwrap()[0]), Some(Status::Ok));

    let mut factors = store(&a);
    let mut pivots = device.zeros::<i32>([n]).unwrap();
    let mut x = store(&b);
    getrf(factors.view_mut(3), &mut pivots, &mut status).run().unwrap();
    getrs(Transpose::Conjugate, factors.view(3), &pivots, x.view_mut(3)).run().unwrap();
    is_ok(&status);
    check("getrs", &a * &x.download()[0] - &b);

    let upper_only = map(&a, |i, j, x| if i <= j { x } else { f64::NAN.into() });
    let mut factor = store(&upper_only);
    let mut x = store(&b);
    potrf(Triangle::Upper, factor.view_mut(3), &mut status).run().unwrap();
    potrs(Triangle::Upper, factor.view(3), x.view_mut(3)).run().unwrap();
    is_ok(&status);
    assert!(factor.download()[0][(n - 1, 0)].is_nan());
    check("potrs", &a * &x.download()[0] - &b);

    let blank = |dtype, columns| Stored::blank(device, dtype, order, [1, n, columns]);
    let mut values = blank(real_part(dtype), 1);
    let [mut u, mut vh] = [blank(dtype, n), blank(dtype, n)];
    eigh(Triangle::Upper, store(&upper_only).view(3), values.view_mut(2), u.view_mut(3), &mut status)
        .run()
        .unwrap();
    is_ok(&status);
    check("eigh", weighted(&u.download()[0], &values.download()[0]) * u.download()[0].adjoint() - &a);
    svd(store(&a).view(3), u.view_mut(3), values.view_mut(2), vh.view_mut(3), &mut status).run().unwrap();
    is_ok(&status);
    check("svd", weighted(&u.download()[0], &values.download()[0]) * &vh.download()[0] - &a);
}

#[test]
fn any_layout_will_do() {
    check_all(cpp_device(), DType::C32, Order::Scattered, 3);
}

#[test]
fn kernels_stay_in_bounds_and_do_not_race() {
    [(DType::C64, 5), (DType::F64, 33)]
        .par_iter()
        .for_each(|&(dtype, n)| check_all(checked(), dtype, Order::Rows, n));
}

#[test]
fn wrong_operands_are_named() {
    let of = |shape: &[usize]| described(DType::F32, shape);
    let counts = |shape: &[usize]| described(DType::I32, shape);
    let lower = Triangle::Lower;
    for (job, expected) in [
        (getrf(of(&[65, 3]), counts(&[3]), counts(&[])), "at most 64 x 64; a `Solver` takes"),
        (getrf(of(&[5, 3]), counts(&[5]), counts(&[])), "`pivots` must have 3 numbers"),
        (getrf(of(&[2, 5, 3]), counts(&[2, 3]), counts(&[])), "`status` must have a batch of 2"),
        (getrs(Transpose::No, of(&[5, 3]), counts(&[3]), of(&[5, 1])), "`factors` must be square"),
        (getrs(Transpose::No, of(&[3, 3]), counts(&[4]), of(&[3, 1])), "`pivots` must have 3 numbers"),
        (potrs(lower, of(&[3, 3]), of(&[4, 1])), "`b` must have 3 rows"),
        (potrf(lower, of(&[65, 65]), counts(&[])), "at most 64 x 64"),
        (eigh(lower, of(&[3, 3]), of(&[3]), of(&[3, 2]), counts(&[])), "`vectors` must be 3 x 3"),
        (svd(of(&[5, 3]), of(&[5, 4]), of(&[3]), of(&[3, 3]), counts(&[])), "`u` must be 5 x 3 or 5 x 5"),
        (svdvals(of(&[65, 99]), of(&[65]), counts(&[])), "at most 64 rows or columns"),
    ] {
        let error = job.plan().unwrap_err();
        assert!(matches!(error, Error::Op(_)) && error.to_string().contains(expected), "{error}");
    }
}
