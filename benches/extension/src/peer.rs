//! faer, as the peer of least squares on the CPU.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::qr::no_pivoting::{factor, solve};
use faer::{Mat, MatRef, Par};
use kernsmith::{DType, Target, View};
use kernsmith_python::{Call, Raise};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::Array;

/// Solves problems of full rank by faer's QR on rayon's threads, with no allocation for each.
///
/// The arrays are of f64 on the host: column-major matrices, their right-hand sides, and room for the solutions.
#[pyfunction]
pub fn faer_lstsq<'py>(a: Array<'py>, b: Array<'py>, x: Array<'py>) -> PyResult<()> {
    let call = Call::new(a.py());
    let a = call.read(&a)?.transpose(1, 2).raise()?;
    let b = call.read(&b)?;
    let x = call.write(&x)?;
    let is_slice = |view: &View| view.layout().is_contiguous() && view.dtype() == DType::F64;
    let (&[_, n, m], true) =
        (a.shape(), [a, b, x.view()].iter().all(is_slice) && a.device().target() == Target::HOST)
    else {
        return Err(PyValueError::new_err("faer takes dense arrays of f64 on the host"));
    };
    // SAFETY: they are dense arrays of f64 on the host, which the call keeps.
    let (a, b, x) = unsafe {
        (
            from_raw_parts(a.buffer_address() as *const f64, a.layout().len()),
            from_raw_parts(b.buffer_address() as *const f64, b.layout().len()),
            from_raw_parts_mut(x.buffer_address() as *mut f64, x.layout().len()),
        )
    };
    let block = factor::recommended_block_size::<f64>(m, n);
    let scratch = factor::qr_in_place_scratch::<f64>(m, n, block, Par::Seq, Default::default())
        .or(solve::solve_lstsq_in_place_scratch::<f64>(m, n, block, 1, Par::Seq));
    let room = || (Mat::zeros(m, n), Mat::zeros(block, n), Mat::zeros(m, 1), MemBuffer::new(scratch));
    let problems = a.par_chunks(m * n).zip(b.par_chunks(m)).zip(x.par_chunks_mut(n));
    problems.for_each_init(room, |(factors, t, right, memory), ((a, b), x)| {
        let stack = MemStack::new(memory);
        factors.copy_from(MatRef::from_column_major_slice(a, m, n));
        right.col_as_slice_mut(0).copy_from_slice(b);
        factor::qr_in_place(factors.as_mut(), t.as_mut(), Par::Seq, stack, Default::default());
        solve::solve_lstsq_in_place(
            factors.as_ref(),
            t.as_ref(),
            factors.subrows(0, n),
            right.as_mut(),
            Par::Seq,
            stack,
        );
        x.copy_from_slice(&right.col_as_slice(0)[..n]);
    });
    Ok(())
}
