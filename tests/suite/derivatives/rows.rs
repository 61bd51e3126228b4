use kernsmith::catalog::{cast, cross_entropy, layer_norm, mul, rms_norm, softmax};
use kernsmith::{
    Arg, Complex64, DType, Float, Inexact, Layout, Result, Row, Target, bf16, check_gradient, op,
};

use super::{assert_near, check, doubles, sample, singles, values};
use crate::support::{assert_reports, checked, device};

#[op]
fn then<T: Inexact>(decay: T, input: T, next_decay: T, next_input: T) -> (T, T) {
    (decay * next_decay, input * next_decay + next_input)
}

#[op]
fn recurrences<T: Inexact>(x: Row<T>, decays: Row<T>, decay: T) -> (Row<T>, Row<T>, T) {
    let forward = (decays, x).scan((1.0, 0.0), then).1;
    let (factors, backward) = (decay, x * forward).rscan_exclusive((1.0, 0.0), then);
    (forward, backward * factors, decays.fold(1.0, mul))
}

#[op]
fn add_norm<T: Float>(x: Row<T>, residual: &mut Row<T>, gains: &[T], first: u32) -> (Row<T>, T) {
    *residual += x * gains[x.positions() % 2];
    if first > 3 {
        return (x.cumsum(), x.var());
    }
    let factor = (residual[first] + gains[2]) / residual.max();
    (*residual * factor, x.min())
}

#[test]
fn folds_and_scans_of_your_own_are_derived() -> Result<()> {
    check(&recurrences::op(), &[&[2, 37], &[37], &[]], vec![]);
    let z = doubles().upload(&[0.4, 1.3, 2.9].map(|angle| Complex64::from_polar(0.9, angle)), [3])?;
    check_gradient(&recurrences::op(), [(&z).into(), (&z).into(), Complex64::new(0.5, 0.2).into()])
}

#[test]
fn and_so_are_branches_elements_tables_and_updates() -> Result<()> {
    let first = doubles().upload(&[2u32, 9, 0], [3])?;
    check(&add_norm::op(), &[&[3, 4], &[3, 4], &[3]], vec![(&first).into()]);
    Ok(())
}

#[test]
fn axes_and_lengths_carry_over() -> Result<()> {
    check(&rms_norm::op().over([1]), &[&[2, 5, 3], &[5, 1]], vec![1e-3f32.into()]);
    check(&rms_norm::op(), &[&[2, 3, 5], &[2, 1, 5]], vec![1e-3f32.into()]);
    let lengths = doubles().upload(&[2i32, 0, 5], [3])?;
    check(&rms_norm::op().with_lengths(), &[&[3, 5], &[5]], vec![1e-3f32.into(), (&lengths).into()]);
    Ok(())
}

#[test]
fn a_norms_derivative_has_a_derivative() -> Result<()> {
    let [x, gain, dy] = [sample(1, &[3, 5]), sample(2, &[5]), sample(3, &[3, 5])];
    let backward = layer_norm::op().backward(["x", "gain"])?;
    check_gradient(&backward, [(&x).into(), (&gain).into(), (&gain).into(), 1e-3f32.into(), (&dy).into()])
}

#[test]
fn masked_logits_get_zeros_and_a_bad_label_is_reported() -> Result<()> {
    let device = device().on_new_stream()?;
    let logits = device.upload(&[0.0, f32::NEG_INFINITY, 0.0], [3])?;
    assert_eq!(values(&softmax::backward(&logits, &singles(&[1.0, 5.0, 3.0], &[3]))?), [-0.5, 0.0, 0.5]);
    assert_eq!(values(&cross_entropy::backward(&logits, 2, 1.0)?), [0.5, 0.0, -0.5]);
    let outcome = cross_entropy::backward(&logits, 3, 1.0).and_then(|_| device.synchronize());
    assert_reports(outcome, ("cross_entropy.backward", "label", 3));
    Ok(())
}

/// Rows that a warp, a block, a cluster and a grid take, with more rows than there are teams.
#[test]
fn every_spread_sums_the_gains_gradient() -> Result<()> {
    let cases =
        [(device(), [40_000, 8]), (device(), [1100, 1000]), (device(), [35, 32768]), (device(), [9, 70_001])];
    for (device, [rows, length]) in cases.into_iter().chain([(checked(), [5, 520])]) {
        let element = |n: usize| ((n % length * 7 + n / length) % 5) as f32 - 2.0;
        let elements = Vec::from_iter((0..rows * length).map(element));
        let x = cast::<_, bf16>(&device.upload(&elements, [rows, length])?)?;
        let gain = cast::<_, bf16>(&device.upload(&vec![2f32; length], [length])?)?;
        let (dx, d_gain) = rms_norm::backward(&x, &gain, 0.0, &x)?;

        let mut expected = vec![0.0; length];
        for row in elements.chunks(length) {
            let root = (row.iter().map(|x| x * x).sum::<f32>() / length as f32).sqrt();
            expected.iter_mut().zip(row).for_each(|(sum, x)| *sum += x * x / root);
        }
        assert_near(&values(&d_gain), &expected, 5e-3);
        // The norm does not change along x.
        assert!(values(&dx).iter().all(|dx| dx.abs() < 1e-4), "{rows} x {length}");
    }
    Ok(())
}

#[test]
fn a_norm_takes_two_launches() -> Result<()> {
    for [rows, length] in [[65536, 1000], [16384, 4096], [4096, 32768]] {
        let operand = |shape: &[usize]| Arg::described(DType::BF16, Layout::contiguous(shape).unwrap());
        let x = || operand(&[rows, length]);
        let gain = || operand(&[length]);
        let args = [x(), gain(), gain(), 1e-6f32.into(), x(), x(), gain(), gain()];
        let plan = layer_norm::op().backward(["x", "gain", "bias"])?.job(args).plan_for(Target::sm(90))?;
        let names = Vec::from_iter(plan.skus().iter().map(ToString::to_string));
        assert!(names.len() == 2 && names.iter().all(|name| !name.contains(":grid")), "{names:?}");
    }
    Ok(())
}
