//! The axes that a kernel walks, after sorting and merging. `layout/space.cuh` is the kernel's side.

use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;

use super::{MAX_OPERANDS, MAX_RANK, Operand, Place};
use crate::kernel::{Parameter, Parameters, TypeLayout};

/// The integer type that a kernel counts in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Index {
    I32,
    I64,
}

impl Index {
    /// For `count` elements, and the whole span of each operand.
    #[inline]
    pub fn covering(count: usize, operands: &[Operand]) -> Index {
        let spans = operands.iter().filter_map(Operand::layout).map(|layout| layout.span().len());
        Index::reaching(count, spans.fold(0, usize::max) as u128)
    }

    /// For one row of some operands. Rows are found by 64-bit offsets, so only a row's own size and reach count.
    pub fn along(row: &Walk, operands: usize) -> Index {
        let reach = |operand: usize| -> u128 {
            let reach_of = |axis: &Axis| axis.size as u128 * u128::from(axis.strides[operand].unsigned_abs());
            row.axes.iter().map(reach_of).sum()
        };
        Index::reaching(row.count(), (0..operands).map(reach).max().unwrap_or(0))
    }

    /// 32 bits where the count and the greatest offset leave room for a grid to overshoot.
    #[inline]
    pub fn reaching(count: usize, offset: u128) -> Index {
        if count < 1 << 30 && offset < 1 << 31 { Index::I32 } else { Index::I64 }
    }

    pub fn name(self) -> &'static str {
        if self == Index::I32 { "i32" } else { "i64" }
    }

    #[inline]
    pub fn put(self, value: i64, parameters: &mut Parameters) {
        match self {
            Index::I32 => parameters.put((value as i32).to_ne_bytes()),
            Index::I64 => parameters.put(value.to_ne_bytes()),
        }
    }

    /// The fields of an `Axis`. For any n that the index type holds, n / size is
    /// (high half of n * multiplier + n) >> shift, by Granlund and Montgomery's method.
    #[inline]
    pub fn axis_fields(self, size: usize) -> [i64; 3] {
        let shift = size.next_power_of_two().trailing_zeros();
        let size = size.max(1) as u64;
        let excess = (1 << shift) - size;
        let multiplier = match self {
            Index::I32 => (excess << 32) / size,
            Index::I64 => ((u128::from(excess) << 64) / u128::from(size)) as u64,
        };
        [size as i64, multiplier as i64 + 1, shift.into()]
    }

    pub fn layout(self) -> TypeLayout {
        if self == Index::I32 { i32::type_layout() } else { i64::type_layout() }
    }

    /// Of a `Space` with this many axes.
    pub fn space_layout(self, rank: usize) -> TypeLayout {
        let axis = TypeLayout::of_members(["size", "multiplier", "shift"].map(|name| (name, self.layout())));
        TypeLayout::of_members([("count", self.layout()), ("axes", TypeLayout::array(axis, rank))])
    }

    /// Writes a `Space` of these sizes.
    #[inline]
    pub fn put_space(self, sizes: impl Iterator<Item = usize> + Clone, parameters: &mut Parameters) {
        parameters.next();
        self.put(sizes.clone().product::<usize>() as i64, parameters);
        sizes.flat_map(|size| self.axis_fields(size)).for_each(|field| self.put(field, parameters));
    }
}

#[derive(Clone)]
pub(crate) struct Axis {
    pub size: usize,
    pub fixed: bool,
    /// One for each operand.
    pub strides: ArrayVec<i64, MAX_OPERANDS>,
}

/// At least one axis, fastest first.
#[derive(Clone, Default)]
pub(crate) struct Walk {
    pub axes: ArrayVec<Axis, MAX_RANK>,
    /// How far each operand's first element has moved, as axes were turned to run forwards.
    moves: ArrayVec<i64, MAX_OPERANDS>,
}

