//! The kernels that work on whole items, before and after the passes over the tree.

use super::{Pattern, Threshold, Values, Verdicts};
use crate::dtype::DType;
use crate::linalg::Batch;
use crate::linalg::kernel::{Kernel, Template};

static GATHER: Template =
    Template { entry: "sparse_values", header: "sparse/values", name: "GatherValues", constants: &["t"] };
static ASSESS: Template =
    Template { entry: "sparse_assess", header: "sparse/assess", name: "Assess", constants: &["t", ".p"] };
static SUM_DEAD: Template =
    Template { entry: "sparse_sum_dead", header: "sparse/confirm", name: "SumDead", constants: &["t"] };
static CONFIRM: Template =
    Template { entry: "sparse_confirm", header: "sparse/confirm", name: "Confirm", constants: &["t"] };
static SCALE: Template =
    Template { entry: "sparse_scale", header: "sparse/sides", name: "ScaleSides", constants: &["t"] };
static UNSCALE: Template =
    Template { entry: "sparse_unscale", header: "sparse/sides", name: "UnscaleSolutions", constants: &["t"] };
static RESIDUAL: Template =
    Template { entry: "sparse_residual", header: "sparse/residual", name: "Residual", constants: &["t"] };

/// The random right-hand sides that an item's rank is checked with.
pub const PROBES: usize = 4;
/// Of a block that takes a whole item or right-hand side.
const THREADS: usize = 512;
/// Of a block that takes a part of one.
const PART_THREADS: usize = 128;
/// The threads that gather one column.
const LANES: usize = 4;

/// What a caller gives to be factored.
#[derive(Clone, Copy, Debug)]
pub struct Given {
    /// In the pattern's order.
    pub values: Batch,
    /// With no rows if there are none.
    pub weights: Batch,
    /// It counts only if the pattern has entries for it.
    pub damping: f64,
}

/// What `Assess` is told besides its arrays.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Criteria {
    pub doubtful: Threshold,
    pub doubtful_growth: f64,
    pub least_damping: f64,
    pub revived: usize,
}

fn gathering(dtype: DType, blocks: usize) -> Kernel {
    Kernel::new(&GATHER, dtype, &[LANES]).blocks(blocks, PART_THREADS, 0)
}

fn assessing(dtype: DType, blocks: usize) -> Kernel {
    Kernel::new(&ASSESS, dtype, &[THREADS, PROBES]).blocks(blocks, THREADS, 0)
}

fn by_parts(template: &'static Template, dtype: DType, blocks: usize) -> Kernel {
    Kernel::new(template, dtype, &[PART_THREADS]).blocks(blocks, PART_THREADS, 0)
}

fn by_wholes(template: &'static Template, dtype: DType, blocks: usize) -> Kernel {
    Kernel::new(template, dtype, &[THREADS]).blocks(blocks, THREADS, 0)
}

pub(super) fn kernels(dtype: DType) -> impl Iterator<Item = Kernel> {
    let parts = [&SUM_DEAD, &UNSCALE].map(|template| by_parts(template, dtype, 1));
    let wholes = [&CONFIRM, &SCALE, &RESIDUAL].map(|template| by_wholes(template, dtype, 1));
    [gathering(dtype, 1), assessing(dtype, 1)].into_iter().chain(parts).chain(wholes)
}

/// Fills `values`, which start as zeros.
pub fn gather_values(pattern: Pattern, values: &Values, given: &Given) -> Kernel {
    let blocks_an_item = values.lengths.rows.div_ceil(PART_THREADS / LANES).max(1);
    gathering(values.entries.dtype, values.entries.items * blocks_an_item)
        .pattern(pattern)
        .values(values)
        .batches(&[given.values, given.weights])
}

/// Fills `verdicts` from the solutions of the `probes`.
pub fn assess(
    pattern: Pattern,
    values: &Values,
    [pivot_rows, probes]: [Batch; 2],
    verdicts: &Verdicts,
    criteria: Criteria,
) -> Kernel {
    assessing(probes.dtype, probes.items)
        .pattern(pattern)
        .values(values)
        .arrays(&[pivot_rows])
        .batches(&[probes])
        .verdicts(verdicts)
        .threshold(criteria.doubtful)
        .words([criteria.doubtful_growth, criteria.least_damping].map(f64::to_bits))
        .words([criteria.revived as u64])
}

/// Fills each column of `sums` with a random sum of the dead columns.
pub fn sum_dead(
    pattern: Pattern,
    values: &Values,
    [pivot_rows, sums]: [Batch; 2],
    dead: Threshold,
) -> Kernel {
    by_parts(&SUM_DEAD, sums.dtype, sums.items * sums.rows.div_ceil(PART_THREADS))
        .pattern(pattern)
        .values(values)
        .arrays(&[pivot_rows])
        .threshold(dead)
        .batches(&[sums])
}

/// Judges the dead columns by what solving has made of their sums.
pub fn confirm(
    values: &Values,
    [pivot_rows, reflected, multiples, status]: [Batch; 4],
    dead: Threshold,
    most_gain: f64,
) -> Kernel {
    by_wholes(&CONFIRM, reflected.dtype, reflected.items)
        .values(values)
        .arrays(&[pivot_rows])
        .threshold(dead)
        .batches(&[reflected, multiples])
        .arrays(&[status])
        .words([most_gain.to_bits()])
}

/// Weights and scales each column of `b`.
pub fn scale_sides(pattern: Pattern, values: &Values, [b, scaled, side_scales]: [Batch; 3]) -> Kernel {
    by_wholes(&SCALE, b.dtype, b.items * b.columns).pattern(pattern).values(values).batches(&[
        b,
        scaled,
        side_scales,
    ])
}

/// Writes `x` in the caller's units, and copies what is `known` of each item to where it is `told`.
pub fn unscale_solutions(
    pattern: Pattern,
    values: &Values,
    [scaled, x, side_scales]: [Batch; 3],
    [known, told]: [&Verdicts; 2],
) -> Kernel {
    let blocks_an_item = (x.rows * x.columns).div_ceil(PART_THREADS).max(1);
    by_parts(&UNSCALE, x.dtype, x.items * blocks_an_item)
        .pattern(pattern)
        .values(values)
        .batches(&[scaled, x, side_scales])
        .verdicts(known)
        .verdicts(told)
}

/// Measures `b - A x`, which it writes to `difference`.
pub fn residual(
    pattern: Pattern,
    values: &Values,
    [b, x, difference]: [Batch; 3],
    residual: Batch,
    status: Batch,
) -> Kernel {
    by_wholes(&RESIDUAL, x.dtype, x.items * x.columns)
        .pattern(pattern)
        .values(values)
        .batches(&[b, x, difference, residual])
        .arrays(&[status])
}
