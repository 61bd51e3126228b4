//! The kernels of jacobi.cuh: singular values and Hermitian eigenvalues.

use super::kernel::{LaunchConfig, LinalgKernel, kernels};
use super::{Batch, MAX_ORDER, Triangle, shared_limit, size_class};
use crate::dtype::DType;
use crate::kernel::Target;

kernels! {
    #[template(entry = "gesvj", header = "linalg/jacobi", constants = ["t", "x", ".r", ".s"])]
    struct Svd {
        a: Batch,
        w: Batch,
        vh: Batch,
        values: Batch,
        status: Batch,
        is_triangle: i64,
    }

    #[template(entry = "heevj", header = "linalg/jacobi", constants = ["t", "x", ".r"])]
    struct Eigh {
        a: Batch,
        vectors: Batch,
        values: Batch,
        status: Batch,
        conjugate: i64,
    }
}

/// The vectors of each of two columns that a thread holds at most.
const MAX_RUNS: usize = 8;

/// How threads share the columns of square matrices. The members are the template's constants.
#[derive(Clone, Copy, Debug)]
pub struct Jacobi {
    dtype: DType,
    down: usize,
    across: usize,
    runs: usize,
    sets: usize,
}

impl Jacobi {
    /// The kernel's shape, if the order is small enough. Only singular vectors need the rotations gathered.
    pub fn new(dtype: DType, order: usize, gathers: bool, target: Target) -> Option<Jacobi> {
        let column_runs = (order.min(MAX_ORDER) * dtype.size()).div_ceil(16).max(1);
        let down = column_runs.div_ceil(MAX_RUNS).next_power_of_two();
        let across = order.min(MAX_ORDER).div_ceil(2).next_power_of_two();
        let runs = size_class(column_runs.div_ceil(down));
        let jacobi = Jacobi { dtype, down, across, runs, sets: 1 + usize::from(gathers) };
        // Sums over a block have a little static memory of their own.
        (order <= MAX_ORDER && jacobi.bytes() + 1024 <= shared_limit(target)).then_some(jacobi)
    }

    /// The size of `Jacobi`.
    fn bytes(&self) -> usize {
        let column = 16 * self.sets * (self.runs | 1) * self.down + self.dtype.real_part().size();
        (2 * self.across * column).next_multiple_of(16)
    }

    fn config(&self, constants: &[usize], items: usize) -> LaunchConfig {
        LaunchConfig::new(self.dtype, constants)
            .teams(items, self.down * self.across, self.bytes())
            .registers(128)
    }

    /// Writes A V, V^H, the singular values and the status. A is all of `a`, or its upper triangle.
    pub fn svd(&self, a: Batch, is_triangle: bool, [w, vh, values, status]: [Batch; 4]) -> LinalgKernel {
        let config = self.config(&[self.down, self.across, self.runs, self.sets], a.items);
        config.with(Svd { a, w, vh, values, status, is_triangle: is_triangle.into() })
    }

    /// Writes the vectors, the values and the status.
    pub fn eigh(&self, triangle: Triangle, a: Batch, [vectors, values, status]: [Batch; 3]) -> LinalgKernel {
        let config = self.config(&[self.down, self.across, self.runs], a.items);
        let conjugate = (triangle == Triangle::Upper).into();
        config.with(Eigh { a: triangle.as_lower(a), vectors, values, status, conjugate })
    }
}
