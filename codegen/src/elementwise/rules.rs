//! Chooses a variant from the operands' layouts. The figures come from measurements on an H100.

use super::{Blocking, Elementwise};
use crate::layout::{Access, Index, Place, Vectors, WIDEST_ACCESS, Walk};
use crate::op::signature::Role;

const THREADS: u16 = 256;
/// The unit in which the GPU's caches fetch memory.
const SECTOR_BYTES: usize = 32;
/// A sweep that uses all of a sector within this many elements finds it still in the L1 cache.
const REUSE_WINDOW: usize = 1024;
/// What a block may use of shared memory, so that several fit on a multiprocessor.
const SHARED_BYTES: usize = 32 << 10;
/// The registers that a thread may fill with operands before it computes.
const OPERAND_REGISTERS: usize = 64;

impl Elementwise<'_> {
    /// Sizes beyond this matter to the rules only by their remainders, and by the index width that they need.
    pub const SETTLED_SIZE: usize = 4096;

    #[inline]
    pub(super) fn choose_variant(&mut self, shape: &[usize]) {
        self.variant.index = Index::covering(self.count, self.operands);
        if !self.flat() {
            self.strided(shape);
        }
    }

    /// Tries the flat kernel, in which a thread has one vector and so must read enough with it.
    #[inline]
    fn flat(&mut self) -> bool {
        let in_memory = || self.operands.iter().filter(|operand| operand.layout().is_some());
        let largest = in_memory().map(|operand| operand.dtype.size()).max().unwrap_or(1);
        let (width, mut bytes_read) = (WIDEST_ACCESS >> largest.trailing_zeros(), 0);
        for operand in self.operands {
            let bytes = width * operand.dtype.size();
            self.variant.accesses.push(match operand.place {
                Place::Value(_) => Access::Uniform,
                Place::Memory { layout, .. }
                    if layout.is_flat(self.count) && operand.start(0) as usize & (bytes - 1) == 0 =>
                {
                    bytes_read += if operand.role == Role::Write { 0 } else { bytes };
                    Access::Dense
                }
                _ => return false,
            });
        }
        (self.variant.width, self.variant.ragged) = (width as u8, self.count & (width - 1) != 0);
        self.variant.blocking = Blocking { threads: THREADS, unroll: 1, rows: 0 };
        self.variant.flat = bytes_read >= WIDEST_ACCESS;
        self.variant.flat
    }

    fn strided(&mut self, shape: &[usize]) {
        let leader = self.operands.iter().position(|operand| operand.role.writes()).unwrap_or(0);
        self.walk.cover(shape, u8::MAX, self.operands, leader);
        (self.variant.rank, self.variant.ragged) = (self.walk.axes.len() as u8, false);
        let full_width = Vectors::full_width(&self.walk, self.operands);
        if let Some(axis) = self.crossing_axis() {
            self.walk.axes[1..=axis].rotate_right(1);
            let _ = self.tile(full_width) || self.tile(1);
        } else {
            let _ = self.sweep(full_width, leader) || self.sweep(1, leader);
        }
    }

    /// Tries a sweep at this width. Stores must be wide, or else single elements, to fill their sectors.
    #[inline]
    fn sweep(&mut self, width: usize, leader: usize) -> bool {
        let (walk, operands) = (&self.walk, self.operands);
        let first = operands[leader].start(Walk::moved(&[walk], leader)) as usize
            >> operands[leader].dtype.size().trailing_zeros();
        let head = if walk.is_dense(leader) { first.wrapping_neg() & (width - 1) } else { 0 };
        let ragged = walk.axes.len() > 1 && (head | walk.axes[0].size) & (width - 1) != 0;
        let vectors = Vectors { walks: &[walk], operands, width, head, ragged };

        self.variant.accesses.clear();
        for (position, operand) in operands.iter().enumerate() {
            let dense = walk.is_dense(position) && vectors.starts_aligned(position);
            let access = if dense { Access::Dense } else { vectors.row_access(position) };
            if width > 1 && operand.role.writes() && !access.is_wide() {
                return false;
            }
            self.variant.accesses.push(access);
        }
        (self.head, self.variant.width, self.variant.ragged) = (head.min(walk.count()), width as u8, ragged);
        self.variant.blocking = self.sweep_blocking();
        true
    }

    /// Enough vectors for each thread that the loads in flight keep the memory busy.
    #[inline]
    fn sweep_blocking(&self) -> Blocking {
        let streams = |position: usize| !self.walk.strides(position).any(|stride| stride == 0);
        let read = self.operands.iter().enumerate().filter(|&(position, operand)| {
            matches!(operand.role, Role::Read | Role::Update) && streams(position)
        });
        let bytes: usize =
            read.map(|(_, operand)| operand.dtype.size() * usize::from(self.variant.width)).sum();
        let unroll = match bytes {
            0 => 4,
            1..=4 => 8,
            5..=8 => 4,
            9..=15 => 2,
            _ => 1,
        };
        Blocking { threads: THREADS, unroll: unroll.min(self.most_vectors()) as u8, rows: 0 }
    }

    /// The most vectors of every operand that a thread's registers can hold; a power of two.
    #[inline]
    fn most_vectors(&self) -> usize {
        let in_memory = self.operands.iter().filter(|operand| operand.layout().is_some());
        let registers: usize = in_memory
            .map(|operand| (operand.dtype.size() * usize::from(self.variant.width)).div_ceil(4))
            .sum();
        1 << (OPERAND_REGISTERS.ilog2().saturating_sub(registers.next_power_of_two().ilog2()))
    }

    /// The axis that an input runs along, if a sweep would waste most of each sector of that input.
    #[inline]
    fn crossing_axis(&self) -> Option<usize> {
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

    /// Tries tiles of axes 0 and 1 at this width.
    fn tile(&mut self, width: usize) -> bool {
        let (walk, operands) = (&self.walk, self.operands);
        let [columns, rows] = [0, 1].map(|axis| walk.axes[axis].size);
        if (columns | rows) & (width - 1) != 0 {
            return false;
        }
        let vectors = Vectors { walks: &[walk], operands, width, head: 0, ragged: false };
        self.variant.accesses.clear();
        for (position, operand) in operands.iter().enumerate() {
            let (access, fits) = match vectors.row_access(position) {
                _ if self.contiguous_axis(position) == Some(1) => {
                    (Access::Transposed, vectors.aligned_along(position, 1))
                }
                Access::Shifted => (Access::Strided, false),
                access => (access, access.is_wide() || !operand.role.writes()),
            };
            if width > 1 && !fits {
                return false;
            }
            self.variant.accesses.push(access);
        }
        self.variant.width = width as u8;

        let largest = operands
            .iter()
            .filter(|operand| operand.layout().is_some())
            .map(|operand| operand.dtype.size())
            .max();
        let wanted = if largest.unwrap_or(1) <= 4 { 4096 } else { 1024 };
        let plane = columns.next_power_of_two() * rows.next_power_of_two();
        let elements =
            wanted.min(plane).min(1 << (SHARED_BYTES / self.staged_bytes()).ilog2()).max(32 * width);
        let threads = (elements / width).min(256);
        let unroll = (elements / width / threads).min(self.most_vectors());
        let elements = threads * unroll * width;
        let square = 1 << (elements.ilog2() / 2);
        let height = (elements / columns.next_power_of_two()).max(square).min(rows.next_power_of_two());
        self.variant.blocking = Blocking {
            threads: threads as u16,
            unroll: unroll as u8,
            rows: height.min(elements / width) as u16,
        };
        true
    }

    /// The shared memory that a tile needs for each of its cells.
    fn staged_bytes(&self) -> usize {
        let staged = self
            .operands
            .iter()
            .zip(&self.variant.accesses)
            .filter(|(_, access)| **access == Access::Transposed);
        staged.map(|(operand, _)| operand.dtype.size()).sum()
    }

    /// The blockings worth timing, the default first.
    pub fn candidates(&self) -> Vec<Blocking> {
        let (default, width) = (self.variant.blocking, self.variant.width);
        let heights =
            if default.rows == 0 { vec![0] } else { vec![default.rows / 2, default.rows, default.rows * 2] };
        let unrolls = if self.variant.flat {
            vec![1]
        } else {
            vec![default.unroll / 2, default.unroll, default.unroll * 2]
        };
        let mut candidates = vec![default];
        for threads in [128, 256, 512] {
            for (unroll, rows) in
                unrolls.iter().flat_map(|&unroll| heights.iter().map(move |&rows| (unroll, rows)))
            {
                let blocking = Blocking { threads, unroll, rows };
                let tile_fits = default.rows == 0
                    || blocking
                        .tile(width)
                        .is_some_and(|sides| sides.iter().all(|&side| side >= width.into()))
                        && blocking.elements(width) * self.staged_bytes() <= SHARED_BYTES;
                if blocking != default && tile_fits && (1..=self.most_vectors()).contains(&unroll.into()) {
                    candidates.push(blocking);
                }
            }
        }
        candidates
    }
}
