//! Quantised matrices in ordinary memory, read as cuBLAS's manual describes them, and products in f64.

use kernsmith::gemm::{Code, Format, Matmul, Matrix, Quantized, Scaling};
use kernsmith::{DType, Device, Target, Tensor};

use crate::ops::oracle::format::Format as Float;
use crate::ops::oracle::{download_codes, upload_codes};

const E2M1: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

pub fn format(name: &str) -> Format {
    name.parse().unwrap()
}

pub fn decode(code: Code, bits: u64) -> f64 {
    match code {
        Code::E2M1 => E2M1[bits as usize % 8] * if bits < 8 { 1.0 } else { -1.0 },
        _ => Float::of(code.dtype()).decode(bits),
    }
}

pub fn largest(code: Code) -> f64 {
    if code == Code::E2M1 { 6.0 } else { decode(code, Float::of(code.dtype()).last_code()) }
}

/// The nearest code, ties to even.
pub fn encode(code: Code, x: f64) -> u64 {
    if code != Code::E2M1 {
        return Float::of(code.dtype()).encode(x);
    }
    let distance = |bits: &usize| ((E2M1[*bits] - x.abs().min(6.0)).abs(), bits % 2);
    let nearest = (0..8).min_by(|a, b| distance(a).partial_cmp(&distance(b)).unwrap()).unwrap();
    nearest as u64 + 8 * u64::from(x.is_sign_negative())
}

/// The rows and the columns that share a scale.
pub fn block(scaling: Scaling) -> [usize; 2] {
    match scaling {
        Scaling::Row => [1, usize::MAX],
        Scaling::Vec128 => [1, 128],
        Scaling::Block128 => [128, 128],
        Scaling::Mx => [1, 32],
        Scaling::Nv => [1, 16],
        _ => [usize::MAX; 2],
    }
}

/// Where the scale of an element is, in a `[rows, columns]` matrix.
pub fn scale_index(scaling: Scaling, [rows, columns]: [usize; 2], o: usize, k: usize) -> usize {
    let b = k / block(scaling)[1];
    let padded_blocks = columns.div_ceil(block(scaling)[1]).next_multiple_of(4);
    match scaling {
        Scaling::Row => o,
        Scaling::Vec128 => o + b * rows,
        Scaling::Block128 => b + o / 128 * padded_blocks,
        Scaling::Mx | Scaling::Nv => {
            512 * (b / 4 + o / 128 * padded_blocks / 4) + 16 * (o % 32) + 4 * (o / 32 % 4) + b % 4
        }
        _ => 0,
    }
}

pub fn scale_value(scaling: Scaling, bits: u64) -> f64 {
    match scaling {
        Scaling::Mx if bits == 255 => f64::NAN,
        Scaling::Mx => 2f64.powi(bits as i32 - 127),
        Scaling::Nv => decode(Code::E4M3, bits % 128),
        _ => decode(Code::F32, bits),
    }
}

