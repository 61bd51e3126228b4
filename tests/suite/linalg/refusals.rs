//! What is refused before any launch, and what plans promise.

use kernsmith::linalg::Side::{Left, Right};
use kernsmith::linalg::Transpose::No;
use kernsmith::linalg::{
    Job, LeastSquares, extract_r, extract_v, geqrf, larf, larfb, larfg, larft, lstsq, orgqr, ormqr,
};
use kernsmith::{Arg, DType, Error, LayoutError, OpError, Target};

use super::stored::described;
use crate::support::cpp_device;

fn of(shape: &[usize]) -> Arg<'static> {
    described(DType::F32, shape)
}

#[test]
fn wrong_operands_are_named() {
    let count = || described(DType::I32, &[]);
    let twice = lstsq(of(&[5, 3]), of(&[5])).tolerance(0.1).tolerance(0.2);
    let [mut one, mut other] = [(); 2].map(|()| cpp_device().zeros::<u8>([16]).unwrap());
    let solve = |b: &[usize], x: &[usize], tolerance| {
        lstsq(of(&[5, 3]), of(b)).tolerance(tolerance).to(of(x), of(&[]), count(), count())
    };
    let call = || lstsq(of(&[5, 3]), of(&[5]));
    let finish = |call: LeastSquares<'static>| call.to(of(&[3]), of(&[]), count(), count());
    let cases: Vec<(Job, &str)> = vec![
        (geqrf(of(&[5, 3]), of(&[5])), "`tau` must have 3 numbers for each matrix, and its shape is [5]"),
        (geqrf(of(&[2, 5, 3]), of(&[3])), "`tau` must have a batch of 2"),
        (geqrf(of(&[5]), of(&[1])), "`a` must be a matrix or a batch of them"),
        (geqrf(of(&[2, 2, 5, 3]), of(&[2, 2, 3])), "`a` must be a matrix or a batch of them"),
        (geqrf(of(&[5, 3]), described(DType::F64, &[3])), "needs f32 for `tau`, not f64"),
        (geqrf(described(DType::F16, &[5, 3]), of(&[3])), "does not take f16; it takes f32, f64, c32, c64"),
        (geqrf(of(&[1 << 31, 1]), of(&[1])), "at most 2^30 rows"),
        (geqrf(of(&[1 << 20, 1, 1 << 20]), of(&[1 << 20, 1])), "2^30 columns"),
        (geqrf(of(&[5, 3]), of(&[3])).block_size(0), "1 to 32 reflectors, not 0"),
        (geqrf(of(&[5, 3]), of(&[3])).block_size(33), "1 to 32 reflectors, not 33"),
        (geqrf(of(&[5, 3]), of(&[3])).block_size(2).block_size(3), "`block_size` is given twice"),
        (
            geqrf(of(&[5, 3]), of(&[3])).workspace(&mut one).workspace(&mut other),
            "`workspace` is given twice",
        ),
        (twice.to(of(&[3]), of(&[]), count(), count()), "`tolerance` is given twice"),
        (larfg(of(&[5]), of(&[])).block_size(8), "takes no block size"),
        (larf(Left, No, of(&[5]), 1.5f32, of(&[5, 2])), "`tau` must be a tensor or a view"),
        (ormqr(Left, No, of(&[5, 3]), of(&[4]), of(&[5, 2])), "`tau` must be for at most the 3 reflectors"),
        (ormqr(Left, No, of(&[3, 5]), of(&[4]), of(&[3, 2])), "`tau` must be for at most the 3 reflectors"),
        (ormqr(Left, No, of(&[5, 3]), of(&[3]), of(&[2, 5])), "`c` must have 5 rows"),
        (ormqr(Right, No, of(&[5, 3]), of(&[3]), of(&[5, 2])), "`c` must have 5 columns"),
        (ormqr(Left, No, of(&[2, 5, 3]), of(&[2, 3]), of(&[3, 5, 2])), "`c` must have a batch of 2"),
        (orgqr(of(&[5, 3]), of(&[3]), of(&[5, 6])), "`q` must have 5 rows, and at most as many columns"),
        (larft(of(&[50, 40]), of(&[40]), of(&[32, 32])), "`t` must have 40 columns"),
        (larft(of(&[50, 40]), of(&[40]), of(&[40, 40])), "`t` must have 1 to 32 rows"),
        (larfb(Left, No, of(&[5, 3]), of(&[0, 3]), of(&[5, 2])), "`t` must have 1 to 32 rows"),
        (larfb(Left, No, of(&[5, 3]), of(&[4, 4]), of(&[5, 2])), "`t` must be for at most the 3 reflectors"),
        (extract_v(of(&[5, 3]), of(&[5, 4])), "`v` must have 5 rows and at most 3 columns"),
        (extract_r(of(&[5, 3]), of(&[3, 2])), "`r` must have at most 5 rows, and 3 columns"),
        (solve(&[4], &[3], 0.0), "`b` must have 5 rows"),
        (solve(&[5], &[5], 0.0), "`x` must be [3]"),
        (solve(&[5], &[3], -1.0), "at least 0 and under 1, not -1"),
        (solve(&[5], &[3], f64::NAN), "at least 0 and under 1, not NaN"),
        (finish(call().weights(of(&[4]))), "`weights` must have one for each of the 5 rows"),
        (finish(call().weights(of(&[2, 5]))), "`x` must be [2, 3]"),
        (finish(call().weights(described(DType::C32, &[5]))), "needs f32 for `weights`, not c32"),
        (finish(call().weights(of(&[5])).weights(of(&[5])).damping(1.0)), "`weights` is given twice"),
        (finish(call().damping(1.0).damping(1.0)), "`damping` is given twice"),
        (finish(call().damping(f64::INFINITY)), "finite and at least 0, not inf"),
        (finish(call().condition(of(&[1]))), "`condition` must be []"),
        (finish(call().condition(of(&[])).condition(of(&[]))), "`condition` is given twice"),
    ];
    for (job, expected) in cases {
        let error = job.plan().unwrap_err();
        assert!(matches!(error, Error::Op(_)) && error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn outputs_must_be_writable_and_apart() {
    let mut a = cpp_device().zeros::<f32>([4, 4]).unwrap();
    let mut tau = cpp_device().zeros::<f32>([4]).unwrap();
    assert!(matches!(geqrf(&a, &mut tau).run(), Err(Error::Op(OpError::Misuse { .. }))));
    assert!(matches!(geqrf(&mut a, of(&[4])).run(), Err(Error::Op(OpError::Misuse { .. }))));
    // SAFETY: the call is refused, so the memory is never written.
    let alias = unsafe { cpp_device().view_raw(a.view().buffer_address(), DType::F32, 16) }.unwrap();
    let outcome = ormqr(Left, No, alias.reshape([4, 4]).unwrap(), &tau, &mut a).run();
    assert!(matches!(outcome, Err(Error::Layout(LayoutError::Overlap { .. }))));
}

#[test]
fn a_plan_tells_the_workspace_and_a_short_one_is_refused_with_nothing_written() {
    let elements: Vec<f32> = (0..31 * 23).map(|i| (i as f32).sin()).collect();
    let fresh =
        || (cpp_device().upload(&elements, [31, 23]).unwrap(), cpp_device().zeros::<f32>([23]).unwrap());
    let plan = geqrf(of(&[31, 23]), of(&[23])).block_size(3).plan_for(cpp_device().target()).unwrap();
    let mut workspace = cpp_device().zeros::<u8>([plan.workspace_size()]).unwrap();
    let (mut a, mut tau) = fresh();
    let (mut expected, mut expected_tau) = fresh();

    let short = workspace.view_mut().slice(0, 16..).unwrap();
    assert!(matches!(
        plan.run(geqrf(&mut a, &mut tau).block_size(3).workspace(short)),
        Err(Error::Workspace { .. })
    ));
    assert!(matches!(plan.run(geqrf(&mut a, &mut tau)), Err(Error::Op(OpError::Misuse { .. }))));
    assert_eq!(a.to_vec().unwrap(), elements);

    plan.run(geqrf(&mut a, &mut tau).block_size(3).workspace(&mut workspace)).unwrap();
    geqrf(&mut expected, &mut expected_tau).block_size(3).run().unwrap();
    assert_eq!(a.to_vec().unwrap(), expected.to_vec().unwrap());
}

#[test]
fn a_plan_tells_its_precision() {
    for (dtype, order, math) in
        [(DType::F32, 32, DType::F32), (DType::F32, 256, DType::F64), (DType::C32, 256, DType::C64)]
    {
        let plan = geqrf(described(dtype, &[order; 2]), described(dtype, &[order]))
            .plan_for(Target::sm(90))
            .unwrap();
        assert_eq!(plan.precision().accumulator, Some(dtype));
        assert_eq!((plan.precision().math, plan.workspace_size() > 0), (math, order > 32));
    }
}
