//! The operands of the routines for small matrices, and what their shapes must be.

use kernsmith_codegen::linalg::ItemKind::{Matrix, Scalar, Vector};
use kernsmith_codegen::linalg::{self, Batch, Jacobi, MAX_ORDER, Operands, Part, Triangle};
use kernsmith_codegen::op::signature::Role::{Read, Write};

use super::launches::Launches;
use super::options::Transpose;
use super::signature::{Signature, check_length};
use crate::{DType, OpError, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Small {
    Getrf,
    Getrs(Transpose),
    Potrf(Triangle),
    Potrs(Triangle),
    Eigh(Triangle),
    Eigvalsh(Triangle),
    Svd,
    Svdvals,
}

impl Small {
    pub fn signature(self) -> Signature {
        match self {
            Small::Getrf => ("getrf", &[("a", Write), ("pivots", Write), ("status", Write)]),
            Small::Getrs(_) => ("getrs", &[("factors", Read), ("pivots", Read), ("b", Write)]),
            Small::Potrf(_) => ("potrf", &[("a", Write), ("status", Write)]),
            Small::Potrs(_) => ("potrs", &[("factor", Read), ("b", Write)]),
            Small::Eigh(_) => {
                ("eigh", &[("a", Read), ("values", Write), ("status", Write), ("vectors", Write)])
            }
            Small::Eigvalsh(_) => ("eigvalsh", &[("a", Read), ("values", Write), ("status", Write)]),
            Small::Svd => {
                ("svd", &[("a", Read), ("s", Write), ("status", Write), ("u", Write), ("vh", Write)])
            }
            Small::Svdvals => ("svdvals", &[("a", Read), ("s", Write), ("status", Write)]),
        }
    }

    /// Checks the operands, and gives `launches` the work.
    pub fn describe(self, call: &Operands, launches: &mut Launches) -> Result<()> {
        let dtype = call.dtype()?;
        let matrix = (dtype, Matrix);
        let values = (dtype.real_part(), Vector);
        let pivots = (DType::I32, Vector);
        let status = (DType::I32, Scalar);
        match self {
            Small::Getrf => {
                let [a, pivots, status] = call.typed_batches([matrix, pivots, status])?;
                check_order(call, a.rows.max(a.columns))?;
                check_length(call, 1, pivots, a)?;
                if a.is_empty() {
                    launches.clear(status)
                } else {
                    launches.recorder.launch(&linalg::factor_lu(a, pivots, status))
                }
            }
            Small::Getrs(transpose) => {
                let [factors, pivots, b] = call.typed_batches([matrix, pivots, matrix])?;
                check_system(call, factors, 2, b)?;
                check_length(call, 1, pivots, factors)?;
                launches.recorder.launch(&linalg::solve_lu(transpose.application(), factors, pivots, b))
            }
            Small::Potrf(triangle) => {
                let [a, status] = call.typed_batches([matrix, status])?;
                check_square(call, a)?;
                launches.recorder.launch(&linalg::factor_cholesky(triangle, a, status))
            }
            Small::Potrs(triangle) => {
                let [factor, b] = call.batches([Matrix, Matrix])?;
                check_system(call, factor, 1, b)?;
                launches.recorder.launch(&linalg::solve_cholesky(triangle, factor, b))
            }
            Small::Eigh(triangle) => {
                let [a, values, status, vectors] = call.typed_batches([matrix, values, status, matrix])?;
                call.require(3, [vectors.rows, vectors.columns] == [a.rows; 2], || {
                    format!("be {0} x {0}", a.rows)
                })?;
                describe_eigh(call, triangle, a, [vectors, values, status], launches)
            }
            Small::Eigvalsh(triangle) => {
                let [a, values, status] = call.typed_batches([matrix, values, status])?;
                describe_eigh(call, triangle, a, [a.submatrix(..0, ..0), values, status], launches)
            }
            Small::Svd => {
                let [a, s, status, u, vh] = call.typed_batches([matrix, values, status, matrix, matrix])?;
                let m = a.rows;
                let n = a.columns;
                let k = a.rows.min(a.columns);
                call.require(3, u.rows == m && [k, m].contains(&u.columns), || {
                    format!("be {m} x {k} or {m} x {m}")
                })?;
                call.require(4, vh.columns == n && [k, n].contains(&vh.rows), || {
                    format!("be {k} x {n} or {n} x {n}")
                })?;
                describe_svd(call, a, [u, s, vh, status], launches)
            }
            Small::Svdvals => {
                let [a, s, status] = call.typed_batches([matrix, values, status])?;
                describe_svd(call, a, [a.submatrix(..0, ..0), s, a.submatrix(..0, ..0), status], launches)
            }
        }
    }
}

fn check_order(call: &Operands, order: usize) -> Result<(), OpError> {
    call.require(0, order <= MAX_ORDER, || {
        format!("be at most {MAX_ORDER} x {MAX_ORDER}; a `Solver` takes larger matrices")
    })
}

fn check_square(call: &Operands, a: Batch) -> Result<(), OpError> {
    call.require(0, a.rows == a.columns, || "be square".to_owned())?;
    check_order(call, a.rows)
}

fn check_system(call: &Operands, a: Batch, position: usize, b: Batch) -> Result<(), OpError> {
    check_square(call, a)?;
    call.require(position, b.rows == a.rows, || format!("have {} rows", a.rows))
}

fn jacobi(call: &Operands, a: Batch, gathers: bool, launches: &Launches) -> Result<Jacobi> {
    let jacobi = Jacobi::new(a.dtype, a.columns, gathers, launches.target);
    let rule = format!(
        "must have at most {MAX_ORDER} rows or columns, and fit {}'s shared memory; a `Solver` takes larger matrices",
        launches.target
    );
    Ok(jacobi.ok_or_else(|| OpError::bad_operand(call.call, "a", rule))?)
}

fn describe_eigh(
    call: &Operands,
    triangle: Triangle,
    a: Batch,
    outputs: [Batch; 3],
    launches: &mut Launches,
) -> Result<()> {
    check_square(call, a)?;
    check_length(call, 1, outputs[1], a)?;
    let kernel = jacobi(call, a, false, launches)?.eigh(triangle, a, outputs);
    launches.recorder.launch(&kernel)
}

fn describe_svd(
    call: &Operands,
    a: Batch,
    [u, s, vh, status]: [Batch; 4],
    launches: &mut Launches,
) -> Result<()> {
    check_length(call, 1, s, a)?;
    if a.is_empty() {
        [u, vh]
            .into_iter()
            .try_for_each(|out| launches.recorder.launch(&linalg::extract(Part::Signs, a, out)))?;
        return launches.clear(status);
    }
    // A wide matrix's factors are those of its transpose, transposed and swapped.
    let [a, u, vh] = if a.rows < a.columns { [a, vh, u].map(Batch::transposed) } else { [a, u, vh] };
    launches.svd(jacobi(call, a, !u.is_empty(), launches)?, a, [u, s, vh, status])
}
