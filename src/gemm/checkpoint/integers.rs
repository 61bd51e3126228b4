//! Integers in groups, as GPTQ, AWQ and compressed-tensors pack them.

use super::config::Packer;
use super::grouped::Grouped;
use super::projection::{Tensors, Weight};
use super::tensor::{CheckedTensor, MatrixShape};
use crate::{DType, Result};

const WORD_BITS: usize = u32::BITS as usize;
const INDICES: &[DType] = &[DType::I32, DType::I64];
/// Which nibble of AWQ's word has each of its eight rows.
const AWQ_NIBBLES: [usize; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

type Word = [u8; 4];

fn field(word: Word, position: usize, bits: usize) -> u8 {
    (u32::from_le_bytes(word) >> (position * bits)) as u8 & u8::MAX >> (u8::BITS as usize - bits)
}

/// Spreads codes of 4 or 8 bits, which are packed from the lowest bit up, to a byte each.
fn unpack(packed: &[u8], bits: usize, codes: &mut [u8]) {
    if bits == 8 {
        return codes.copy_from_slice(packed);
    }
    for (pair, byte) in codes.chunks_exact_mut(2).zip(packed) {
        pair.copy_from_slice(&[byte & 0xf, byte >> 4]);
    }
}

/// A matrix with rows of `width` words, as its columns. It goes by bands of rows, so that the cache holds one.
fn transposed(bytes: &[u8], width: usize) -> Vec<Word> {
    const BAND: usize = 16;
    let words: &[Word] = bytes.as_chunks().0;
    let height = words.len() / width;
    let mut columns = vec![Word::default(); words.len()];
    for (band, rows) in words.chunks(BAND * width).enumerate() {
        for (number, column) in columns.chunks_exact_mut(height).enumerate() {
            let from = rows.iter().skip(number).step_by(width);
            column[band * BAND..].iter_mut().zip(from).for_each(|(to, word)| *to = *word);
        }
    }
    columns
}

/// The bits of each of `count` codes in this many words.
fn bits_of(tensor: &CheckedTensor, words: usize, count: usize) -> Result<usize> {
    let found = (1..=8).rev().find(|bits| count.saturating_mul(*bits).div_ceil(WORD_BITS) == words);
    match found {
        Some(bits @ (4 | 8)) => Ok(bits),
        Some(bits) => {
            Err(tensor
                .refusal(format!("holds integers of {bits} bits, and only those of 4 and 8 are supported")))
        }
        None => Err(tensor.misshapen(&format!("room for {count} integers along its packed axis"))),
    }
}

/// GPTQ's and AWQ's. Both are `[K, N]`, with zero points that are packed along N.
pub(super) fn qweight<'a>(tensors: &Tensors<'a, '_>) -> Result<Weight<'a>> {
    let values = tensors.values()?;
    let scales = tensors.scales()?;
    let zeros = tensors.read(".qzeros", &[DType::I32])?;
    let Some(packer) = tensors.checkpoint.config.as_ref().and_then(|config| config.packer) else {
        return Err(values.refusal(
            "is GPTQ's or AWQ's, and only the model's config tells which; open its folder, or `add_config`",
        ));
    };
    let &[height, width] = values.shape else { return Err(values.misshapen("2 axes")) };
    let &[groups, rows] = scales.shape else { return Err(scales.misshapen("2 axes")) };
    let zero_words = zeros.shape.last().copied().unwrap_or_default();
    let bits = bits_of(&zeros, zero_words, rows)?;
    let zeros = zeros.shaped(&[groups, zero_words])?;

    let per_word = WORD_BITS / bits;
    let (needed_width, columns) = match packer {
        Packer::Awq if bits != 4 => return Err(values.refusal("is AWQ of 8 bits, which is not supported")),
        Packer::Awq => (zero_words, height),
        Packer::Gptq { .. } => (rows, height.saturating_mul(per_word)),
    };
    let values = values.shaped(&[height, needed_width])?;
    let shape = values.checked(MatrixShape { experts: None, rows, columns })?;

    let position =
        |row: usize| if packer == Packer::Awq { AWQ_NIBBLES[row % per_word] } else { row % per_word };
    let (zero_offset, is_symmetric) = match packer {
        Packer::Gptq { zero_offset, is_symmetric } => (zero_offset, is_symmetric),
        Packer::Awq => (0, false),
    };
    let words_of_zeros: &[Word] = zeros.bytes.as_chunks().0;
    let zero = |row: usize, group: usize| {
        let stored = field(words_of_zeros[group * zero_words + row / per_word], position(row), bits);
        // A zero point of 0, less one, has wrapped round.
        field([stored.wrapping_add(zero_offset), 0, 0, 0], 0, bits)
    };
    let grouped = Grouped { values: &values, scales: &scales, shape, bits, groups, is_symmetric };
    let order = grouped.optional(tensors, ".g_idx", INDICES, |scheme| scheme.needs_order)?;
    let words = transposed(values.bytes, width);
    grouped.assemble(
        tensors,
        order,
        |row, group| (group * rows + row, zero(row, group)),
        |row, codes| match packer {
            Packer::Gptq { .. } => unpack(words[row * height..][..height].as_flattened(), bits, codes),
            Packer::Awq => {
                let position = position(row);
                codes
                    .iter_mut()
                    .zip(&words[row / per_word * height..])
                    .for_each(|(code, &word)| *code = field(word, position, 4));
            }
        },
    )
}

/// Both its packed integers, which are unsigned, and its plain `i8`s.
pub(super) fn compressed_tensors<'a>(tensors: &Tensors<'a, '_>) -> Result<Weight<'a>> {
    const SIGN: u8 = 0x80;
    const ZERO_POINTS: &str = ".weight_zero_point";
    let values = tensors.values()?;
    let is_packed = values.dtype == DType::I32;
    let stored = values.matrix_shape(|stored| stored)?;
    let (shape, bits) = if is_packed { unpacked_shape(tensors, &values, stored)? } else { (stored, 8) };

    let scales = tensors.scales()?;
    let groups = match scales.shape.strip_prefix(shape.experts.as_slice()) {
        Some([] | [1]) => None,
        Some(&[rows]) if rows == shape.rows => Some(1),
        Some(&[rows, groups]) if rows == shape.rows && groups > 0 => Some(groups),
        _ => {
            return Err(scales.misshapen(&format!(
                "the shape {:?} and then its groups, or one scale",
                shape.around(&[shape.rows])
            )));
        }
    };
    let scale_of = |row: usize, group: usize| groups.map_or(row / shape.rows, |groups| row * groups + group);

    let per_word = WORD_BITS / bits;
    let middle = 1 << (bits - 1);
    let word_rows = shape.rows.div_ceil(per_word);
    let is_symmetric = !tensors.has(ZERO_POINTS);
    let grouped =
        Grouped { values: &values, scales: &scales, shape, bits, groups: groups.unwrap_or(1), is_symmetric };
    let zeros = grouped
        .optional(tensors, ZERO_POINTS, &[DType::I32, DType::I8], |scheme| scheme.needs_zero_points)?;
    let zeros = zeros.map(|zeros| match (zeros.dtype, groups) {
        (DType::I32, Some(groups)) => zeros.shaped(&shape.around(&[word_rows, groups])),
        (DType::I32, None) => Err(zeros.refusal("is packed, and there is one scale")),
        _ => zeros.shaped(scales.shape),
    });
    let zeros = zeros.transpose()?;
    let zero = |row: usize, group: usize| match &zeros {
        None => middle,
        Some(zeros) if zeros.dtype == DType::I8 => zeros.bytes[scale_of(row, group)].wrapping_add(middle),
        Some(zeros) => {
            let own_row = row % shape.rows;
            let word_row = row / shape.rows * word_rows + own_row / per_word;
            field(zeros.bytes.as_chunks().0[scale_of(word_row, group)], own_row % per_word, bits)
        }
    };

    let order = grouped.optional(tensors, ".weight_g_idx", INDICES, |scheme| scheme.needs_order)?;
    let row_bytes = stored.columns * values.dtype.size();
    grouped.assemble(
        tensors,
        order,
        |row, group| (scale_of(row, group), zero(row, group)),
        |row, codes| {
            unpack(&values.bytes[row * row_bytes..][..row_bytes], bits, codes);
            if !is_packed {
                codes.iter_mut().for_each(|code| *code ^= SIGN);
            }
        },
    )
}

/// The shape in weights, and the bits of each.
fn unpacked_shape(
    tensors: &Tensors,
    values: &CheckedTensor,
    stored: MatrixShape,
) -> Result<(MatrixShape, usize)> {
    let declared = tensors.read(".weight_shape", INDICES)?.shaped(&[values.shape.len()])?;
    let sizes: Vec<usize> =
        declared.integers().into_iter().map(|size| usize::try_from(size).unwrap_or(0)).collect();
    let shape = values.checked(MatrixShape { columns: sizes[sizes.len() - 1], ..stored })?;
    if sizes != shape.around(&[shape.rows, shape.columns]) {
        return Err(declared.refusal(format!("holds {sizes:?}, and the packed weight is {:?}", values.shape)));
    }
    Ok((shape, bits_of(values, stored.columns, shape.columns)?))
}
