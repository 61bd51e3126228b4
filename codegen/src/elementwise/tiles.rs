//! The rules for operands that disagree on their fastest axis. The figures come from measurements on an H100.

use super::{Blocking, Elementwise};
use crate::layout::{Access, Vectors};
use crate::op::signature::Role;

/// The unit in which the GPU's caches fetch memory.
const SECTOR_BYTES: usize = 32;
/// A sweep that uses all of a sector within this many elements finds it still in the L1 cache.
const REUSE_WINDOW: usize = 1024;
/// What a block may use of shared memory, so that several fit on a multiprocessor.
const SHARED_BYTES: usize = 32 << 10;
/// The input elements that a thread may hold. Turning gives each a register of its own, however narrow it is.
const HELD_ELEMENTS: usize = 32;

impl Elementwise<'_> {
    /// The axis that an input runs along, if a sweep would waste most of each sector of that input.
    #[inline]
    pub(super) fn crossing_axis(&self) -> Option<usize> {
        if self.walk.axes.len() == 1 {
            return None;
        }
        (0..self.operands.len()).find_map(|position| {
            let axis = self.contiguous_axis(position)?;
            let period: usize = self.walk.sizes().take(axis).product();
            let sharing_a_sector =
                self.walk.axes[axis].size.min(SECTOR_BYTES / self.operands[position].dtype.size());
            (period * sharing_a_sector > REUSE_WINDOW).then_some(axis)
        })
    }

    /// An input's fastest axis, if that is not axis 0 and neighbours along it share sectors.
    #[inline]
    fn contiguous_axis(&self, position: usize) -> Option<usize> {
        let operand = &self.operands[position];
        let moving =
            self.walk.strides(position).map(i64::unsigned_abs).enumerate().filter(|&(_, stride)| stride != 0);
        let (axis, stride) = moving.min_by_key(|&(_, stride)| stride)?;
        let read_across = operand.role == Role::Read
            && operand.layout().is_some()
            && self.walk.axes[0].strides[position] != 0;
        (read_across && axis != 0 && stride as usize * operand.dtype.size() < SECTOR_BYTES).then_some(axis)
    }

    /// Tries tiles of axes 0 and 1 at this width, or a lesser one if there are many inputs.
    pub(super) fn tile(&mut self, width: usize) -> bool {
        let width = width.min(self.most_elements());
        let walk = &self.walk;
        let operands = self.operands;
        let [columns, rows] = [0, 1].map(|axis| walk.axes[axis].size);
        if columns % width != 0 {
            return false;
        }
        let vectors = Vectors { walks: &[walk], operands, width, head: 0, ragged: false };
        self.variant.accesses.clear();
        for (position, operand) in operands.iter().enumerate() {
            let whole_vectors = || width > 1 && rows % width == 0 && vectors.aligned_along(position, 1);
            self.variant.accesses.push(match vectors.row_access(position) {
                _ if self.contiguous_axis(position) == Some(1) => {
                    if whole_vectors() {
                        Access::Transposed
                    } else {
                        Access::Staged
                    }
                }
                Access::Shifted => return false,
                access if width > 1 && operand.role.writes() && !access.is_wide() => return false,
                access => access,
            });
        }
        self.variant.width = width as u8;
        self.variant.blocking = self.tile_blocking(columns.next_power_of_two(), rows.next_power_of_two());
        true
    }

    /// The most elements of each input that a thread can hold; a power of two.
    fn most_elements(&self) -> usize {
        let read =
            self.operands.iter().filter(|operand| operand.role != Role::Write && operand.layout().is_some());
        (HELD_ELEMENTS / read.count().next_power_of_two()).max(1)
    }

    /// A tile about as high as it is wide, unless the plane is narrower than that.
    fn tile_blocking(&self, columns: usize, rows: usize) -> Blocking {
        let width = usize::from(self.variant.width);
        let in_memory = self.operands.iter().filter(|operand| operand.layout().is_some());
        let (wanted, threads) = match in_memory.map(|operand| operand.dtype.size()).max().unwrap_or(1) {
            ..=2 if self.variant.accesses.contains(&Access::Staged) => (2048, 128),
            ..=4 => (4096, 256),
            _ => (1024, 256),
        };
        let room = 1 << (SHARED_BYTES / self.staged_bytes()).ilog2();
        let vectors = (wanted.min(columns * rows).min(room) / width).max(32);
        let threads = vectors.min(threads);
        let unroll = (vectors / threads).min(self.most_vectors()).min(self.most_elements() / width);
        let elements = threads * unroll * width;
        let least_height = 1 << (elements.ilog2() / 2);
        let height = (elements / columns).max(least_height).min(rows).min(elements / width);
        Blocking { threads: threads as u16, unroll: unroll as u8, rows: height as u16 }
    }

    /// Whether another blocking would be valid for these tiles.
    pub(super) fn tile_fits(&self, blocking: Blocking) -> bool {
        let width = self.variant.width;
        let least_rows = if self.variant.accesses.contains(&Access::Transposed) { width.into() } else { 1 };
        blocking.tile(width).is_some_and(|[columns, rows]| columns >= width.into() && rows >= least_rows)
            && blocking.elements(width) * self.staged_bytes() <= SHARED_BYTES
    }

    /// The shared memory that a tile needs for each of its cells.
    fn staged_bytes(&self) -> usize {
        let operands = self.operands.iter().zip(&self.variant.accesses);
        let staged = operands.filter(|(_, access)| matches!(access, Access::Transposed | Access::Staged));
        staged.map(|(operand, _)| operand.dtype.size()).sum()
    }
}
