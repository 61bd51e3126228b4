//! Derivatives, against finite differences and against PyTorch's values at ties.

mod catalog;
mod fused;
mod language;
mod own;
mod rows;
mod text;

use fastrand::Rng;
use kernsmith::{Arg, DType, Device, Op, Tensor, catalog::cast, check_gradient};

use crate::support::{device, device_for};

fn doubles() -> &'static Device {
    device_for(DType::F64)
}

/// Numbers from 0.2 to 0.9, where every function of the catalog is smooth.
fn sample(seed: u64, shape: &[usize]) -> Tensor<f64> {
    let mut rng = Rng::with_seed(seed);
    let values = Vec::from_iter((0..shape.iter().product()).map(|_| 0.2 + 0.7 * rng.f64()));
    doubles().upload(&values, shape).unwrap()
}

fn singles(values: &[f32], shape: &[usize]) -> Tensor<f32> {
    device().upload(values, shape).unwrap()
}

fn values<'a>(x: impl Into<Arg<'a>>) -> Vec<f32> {
    let x = x.into();
    let op = cast::op().with_types([x.dtype(), DType::F32]).unwrap();
    op.call([x]).unwrap().remove(0).typed().unwrap().to_vec().unwrap()
}

/// Checks an op on samples of these shapes, followed by some more arguments.
#[track_caller]
fn check(op: &Op, shapes: &[&[usize]], more: Vec<Arg>) {
    let tensors = Vec::from_iter((1..).zip(shapes).map(|(seed, shape)| sample(seed, shape)));
    let args = Vec::from_iter(tensors.iter().map(Arg::from).chain(more));
    check_gradient(op, args).unwrap_or_else(|error| panic!("{error}"));
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    let is_near =
        |(found, expected): (&f32, &f32)| (found - expected).abs() <= tolerance * expected.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_near),
        "{found:?}, not {expected:?}"
    );
}
