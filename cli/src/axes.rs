//! Fits arrays of any rank into the axes that a kernel has.

use anyhow::{Result, ensure};
use kernsmith::__private::MAX_RANK;

/// The shape that `shapes` broadcast to, and each of them with fewer axes that broadcast in the same way.
///
/// Axes of size 1 go, and neighbours merge where the same arrays repeat along both.
pub fn merge(shapes: &[&[usize]]) -> Result<(Vec<usize>, Vec<Vec<usize>>)> {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let mut common = vec![];
    let mut axes = Vec::<Vec<usize>>::new();
    for from_end in (1..=rank).rev() {
        let size = |shape: &&[usize]| shape.len().checked_sub(from_end).map_or(1, |axis| shape[axis]);
        let sizes: Vec<usize> = shapes.iter().map(size).collect();
        let full = sizes.iter().copied().find(|&size| size != 1).unwrap_or(1);
        ensure!(sizes.iter().all(|size| [1, full].contains(size)), "the shapes {shapes:?} do not broadcast");
        common.push(full);
        match axes.last_mut() {
            _ if full == 1 => {}
            Some(last) if last.iter().zip(&sizes).all(|(&a, &b)| (a == 1) == (b == 1)) => {
                last.iter_mut().zip(sizes).for_each(|(merged, size)| *merged *= size);
            }
            _ => axes.push(sizes),
        }
    }
    ensure!(
        axes.len() <= MAX_RANK,
        "the shapes {shapes:?} broadcast in {} different runs of axes; the limit is {MAX_RANK}",
        axes.len()
    );
    let merged_shape = |array: usize| axes.iter().map(|sizes| sizes[array]).collect();
    Ok((common, (0..shapes.len()).map(merged_shape).collect()))
}
