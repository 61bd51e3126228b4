//! The kernels of stage.cuh and reduce.cuh, and how a tall matrix is cut into leaves for TSQR.

use crate::dtype::DType;
use crate::kernel::{WARP_SIZE, passed_as};
use crate::linalg::Batch;
use crate::linalg::kernel::{LaunchConfig, LinalgKernel, kernels};
use crate::linalg::tile::panel_heights;
use crate::parameters;

kernels! {
    #[template(entry = "measure_columns", header = "linalg/lstsq/stage", constants = ["t", ".r"])]
    struct MeasureColumns {
        source: Source,
        exponents: Batch,
    }

    #[template(entry = "balance_columns", header = "linalg/lstsq/stage", constants = ["t", ".r"])]
    struct BalanceColumns {
        source: Source,
        exponents: Batch,
        out: Batch,
    }

    #[template(entry = "find_misfit", header = "linalg/lstsq/stage", constants = [])]
    struct FindMisfit {
        a: Source,
        b: Source,
        a_exponents: Batch,
        b_exponents: Batch,
        y: Batch,
        out: Batch,
    }

    #[template(entry = "measure_misfit", header = "linalg/lstsq/stage", constants = ["t"])]
    struct MeasureMisfit {
        misfit: Batch,
        b_exponents: Batch,
        residual: Batch,
    }

    #[template(entry = "stack_leaves", header = "linalg/lstsq/reduce", constants = ["t"])]
    struct StackLeaves {
        from: Batch,
        to: Batch,
        leaves: u32,
        kept: i32,
        is_triangle: i64,
    }
}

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

parameters! {
    /// `Source` of stage.cuh.
    struct SourceMembers { given: Batch, weights: Batch, damping: f64, damped_rows: i64 }
}

passed_as!(Source => SourceMembers, |source| SourceMembers {
    given: source.given,
    weights: source.weights.unwrap_or(Batch { items: 0, ..source.given }),
    damping: source.damping,
    damped_rows: source.damped_rows as i64,
});

fn by_runs(source: Source, rows: usize) -> LaunchConfig {
    let Batch { dtype, items, columns, .. } = source.given;
    LaunchConfig::new(dtype, &[RUN_LANES, RUN_ROWS]).teams(
        items * columns * rows.div_ceil(RUN_ROWS),
        RUN_LANES,
        0,
    )
}

fn by_columns(of: Batch, rows: usize) -> LaunchConfig {
    let threads = if rows <= WARP_ROWS { WARP_SIZE } else { BLOCK_THREADS };
    LaunchConfig::new(of.dtype, &[threads]).teams(of.items * of.columns, threads, 0)
}

/// Raises `exponents`, which start as zeros, to those of the columns.
pub fn measure_columns(source: Source, exponents: Batch) -> LinalgKernel {
    by_runs(source, source.rows()).with(MeasureColumns { source, exponents })
}

/// Writes the balanced columns, and zeros in any further rows of `out`.
pub fn balance_columns(source: Source, exponents: Batch, out: Batch) -> LinalgKernel {
    by_runs(source, out.rows).with(BalanceColumns { source, exponents, out })
}

/// Writes the balanced `b - a x`, from the balanced solutions `y`. Each operand has all the items.
pub fn find_misfit(a: Source, b: Source, [a_exponents, b_exponents, y, out]: [Batch; 4]) -> LinalgKernel {
    LaunchConfig::new(out.dtype, &[]).teams(out.items * out.rows * out.columns, 1, 0).with(FindMisfit {
        a,
        b,
        a_exponents,
        b_exponents,
        y,
        out,
    })
}

/// Replaces each residual that is not NaN by the length of its misfit.
pub fn measure_misfit(misfit: Batch, b_exponents: Batch, residual: Batch) -> LinalgKernel {
    by_columns(misfit, misfit.rows).with(MeasureMisfit { misfit, b_exponents, residual })
}

/// Stacks `kept` rows of each of some leaves in each item of `to`, with a row for the length of the rest. The leaves
/// hold packed factors if `is_triangle`, and otherwise Q^H b.
pub fn stack_leaves(leaves: Batch, to: Batch, kept: usize, is_triangle: bool) -> LinalgKernel {
    by_columns(leaves, if is_triangle { kept } else { leaves.rows }).with(StackLeaves {
        from: leaves,
        to,
        leaves: (leaves.items / to.items) as u32,
        kept: kept as i32,
        is_triangle: is_triangle.into(),
    })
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
