//! The frame of a safetensors file.

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use crate::DType;

/// The header, and the bytes that its tensors fill. The error says what the file is instead.
///
/// The crate's own reader does not tell a truncated file from a foreign one, and its sum of lengths can overflow.
pub fn unframe(file: &[u8]) -> Result<(Metadata, &[u8]), String> {
    let truncated = || format!("it is truncated: it ends inside its header, after {} bytes", file.len());
    match (file, foreign_file(file)) {
        ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) => {}
        (_, Some(what)) => return Err(format!("it is {what}")),
        _ if file.len() <= 8 => return Err(truncated()),
        _ => return Err("it is not a safetensors file".to_owned()),
    }
    let (length, rest) = file.split_first_chunk().ok_or_else(truncated)?;
    let (text, data) = rest.split_at_checked(u64::from_le_bytes(*length) as usize).ok_or_else(truncated)?;
    let header: Metadata =
        serde_json::from_slice(text).map_err(|cause| format!("its header is damaged: {cause}"))?;
    let found = data.len();
    let needed = header.data_len();
    if found != needed {
        let state = if found < needed { "truncated" } else { "damaged" };
        return Err(format!("it is {state}: its tensors need {needed} bytes, and it has {found}"));
    }
    Ok((header, data))
}

/// What a file is, if it is of a kind that is often given for a model's.
pub(super) fn foreign_file(file: &[u8]) -> Option<&'static str> {
    match file {
        [0x93, b'N', b'U', b'M', ..] => Some("an .npy file, not safetensors"),
        [b'P', b'K', 3, 4, ..] => Some("a zip archive, as from torch.save or numpy.savez, not safetensors"),
        [b'G', b'G', b'U', b'F', ..] => Some("a GGUF file, not safetensors"),
        _ if file.starts_with(b"version https://git-lfs") => Some("a Git LFS pointer; run `git lfs pull`"),
        _ => None,
    }
}

/// Ours, if there is one. Bytes stand for ue8m0.
pub(super) fn dtype_of(stored: Dtype) -> Option<DType> {
    Some(match stored {
        Dtype::F8_E4M3 => DType::E4M3,
        Dtype::F8_E5M2 => DType::E5M2,
        Dtype::F8_E8M0 => DType::U8,
        // Its name counts the bits of both parts.
        Dtype::C64 => DType::C32,
        _ => return stored.to_string().to_lowercase().parse().ok(),
    })
}
