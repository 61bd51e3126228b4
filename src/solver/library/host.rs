//! LAPACK's routines on the host, by faer.

use std::mem::MaybeUninit;
use std::ptr::with_exposed_provenance_mut;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::linalg::triangular_solve as triangular;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::ComplexField;
use faer::traits::math_utils::{as_real, eps};
use faer::{Auto, Col, Conj, Mat, MatMut, MatRef, Par};

use super::packed::{HostScalar, apply_adjoint, geqrf, getrf, orgqr, parallelism, solve_upper, swap_rows};
use super::{Lapack, RawMatrix, Workspace};
use crate::linalg::{Status, Transpose, Triangle};
use crate::{Complex32, Complex64, DType, Result};

pub(super) struct Faer;

impl<'a> RawMatrix<'a> {
    /// # Safety
    /// The elements must be `T`s.
    unsafe fn slice<T>(self) -> &'a [T] {
        // SAFETY: a matrix's elements are there, and the host's addresses are exposed pointers.
        unsafe {
            std::slice::from_raw_parts(
                with_exposed_provenance_mut(self.address as usize),
                self.rows * self.columns,
            )
        }
    }

    /// # Safety
    /// They must also be borrowed exclusively.
    unsafe fn slice_mut<T>(self) -> &'a mut [T] {
        // SAFETY: the same.
        unsafe {
            std::slice::from_raw_parts_mut(
                with_exposed_provenance_mut(self.address as usize),
                self.rows * self.columns,
            )
        }
    }

    /// # Safety
    /// As for [`RawMatrix::slice`].
    unsafe fn matrix<T>(self) -> MatRef<'a, T> {
        // SAFETY: the caller vouches for the type.
        MatRef::from_column_major_slice(unsafe { self.slice() }, self.rows, self.columns)
    }

    /// # Safety
    /// As for [`RawMatrix::slice_mut`].
    unsafe fn matrix_mut<T>(self) -> MatMut<'a, T> {
        // SAFETY: the caller vouches for the type and the borrow.
        MatMut::from_column_major_slice_mut(unsafe { self.slice_mut() }, self.rows, self.columns)
    }
}

/// Calls a generic function with the matrix's element type.
macro_rules! typed {
    ($matrix:ident, $function:ident $arguments:tt) => {
        match $matrix.dtype {
            DType::F32 => $function::<f32> $arguments,
            DType::C32 => $function::<Complex32> $arguments,
            DType::C64 => $function::<Complex64> $arguments,
            _ => $function::<f64> $arguments,
        }
    };
}

impl Lapack for Faer {
    unsafe fn geqrf(&mut self, _: &mut Workspace, a: RawMatrix, tau: RawMatrix) -> Result<Status> {
        // SAFETY: the caller vouches for the dtypes and the borrows.
        unsafe { typed!(a, geqrf(a.matrix_mut(), tau.slice_mut())) };
        Ok(Status::Ok)
    }

    unsafe fn orgqr(&mut self, _: &mut Workspace, q: RawMatrix, tau: RawMatrix) -> Result<Status> {
        // SAFETY: the same.
        unsafe { typed!(q, orgqr(q.matrix_mut(), tau.slice())) };
        Ok(Status::Ok)
    }

    unsafe fn ormqr(
        &mut self,
        _: &mut Workspace,
        factors: RawMatrix,
        tau: RawMatrix,
        c: RawMatrix,
    ) -> Result<Status> {
        // SAFETY: the same.
        unsafe { typed!(c, apply_adjoint(factors.matrix(), tau.slice(), c.matrix_mut())) };
        Ok(Status::Ok)
    }

    unsafe fn getrf(&mut self, _: &mut Workspace, a: RawMatrix, pivots: RawMatrix) -> Result<Status> {
        // SAFETY: the same.
        let zero = unsafe { typed!(a, getrf(a.matrix_mut(), pivots.slice_mut())) };
        Ok(zero.map_or(Status::Ok, |step| Status::Singular { at: step + 1 }))
    }

    unsafe fn getrs(
        &mut self,
        transpose: Transpose,
        factors: RawMatrix,
        pivots: RawMatrix,
        b: RawMatrix,
    ) -> Result<Status> {
        // SAFETY: the same.
        unsafe { typed!(b, getrs(transpose, factors.matrix(), pivots.slice(), b.matrix_mut())) };
        Ok(Status::Ok)
    }

