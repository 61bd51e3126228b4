//! Batched routines as `linalg.py` and `solver.py` describe them, and faer as their peer on the CPU.

use std::error::Error;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::qr::no_pivoting::{factor, solve};
use faer::{Mat, MatRef, Par};
use kernsmith::ViewMut;
use kernsmith::linalg::{
    Side, Transpose, Triangle, eigh, geqrf, getrf, getrs, lstsq, ormqr, potrf, potrs, svd,
};
use rayon::prelude::*;

pub const ROUTINES: [&str; 9] =
    ["geqrf", "ormqr", "getrf", "getrs", "potrf", "potrs", "eigh", "svd", "lstsq"];

/// The operands are in the order of the routine's signature, and the workspace is last.
pub fn run(routine: &str, views: Vec<ViewMut>) -> Result<(), Box<dyn Error>> {
    let mut views = views.into_iter();
    let mut next = || views.next().ok_or("an operand is missing");
    let job = match routine {
        "geqrf" => geqrf(next()?, next()?),
        "ormqr" => ormqr(Side::Left, Transpose::Conjugate, next()?, next()?, next()?),
        "getrf" => getrf(next()?, next()?, next()?),
        "getrs" => getrs(Transpose::No, next()?, next()?, next()?),
        "potrf" => potrf(Triangle::Lower, next()?, next()?),
        "potrs" => potrs(Triangle::Lower, next()?, next()?),
        "eigh" => eigh(Triangle::Lower, next()?, next()?, next()?, next()?),
        "svd" => svd(next()?, next()?, next()?, next()?, next()?),
        _ => lstsq(next()?, next()?).to(next()?, next()?, next()?, next()?),
    };
    Ok(job.workspace(next()?.typed::<u8>()?).run()?)
}

/// Solves problems of full rank by faer's QR on rayon's threads, with no allocation for each.
///
/// # Safety
/// `a` must point at `items` column-major matrices of `m` by `n`, `b` at as many vectors of `m`, and `x` at room
/// for as many of `n`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn faer_lstsq(
    a: *const f64,
    b: *const f64,
    x: *mut f64,
    items: usize,
    m: usize,
    n: usize,
) {
    use std::slice::{from_raw_parts, from_raw_parts_mut};
    // SAFETY: the caller vouches for all three.
    let (a, b, x) = unsafe {
        (from_raw_parts(a, items * m * n), from_raw_parts(b, items * m), from_raw_parts_mut(x, items * n))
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
}