impl Walk {
    /// Fills an empty walk with the axes of `shape` that are set in `axes`, in the order in which they lie
    /// in the `leader`'s memory. Neighbours merge where every operand runs straight on.
    #[inline]
    pub fn cover(&mut self, shape: &[usize], axes: u8, operands: &[Operand], leader: usize) {
        let leading_stride = |axis| operands[leader].along(shape, axis).0;
        let moving = (0..shape.len()).rev().filter(|&axis| axes >> axis & 1 == 1 && shape[axis] != 1);
        let mut order: ArrayVec<usize, MAX_RANK> = moving.collect();
        // Wrapping puts the axes that the leader is broadcast along last.
        order.sort_unstable_by_key(|&axis| {
            (leading_stride(axis).unsigned_abs().wrapping_sub(1), MAX_RANK - axis)
        });

        self.moves.extend(operands.iter().map(|_| 0));
        for axis in order {
            let size = shape[axis];
            let backwards = leading_stride(axis) < 0;
            let mut next = Axis { size, fixed: false, strides: ArrayVec::new() };
            for (operand, moved) in operands.iter().zip(&mut self.moves) {
                let (stride, fixed) = operand.along(shape, axis);
                *moved += if backwards { stride * (size as i64 - 1) } else { 0 };
                next.strides.push(if backwards { -stride } else { stride });
                next.fixed |= fixed;
            }
            match self.axes.last_mut() {
                Some(last)
                    if last.strides.iter().zip(&next.strides).all(|(a, b)| a * last.size as i64 == *b) =>
                {
                    last.size *= size;
                    last.fixed &= next.fixed;
                }
                _ => self.axes.push(next),
            }
        }
        if self.axes.is_empty() {
            let strides = operands.iter().map(|operand| operand.layout().is_some().into()).collect();
            self.axes.push(Axis { size: 1, fixed: false, strides });
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.sizes().product()
    }

    #[inline]
    pub fn sizes(&self) -> impl Iterator<Item = usize> + Clone {
        self.axes.iter().map(|axis| axis.size)
    }

    #[inline]
    pub fn strides(&self, operand: usize) -> impl Iterator<Item = i64> + Clone {
        self.axes.iter().map(move |axis| axis.strides[operand])
    }

    /// Whether an operand's elements follow each other in the order of the walk.
    #[inline]
    pub fn is_dense(&self, operand: usize) -> bool {
        self.axes
            .iter()
            .try_fold(1, |run, axis| (axis.strides[operand] == run).then(|| run * axis.size as i64))
            .is_some()
    }

    /// How many elements from an operand's own first one `walks` start.
    #[inline]
    pub fn moved(walks: &[&Walk], position: usize) -> i64 {
        walks.iter().map(|walk| walk.moves[position]).sum()
    }

    /// Writes an `Operand` over the first of `walks`.
    #[inline]
    pub fn put_operand(
        walks: &[&Walk],
        operands: &[Operand],
        position: usize,
        index: Index,
        parameters: &mut Parameters,
    ) {
        let operand = &operands[position];
        operand.put_data(Walk::moved(walks, position), parameters);
        walks[0].strides(position).for_each(|stride| index.put(stride, parameters));
        parameters.pad_to(if let Place::Value(_) = operand.place {
            operand.dtype.real_part().size()
        } else {
            8
        });
    }
}

/// The sizes and strides of some walks that the caller has made constants of the kernel.
///
/// A stride is constant if every axis that lies inside it is fixed, since then no free size can change it.
#[derive(Clone, Copy)]
pub(crate) struct Constants<'a>(pub &'a [&'a Walk]);

impl Constants<'_> {
    #[inline]
    fn axes(&self) -> impl Iterator<Item = &Axis> + Clone {
        self.0.iter().flat_map(|walk| &walk.axes)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.axes().any(|axis| axis.fixed)
    }

    fn stride(&self, axis: &Axis, operand: usize) -> Option<i64> {
        let stride = axis.strides[operand];
        let inside =
            |other: &&Axis| other.size > 1 && (1..stride.abs()).contains(&other.strides[operand].abs());
        (!self.is_empty() && self.axes().filter(inside).all(|other| other.fixed)).then_some(stride)
    }

    /// C++ statements that overwrite one walk's `Space` parameter with what is constant.
    pub fn size_statements(walk: &Walk, space: &str, index: Index) -> Vec<String> {
        let fixed = walk.axes.iter().enumerate().filter(|(_, axis)| axis.fixed);
        let axes = fixed.map(|(position, axis)| {
            let [size, multiplier, shift] = index.axis_fields(axis.size);
            format!("{space}.axes[{position}] = {{{size}, {}u, {shift}}}", multiplier as u64)
        });
        let count =
            walk.axes.iter().all(|axis| axis.fixed).then(|| format!("{space}.count = {}", walk.count()));
        axes.chain(count).collect()
    }

    /// C++ statements that overwrite an operand's array of `strides` over `walk` with what is constant.
    pub fn stride_statements(&self, walk: &Walk, operand: usize, strides: &str) -> Vec<String> {
        let statement =
            |(position, axis)| Some(format!("{strides}[{position}] = {}", self.stride(axis, operand)?));
        walk.axes.iter().enumerate().filter_map(statement).collect()
    }

    /// The part of a SKU's name: the sizes, slowest first, and a digest that also covers the strides.
    pub fn label(&self) -> String {
        if self.is_empty() {
            return String::new();
        }
        let axes = self.0.iter().flat_map(|walk| walk.axes.iter().rev());
        let sizes: Vec<String> =
            axes.map(|axis| if axis.fixed { axis.size.to_string() } else { "_".to_owned() }).collect();
        let digest = blake3::hash(format!("{:?}", self.values().collect::<Vec<_>>()).as_bytes());
        format!(".fixed{}#{}", sizes.join("x"), &digest.to_hex()[..6])
    }

    /// For each axis its size and then its strides, or `i64::MIN` for those that are not constant.
    fn values(&self) -> impl Iterator<Item = i64> {
        let values = self.axes().flat_map(|axis| {
            let strides = (0..axis.strides.len()).map(|operand| self.stride(axis, operand));
            std::iter::once(axis.fixed.then_some(axis.size as i64)).chain(strides)
        });
        values.map(|value| value.unwrap_or(i64::MIN))
    }
}

impl Hash for Constants<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        if !self.is_empty() {
            self.values().for_each(|value| state.write_i64(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Index;

    #[test]
    fn multiplication_divides_exactly() {
        for (index, bits) in [(Index::I32, 32), (Index::I64, 64)] {
            let top = (1u128 << (bits - 1)) - 1;
            for size in (1..300).chain([8191, 8193, 50257, (1 << 30) - 1, top >> 6]) {
                let [_, multiplier, shift] = index.axis_fields(size as usize);
                for n in [0, 1, size - 1, size, 7 * size % top, top / size * size - 1, top / size * size, top]
                {
                    assert_eq!(
                        (((n * u128::from(multiplier as u64)) >> bits) + n) >> shift,
                        n / size,
                        "{n} / {size}"
                    );
                }
            }
        }
    }
}
