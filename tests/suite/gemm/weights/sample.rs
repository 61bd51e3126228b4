//! Random weights in any format, packed as docs/weights.md describes.

use fastrand::Rng;
use kernsmith::gemm::{Code, Format, Offset, Quantized, Scaling, block_format};
use kernsmith::{DType, Device, f16, op};

use crate::gemm::oracle::{Data, Stored, assert_none_wrong, floats, format, rounded};

const LEVELS: [f32; 16] =
    [-1.0, -0.7, -0.5, -0.4, -0.3, -0.2, -0.1, 0.0, 0.08, 0.16, 0.25, 0.34, 0.44, 0.56, 0.72, 1.0];

/// An f16 scale, and then nibbles.
#[op]
fn leveled(block: &[u8], position: u32) -> f32 {
    let scale = f16::from_bits(block[0] as u16 | (block[1] as u16) << 8);
    LEVELS[block[2 + position / 2] >> (position % 2 * 4) & 15] * scale as f32
}

/// `customN` has blocks of N weights.
pub fn named(name: &str) -> Format {
    match name.strip_prefix("custom").map(|length| length.parse().unwrap()) {
        Some(length) => block_format(leveled::op(), length, 2 + length / 2).unwrap(),
        None => format(name),
    }
}

pub const FORMATS: [&str; 17] = [
    "int4",
    "int4-zp",
    "int8",
    "int8-zp",
    "int4-g96-bf16-zp",
    "int8-row-f32",
    "q4_0",
    "q4_1",
    "q5_0",
    "q5_1",
    "q8_0",
    "q4_k",
    "q5_k",
    "q6_k",
    "custom32",
    "custom256",
    "custom24",
];

pub struct Sample {
    pub matrix: Quantized,
    /// In row-major order, as `f32` arithmetic gives them.
    pub values: Vec<f64>,
}

/// The bytes of a plane that has `width` bits of each code.
fn plane(bits: impl Iterator<Item = u32>, width: usize) -> Vec<u8> {
    let word = |codes: &[u32]| {
        let placed = codes.iter().enumerate().map(|(n, code)| code << (n / 2 * width + n % 2 * 16));
        placed.sum::<u32>().to_le_bytes()
    };
    bits.collect::<Vec<_>>().chunks(32 / width).flat_map(word).collect()
}

fn packed_row(codes: &[u32], bits: usize) -> Vec<u8> {
    if bits == 8 {
        return codes.iter().map(|&code| code as u8).collect();
    }
    let mut bytes = plane(codes.iter().map(|code| code % 16), 4);
    if bits > 4 {
        bytes.extend(plane(codes.iter().map(|code| code / 16), bits - 4));
    }
    bytes.resize(bytes.len().next_multiple_of(16), 0);
    bytes
}

fn half(random: &mut Rng, size: f32) -> f16 {
    f16::from_f32(size * (0.25 + random.f32()))
}

/// The bytes of a block's scales, and its weights.
fn super_block(codes: &[u32], random: &mut Rng) -> (Vec<u8>, Vec<f32>) {
    let units = [half(random, 0.004), half(random, 0.03)];
    let [scales, minima]: [[u8; 8]; 2] = [(); 2].map(|()| std::array::from_fn(|_| random.u8(..64)));
    let mut bytes = units.map(f16::to_le_bytes).concat();
    for six_bits in [scales, minima] {
        bytes.extend((0..4).map(|n| six_bits[n] | six_bits[n + 4] >> 4 << 6));
    }
    bytes.extend((4..8).map(|n| scales[n] & 15 | minima[n] << 4));
    let weight = |(n, &code): (usize, &u32)| {
        units[0].to_f32() * f32::from(scales[n / 32]) * code as f32
            - units[1].to_f32() * f32::from(minima[n / 32])
    };
    (bytes, codes.iter().enumerate().map(weight).collect())
}

fn signed_super_block(codes: &[u32], random: &mut Rng) -> (Vec<u8>, Vec<f32>) {
    let unit = half(random, 0.001);
    let scales: [i8; 16] = std::array::from_fn(|_| random.i8(..));
    let bytes = [&scales.map(|scale| scale as u8)[..], &unit.to_le_bytes(), &[0, 0]].concat();
    let weight = |(n, &code): (usize, &u32)| unit.to_f32() * f32::from(scales[n / 16]) * (code as f32 - 32.0);
    (bytes, codes.iter().enumerate().map(weight).collect())
}

