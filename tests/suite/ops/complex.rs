//! Complex numbers at the ends of their range. The right values are mpmath's, at 300 bits.

use std::f64::consts::FRAC_PI_4;

use kernsmith::catalog::{div, exp, log, mul, pow, reciprocal};
use kernsmith::{Complex32, Complex64, Tensor};

use super::oracle::format::Format;
use super::oracle::{Plain, assert_same, download};
use crate::support::{cpp_device, device, device_for};

/// The documented bound, in epsilons of the result's size.
const BOUND: f64 = 8.0;

fn assert_near<T: Plain>(plain: T, computed: Tensor<T>, (re, im): (f64, f64), call: &str) {
    let format = Format::of(T::DTYPE);
    let size = re.abs().max(im.abs());
    // A power that is not whole goes by way of a logarithm, whose error its size multiplies.
    let growth = if call.ends_with("z(0.5, 0.0))") { size.ln() } else { 1.0 };
    let allowed = BOUND * format.epsilon() * growth * size + format.decode(1);
    for got in [plain.number(), download(&computed)[0]] {
        let error = got.parts() - Complex64::new(re, im);
        assert!(error.norm() <= allowed, "{call} is {got:?}, not {re:e} + {im:e}i");
    }
}

/// WebGPU may flush what is subnormal.
fn device_for_case<T: Plain>(operands: &[T], (re, im): (f64, f64)) -> &'static kernsmith::Device {
    let mut numbers = operands.iter().map(|operand| operand.number()).chain([super::oracle::complex(re, im)]);
    if numbers.all(|number| number.flushed(T::DTYPE) == number) { device_for(T::DTYPE) } else { cpp_device() }
}

macro_rules! check {
    ($($op:ident($($operand:expr),*) => $right:expr;)*) => {$({
        let device = device_for_case(&[$($operand),*], $right);
        let computed = $op($(&device.upload(&[$operand], [1]).unwrap()),*).unwrap();
        assert_near($op::scalar($($operand),*), computed, $right, stringify!($op($($operand),*)));
    })*};
}

#[test]
fn c32_neither_overflows_nor_underflows_on_the_way() {
    let z = Complex32::new;
    let least = f32::from_bits(1);
    check! {
        div(z(1e38, 0.0), z(2e38, 2e38)) => (0.25, -0.25);
        div(z(3e38, 3e38), z(1.0, 1.0)) => (3.000000005e38, 0.0);
        div(z(least, 2.0 * least), z(2.0 * least, least)) => (0.8, 0.6);
        reciprocal(z(2e38, 2e38)) => (2.50000008e-39, -2.50000008e-39);
        log(z(least, least)) => (-102.9323563, FRAC_PI_4);
        log(z(3e38, 3e38)) => (88.94341941, FRAC_PI_4);
        log(z(1.0001, 0.0001)) => (0.0001000165916, 9.998999648e-05);
        pow(z(3e38, 3e38), z(0.5, 0.0)) => (1.902976708e19, 7.882387612e18);
        pow(z(100000.0, 0.0), z(-8.0, 0.0)) => (1e-40, 0.0);
        pow(z(100000.0, 50000.0), z(-8.0, 0.0)) => (-3.4537472e-41, 2.2020096e-41);
        exp(z(88.82, 0.785)) => (2.652733319e38, 2.650621856e38);
        mul(z(1.95e19, 7.5e18), z(1.95e19, 7.5e18)) => (3.239999667e38, 2.924999989e38);
    }
}

#[test]
fn c64_neither_overflows_nor_underflows_on_the_way() {
    let z = Complex64::new;
    let least = f64::from_bits(1);
    check! {
        div(z(5e307, 0.0), z(1e308, 1e308)) => (0.25, -0.25);
        div(z(1.5e308, 1.5e308), z(1.0, 1.0)) => (1.5e308, 0.0);
        div(z(least, 2.0 * least), z(2.0 * least, least)) => (0.8, 0.6);
        reciprocal(z(1e308, 1e308)) => (5e-309, -5e-309);
        log(z(least, least)) => (-744.0934983311013, FRAC_PI_4);
        log(z(1.5e308, 1.5e308)) => (709.9482473405542, FRAC_PI_4);
        log(z(1.0001, 0.0001)) => (9.999999933342232e-05, 9.999000066666667e-05);
        pow(z(1.5e308, 1.5e308), z(0.5, 0.0)) => (1.345607733249115e154, 5.5736897274590134e153);
        pow(z(1e39, 0.0), z(-8.0, 0.0)) => (1e-312, 0.0);
        pow(z(1e39, 5e38), z(-8.0, 0.0)) => (-3.4537472e-313, 2.2020096e-313);
        exp(z(709.9, 0.785)) => (1.429916101769437e308, 1.42877787440347e308);
        mul(z(1.365e154, 5.25e153), z(1.365e154, 5.25e153)) => (1.5876e308, 1.4332499999999999e308);
    }
}

#[test]
fn a_part_that_overflows_leaves_the_other_right() {
    let z = Complex32::new;
    let upload = |z: Complex32| device().upload(&[z], [1]).unwrap();
    let huge = z(1e30, 1e30);
    for (plain, computed, right) in [
        (mul::scalar(huge, huge), mul(&upload(huge), huge), z(0.0, f32::INFINITY)),
        (
            pow::scalar(z(1e5, 0.0), z(9.0, 0.0)),
            pow(&upload(z(1e5, 0.0)), z(9.0, 0.0)),
            z(f32::INFINITY, 0.0),
        ),
    ] {
        assert_same(plain.number(), right.number(), "scalar");
        assert_same(download(&computed.unwrap())[0], right.number(), "kernel");
    }
}
