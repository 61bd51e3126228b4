//! A basis of the null space that is right in the caller's units, however far those differ.
//!
//! Each dead column, less its multiples of the live ones, is a null vector. Rounding in a short column's multiple is
//! large in the caller's units, and would turn the vector right round. So what is only rounding is set to zero, at
//! first and after each step of an elimination that gives every vector a greatest element of its own.

use kernsmith_codegen::linalg::sparse::PROBES;
use kernsmith_runtime::memory::check_host_room;

use super::basis::Basis;
use super::inverse::Inverse;
use super::vector::{Vector, add_multiple, largest, norm, times_each};
use crate::{Complex64, Result};

/// An element is rounding if it is within this many epsilons, times its growth, of the vector's greatest term.
const NOISE_EPSILONS: f64 = 16.0;

struct NullVector {
    elements: Vector,
    /// A bound on the lengths of the multiples of columns that have been summed for it.
    terms: f64,
}

impl NullVector {
    /// `noise` is what rounding can leave in each element, for terms of length 1.
    fn drop_noise(&mut self, noise: &[f64]) {
        for (element, noise) in self.elements.iter_mut().zip(noise) {
            if element.l1_norm() <= noise * self.terms {
                *element = Complex64::ZERO;
            }
        }
    }
}

pub(super) fn null_space(inverse: &Inverse, dead: &[usize]) -> Result<Basis> {
    let item = &inverse.item;
    let columns = item.lengths.len();
    if dead.is_empty() {
        return Ok(Basis::empty(columns));
    }
    check_host_room(columns * dead.len() * size_of::<Complex64>())?;
    let probes = inverse.probe(PROBES)?;
    let growth = |column: usize| {
        let row: Vector = probes.iter().map(|probe| probe[column]).collect();
        norm(&row).max(item.lengths[column].recip())
    };
    let noise: Vec<f64> =
        (0..columns).map(|column| NOISE_EPSILONS * item.rule().epsilon * growth(column)).collect();

    let null_vector = |(mut elements, &column): (Vector, &usize)| {
        elements[column] = -Complex64::ONE;
        let terms = largest(&times_each(elements.clone(), &item.lengths));
        let mut vector = NullVector { elements, terms };
        vector.drop_noise(&noise);
        vector.elements[column] = -Complex64::ONE;
        vector
    };
    let multiples = item.map_columns(dead, |dense| inverse.solve(dense))?;
    Ok(Basis::of(columns, eliminate(multiples.into_iter().zip(dead).map(null_vector).collect(), &noise)))
}

/// Gaussian elimination, with each vector's greatest element as its pivot.
fn eliminate(mut vectors: Vec<NullVector>, noise: &[f64]) -> Vec<Vector> {
    let mut eliminated = vec![];
    while let Some((position, row)) = next_pivot(&vectors) {
        let pivot = vectors.swap_remove(position);
        let size = pivot.elements[row].norm();
        let sign = pivot.elements[row].unscale(size);
        for vector in vectors.iter_mut().filter(|vector| vector.elements[row] != Complex64::ZERO) {
            let factor = (vector.elements[row] * sign.conj()).unscale(size);
            add_multiple(&mut vector.elements, -factor, &pivot.elements);
            vector.elements[row] = Complex64::ZERO;
            vector.terms = vector.terms.max(factor.norm() * pivot.terms);
            vector.drop_noise(noise);
        }
        eliminated.push(pivot.elements);
    }
    eliminated
}

/// The vector and the row of the element that is greatest beside its vector's terms, so that it has the least error.
fn next_pivot(vectors: &[NullVector]) -> Option<(usize, usize)> {
    let mut best = None;
    let mut most = 0.0;
    for (position, vector) in vectors.iter().enumerate() {
        for (row, element) in vector.elements.iter().enumerate() {
            let size = element.l1_norm() / vector.terms;
            if size > most {
                best = Some((position, row));
                most = size;
            }
        }
    }
    best
}
