//! The shapes that indexing gives, by NumPy's rules.

use crate::layout::{LayoutError, MAX_RANK, Shape, broadcast};

/// That of `take`: the indices' axes stand in place of `axis`.
pub fn taken_shape(source: &[usize], indices: &[usize], axis: usize) -> Result<Shape, LayoutError> {
    let rank = source.len() - 1 + indices.len();
    if rank > MAX_RANK {
        return Err(LayoutError::RankTooHigh { rank });
    }
    Ok(source[..axis].iter().chain(indices).chain(&source[axis + 1..]).copied().collect())
}

/// That of `take_along_axis`: the indices' size along `axis`, while the other axes broadcast.
pub fn along_shape(source: &[usize], indices: &[usize], axis: usize) -> Result<Shape, LayoutError> {
    if indices.len() != source.len() {
        return Err(LayoutError::RankMismatch { rank: source.len(), found: indices.len() });
    }
    let mut rest: Shape = source.iter().copied().collect();
    rest[axis] = 1;
    broadcast([&rest[..], indices])
        .map_err(|_| LayoutError::Broadcast { left: source.to_vec(), right: indices.to_vec() })
}
