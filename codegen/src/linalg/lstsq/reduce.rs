//! The kernels of stage.cuh and reduce.cuh, and how a tall matrix is cut into leaves for TSQR.

use crate::dtype::DType;
use crate::linalg::Batch;
use crate::linalg::kernel::{Kernel, Template, WARP_SIZE};
use crate::linalg::tile::panel_heights;

const STAGE: &str = "linalg/lstsq/stage";
static MEASURE: Template =
    Template { entry: "measure_columns", header: STAGE, name: "MeasureColumns", constants: &["t", ".r"] };
static BALANCE: Template =
    Template { entry: "balance_columns", header: STAGE, name: "BalanceColumns", constants: &["t", ".r"] };
static FIND_MISFIT: Template =
    Template { entry: "find_misfit", header: STAGE, name: "FindMisfit", constants: &[] };
static MEASURE_MISFIT: Template =
    Template { entry: "measure_misfit", header: STAGE, name: "MeasureMisfit", constants: &["t"] };
static STACK: Template =
    Template { entry: "stack_leaves", header: "linalg/lstsq/reduce", name: "StackLeaves", constants: &["t"] };

/// The threads and the rows of a `Run`.
const RUN_LANES: usize = 8;
const RUN_ROWS: usize = 256;
/// A longer column gets a block, and not a warp, to sum it.
const WARP_ROWS: usize = 8192;
const BLOCK_THREADS: usize = 512;
/// A level of TSQR should leave one row in this many.
const LEAF_SHRINKAGE: f64 = 4.0;
/// This will do if it keeps the leaves' panels in registers.
const LEAST_LEAF_SHRINKAGE: f64 = 2.5;

/// A problem whose columns have been divided by powers of two, and their exponents.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Balanced {
    /// It has one item if all share it.
    pub a: Batch,
    pub b: Batch,
    pub a_exponents: Batch,
    pub b_exponents: Batch,
}

/// The matrices `[damping I; sqrt(weights) given]`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Source {
    pub given: Batch,
    pub weights: Option<Batch>,
    pub damping: f64,
    /// How many rows the damping has.
    pub damped_rows: usize,
}

impl Source {
    /// With those of the damping.
    pub fn rows(&self) -> usize {
        self.damped_rows + self.given.rows
    }
}

impl Kernel {
    fn source(self, source: Source) -> Kernel {
        let weights = source.weights.unwrap_or(Batch { items: 0, ..source.given });
        self.batches(&[source.given, weights]).words([source.damping.to_bits(), source.damped_rows as u64])
    }
}

fn by_runs(template: &'static Template, source: Source, rows: usize) -> Kernel {
    let Batch { dtype, items, columns, .. } = source.given;
    Kernel::new(template, dtype, &[RUN_LANES, RUN_ROWS])
        .teams(items * columns * rows.div_ceil(RUN_ROWS), RUN_LANES, 0)
        .source(source)
}

fn by_columns(template: &'static Template, of: Batch, rows: usize) -> Kernel {
    let threads = if rows <= WARP_ROWS { WARP_SIZE } else { BLOCK_THREADS };
    Kernel::new(template, of.dtype, &[threads]).teams(of.items * of.columns, threads, 0)
}

/// Raises `exponents`, which start as zeros, to those of the columns.
pub fn measure_columns(source: Source, exponents: Batch) -> Kernel {
    by_runs(&MEASURE, source, source.rows()).batches(&[exponents])
}

/// Writes the balanced columns, and zeros in any further rows of `out`.
pub fn balance_columns(source: Source, exponents: Batch, out: Batch) -> Kernel {
    by_runs(&BALANCE, source, out.rows).batches(&[exponents, out])
}

/// Writes the balanced `b - a x`, from the balanced solutions `y`. Each operand has all the items.
pub fn find_misfit(a: Source, b: Source, [a_exponents, b_exponents, y, out]: [Batch; 4]) -> Kernel {
    Kernel::new(&FIND_MISFIT, out.dtype, &[])
        .teams(out.items * out.rows * out.columns, 1, 0)
        .source(a)
        .source(b)
        .batches(&[a_exponents, b_exponents, y, out])
}

/// Replaces each residual that is not NaN by the length of its misfit.
pub fn measure_misfit(misfit: Batch, b_exponents: Batch, residual: Batch) -> Kernel {
    by_columns(&MEASURE_MISFIT, misfit, misfit.rows).batches(&[misfit, b_exponents, residual])
}

/// Stacks `kept` rows of each of some leaves in each item of `to`, with a row for the length of the rest. The leaves
/// hold packed factors if `is_triangle`, and otherwise Q^H b.
pub fn stack_leaves(leaves: Batch, to: Batch, kept: usize, is_triangle: bool) -> Kernel {
    by_columns(&STACK, leaves, if is_triangle { kept } else { leaves.rows })
        .batches(&[leaves, to])
        .halves((leaves.items / to.items) as u32, kept as u32)
        .words([u64::from(is_triangle)])
}

/// The rows of each leaf that a matrix is cut into, or all its rows if it is factored whole.
pub fn leaf_rows(dtype: DType, rows: usize, columns: usize) -> usize {
    let [in_registers, at_full_width] = panel_heights(dtype);
    let shrunk = |shrinkage: f64| (columns as f64 * shrinkage) as usize;
    let leaf = if shrunk(LEAF_SHRINKAGE) <= at_full_width {
        at_full_width
    } else if shrunk(LEAST_LEAF_SHRINKAGE) <= in_registers {
        in_registers
    } else {
        shrunk(LEAF_SHRINKAGE).next_power_of_two()
    };
    // Two leaves that are factored in memory, and then their stack, take longer than the whole.
    let most_whole = if leaf <= in_registers { in_registers } else { 2 * leaf };
    if rows <= most_whole { rows } else { leaf }
}
