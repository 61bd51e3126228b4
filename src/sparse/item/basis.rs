//! Gram-Schmidt. Unlike reflections, it treats each element at its own size, so they may differ by any factor.

use super::vector::{Vector, add_multiple, divide, dot, norm};
use crate::Complex64;

/// Each sweep gains the digits of an `f64`, so this many span its whole range.
const MOST_SWEEPS: usize = 40;
/// Removing a part that is under this fraction of the terms that it is the sum of cancels nothing.
const NEGLIGIBLE_PART: f64 = 1e-3;

/// Vectors whose first `length` elements are orthonormal. Any further elements are only carried along.
pub(super) struct Basis {
    length: usize,
    pub vectors: Vec<Vector>,
}

impl Basis {
    pub fn empty(length: usize) -> Basis {
        Basis { length, vectors: vec![] }
    }

    /// Of the span of independent vectors. It takes the longest that is left first.
    pub fn of(length: usize, mut vectors: Vec<Vector>) -> Basis {
        let mut basis = Basis::empty(length);
        while let Some((position, _)) = longest(vectors.iter()) {
            let Some(next) = basis.normalized(vectors.swap_remove(position)) else { continue };
            vectors.iter_mut().for_each(|vector| remove(&next, vector));
            basis.vectors.push(next);
        }
        basis
    }

    /// What it leaves of a vector, at length 1, unless that is nothing.
    pub fn normalized(&self, mut vector: Vector) -> Option<Vector> {
        self.remove_from(&mut vector);
        let left = norm(&vector[..self.length]);
        divide(&mut vector, left);
        left.is_normal().then_some(vector)
    }

    /// Takes from a vector its part in the span. Where that cancels an element it leaves rounding, for another sweep.
    pub fn remove_from(&self, vector: &mut [Complex64]) {
        for _ in 0..MOST_SWEEPS {
            let mut has_cancelled = false;
            for own in &self.vectors {
                let measured = &own[..self.length];
                let part = dot(measured, vector);
                let terms: f64 = measured.iter().zip(&*vector).map(|(x, y)| x.l1_norm() * y.l1_norm()).sum();
                has_cancelled |= part.l1_norm() > NEGLIGIBLE_PART * terms;
                add_multiple(vector, -part, own);
            }
            if !has_cancelled {
                return;
            }
        }
    }
}

/// Takes from a vector its part along one of length 1.
fn remove(direction: &[Complex64], vector: &mut [Complex64]) {
    add_multiple(vector, -dot(direction, vector), direction);
}

/// The position and the length of the first of the longest.
fn longest<'a>(vectors: impl Iterator<Item = &'a Vector>) -> Option<(usize, f64)> {
    vectors
        .map(|vector| norm(vector))
        .enumerate()
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
}

/// The numbers of up to `most` vectors, of each of which those picked before leave more than 1, and more than `noise`
/// times the longest. This is QR with column pivoting.
pub(super) fn pick_independent(mut numbered: Vec<(usize, Vector)>, most: usize, noise: f64) -> Vec<usize> {
    let mut picked = vec![];
    let mut floor = 1f64;
    while picked.len() < most {
        numbered.retain(|(_, vector)| norm(vector) > floor);
        let Some((position, length)) = longest(numbered.iter().map(|(_, vector)| vector)) else { break };
        let (number, mut direction) = numbered.remove(position);
        divide(&mut direction, length);
        numbered.iter_mut().for_each(|(_, vector)| remove(&direction, vector));
        floor = floor.max(noise * length);
        picked.push(number);
    }
    picked
}
