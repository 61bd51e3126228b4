//! Dense vectors on the host. They are complex and of 64 bits whatever the dtype.

use fastrand::Rng;
use kernsmith_codegen::linalg::Batch;

use crate::sparse::arena::Arrays;
use crate::{Complex64, DType, Result};

pub(in crate::sparse) type Vector = Vec<Complex64>;

pub(super) fn zeros(length: usize) -> Vector {
    vec![Complex64::ZERO; length]
}

pub(super) fn unit(length: usize, position: usize) -> Vector {
    let mut vector = zeros(length);
    vector[position] = Complex64::ONE;
    vector
}

/// Each element has mean 0 and variance 1.
pub(super) fn random(rng: &mut Rng, length: usize) -> Vector {
    (0..length).map(|_| ((rng.f64() - 0.5) * 12f64.sqrt()).into()).collect()
}

/// The greatest magnitude of any part. It passes over NaN.
pub(super) fn largest(x: &[Complex64]) -> f64 {
    x.iter().fold(0.0, |most, x| x.re.abs().max(x.im.abs()).max(most))
}

/// The 2-norm, at any scale.
pub(super) fn norm(x: &[Complex64]) -> f64 {
    let size = largest(x).max(f64::MIN_POSITIVE);
    size * x.iter().map(|x| x.unscale(size).norm_sqr()).sum::<f64>().sqrt()
}

/// `x^H y`, as far as the shorter goes.
pub(super) fn dot(x: &[Complex64], y: &[Complex64]) -> Complex64 {
    x.iter().zip(y).map(|(x, y)| x.conj() * y).sum()
}

/// `y += factor x`
pub(super) fn add_multiple(y: &mut [Complex64], factor: Complex64, x: &[Complex64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
}

pub(super) fn difference(x: &[Complex64], y: &[Complex64]) -> Vector {
    x.iter().zip(y).map(|(x, y)| x - y).collect()
}

/// Multiplies each element by its own factor.
pub(super) fn times_each(mut x: Vector, factors: &[f64]) -> Vector {
    x.iter_mut().zip(factors).for_each(|(x, factor)| *x *= factor);
    x
}

pub(super) fn divide(x: &mut [Complex64], divisor: f64) {
    x.iter_mut().for_each(|x| *x = x.unscale(divisor));
}

/// Rounds to a dtype.
pub(in crate::sparse) fn to_bytes(dtype: DType, elements: impl Iterator<Item = Complex64>) -> Vec<u8> {
    use bytemuck::bytes_of;
    let mut bytes = vec![];
    elements.for_each(|x| match dtype {
        DType::F32 => bytes.extend_from_slice(bytes_of(&(x.re as f32))),
        DType::C32 => bytes.extend_from_slice(bytes_of(&[x.re as f32, x.im as f32])),
        DType::C64 => bytes.extend_from_slice(bytes_of(&[x.re, x.im])),
        _ => bytes.extend_from_slice(bytes_of(&x.re)),
    });
    bytes
}

fn from_bytes(dtype: DType, bytes: &[u8]) -> Complex64 {
    use bytemuck::pod_read_unaligned as read;
    let (re, im) = bytes.split_at(dtype.real_part().size());
    match dtype {
        DType::F32 => f64::from(read::<f32>(re)).into(),
        DType::C32 => Complex64::new(read::<f32>(re).into(), read::<f32>(im).into()),
        DType::C64 => Complex64::new(read(re), read(im)),
        _ => read::<f64>(re).into(),
    }
}

/// Waits, and copies out the columns of one item's array.
pub(in crate::sparse) fn read_columns<L>(arrays: &Arrays<L>, array: Batch) -> Result<Vec<Vector>> {
    let bytes = arrays.read(array)?;
    let size = array.dtype.size();
    let [_, down, across] = array.strides.map(|stride| stride as usize * size);
    let element = |i: usize, j: usize| from_bytes(array.dtype, &bytes[i * down + j * across..][..size]);
    Ok((0..array.columns).map(|j| (0..array.rows).map(|i| element(i, j)).collect()).collect())
}

pub(super) fn write_columns<L>(arrays: &mut Arrays<L>, array: Batch, columns: &[Vector]) -> Result<()> {
    let [_, down, _] = array.strides;
    let row = |i: usize| columns.iter().map(move |column| column[i]);
    let bytes = match down {
        1 => to_bytes(array.dtype, columns.iter().flatten().copied()),
        _ => to_bytes(array.dtype, (0..array.rows).flat_map(row)),
    };
    arrays.write(array, &bytes)
}
