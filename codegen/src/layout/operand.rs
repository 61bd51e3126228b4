//! Operands as planning sees them.

use arrayvec::ArrayVec;

use super::strided::check_shape;
use super::{Layout, LayoutError, MAX_RANK, Table};
use crate::dtype::DType;
use crate::kernel::{IndexCheck, Parameters};
use crate::op::Slot;
use crate::op::signature::{Form, Role};

/// The sizes of some axes.
pub type Shape = ArrayVec<usize, MAX_RANK>;

/// Where an operand's elements come from.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Place<'a> {
    /// The buffer that starts at `address`.
    Memory { address: u64, layout: &'a Layout },
    /// One value for all elements, as its bytes.
    Value(&'a [u8; 16]),
    /// Each element's number, counting from `first` in row-major order over the axes that are set here.
    Index { axes: u8, first: u64 },
    /// All of an operand for every element, to read by index.
    Table(Table<'a>),
    /// Where to report a bad index into a constant array.
    Alarm(&'a IndexCheck),
}

/// One operand of a launch.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Operand<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub role: Role,
    pub place: Place<'a>,
}

impl<'a> Operand<'a> {
    /// The layout, if the operand is in memory.
    #[inline]
    pub fn layout(&self) -> Option<&'a Layout> {
        if let Place::Memory { layout, .. } = self.place { Some(layout) } else { None }
    }

    /// Whether the kernel is given one thing for all elements, by value.
    #[inline]
    pub(crate) fn is_uniform(&self) -> bool {
        matches!(self.place, Place::Value(_) | Place::Table(_) | Place::Alarm(_))
    }

    /// A slot that it could fill.
    pub(crate) fn slot(&self) -> Slot {
        let form = match self.place {
            Place::Table(table) => Form::Table(table.layout.shape().len() as u8),
            Place::Alarm(_) => Form::Alarm,
            _ => Form::Element,
        };
        Slot { name: String::new(), dtype: self.dtype, role: self.role, form }
    }

    /// The bytes of memory that it has, counting a broadcast element once.
    #[inline]
    pub(crate) fn distinct_bytes(&self) -> usize {
        self.layout().map_or(0, |layout| layout.len().min(layout.span().len()) * self.dtype.size())
    }

    /// The address of the element `moved` on from the first, or an index's value there.
    #[inline]
    pub(crate) fn start(&self, moved: i64) -> u64 {
        match self.place {
            Place::Memory { address, layout } => {
                address.wrapping_add_signed((layout.offset() as i64 + moved) * self.dtype.size() as i64)
            }
            Place::Index { first, .. } => first.wrapping_add_signed(moved),
            _ => moved as u64,
        }
    }

    /// Starts a parameter with the operand itself if it is passed by value, or else with the address of the element
    /// `moved` on from its first.
    #[inline(always)]
    pub fn put_data(&self, moved: i64, parameters: &mut Parameters) {
        parameters.next();
        match self.place {
            Place::Value(bytes) => parameters.put_number(bytes, self.dtype.size()),
            Place::Memory { .. } => parameters.put_address(self.start(moved)),
            Place::Index { .. } => parameters.put(self.start(moved).to_ne_bytes()),
            Place::Table(table) => table.write(self.dtype, parameters),
            Place::Alarm(check) => parameters.put_alarm(*check),
        }
    }

    /// The stride along an axis of `shape`, which the operand broadcasts to, and whether it fixes that axis.
    #[inline]
    pub(crate) fn along(&self, shape: &[usize], axis: usize) -> (i64, bool) {
        match self.place {
            // An empty layout's strides were never checked, and must never be followed.
            Place::Memory { layout, .. } if !layout.span().is_empty() => match (axis + layout.shape().len())
                .checked_sub(shape.len())
            {
                Some(own) if layout.shape()[own] != 1 => (layout.strides()[own] as i64, layout.is_fixed(own)),
                _ => (0, false),
            },
            Place::Index { axes, .. } if axes >> axis & 1 == 1 => {
                let later = (axis + 1..shape.len()).filter(|later| axes >> later & 1 == 1);
                (later.map(|later| shape[later] as i64).product(), false)
            }
            _ => (0, false),
        }
    }
}

/// The shape that the layouts broadcast to, by NumPy's rule.
#[inline]
pub fn broadcast_shape<'a>(layouts: impl IntoIterator<Item = &'a Layout>) -> Result<Shape, LayoutError> {
    broadcast(layouts.into_iter().map(Layout::shape))
}

/// Whether `own` broadcasts to `shape`, with no change to that.
#[inline]
pub fn broadcasts_to(own: &[usize], shape: &[usize]) -> bool {
    let stretches = |(&size, &wanted): (&usize, &usize)| size == wanted || size == 1;
    own.len() <= shape.len() && own.iter().rev().zip(shape.iter().rev()).all(stretches)
}

/// [`broadcast_shape`] for shapes, each of at most [`MAX_RANK`] axes.
#[inline]
pub fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Shape, LayoutError> {
    let mut shapes = shapes.into_iter();
    let mut common = Shape::new();
    shapes.next().unwrap_or_default().iter().for_each(|&size| common.push(size));
    for shape in shapes {
        if !common.iter().eq(shape) {
            common = broadcast_two(&common, shape)?;
        }
    }
    Ok(common)
}

#[inline(never)]
fn broadcast_two(first: &[usize], second: &[usize]) -> Result<Shape, LayoutError> {
    let size =
        |shape: &[usize], from_end: usize| shape.len().checked_sub(from_end).map_or(1, |axis| shape[axis]);
    let meet = |from_end| match (size(first, from_end), size(second, from_end)) {
        (1, size) | (size, 1) => Ok(size),
        (left, right) if left == right => Ok(left),
        _ => Err(LayoutError::Broadcast { left: first.to_vec(), right: second.to_vec() }),
    };
    let common: Shape = (1..=first.len().max(second.len())).rev().map(meet).collect::<Result<_, _>>()?;
    check_shape(&common)?;
    Ok(common)
}
