//! Chooses a variant from the operands' layouts. The figures come from measurements on an H100.

use super::{Blocking, Elementwise};
use crate::layout::{Access, Index, Place, Vectors, WIDEST_ACCESS, Walk};
use crate::op::signature::Role;

const THREADS: u16 = 256;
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
        let largest = in_memory().map(|operand| operand.dtype.size()).fold(1, usize::max);
        let width = WIDEST_ACCESS >> largest.trailing_zeros();
        let mut bytes_read = 0;
        for operand in self.operands {
            let bytes = width * operand.dtype.size();
            self.variant.accesses.push(match operand.place {
                _ if operand.is_uniform() => Access::Uniform,
                Place::Memory { layout, .. }
                    if layout.is_flat(self.count) && operand.start(0) as usize & (bytes - 1) == 0 =>
                {
                    bytes_read += if operand.role == Role::Write { 0 } else { bytes };
                    Access::Dense
                }
                _ => return false,
            });
        }
        self.variant.width = width as u8;
        self.variant.ragged = self.count & (width - 1) != 0;
        self.variant.blocking = Blocking { threads: THREADS, unroll: 1, rows: 0 };
        self.variant.flat = bytes_read >= WIDEST_ACCESS;
        self.variant.flat
    }

    #[inline(never)]
    fn strided(&mut self, shape: &[usize]) {
        let leader = self.operands.iter().position(|operand| operand.role.writes()).unwrap_or(0);
        self.walk.cover(shape, u8::MAX, self.operands, leader);
        self.variant.rank = self.walk.axes.len() as u8;
        self.variant.ragged = false;
        let full_width = Vectors::full_width(&self.walk, self.operands);
        if let Some(axis) = self.crossing_axis() {
            self.walk.axes[1..=axis].rotate_right(1);
            (0..=full_width.ilog2()).any(|halvings| self.tile(full_width >> halvings));
        } else {
            let axes = &self.walk.axes;
            let width =
                if axes.len() > 1 { Vectors::fitted_width(axes[0].size, full_width) } else { full_width };
            let _ = self.sweep(width, leader) || self.sweep(1, leader);
        }
    }

    /// Tries a sweep at this width. Stores must be wide, or else single elements, to fill their sectors.
    #[inline]
    fn sweep(&mut self, width: usize, leader: usize) -> bool {
        let walk = &self.walk;
        let operands = self.operands;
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
        self.head = head.min(walk.count());
        self.variant.width = width as u8;
        self.variant.ragged = ragged;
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
            0 => 2,
            1..=4 => 8,
            5..=8 => 4,
            9..=15 => 2,
            _ => 1,
        };
        Blocking {
            threads: if bytes == 0 { THREADS / 2 } else { THREADS },
            unroll: unroll.min(self.most_vectors()) as u8,
            rows: 0,
        }
    }

    /// The most vectors of every operand that a thread's registers can hold; a power of two.
    #[inline]
    pub(super) fn most_vectors(&self) -> usize {
        let in_memory = self.operands.iter().filter(|operand| operand.layout().is_some());
        let registers: usize = in_memory
            .map(|operand| (operand.dtype.size() * usize::from(self.variant.width)).div_ceil(4))
            .sum();
        1 << (OPERAND_REGISTERS.ilog2().saturating_sub(registers.next_power_of_two().ilog2()))
    }

    /// The blockings worth timing, the default first.
    pub fn candidates(&self) -> Vec<Blocking> {
        let default = self.variant.blocking;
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
                let tile_fits = default.rows == 0 || self.tile_fits(blocking);
                if blocking != default && tile_fits && (1..=self.most_vectors()).contains(&unroll.into()) {
                    candidates.push(blocking);
                }
            }
        }
        candidates
    }
}
