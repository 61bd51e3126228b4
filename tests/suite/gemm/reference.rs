//! Products by plain loops, and operands of any dtype for them.

use fastrand::Rng;
use kernsmith::{Arg, DType, Device, Target, Tensor, View, catalog};
use rayon::prelude::*;

use crate::support::cpp_device;

pub fn is_hopper() -> bool {
    cpp_device().target() == Target::sm(90)
}

/// The nearest of `dtype`, which may be an integer.
pub fn upload(device: &Device, dtype: DType, values: &[f64], shape: &[usize]) -> Tensor {
    let doubles = device.upload(values, shape).unwrap().into_dyn();
    let mut out = device.zeros_of(dtype, shape).unwrap();
    catalog::cast::op().run(&mut [Arg::from(&doubles), (&mut out).into()]).unwrap();
    out
}

/// In row-major order.
pub fn download(view: View) -> Vec<f64> {
    let mut out = view.device().zeros::<f64>(view.shape()).unwrap();
    catalog::cast::op().run(&mut [view.into(), (&mut out).into()]).unwrap();
    out.to_vec().unwrap()
}

/// Their sums are exact in every type.
pub fn small_integers(device: &Device, dtype: DType, shape: &[usize], random: &mut Rng) -> Tensor {
    let values: Vec<f64> = (0..shape.iter().product()).map(|_| f64::from(random.i8(-3..=3))).collect();
    upload(device, dtype, &values, shape)
}

/// `a` times `b` transposed, with their batches broadcast to this one.
pub fn batched_product(a: View, b: View, batch: &[usize]) -> Vec<f64> {
    let [.., m, k] = *a.shape() else { panic!("{a:?} is no matrix") };
    let n = b.shape()[b.shape().len() - 2];
    let a = download(a.expand([batch, &[m, k]].concat()).unwrap());
    let b = download(b.expand([batch, &[n, k]].concat()).unwrap());
    let items: usize = batch.iter().product();
    let dot = |at: usize| {
        let row = &a[at / n * k..][..k];
        let column = &b[(at / (m * n) * n + at % n) * k..][..k];
        row.iter().zip(column).fold(0.0, |sum, (x, y)| sum + x * y)
    };
    (0..items * m * n).into_par_iter().map(dot).collect()
}

pub fn product(a: &Tensor, b: &Tensor) -> Vec<f64> {
    batched_product(a.view(), b.view(), &[])
}
