//! Inputs: special values crossed with each other, and seeded random ones.

use fastrand::Rng;
use kernsmith::{DType, Device, Tensor};

use super::format::Format;
use super::{Int, Number, Real, complex, is_complex, limits, upload};

/// The values of a dtype at which ops go wrong.
pub fn special(dtype: DType) -> Vec<Number> {
    let numbers: Vec<Number> = if let Some((least, most)) = limits(dtype) {
        let bits = 8 * dtype.size() as i128;
        let small = [0, 1, 2, 3, 7, 9, bits - 1, bits, bits + 1].into_iter().flat_map(|n| [n, -n]);
        small.chain([least, least + 1, most / 2, most / 2 + 1, most - 1, most]).map(Int).collect()
    } else if is_complex(dtype) {
        let parts = [0.0, 1.0, -1.0, 2.0, -0.5];
        parts.into_iter().flat_map(|re| parts.map(|im| complex(re, im))).collect()
    } else {
        let format = Format::of(dtype);
        let normal = 1 << format.mantissa_bits;
        let half = format.encode(0.5);
        let edges = [1, normal - 1, normal, half - 1, format.encode(1.0) + 1, format.last_code()];
        let plain = [0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.0, f64::INFINITY, f64::NAN];
        edges
            .map(|code| format.decode(code))
            .into_iter()
            .chain(plain)
            .flat_map(|x| [Real(x), Real(-x)])
            .collect()
    };
    numbers.into_iter().map(|number| clear_of_subnormals(number.cast(dtype), dtype)).collect()
}

/// WebGPU may flush a subnormal on an op's way, such as the difference of two tiny numbers. So it gets none of those.
fn clear_of_subnormals(number: Number, dtype: DType) -> Number {
    let least = if dtype == DType::F64 { 2f64.powi(-960) } else { 2f64.powi(-100) };
    match number {
        Real(x) if x != 0.0 && x.abs() < least && crate::support::is_webgpu() => Real(least.copysign(x)),
        _ => number.flushed(dtype),
    }
}

/// Any bits half of the time, and otherwise a number of everyday size. Complex numbers are always that.
pub fn random(dtype: DType, rng: &mut Rng) -> Number {
    let everyday = |rng: &mut Rng| (rng.f64() - 0.5) * [0.01, 2.0, 12.0][rng.usize(..3)];
    match limits(dtype) {
        _ if dtype == DType::Bool => Int(rng.bool().into()),
        _ if is_complex(dtype) => complex(everyday(rng), everyday(rng)).cast(dtype),
        _ if rng.bool() => clear_of_subnormals(Number::from_code(dtype, rng.u128(..)), dtype),
        Some(_) => Int(rng.i128(-70..70)).cast(dtype),
        None => Real(everyday(rng)).cast(dtype),
    }
}

/// A column for each dtype. The first two hold every pair of special values, and then all turn random.
/// The length is odd, so every vector width leaves a tail, and special values come again there.
pub fn columns(dtypes: &[DType], random_rows: usize) -> Vec<Vec<Number>> {
    let mut rng = Rng::with_seed(0x5eed);
    let specials: Vec<Vec<Number>> = dtypes.iter().map(|&dtype| special(dtype)).collect();
    let crossed: usize = specials.iter().take(2).map(Vec::len).product();
    let length = (crossed + random_rows + 16) | 15;
    let column = |(position, special): (usize, &Vec<Number>)| {
        let element = |row: usize| match position {
            _ if (crossed..crossed + random_rows).contains(&row) => random(dtypes[position], &mut rng),
            0 if row < crossed => special[row % special.len()],
            1 if row < crossed => special[row / specials[0].len()],
            _ => special[rng.usize(..special.len())],
        };
        (0..length).map(element).collect()
    };
    specials.iter().enumerate().map(column).collect()
}

/// The rows of [`columns`], and each column as a tensor.
pub fn on(device: &Device, dtypes: &[DType], random_rows: usize) -> (Vec<Vec<Number>>, Vec<Tensor>) {
    let columns = columns(dtypes, random_rows);
    let rows = (0..columns[0].len()).map(|row| columns.iter().map(|column| column[row]).collect());
    (
        rows.collect(),
        columns.iter().zip(dtypes).map(|(column, &dtype)| upload(device, dtype, column)).collect(),
    )
}
