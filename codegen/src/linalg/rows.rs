//! The kernels of rows.cuh and triangles.cuh: LU, Cholesky and their solves.

use super::kernel::{LaunchConfig, LinalgKernel, kernels};
use super::{Application, Batch, Triangle, size_class};
use crate::dtype::DType;
use crate::kernel::{Alarm, IndexCheck, WARP_SIZE};
use crate::parameters;

/// Left to itself, ptxas takes 80, and one block fewer is resident.
const TALL_F64_SOLVE_REGISTERS: usize = 72;

kernels! {
    #[template(entry = "getrf", header = "linalg/rows", constants = ["n", ".t"])]
    struct FactorLu {
        a: Batch,
        pivots: Batch,
        status: Batch,
    }

    #[template(entry = "potrf", header = "linalg/rows", constants = ["n", ".t"])]
    struct FactorCholesky {
        a: Batch,
        status: Batch,
    }

    #[template(entry = "solve_triangles", header = "linalg/triangles", constants = ["t", ".r"])]
    struct SolveTriangles {
        lower: Factor,
        upper: Factor,
        b: Batch,
        pivots: Batch,
        alarm: Alarm,
    }
}

parameters! {
    /// `Triangle` of triangles.cuh.
    struct Factor { matrices: Batch, has_unit_diagonal: i32, conjugate: i32 }
}

const PIVOTS: IndexCheck =
    IndexCheck { op: "getrs", operand: "pivots", rule: "each must be a row, counted from 1" };

fn with_a_thread_for_each_row(a: Batch) -> LaunchConfig {
    let order = size_class(a.rows.max(a.columns)).next_multiple_of(4);
    let threads = order.next_power_of_two();
    let bytes = order * a.dtype.size();
    LaunchConfig::new(a.dtype, &[order, threads])
        .teams(a.items, threads, 2 * bytes + 16)
        .registers(bytes / 4 + 40)
}

/// Factors `a` in place.
pub fn factor_lu(a: Batch, pivots: Batch, status: Batch) -> LinalgKernel {
    with_a_thread_for_each_row(a).with(FactorLu { a, pivots, status })
}

/// Factors one triangle of `a` in place.
pub fn factor_cholesky(triangle: Triangle, a: Batch, status: Batch) -> LinalgKernel {
    with_a_thread_for_each_row(a).with(FactorCholesky { a: triangle.as_lower(a), status })
}

fn solve(lower: Factor, upper: Factor, b: Batch, pivots: Batch) -> LinalgKernel {
    let padded = b.rows.next_power_of_two().max(4);
    let threads = padded.min(WARP_SIZE);
    let mut config =
        LaunchConfig::new(b.dtype, &[threads, padded / threads]).teams(b.items * b.columns, threads, 0);
    if b.dtype == DType::F64 && padded > threads {
        config = config.registers(TALL_F64_SOLVE_REGISTERS);
    }
    config.with(SolveTriangles { lower, upper, b, pivots, alarm: Alarm(PIVOTS) })
}

/// Solves in place with a form of the factored matrices.
pub fn solve_lu(form: Application, factors: Batch, pivots: Batch, b: Batch) -> LinalgKernel {
    let factor = |has_unit_diagonal: bool| Factor {
        matrices: if form.adjoint { factors.transposed() } else { factors },
        has_unit_diagonal: has_unit_diagonal.into(),
        conjugate: (form.adjoint != form.conjugate).into(),
    };
    solve(factor(!form.adjoint), factor(form.adjoint), b, pivots)
}

/// Solves in place with a Cholesky factor and its adjoint.
pub fn solve_cholesky(triangle: Triangle, factor: Batch, b: Batch) -> LinalgKernel {
    let matrices = triangle.as_lower(factor);
    let is_upper = triangle == Triangle::Upper;
    let lower = Factor { matrices, has_unit_diagonal: 0, conjugate: is_upper.into() };
    let upper =
        Factor { matrices: matrices.transposed(), has_unit_diagonal: 0, conjugate: (!is_upper).into() };
    solve(lower, upper, b, b.submatrix(..0, ..0))
}