pub fn scale_bits(scaling: Scaling, value: f64) -> u64 {
    match scaling {
        Scaling::Mx => (value.log2().floor() + 127.0) as u64,
        Scaling::Nv => encode(Code::E4M3, value),
        _ => encode(Code::F32, value),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    /// With scales that are powers of two, so that every sum is exact.
    SmallIntegers,
    Random,
    Positive,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub format: Format,
    /// Items, rows and columns.
    pub shape: [usize; 3],
    pub codes: Vec<u64>,
    pub scales: Vec<u64>,
    pub tensor_scale: Option<Vec<f64>>,
}

/// A [`Stored`] on a device.
pub struct Uploaded {
    pub format: Format,
    pub values: Tensor,
    pub scales: Tensor,
    pub tensor_scale: Option<Tensor>,
}

impl Stored {
    /// The padding among its scales is NaN.
    pub fn sample(format: Format, shape: [usize; 3], data: Data, random: &mut fastrand::Rng) -> Stored {
        let [items, rows, columns] = shape;
        let scaling = format.scaling();
        let code = |random: &mut fastrand::Rng| match data {
            Data::SmallIntegers => f64::from(random.i8(-2..=2)),
            Data::Random => 4.0 * (random.f64() + random.f64() - 1.0),
            Data::Positive => 4.0 * random.f64(),
        };
        let scale = |random: &mut fastrand::Rng| match data {
            Data::SmallIntegers => 2f64.powi(random.i32(-1..=1)),
            _ => f64::from(0.25 + 3.0 * random.f32()),
        };
        let codes = (0..items * rows * columns).map(|_| encode(format.code(), code(random))).collect();
        let count = scaling.count(rows, columns);
        let nan = if scaling.dtype() == DType::F32 { 0x7fc0_0000 } else { 0xff };
        let mut scales = vec![nan; items * count];
        let [height, width] = block(scaling);
        for scales in scales.chunks_mut(count.max(1)) {
            for (o, k) in (0..rows)
                .step_by(height)
                .flat_map(|o| (0..columns.max(1)).step_by(width).map(move |k| (o, k)))
            {
                scales[scale_index(scaling, [rows, columns], o, k)] = scale_bits(scaling, scale(random));
            }
        }
        let tensor_scale = (scaling == Scaling::Nv).then(|| (0..items).map(|_| scale(random)).collect());
        Stored { format, shape, codes, scales, tensor_scale }
    }

    pub fn download(matrix: &Quantized) -> Stored {
        let shape = [vec![1], matrix.shape()].concat();
        let codes = bits(&matrix.values).into_iter();
        Stored {
            format: matrix.format,
            shape: *shape.last_chunk().unwrap(),
            codes: match matrix.format.code() {
                Code::E2M1 => codes.flat_map(|byte| [byte % 16, byte / 16]).collect(),
                _ => codes.collect(),
            },
            scales: bits(&matrix.scales),
            tensor_scale: matrix.tensor_scale.as_ref().map(numbers),
        }
    }

    pub fn upload(&self, device: &Device) -> Uploaded {
        let [items, rows, columns] = self.shape;
        let code = self.format.code();
        let stored = self
            .codes
            .chunks(code.per_element())
            .map(|codes| codes.iter().rev().fold(0, |high, low| high * 16 + low));
        let shape = [items, rows, columns / code.per_element()];
        let upload = |dtype, bits: Vec<u64>| {
            upload_codes(device, dtype, &bits.into_iter().map(u128::from).collect::<Vec<_>>())
        };
        Uploaded {
            format: self.format,
            values: upload(code.dtype(), stored.collect())
                .reshape(&shape[usize::from(items == 1)..])
                .unwrap(),
            scales: upload(self.format.scaling().dtype(), self.scales.clone()),
            tensor_scale: self
                .tensor_scale
                .as_ref()
                .map(|scales| floats(device, DType::F32, scales, [items])),
        }
    }

    pub fn scale(&self, position: usize) -> f64 {
        let [_, rows, columns] = self.shape;
        let scaling = self.format.scaling();
        let item = position / columns / rows;
        let o = position / columns % rows;
        let k = position % columns;
        let at = item * scaling.count(rows, columns) + scale_index(scaling, [rows, columns], o, k);
        let inner = if scaling == Scaling::None { 1.0 } else { scale_value(scaling, self.scales[at]) };
        inner * self.tensor_scale.as_ref().map_or(1.0, |scales| scales[item])
    }

    pub fn values(&self) -> Vec<f64> {
        self.codes
            .iter()
            .enumerate()
            .map(|(position, &bits)| decode(self.format.code(), bits) * self.scale(position))
            .collect()
    }

    /// Itself times `other` transposed. A matrix with one item serves the other's whole batch.
    pub fn times(&self, other: &Stored) -> Vec<f64> {
        let [a_items, m, k] = self.shape;
        let [b_items, n, _] = other.shape;
        let a = self.values();
        let b = other.values();
        let element = |position: usize| {
            let item = position / n / m;
            let i = position / n % m;
            let j = position % n;
            let a = &a[(item % a_items * m + i) * k..][..k];
            let b = &b[(item % b_items * n + j) * k..][..k];
            a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
        };
        (0..a_items.max(b_items) * m * n).map(element).collect()
    }
}

impl Uploaded {
    /// The same scales with other values.
    pub fn with<'a>(&'a self, values: impl Into<kernsmith::Arg<'a>>) -> Matrix<'a> {
        let matrix = match self.format.scaling() {
            Scaling::None => Matrix::from(values.into()),
            _ => Matrix::new(self.format, values, &self.scales),
        };
        self.tensor_scale.iter().fold(matrix, Matrix::tensor_scale)
    }
}

impl<'a> From<&'a Uploaded> for Matrix<'a> {
    fn from(matrix: &'a Uploaded) -> Matrix<'a> {
        matrix.with(&matrix.values)
    }
}

pub fn bits<T>(tensor: &Tensor<T>) -> Vec<u64> {
    download_codes(tensor).into_iter().map(|code| code as u64).collect()
}

pub fn numbers<T>(tensor: &Tensor<T>) -> Vec<f64> {
    bits(tensor).into_iter().map(|code| Float::of(tensor.dtype()).decode(code)).collect()
}

pub fn rounded(dtype: DType, values: &[f64]) -> Vec<f64> {
    values.iter().map(|&x| Float::of(dtype).round(x)).collect()
}

pub fn floats(device: &Device, dtype: DType, values: &[f64], shape: impl AsRef<[usize]>) -> Tensor {
    let codes: Vec<u128> = values.iter().map(|&x| Float::of(dtype).encode(x).into()).collect();
    upload_codes(device, dtype, &codes).reshape(shape).unwrap()
}

/// The relative L2 error.
pub fn error(got: &[f64], want: &[f64]) -> f64 {
    assert_eq!(got.len(), want.len());
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|x| x * x).sum::<f64>().sqrt();
    norm(&mut got.iter().zip(want).map(|(got, want)| got - want)) / norm(&mut want.iter().copied())
}

#[track_caller]
pub fn assert_equal(got: &[f64], want: &[f64], context: impl std::fmt::Debug) {
    assert_none_wrong(got, want, context, |got, want| got != want && !(got.is_nan() && want.is_nan()));
}

#[track_caller]
pub fn assert_none_wrong(
    got: &[f64],
    want: &[f64],
    context: impl std::fmt::Debug,
    is_wrong: impl Fn(f64, f64) -> bool,
) {
    assert_eq!(got.len(), want.len(), "{context:?}");
    let wrong: Vec<usize> = (0..got.len()).filter(|&at| is_wrong(got[at], want[at])).collect();
    if let Some(&at) = wrong.first() {
        panic!(
            "{context:?}: {} of {} are wrong; element {at} is {}, not {}",
            wrong.len(),
            got.len(),
            got[at],
            want[at]
        );
    }
}

/// Ways to pick each kernel that the device has.
pub fn kernels(device: &Device) -> Vec<for<'a> fn(Matmul<'a>) -> Matmul<'a>> {
    let both: [for<'a> fn(Matmul<'a>) -> Matmul<'a>; 2] = [|call| call, |call| call.portable()];
    both[..if device.target() == Target::sm(90) { 2 } else { 1 }].to_vec()
}
