//! The shape of a call of a row op.

use crate::layout::{Layout, LayoutError, MAX_RANK, Shape, broadcast};

/// The shape that a call's rows have, and the axes of it that a row runs along.
///
/// The other axes are the rest. There is a row, and one of each scalar, for every element of those.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    #[allow(missing_docs)]
    pub shape: Shape,
    /// As bits.
    pub axes: u8,
}

impl Frame {
    /// The rows broadcast against each other, and `choose` gives the axes for the rank that they then have.
    /// The scalars broadcast against the rest.
    pub fn new<'a, E: From<LayoutError>>(
        rows: impl IntoIterator<Item = &'a [usize]>,
        scalars: impl IntoIterator<Item = &'a [usize]>,
        choose: impl FnOnce(usize) -> Result<u8, E>,
    ) -> Result<Frame, E> {
        let shape = broadcast(rows)?;
        let of_rows = Frame { axes: choose(shape.len())?, shape };
        let own_rest = of_rows.rest();
        let rest = broadcast([&own_rest[..], &broadcast(scalars)?])?;

        let added = rest.len() - own_rest.len();
        let rank = of_rows.shape.len() + added;
        if rank > MAX_RANK {
            return Err(LayoutError::RankTooHigh { rank }.into());
        }
        let axes = of_rows.axes.checked_shl(added as u32).unwrap_or(0);
        let mut rest = rest.into_iter();
        let size =
            |axis: usize| if axes >> axis & 1 == 1 { Some(of_rows.shape[axis - added]) } else { rest.next() };
        let shape: Shape = (0..rank).filter_map(size).collect();
        // It refuses more elements than can be counted.
        Layout::contiguous(&shape)?;
        Ok(Frame { shape, axes })
    }

    /// That of an elementwise op, which has no axis for a row.
    pub fn elementwise(shape: &[usize]) -> Frame {
        Frame { shape: shape.iter().copied().collect(), axes: 0 }
    }

    /// Whether a row runs along this axis.
    pub fn runs_along(&self, axis: usize) -> bool {
        self.axes >> axis & 1 == 1
    }

    /// The shape of a scalar.
    pub fn rest(&self) -> Shape {
        (0..self.shape.len()).filter(|&axis| !self.runs_along(axis)).map(|axis| self.shape[axis]).collect()
    }

    /// The same with size 1 for the row's axes.
    pub fn rest_in_place(&self) -> Shape {
        (0..self.shape.len()).map(|axis| if self.runs_along(axis) { 1 } else { self.shape[axis] }).collect()
    }

    /// The elements of one row.
    pub fn length(&self) -> usize {
        (0..self.shape.len()).filter(|&axis| self.runs_along(axis)).map(|axis| self.shape[axis]).product()
    }

    /// The same with this size for the row's axis. One that runs along several must keep its length.
    #[must_use]
    pub fn with_length(&self, length: usize) -> Frame {
        let mut shape = self.shape.clone();
        if length != self.length() {
            shape[self.axes.trailing_zeros() as usize] = length;
        }
        Frame { shape, axes: self.axes }
    }

    /// A layout of its shape in which the rows lie one after another.
    pub fn contiguous_rows(&self) -> Result<Layout, LayoutError> {
        let mut order: Shape = (0..self.shape.len()).collect();
        order.sort_by_key(|&axis| self.runs_along(axis));
        let mut inverse = order.clone();
        order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
        Layout::contiguous(order.iter().map(|&axis| self.shape[axis]).collect::<Shape>())?.permute(inverse)
    }

    /// The shape of a result.
    pub fn shape_of(&self, is_row: bool) -> Shape {
        if is_row { self.shape.clone() } else { self.rest() }
    }

    /// A row's layout or a scalar's, with all of the frame's axes.
    pub fn place(&self, layout: &Layout, is_row: bool) -> Layout {
        layout.spread(self.shape.len(), if is_row { 0 } else { self.axes })
    }
}
