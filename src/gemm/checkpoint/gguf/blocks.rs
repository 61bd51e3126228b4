//! GGUF's types, and taking their blocks apart into codes and scales.

use crate::DType;
use crate::gemm::Format;
use crate::gemm::checkpoint::Kind;
use crate::gemm::checkpoint::packing::pack_row;
use crate::gemm::checkpoint::projection::Weight;
use crate::gemm::checkpoint::tensor::CheckedTensor;

/// The weights of a block of the older types, and of a K-quant.
const SMALL: usize = 32;
const SUPER: usize = 256;

pub(in crate::gemm::checkpoint) struct BlockType {
    number: u32,
    pub format: Format,
    /// Of a block: its weights, and its bytes.
    pub length: usize,
    pub bytes: usize,
    /// Gives each weight of a block its code, and adds the block's scales as the format has them.
    split: fn(block: &[u8], codes: &mut [u8], scales: &mut Vec<u8>),
}

static BLOCK_TYPES: [BlockType; 9] = [
    BlockType { number: 2, format: Format::Q4_0, length: SMALL, bytes: 18, split: split_small::<2> },
    BlockType { number: 3, format: Format::Q4_1, length: SMALL, bytes: 20, split: split_small::<4> },
    BlockType { number: 6, format: Format::Q5_0, length: SMALL, bytes: 22, split: split_small::<2> },
    BlockType { number: 7, format: Format::Q5_1, length: SMALL, bytes: 24, split: split_small::<4> },
    BlockType { number: 8, format: Format::Q8_0, length: SMALL, bytes: 34, split: split_q8_0 },
    BlockType { number: 12, format: Format::Q4_K, length: SUPER, bytes: 144, split: split_super },
    BlockType { number: 13, format: Format::Q5_K, length: SUPER, bytes: 176, split: split_super },
    BlockType { number: 14, format: Format::Q6_K, length: SUPER, bytes: 210, split: split_q6_k },
    BlockType { number: 39, format: Format::MXFP4, length: SMALL, bytes: 17, split: split_small::<1> },
];

const ELEMENT_TYPES: [(u32, DType); 8] = [
    (0, DType::F32),
    (1, DType::F16),
    (24, DType::I8),
    (25, DType::I16),
    (26, DType::I32),
    (27, DType::I64),
    (28, DType::F64),
    (30, DType::BF16),
];

const OTHER_TYPES: [(u32, &str); 17] = [
    (9, "Q8_1"),
    (10, "Q2_K"),
    (11, "Q3_K"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (20, "IQ4_NL"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (23, "IQ4_XS"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (40, "GGUF's NVFP4"),
    (41, "Q1_0"),
];

pub(super) fn tensor_type(number: u32) -> Kind {
    if let Some(blocks) = BLOCK_TYPES.iter().find(|blocks| blocks.number == number) {
        return Kind::Blocks(blocks);
    }
    if let Some(&(_, dtype)) = ELEMENT_TYPES.iter().find(|(known, _)| *known == number) {
        return Kind::Elements(dtype);
    }
    let name = OTHER_TYPES.iter().find(|(known, _)| *known == number);
    Kind::Unsupported(name.map_or_else(|| format!("GGUF's type {number}"), |(_, name)| (*name).to_owned()))
}

/// The low nibbles of some bytes are the first half of the codes, and the high ones the second.
fn split_nibbles(bytes: &[u8], codes: &mut [u8]) {
    let (first, second) = codes.split_at_mut(bytes.len());
    for ((byte, low), high) in bytes.iter().zip(first).zip(second) {
        *low = byte & 0xf;
        *high = byte >> 4;
    }
}

/// Sets the bits above each code's nibble. Each run of 32 codes has the next `width` bits of 32 bytes.
fn add_high_bits(bytes: &[u8], width: usize, codes: &mut [u8]) {
    for (run, codes) in codes.chunks_exact_mut(bytes.len()).enumerate() {
        for (code, byte) in codes.iter_mut().zip(bytes) {
            *code |= (byte >> (run * width) & ((1 << width) - 1)) << 4;
        }
    }
}

/// The scales, then a word with each code's fifth bit if it has one, and then the nibbles.
fn split_small<const SCALE_BYTES: usize>(block: &[u8], codes: &mut [u8], scales: &mut Vec<u8>) {
    let (header, nibbles) = block.split_at(block.len() - SMALL / 2);
    let (own_scales, fifth_bits) = header.split_at(SCALE_BYTES);
    scales.extend_from_slice(own_scales);
    split_nibbles(nibbles, codes);
    if let Ok(word) = fifth_bits.try_into().map(u32::from_le_bytes) {
        codes
            .iter_mut()
            .enumerate()
            .for_each(|(position, code)| *code |= ((word >> position & 1) << 4) as u8);
    }
}

/// A scale, and then signed bytes.
fn split_q8_0(block: &[u8], codes: &mut [u8], scales: &mut Vec<u8>) {
    let (scale, signed) = block.split_at(block.len() - SMALL);
    scales.extend_from_slice(scale);
    codes.iter_mut().zip(signed).for_each(|(code, byte)| *code = byte ^ 0x80);
}

/// The scales, then the fifth bits if there are any, and then the nibbles of each 64 codes.
fn split_super(block: &[u8], codes: &mut [u8], scales: &mut Vec<u8>) {
    const SCALE_BYTES: usize = 16;
    let (header, nibbles) = block.split_at(block.len() - SUPER / 2);
    let (own_scales, fifth_bits) = header.split_at(SCALE_BYTES);
    scales.extend_from_slice(own_scales);
    nibbles
        .chunks_exact(32)
        .zip(codes.chunks_exact_mut(64))
        .for_each(|(bytes, codes)| split_nibbles(bytes, codes));
    if !fifth_bits.is_empty() {
        add_high_bits(fifth_bits, 1, codes);
    }
}

/// The nibbles of each 128 codes, then their high bits, and then the scales.
fn split_q6_k(block: &[u8], codes: &mut [u8], scales: &mut Vec<u8>) {
    const PADDING: [u8; 2] = [0; 2];
    let (nibbles, rest) = block.split_at(SUPER / 2);
    let (high_bits, own_scales) = rest.split_at(SUPER / 4);
    scales.extend_from_slice(own_scales);
    scales.extend(PADDING);
    let halves = nibbles.chunks_exact(64).zip(high_bits.chunks_exact(32));
    for ((nibbles, high_bits), codes) in halves.zip(codes.chunks_exact_mut(SUPER / 2)) {
        split_nibbles(nibbles, codes);
        add_high_bits(high_bits, 2, codes);
    }
}

pub(in crate::gemm::checkpoint) fn read<'a>(
    tensor: &CheckedTensor,
    blocks: &BlockType,
) -> crate::Result<Weight<'a>> {
    let shape = tensor.matrix_shape(|stored| stored)?;
    let format = blocks.format;
    let mut values = Vec::with_capacity(shape.all_rows() * format.stored_columns(shape.columns));
    let mut scales = vec![];
    let mut codes = vec![0; shape.columns];
    for row in tensor.bytes.chunks_exact(shape.columns / blocks.length * blocks.bytes) {
        for (block, codes) in row.chunks_exact(blocks.bytes).zip(codes.chunks_exact_mut(blocks.length)) {
            (blocks.split)(block, codes, &mut scales);
        }
        pack_row(format, &codes, &mut values);
    }
    Ok(Weight::new(format, shape, values, scales))
}