    unsafe fn potrf(
        &mut self,
        workspace: &mut Workspace,
        triangle: Triangle,
        a: RawMatrix,
    ) -> Result<Status> {
        // SAFETY: the same.
        unsafe { typed!(a, potrf(workspace, triangle, a.matrix_mut())) }
    }

    unsafe fn potrs(&mut self, triangle: Triangle, factor: RawMatrix, b: RawMatrix) -> Result<Status> {
        // SAFETY: the same.
        unsafe { typed!(b, potrs(triangle, factor.matrix(), b.matrix_mut())) };
        Ok(Status::Ok)
    }

    unsafe fn gesvd(
        &mut self,
        workspace: &mut Workspace,
        a: RawMatrix,
        [u, s, vh]: [RawMatrix; 3],
    ) -> Result<Status> {
        // SAFETY: the same.
        unsafe { typed!(a, gesvd(workspace, a.matrix(), u.matrix_mut(), s.slice_mut(), vh.matrix_mut())) }
    }

    unsafe fn heevd(
        &mut self,
        workspace: &mut Workspace,
        triangle: Triangle,
        has_vectors: bool,
        a: RawMatrix,
        values: RawMatrix,
    ) -> Result<Status> {
        // SAFETY: the same.
        unsafe { typed!(a, heevd(workspace, triangle, has_vectors, a.matrix_mut(), values.slice_mut())) }
    }
}

fn stack(workspace: &mut Workspace, needed: StackReq) -> Result<&mut MemStack> {
    let bytes = needed.unaligned_bytes_required();
    let start =
        with_exposed_provenance_mut::<MaybeUninit<u8>>(workspace.reserve(bytes)?.buffer_address() as usize);
    // SAFETY: the workspace has that many bytes of the host's memory, and stays borrowed.
    Ok(MemStack::new(unsafe { std::slice::from_raw_parts_mut(start, bytes) }))
}

fn getrs<T: HostScalar>(transpose: Transpose, factors: MatRef<T>, pivots: &[i64], mut b: MatMut<T>) {
    let par = parallelism(factors);
    let swaps = pivots.iter().map(|&pivot| pivot as usize - 1).enumerate();
    if transpose == Transpose::No {
        swap_rows(b.rb_mut(), swaps);
        triangular::solve_unit_lower_triangular_in_place_with_conj(factors, Conj::No, b.rb_mut(), par);
        solve_upper(factors, Conj::No, b);
    } else {
        let conj = if transpose == Transpose::Conjugate { Conj::Yes } else { Conj::No };
        solve_upper(factors.transpose().reverse_rows_and_cols(), conj, b.rb_mut().reverse_rows_mut());
        triangular::solve_unit_upper_triangular_in_place_with_conj(
            factors.transpose(),
            conj,
            b.rb_mut(),
            par,
        );
        swap_rows(b, swaps.rev());
    }
}

fn potrf<T: HostScalar>(workspace: &mut Workspace, triangle: Triangle, a: MatMut<T>) -> Result<Status> {
    // An upper triangle, transposed, is the lower one of the conjugate matrix.
    let par = parallelism(a.rb());
    let mut lower = if triangle == Triangle::Lower { a } else { a.transpose_mut() };
    let stack = stack(workspace, cholesky_in_place_scratch::<T>(lower.nrows(), par, Default::default()))?;
    let outcome = cholesky_in_place(lower.rb_mut(), Default::default(), par, stack, Default::default());
    // faer works in the other triangle too, and leaves rounding errors in the diagonal's imaginary parts.
    for (j, mut column) in lower.col_iter_mut().enumerate() {
        column[j] = as_real(&column[j]);
        column.get_mut(..j).fill(T::zero_impl());
    }
    Ok(match outcome {
        Ok(_) => Status::Ok,
        Err(LltError::NonPositivePivot { index }) => Status::NotPositiveDefinite { at: index + 1 },
    })
}

fn potrs<T: HostScalar>(triangle: Triangle, factor: MatRef<T>, mut b: MatMut<T>) {
    let (lower, conj) =
        if triangle == Triangle::Lower { (factor, Conj::No) } else { (factor.transpose(), Conj::Yes) };
    let par = parallelism(factor);
    triangular::solve_lower_triangular_in_place_with_conj(lower, conj, b.rb_mut(), par);
    triangular::solve_upper_triangular_in_place_with_conj(lower.transpose(), conj.compose(Conj::Yes), b, par);
}

