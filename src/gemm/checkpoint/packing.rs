//! Packs a row's codes in the order that the kernels decode them in. docs/weights.md describes it.

use crate::gemm::{Code, Format};

/// Adds the bytes of a row, from a byte for each code.
pub(super) fn pack_row(format: Format, codes: &[u8], packed: &mut Vec<u8>) {
    let end = packed.len() + format.stored_columns(codes.len());
    match format.code() {
        Code::E2M1 => packed.extend(codes.chunks_exact(2).map(|pair| pair[0] | pair[1] << 4)),
        Code::Int8 => packed.extend_from_slice(codes),
        code => {
            pack_plane::<8>(codes, 0, packed);
            match code {
                Code::Int5 => pack_plane::<32>(codes, 4, packed),
                Code::Int6 => pack_plane::<16>(codes, 4, packed),
                _ => {}
            }
        }
    }
    packed.resize(end, 0);
}

/// Each word has the bits of `COUNT` codes from `first_bit` on: the even codes' in its low half, and the odd ones' above.
fn pack_plane<const COUNT: usize>(codes: &[u8], first_bit: u32, packed: &mut Vec<u8>) {
    let width = u32::BITS as usize / COUNT;
    let word = |codes: &[u8; COUNT]| {
        let field = |(position, code): (usize, &u8)| {
            (u32::from(code >> first_bit) & ((1 << width) - 1)) << (position / 2 * width + position % 2 * 16)
        };
        codes.iter().enumerate().map(field).sum::<u32>().to_le_bytes()
    };
    packed.extend(codes.as_chunks().0.iter().flat_map(word));
}
