//! The kernels that work on whole items, before and after the passes over the tree.

use super::members::Arrays;
use super::{Pattern, Threshold, Values, Verdicts};
use crate::dtype::DType;
use crate::linalg::Batch;
use crate::linalg::kernel::{LaunchConfig, LinalgKernel, kernels};

kernels! {
    #[template(entry = "sparse_values", header = "sparse/values", constants = ["t"])]
    struct GatherValues {
        pattern: Pattern,
        values: Values,
        given: Batch,
        weights: Batch,
    }

    #[template(entry = "sparse_assess", header = "sparse/assess", constants = ["t", ".p"])]
    struct Assess {
        pattern: Pattern,
        values: Values,
        pivot_rows: Arrays,
        probes: Batch,
        verdicts: Verdicts,
        doubtful: Threshold,
        doubtful_growth: f64,
        least_damping: f64,
        revived: i64,
    }

    #[template(entry = "sparse_sum_dead", header = "sparse/confirm", constants = ["t"])]
    struct SumDead {
        pattern: Pattern,
        values: Values,
        pivot_rows: Arrays,
        dead: Threshold,
        sums: Batch,
    }

    #[template(entry = "sparse_confirm", header = "sparse/confirm", constants = ["t"])]
    struct Confirm {
        values: Values,
        pivot_rows: Arrays,
        dead: Threshold,
        reflected: Batch,
        multiples: Batch,
        status: Arrays,
        most_gain: f64,
    }

    #[template(entry = "sparse_scale", header = "sparse/sides", constants = ["t"])]
    struct ScaleSides {
        pattern: Pattern,
        values: Values,
        b: Batch,
        scaled: Batch,
        side_scales: Batch,
    }

    #[template(entry = "sparse_unscale", header = "sparse/sides", constants = ["t"])]
    struct UnscaleSolutions {
        pattern: Pattern,
        values: Values,
        scaled: Batch,
        x: Batch,
        side_scales: Batch,
        known: Verdicts,
        told: Verdicts,
    }

    #[template(entry = "sparse_residual", header = "sparse/residual", constants = ["t"])]
    struct Residual {
        pattern: Pattern,
        values: Values,
        b: Batch,
        x: Batch,
        difference: Batch,
        residual: Batch,
        status: Arrays,
    }
}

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

fn gathering(dtype: DType, blocks: usize) -> LaunchConfig {
    LaunchConfig::new(dtype, &[LANES]).blocks(blocks, PART_THREADS, 0)
}

fn assessing(dtype: DType, blocks: usize) -> LaunchConfig {
    LaunchConfig::new(dtype, &[THREADS, PROBES]).blocks(blocks, THREADS, 0)
}

fn by_parts(dtype: DType, blocks: usize) -> LaunchConfig {
    LaunchConfig::new(dtype, &[PART_THREADS]).blocks(blocks, PART_THREADS, 0)
}

fn by_wholes(dtype: DType, blocks: usize) -> LaunchConfig {
    LaunchConfig::new(dtype, &[THREADS]).blocks(blocks, THREADS, 0)
}

pub(super) fn kernels(dtype: DType) -> impl Iterator<Item = LinalgKernel> {
    [
        gathering(dtype, 1).without_operands::<GatherValues>(),
        assessing(dtype, 1).without_operands::<Assess>(),
        by_parts(dtype, 1).without_operands::<SumDead>(),
        by_parts(dtype, 1).without_operands::<UnscaleSolutions>(),
        by_wholes(dtype, 1).without_operands::<Confirm>(),
        by_wholes(dtype, 1).without_operands::<ScaleSides>(),
        by_wholes(dtype, 1).without_operands::<Residual>(),
    ]
    .into_iter()
}

/// Fills `values`, which start as zeros.
pub fn gather_values(pattern: Pattern, values: &Values, given: &Given) -> LinalgKernel {
    let blocks_an_item = values.lengths.rows.div_ceil(PART_THREADS / LANES).max(1);
    gathering(values.entries.dtype, values.entries.items * blocks_an_item).with(GatherValues {
        pattern,
        values: *values,
        given: given.values,
        weights: given.weights,
    })
}

/// Fills `verdicts` from the solutions of the `probes`.
pub fn assess(
    pattern: Pattern,
    values: &Values,
    [pivot_rows, probes]: [Batch; 2],
    verdicts: &Verdicts,
    criteria: Criteria,
) -> LinalgKernel {
    assessing(probes.dtype, probes.items).with(Assess {
        pattern,
        values: *values,
        pivot_rows: pivot_rows.into(),
        probes,
        verdicts: *verdicts,
        doubtful: criteria.doubtful,
        doubtful_growth: criteria.doubtful_growth,
        least_damping: criteria.least_damping,
        revived: criteria.revived as i64,
    })
}

/// Fills each column of `sums` with a random sum of the dead columns.
pub fn sum_dead(
    pattern: Pattern,
    values: &Values,
    [pivot_rows, sums]: [Batch; 2],
    dead: Threshold,
) -> LinalgKernel {
    by_parts(sums.dtype, sums.items * sums.rows.div_ceil(PART_THREADS)).with(SumDead {
        pattern,
        values: *values,
        pivot_rows: pivot_rows.into(),
        dead,
        sums,
    })
}

/// Judges the dead columns by what solving has made of their sums.
pub fn confirm(
    values: &Values,
    [pivot_rows, reflected, multiples, status]: [Batch; 4],
    dead: Threshold,
    most_gain: f64,
) -> LinalgKernel {
    by_wholes(reflected.dtype, reflected.items).with(Confirm {
        values: *values,
        pivot_rows: pivot_rows.into(),
        dead,
        reflected,
        multiples,
        status: status.into(),
        most_gain,
    })
}

/// Weights and scales each column of `b`.
pub fn scale_sides(pattern: Pattern, values: &Values, [b, scaled, side_scales]: [Batch; 3]) -> LinalgKernel {
    by_wholes(b.dtype, b.items * b.columns).with(ScaleSides {
        pattern,
        values: *values,
        b,
        scaled,
        side_scales,
    })
}

/// Writes `x` in the caller's units, and copies what is `known` of each item to where it is `told`.
pub fn unscale_solutions(
    pattern: Pattern,
    values: &Values,
    [scaled, x, side_scales]: [Batch; 3],
    [known, told]: [&Verdicts; 2],
) -> LinalgKernel {
    let blocks_an_item = (x.rows * x.columns).div_ceil(PART_THREADS).max(1);
    by_parts(x.dtype, x.items * blocks_an_item).with(UnscaleSolutions {
        pattern,
        values: *values,
        scaled,
        x,
        side_scales,
        known: *known,
        told: *told,
    })
}

/// Measures `b - A x`, which it writes to `difference`.
pub fn residual(
    pattern: Pattern,
    values: &Values,
    [b, x, difference]: [Batch; 3],
    residual: Batch,
    status: Batch,
) -> LinalgKernel {
    by_wholes(x.dtype, x.items * x.columns).with(Residual {
        pattern,
        values: *values,
        b,
        x,
        difference,
        residual,
        status: status.into(),
    })
}