/// faer gives real values in the matrix's type.
fn store_real<T: HostScalar>(found: Col<T>, values: &mut [<T as ComplexField>::Real]) {
    values.iter_mut().zip(found.iter()).for_each(|(value, found)| *value = T::real_part_impl(found));
}

fn gesvd<T: HostScalar>(
    workspace: &mut Workspace,
    a: MatRef<T>,
    u: MatMut<T>,
    s: &mut [<T as ComplexField>::Real],
    mut vh: MatMut<T>,
) -> Result<Status> {
    let par: Par = parallelism(a);
    let mut found = Col::<T>::zeros(s.len());
    let wanted = match u.ncols() {
        0 => ComputeSvdVectors::No,
        columns if columns == a.nrows() => ComputeSvdVectors::Full,
        _ => ComputeSvdVectors::Thin,
    };
    // faer would start a tall matrix with its own QR, which drops what is under 16 m epsilon of a column.
    // Its divide and conquer is not reliable, so it keeps to QR iteration, as LAPACK's gesvd does.
    let parameters = SvdParams {
        qr_ratio_threshold: f64::INFINITY,
        recursion_threshold: usize::MAX,
        ..<SvdParams as Auto<T>>::auto()
    };
    let stack = stack(
        workspace,
        svd::svd_scratch::<T>(a.nrows(), a.ncols(), wanted, wanted, par, parameters.into()),
    )?;
    let (u, v) = (wanted != ComputeSvdVectors::No).then(|| (u, vh.rb_mut().transpose_mut())).unzip();
    let outcome = svd::svd(a, found.as_diagonal_mut(), u, v, par, stack, parameters.into());
    conjugate(vh);
    store_real(found, s);
    Ok(outcome.map_or(Status::NotConverged, |()| Status::Ok))
}

fn heevd<T: HostScalar>(
    workspace: &mut Workspace,
    triangle: Triangle,
    has_vectors: bool,
    mut a: MatMut<T>,
    values: &mut [<T as ComplexField>::Real],
) -> Result<Status> {
    let par = parallelism(a.rb());
    let mut found = Col::<T>::zeros(values.len());
    // Not all of faer's tolerances are relative, so it is exact only if the norm is near 1.
    let stored = if triangle == Triangle::Lower { a.rb() } else { a.rb().transpose() };
    let norm = T::from_real_impl(&stored.norm_l2()).widen().re.max(1.0).log2().round().exp2();
    let shift = unstalling_shift(stored, norm);
    let element = |i, j| T::narrow(stored[(i, j)].widen() / norm + if i == j { shift } else { 0.0 });
    let lower = Mat::from_fn(a.nrows(), a.ncols(), element);
    let wanted = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let stack =
        stack(workspace, evd::self_adjoint_evd_scratch::<T>(a.nrows(), wanted, par, Default::default()))?;
    let vectors = has_vectors.then(|| a.rb_mut());
    let outcome = evd::self_adjoint_evd(
        lower.as_ref(),
        found.as_diagonal_mut(),
        vectors,
        par,
        stack,
        Default::default(),
    );
    if triangle == Triangle::Upper {
        conjugate(a);
    }
    found.iter_mut().for_each(|value| *value = T::narrow((value.widen() - shift) * norm));
    store_real(found, values);
    Ok(outcome.map_or(Status::NotConverged, |()| Status::Ok))
}

/// faer's iteration drops an element only if it is small beside the diagonal, and stalls where products of tiny ones
/// underflow. Adding this to the diagonal of `lower / norm` lets it drop them, and costs the square of a rounding.
fn unstalling_shift<T: HostScalar>(lower: MatRef<T>, norm: f64) -> f64 {
    let epsilon = T::from_real_impl(&eps::<T::Real>()).widen().re;
    let is_tiny = |x: &T| (f64::MIN_POSITIVE..epsilon * norm).contains(&x.widen().l1_norm());
    let has_tiny = lower.col_iter().enumerate().any(|(j, column)| column.iter().skip(j + 1).any(is_tiny));
    if has_tiny { epsilon } else { 0.0 }
}

fn conjugate<T: HostScalar>(matrix: MatMut<T>) {
    matrix.col_iter_mut().flat_map(|column| column.iter_mut()).for_each(|x| *x = T::conj_impl(x));
}
