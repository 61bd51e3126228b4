//! The kernels of rows.cuh and triangles.cuh: LU, Cholesky and their solves.

use super::kernel::{Kernel, Template, WARP_SIZE};
use super::{Application, Batch, Triangle, size_class};
use crate::kernel::IndexCheck;

static LU: Template =
    Template { entry: "getrf", header: "linalg/rows", name: "FactorLu", constants: &["n", ".t"] };
static CHOLESKY: Template =
    Template { entry: "potrf", header: "linalg/rows", name: "FactorCholesky", constants: &["n", ".t"] };
static SOLVE: Template = Template {
    entry: "solve_triangles",
    header: "linalg/triangles",
    name: "SolveTriangles",
    constants: &["t", ".r"],
};
const PIVOTS: IndexCheck =
    IndexCheck { op: "getrs", operand: "pivots", rule: "each must be a row, counted from 1" };

fn with_a_thread_for_each_row(template: &'static Template, a: Batch) -> Kernel {
    let order = size_class(a.rows.max(a.columns)).next_multiple_of(4);
    let (threads, bytes) = (order.next_power_of_two(), order * a.dtype.size());
    Kernel::new(template, a.dtype, &[order, threads])
        .teams(a.items, threads, 2 * bytes + 16)
        .registers(bytes / 4 + 40)
}

/// Factors `a` in place.
pub fn factor_lu(a: Batch, pivots: Batch, status: Batch) -> Kernel {
    with_a_thread_for_each_row(&LU, a).batches(&[a, pivots, status])
}

/// Factors one triangle of `a` in place.
pub fn factor_cholesky(triangle: Triangle, a: Batch, status: Batch) -> Kernel {
    with_a_thread_for_each_row(&CHOLESKY, a).batches(&[triangle.as_lower(a), status])
}

/// Each triangle comes with whether its diagonal is ones, and whether it is conjugated.
fn solve(lower_and_upper: [(Batch, bool, bool); 2], b: Batch, pivots: Batch) -> Kernel {
    let padded = b.rows.next_power_of_two().max(4);
    let threads = padded.min(WARP_SIZE);
    let kernel =
        Kernel::new(&SOLVE, b.dtype, &[threads, padded / threads]).teams(b.items * b.columns, threads, 0);
    let add = |kernel: Kernel, (matrices, is_unit, conjugate)| {
        kernel.batches(&[matrices]).halves(is_unit, conjugate)
    };
    lower_and_upper.into_iter().fold(kernel, add).batches(&[b, pivots]).checking(&PIVOTS)
}

/// Solves in place with a form of the factored matrices.
pub fn solve_lu(form: Application, factors: Batch, pivots: Batch, b: Batch) -> Kernel {
    let Application { adjoint, conjugate } = form;
    let (matrices, conjugate) = (if adjoint { factors.transposed() } else { factors }, adjoint != conjugate);
    solve([(matrices, !adjoint, conjugate), (matrices, adjoint, conjugate)], b, pivots)
}

/// Solves in place with a Cholesky factor and its adjoint.
pub fn solve_cholesky(triangle: Triangle, factor: Batch, b: Batch) -> Kernel {
    let (lower, is_upper) = (triangle.as_lower(factor), triangle == Triangle::Upper);
    solve([(lower, false, is_upper), (lower.transposed(), false, !is_upper)], b, b.until(0, 0))
}
