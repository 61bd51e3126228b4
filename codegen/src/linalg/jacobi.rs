//! The kernels of jacobi.cuh: singular values and Hermitian eigenvalues.

use super::kernel::{Kernel, Template};
use super::{Batch, MAX_ORDER, Triangle, shared_limit, size_class};
use crate::dtype::DType;
use crate::kernel::Target;

static SVD: Template =
    Template { entry: "gesvj", header: "linalg/jacobi", name: "Svd", constants: &["t", "x", ".r", ".s"] };
static EIGH: Template =
    Template { entry: "heevj", header: "linalg/jacobi", name: "Eigh", constants: &["t", "x", ".r"] };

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
        let (across, runs) =
            (order.min(MAX_ORDER).div_ceil(2).next_power_of_two(), size_class(column_runs.div_ceil(down)));
        let jacobi = Jacobi { dtype, down, across, runs, sets: 1 + usize::from(gathers) };
        // Sums over a block have a little static memory of their own.
        (order <= MAX_ORDER && jacobi.bytes() + 1024 <= shared_limit(target)).then_some(jacobi)
    }

    /// The size of `Jacobi`.
    fn bytes(&self) -> usize {
        let column = 16 * self.sets * (self.runs | 1) * self.down + self.dtype.real_part().size();
        (2 * self.across * column).next_multiple_of(16)
    }

    fn kernel(&self, template: &'static Template, items: usize) -> Kernel {
        let constants = [self.down, self.across, self.runs, self.sets];
        Kernel::new(template, self.dtype, &constants[..template.constants.len()])
            .teams(items, self.down * self.across, self.bytes())
            .registers(128)
    }

    /// Writes A V, V^H, the singular values and the status. A is all of `a`, or its upper triangle.
    pub fn svd(&self, a: Batch, is_triangle: bool, outputs: [Batch; 4]) -> Kernel {
        self.kernel(&SVD, a.items).batches(&[a]).batches(&outputs).words([u64::from(is_triangle)])
    }

    /// Writes the vectors, the values and the status.
    pub fn eigh(&self, triangle: Triangle, a: Batch, outputs: [Batch; 3]) -> Kernel {
        let is_conjugate = u64::from(triangle == Triangle::Upper);
        self.kernel(&EIGH, a.items).batches(&[triangle.as_lower(a)]).batches(&outputs).words([is_conjugate])
    }
}
