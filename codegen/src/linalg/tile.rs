//! The kernels of tile.cuh, which hold a matrix in registers and need no T.

use super::kernel::{LaunchConfig, LinalgKernel, kernels};
use super::lstsq::Balanced;
use super::{Application, Batch, MAX_BLOCK_SIZE, shared_limit, size_class};
use crate::dtype::DType;
use crate::kernel::{Target, WARP_SIZE};

kernels! {
    #[template(entry = "geqr2", header = "linalg/tile", constants = ["t", "x", ".r", "x"])]
    struct FactorTile {
        a: Batch,
        factors: Batch,
        tau: Batch,
    }

    #[template(entry = "reduce_lstsq", header = "linalg/lstsq/reduce", constants = ["t", "x", ".r", "x"])]
    struct ReduceTile {
        a: Batch,
        b: Batch,
        r: Batch,
        c: Batch,
        a_exponents: Batch,
        b_exponents: Batch,
    }

    #[template(entry = "orm2r", header = "linalg/tile", constants = ["t", "x", ".r", "x", ".d"])]
    struct ReflectTile {
        v: Batch,
        tau: Batch,
        c: Batch,
        adjoint: i32,
        conjugate: i32,
    }
}

const MAX_THREADS: usize = 256;
/// The registers that a thread would like to give to the matrix, and the most that it can.
const USUAL_REGISTERS: usize = 64;
const MAX_REGISTERS: usize = 128;
/// The code is unrolled once for each column that a thread has.
const MAX_WIDTH: usize = 8;
/// Of a panel that is too tall for registers.
const MEMORY_PANEL_WIDTH: usize = 16;

/// `down` by `across` threads, each with `height` by `width` elements.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    dtype: DType,
    down: usize,
    across: usize,
    height: usize,
    width: usize,
}

impl Tile {
    /// The tile that holds all the rows and as many of the columns as it can, unless there are too many rows.
    fn new(dtype: DType, rows: usize, columns: usize, registers: usize, max_width: usize) -> Option<Tile> {
        // Eight rows a thread outweigh its shuffles, and four threads fill a sector.
        let padded = rows.next_power_of_two();
        let down = (padded / 8).clamp(padded.min(4), WARP_SIZE);
        let mut tile = Tile { dtype, down, across: 1, height: size_class(rows.div_ceil(down)), width: 1 };
        if tile.column_registers() > MAX_REGISTERS / 2 {
            return None;
        }
        let column_registers = tile.column_registers();
        let widest = |registers: usize| 1 << (registers / column_registers).clamp(1, max_width).ilog2();
        tile.across = columns.div_ceil(widest(USUAL_REGISTERS)).next_power_of_two().min(MAX_THREADS / down);
        tile.width = size_class(columns.div_ceil(tile.across)).min(widest(registers));
        Some(tile)
    }

    /// The tile that holds a whole matrix, if one can. Only a panel is worth a whole multiprocessor's registers.
    pub fn holding(dtype: DType, rows: usize, columns: usize) -> Option<Tile> {
        let registers = if columns <= MAX_BLOCK_SIZE { MAX_REGISTERS } else { USUAL_REGISTERS };
        Tile::new(dtype, rows, columns, registers, MAX_WIDTH).filter(|tile| tile.columns() >= columns)
    }

    /// The tile for applying the reflectors of `v` to `c` one by one, if that beats building T.
    pub fn reflecting(v: Batch, c: Batch, target: Target) -> Option<Tile> {
        let tile = Tile::new(c.dtype, c.rows, c.columns, USUAL_REGISTERS, MAX_WIDTH / 2)?;
        // Other GPUs multiply f64 at a small fraction of their f32 rate.
        let has_tensor_cores = matches!(target.capability(), None | Some(80 | 90 | 100));
        // f32 is as fast without them, so it needs more columns to repay T, as long as they load well.
        let is_lean = c.dtype == DType::F32 && v.strides[1].abs() == 1 && c.strides[1].abs() == 1;
        let is_small = c.rows <= 32 || v.columns <= 8 || c.columns <= if is_lean { 32 } else { 8 };
        let fits = tile.posted_bytes() * tile.across * tile.depth(v.columns) <= shared_limit(target);
        (fits && (is_small || !has_tensor_cores)).then_some(tile)
    }

    fn column_registers(&self) -> usize {
        self.height * self.dtype.size() / 4
    }

    fn columns(&self) -> usize {
        self.across * self.width
    }

    /// The size of `Posted`.
    fn posted_bytes(&self) -> usize {
        16 * (self.column_registers().div_ceil(4) * self.down + 1)
    }

    /// How many reflectors each thread fetches at once.
    fn depth(&self, count: usize) -> usize {
        count.div_ceil(self.across).next_power_of_two().min(32 / self.column_registers()).clamp(1, 4)
    }

    /// Each team has room for `posts` reflectors in shared memory.
    fn config(&self, depth: Option<usize>, teams: usize, posts: usize) -> LaunchConfig {
        let constants = [self.down, self.across, self.height, self.width, depth.unwrap_or(0)];
        let registers =
            self.column_registers() * (self.width + 1) + (self.width + 8) * self.dtype.size() / 4 + 32;
        LaunchConfig::new(self.dtype, if depth.is_some() { &constants } else { &constants[..4] })
            .teams(teams, self.down * self.across, posts * self.posted_bytes())
            .registers(registers)
    }

    /// Factors `a` in place.
    pub fn factor(&self, a: Batch, tau: Batch) -> LinalgKernel {
        self.config(None, tau.items, 2).with(FactorTile { a, factors: a, tau })
    }

    /// Balances least-squares problems, whose `a` and `b` it holds side by side, and reduces them by QR.
    pub fn reduce(&self, a: Batch, b: Batch, to: &Balanced) -> LinalgKernel {
        let Balanced { a: r, b: c, a_exponents, b_exponents } = *to;
        self.config(None, a.items, 2).with(ReduceTile { a, b, r, c, a_exponents, b_exponents })
    }

    /// Applies the reflectors, of which `v` has a column each.
    pub fn reflect(&self, v: Batch, tau: Batch, c: Batch, application: Application) -> LinalgKernel {
        let depth = self.depth(v.columns);
        let teams = c.items * c.columns.div_ceil(self.columns());
        self.config(Some(depth), teams, depth * self.across).with(ReflectTile {
            v,
            tau,
            c,
            adjoint: application.adjoint.into(),
            conjugate: application.conjugate.into(),
        })
    }
}

/// The most rows that a panel in registers can have, and the most at which it is a whole block wide.
pub(super) fn panel_heights(dtype: DType) -> [usize; 2] {
    let of_registers = |registers: usize| registers * 4 / dtype.size();
    [of_registers(MAX_REGISTERS / 2) * WARP_SIZE, of_registers(MAX_REGISTERS) * MAX_THREADS / MAX_BLOCK_SIZE]
}

/// How many columns of this many rows a blocked factorisation takes at a time.
pub fn panel_width(dtype: DType, rows: usize) -> usize {
    Tile::new(dtype, rows, MAX_BLOCK_SIZE, MAX_REGISTERS, MAX_WIDTH)
        .map_or(MEMORY_PANEL_WIDTH, |tile| tile.columns().min(MAX_BLOCK_SIZE))
}