fn group(codes: &[u32], bits: usize, dtype: DType, offset: Offset, random: &mut Rng) -> (Vec<u8>, Vec<f32>) {
    let middle = (1 << (bits - 1)) as f64;
    let scale = (0.25 + random.f64()) / middle;
    let numbers = match offset {
        // Most makers' are whole, but not all.
        Offset::ZeroPoint => vec![scale, f64::from(random.u32(..=4 << bits)) / 4.0],
        Offset::Minimum => vec![scale, -2.0 * random.f64()],
        _ => vec![scale],
    };
    let numbers = rounded(dtype, &numbers);
    let weight = |&code: &u32| match offset {
        Offset::ZeroPoint => numbers[0] * (f64::from(code) - numbers[1]),
        Offset::Minimum => numbers[0] * f64::from(code) + numbers[1],
        _ => numbers[0] * (f64::from(code) - middle),
    };
    let bytes = floats(&HOST, dtype, &numbers, [numbers.len()]).to_bytes().unwrap();
    (bytes, codes.iter().map(|code| weight(code) as f32).collect())
}

static HOST: std::sync::LazyLock<Device> = std::sync::LazyLock::new(Device::host);

impl Sample {
    /// The shape has 2 axes or 3.
    pub fn new(device: &Device, format: Format, shape: &[usize], random: &mut Rng) -> Sample {
        let (&columns, outer) = shape.split_last().unwrap();
        let rows: usize = outer.iter().product();
        let scaling = format.scaling();
        let mut bytes = vec![];
        let mut scales = vec![];
        let mut values = vec![];
        match format.code() {
            Code::Custom(blocks) => {
                for _ in 0..rows * columns / blocks.length() {
                    let start = bytes.len();
                    bytes.extend(half(random, 2.0).to_le_bytes());
                    bytes.extend((2..blocks.bytes()).map(|_| random.u8(..)));
                    values.extend(
                        (0..blocks.length() as u32).map(|n| leveled::scalar(&bytes[start..], n).unwrap()),
                    );
                }
            }
            code @ (Code::Int4 | Code::Int5 | Code::Int6 | Code::Int8) => {
                for _ in 0..rows {
                    let codes: Vec<u32> = (0..columns).map(|_| random.u32(..1 << code.bits())).collect();
                    bytes.extend(packed_row(&codes, code.bits()));
                    for codes in codes.chunks(scaling.block().unwrap()) {
                        let (stored, weights) = match scaling {
                            Scaling::Groups(grouping) => {
                                group(codes, code.bits(), scaling.dtype(), grouping.offset(), random)
                            }
                            Scaling::SuperBlocks => super_block(codes, random),
                            _ => signed_super_block(codes, random),
                        };
                        scales.extend(stored);
                        values.extend(weights);
                    }
                }
            }
            _ => return Sample::of_floats(device, format, shape, random),
        }
        let bytes = device
            .upload_bytes(&bytes, DType::U8, [outer, &[format.stored_columns(columns)]].concat())
            .unwrap();
        let scales =
            device.upload_bytes(&scales, scaling.dtype(), [scales.len() / scaling.dtype().size()]).unwrap();
        Sample {
            matrix: Quantized::from_parts(format, bytes, scales, None),
            values: values.into_iter().map(f64::from).collect(),
        }
    }

    fn of_floats(device: &Device, format: Format, shape: &[usize], random: &mut Rng) -> Sample {
        let stored =
            Stored::sample(format, *[&[1], shape].concat().last_chunk().unwrap(), Data::Random, random);
        let uploaded = stored.upload(device);
        let matrix = Quantized::from_parts(format, uploaded.values, uploaded.scales, uploaded.tensor_scale);
        Sample { matrix, values: stored.values() }
    }
}

/// `a` times `b` transposed, where both have rows of `k`.
pub fn product(a: &[f64], b: &[f64], k: usize) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    a.chunks(k).flat_map(|a| b.chunks(k).map(move |b| dot(a, b))).collect()
}

/// No element may be further off than `limit` times their root mean square.
#[track_caller]
pub fn assert_near(got: &[f64], want: &[f64], limit: f64, context: impl std::fmt::Debug) {
    let size = (want.iter().map(|x| x * x).sum::<f64>() / want.len() as f64).sqrt();
    assert_none_wrong(got, want, context, |got, want| got.is_nan() || (got - want).abs() > limit * size);
}
