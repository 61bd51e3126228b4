//! The kernels of lstsq.cuh, which finish a least-squares problem from its triangle.

use super::Batch;
use super::kernel::{Kernel, Template};
use crate::dtype::DType;
use crate::layout::LayoutError;

static REVEAL: Template =
    Template { entry: "reveal_rank", header: "linalg/lstsq", name: "RevealRank", constants: &["t", "x"] };
static SOLVE: Template =
    Template { entry: "solve_lstsq", header: "linalg/lstsq", name: "SolveLeastSquares", constants: &["t"] };

/// Up to this many columns, one thread can do a whole item.
const THREAD_COLUMNS: usize = 12;
/// Enough to fill a GPU with a thread for each.
const MANY_ITEMS: usize = 1 << 15;

/// The members of `Decomposition` in lstsq.cuh.
#[derive(Clone, Copy, Debug)]
pub struct Decomposition([Batch; 7]);

impl Decomposition {
    /// Makes room for what follows from the triangles `r`.
    pub fn new(r: Batch, mut allocate: impl FnMut(usize) -> u64) -> Result<Decomposition, LayoutError> {
        let mut part = |dtype, rows, columns| {
            Decomposition::part(r.columns, dtype, [r.items, rows, columns], &mut allocate)
        };
        Ok(Decomposition([
            r,
            part(r.dtype, r.rows, 1)?,
            part(r.dtype, r.columns, r.rows)?,
            part(r.dtype, r.rows, 1)?,
            part(DType::I32, r.columns, 1)?,
            part(DType::I32, 1, 1)?,
            part(DType::I32, 1, 1)?,
        ]))
    }

    /// Scratch for problems with this many unknowns. If an item can be one thread's, the items are interleaved.
    pub fn part(
        unknowns: usize,
        dtype: DType,
        shape @ [items, rows, _]: [usize; 3],
        allocate: impl FnOnce(usize) -> u64,
    ) -> Result<Batch, LayoutError> {
        let packed = Batch::packed(dtype, shape, allocate)?;
        let interleaved = Batch { strides: [1, items as i64, (items * rows) as i64], ..packed };
        Ok(if unknowns <= THREAD_COLUMNS { interleaved } else { packed })
    }

    /// The first item's, for this many items.
    pub fn repeated(self, items: usize) -> Decomposition {
        Decomposition(self.0.map(|part| part.repeated(items)))
    }
}

/// Decomposes the triangles of matrices that had `rows` rows. See `lstsq` for what the tolerance means.
pub fn reveal_rank(decomposition: Decomposition, rows: usize, tolerance: Option<f64>) -> Kernel {
    let r = decomposition.0[0];
    let epsilon = if r.dtype.real_part() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let rounding = 8.0 * (rows.max(r.columns) as f64).sqrt() * epsilon;
    let thresholds = tolerance.map_or([epsilon, rounding], |tolerance| [tolerance, 0.0]);
    // An item that must be pivoted holds up the whole launch, so teams are as large as the GPU has room for.
    let [down, across] = match r.columns {
        ..=THREAD_COLUMNS if r.items > MANY_ITEMS => [1, 1],
        0..=32 => [4, 8],
        33..=128 => [4, 16],
        _ => [32, 16],
    };
    Kernel::new(&REVEAL, r.dtype, &[down, across])
        .teams(r.items, down * across, 0)
        .registers(80)
        .batches(&decomposition.0)
        .words(thresholds.map(f64::to_bits))
}

/// Where the answers go.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Outputs {
    pub x: Batch,
    pub residual: Batch,
    pub rank: Batch,
    pub status: Batch,
}

/// Solves for each column of `c`, which it overwrites. `y` is scratch in the shape of x.
pub fn solve_least_squares(decomposition: Decomposition, c: Batch, y: Batch, outputs: Outputs) -> Kernel {
    // The residual is a sum over all rows, which one thread would make slowly and less exactly.
    let threads = match (y.rows, c.rows) {
        (..=THREAD_COLUMNS, ..=128) => 1,
        (..=256, ..=8192) => 32,
        _ => 512,
    };
    Kernel::new(&SOLVE, c.dtype, &[threads])
        .teams(c.items * c.columns.max(1), threads, 0)
        .registers(80)
        .batches(&decomposition.0)
        .batches(&[c, y, outputs.x, outputs.residual, outputs.rank, outputs.status])
}
