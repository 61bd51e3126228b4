//! cuSOLVER's dense routines.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::CudaStream;

use super::cusolver_calls::{self as api, Calls, Code, Handle, check};
use super::{Lapack, RawMatrix, Workspace};
use crate::linalg::{Status, Transpose, Triangle};
use crate::{DType, Device, Error, Result, Tensor};

/// Held through an SVD or an eigenproblem. Those iterate on the host, in LAPACK routines that keep their state in
/// static variables, so two at once can give wrong values even with handles of their own.
static HOST_LAPACK: Mutex<()> = Mutex::new(());

pub(super) struct CuSolver {
    calls: &'static Calls,
    handle: Handle,
    parameters: Handle,
    info: Tensor<i32>,
    on_host: Vec<u128>,
}

// SAFETY: cuSOLVER's handles may move between threads.
unsafe impl Send for CuSolver {}

impl RawMatrix<'_> {
    fn data_type(&self) -> c_int {
        match self.dtype {
            DType::F32 => api::REAL_32,
            DType::C32 => api::COMPLEX_32,
            DType::C64 => api::COMPLEX_64,
            _ => api::REAL_64,
        }
    }

    /// Its rows, its columns and its leading dimension.
    fn sizes(&self) -> [i64; 3] {
        [self.rows, self.columns, self.rows.max(1)].map(|size| size as i64)
    }

    /// Its rows and columns, for the calls that count elements in 32 bits.
    fn sizes_32(&self) -> Result<[c_int; 2]> {
        match c_int::try_from(self.rows * self.columns.max(1)) {
            Ok(_) => Ok([self.rows as c_int, self.columns as c_int]),
            Err(_) => {
                Err(Error::unsupported("cuSOLVER's products with Q take matrices of under 2^31 elements"))
            }
        }
    }
}

fn fill_mode(triangle: Triangle) -> c_int {
    match triangle {
        Triangle::Lower => api::FILL_LOWER,
        Triangle::Upper => api::FILL_UPPER,
    }
}

fn operation(transpose: Transpose, dtype: DType) -> c_int {
    match transpose {
        Transpose::No => api::OP_NONE,
        Transpose::Conjugate if dtype != dtype.real_part() => api::OP_ADJOINT,
        _ => api::OP_TRANSPOSE,
    }
}

/// Asks a 64-bit routine for its two workspaces, and calls it with them and `info`. Arguments after a semicolon
/// are only for the call, and come before the last.
macro_rules! call {
    ($self:ident, $workspace:ident, $query:ident, $routine:ident, ($($shared:expr),* $(; $only:expr)?), $compute:expr) => {{
        let CuSolver { calls: Calls { generic, .. }, handle, parameters, .. } = *$self;
        let mut device_bytes = 0;
        let mut host_bytes = 0;
        check((generic.$query)(handle, parameters, $($shared,)* $compute, &mut device_bytes, &mut host_bytes))?;
        let device = $workspace.reserve(device_bytes)?.buffer_address();
        $self.on_host.resize($self.on_host.len().max(host_bytes.div_ceil(size_of::<u128>())), 0);
        let host = $self.on_host.as_mut_ptr().cast();
        $self.finish((generic.$routine)(
            handle, parameters, $($shared,)* $($only,)? $compute,
            device, device_bytes, host, host_bytes, $self.info_address(),
        ))
    }};
}

/// The same for routines that count their workspace in elements.
macro_rules! call_typed {
    ($self:ident, $workspace:ident, $dtype:expr, $query:ident, $routine:ident, ($($argument:expr),*)) => {{
        let typed = $self.calls.typed($dtype);
        let mut count = 0;
        check((typed.$query)($self.handle, $($argument,)* &mut count))?;
        let work = $workspace.reserve(count as usize * $dtype.size())?.buffer_address();
        $self.finish((typed.$routine)($self.handle, $($argument,)* work, count, $self.info_address()))
    }};
}

impl CuSolver {
    pub fn open(device: &Device, stream: &Arc<CudaStream>) -> Result<CuSolver> {
        let calls = Calls::get()?;
        // Allocating makes the context current on this thread, which never enters another.
        let info = device.zeros([1])?;
        let mut solver =
            CuSolver { calls, handle: null_mut(), parameters: null_mut(), info, on_host: vec![] };
        // SAFETY: the pointers are to its own fields, and `info` keeps the stream alive.
        unsafe {
            check((calls.generic.create)(&mut solver.handle))?;
            check((calls.generic.create_params)(&mut solver.parameters))?;
            check((calls.generic.set_stream)(solver.handle, stream.cu_stream().cast()))?;
        }
        Ok(solver)
    }

    fn info_address(&self) -> u64 {
        self.info.view().buffer_address()
    }

    /// Waits for the routine, also if it failed halfway, and returns its `info`.
    fn finish(&self, status: Code) -> Result<usize> {
        let info = self.info.to_vec()?[0];
        check(status)?;
        usize::try_from(info)
            .map_err(|_| Error::library("cuSOLVER", format!("it refused argument {}", -info)))
    }
}

impl Drop for CuSolver {
    fn drop(&mut self) {
        // SAFETY: each is destroyed once, if it was made.
        unsafe {
            _ = (!self.parameters.is_null()).then(|| (self.calls.generic.destroy_params)(self.parameters));
            _ = (!self.handle.is_null()).then(|| (self.calls.generic.destroy)(self.handle));
        }
    }
}

fn status_from_info(info: usize, failure: Status) -> Status {
    if info == 0 { Status::Ok } else { failure }
}

impl Lapack for CuSolver {
    unsafe fn geqrf(&mut self, workspace: &mut Workspace, a: RawMatrix, tau: RawMatrix) -> Result<Status> {
        let [m, n, lda] = a.sizes();
        let data_type = a.data_type();
        // SAFETY: the caller vouches for the operands.
        unsafe {
            call!(
                self,
                workspace,
                geqrf_size,
                geqrf,
                (m, n, data_type, a.address, lda, data_type, tau.address),
                data_type
            )
        }?;
        Ok(Status::Ok)
    }

    unsafe fn orgqr(&mut self, workspace: &mut Workspace, q: RawMatrix, tau: RawMatrix) -> Result<Status> {
        let [m, n] = q.sizes_32()?;
        let [k, _] = tau.sizes_32()?;
        // SAFETY: the same.
        unsafe {
            call_typed!(self, workspace, q.dtype, orgqr_size, orgqr, (m, n, k, q.address, m, tau.address))
        }?;
        Ok(Status::Ok)
    }

    unsafe fn ormqr(
        &mut self,
        workspace: &mut Workspace,
        factors: RawMatrix,
        tau: RawMatrix,
        c: RawMatrix,
    ) -> Result<Status> {
        let [m, n] = c.sizes_32()?;
        let [k, _] = tau.sizes_32()?;
        factors.sizes_32()?;
        let adjoint = operation(Transpose::Conjugate, c.dtype);
        if n > 0 {
            // SAFETY: the same.
            unsafe {
                call_typed! {
                    self, workspace, c.dtype, ormqr_size, ormqr,
                    (api::SIDE_LEFT, adjoint, m, n, k, factors.address, m, tau.address, c.address, m)
                }
            }?;
        }
        Ok(Status::Ok)
    }

    unsafe fn getrf(&mut self, workspace: &mut Workspace, a: RawMatrix, pivots: RawMatrix) -> Result<Status> {
        let [m, n, lda] = a.sizes();
        let data_type = a.data_type();
        // SAFETY: the same.
        let at = unsafe {
            call!(self, workspace, getrf_size, getrf, (m, n, data_type, a.address, lda; pivots.address), data_type)
        }?;
        Ok(status_from_info(at, Status::Singular { at }))
    }

    unsafe fn getrs(
        &mut self,
        transpose: Transpose,
        factors: RawMatrix,
        pivots: RawMatrix,
        b: RawMatrix,
    ) -> Result<Status> {
        let CuSolver { calls, handle, parameters, .. } = *self;
        let [n, nrhs, _] = b.sizes();
        let data_type = b.data_type();
        let trans = operation(transpose, b.dtype);
        let [a, pivots, b] = [factors, pivots, b].map(|matrix| matrix.address);
        let info = self.info_address();
        // SAFETY: the same.
        self.finish(unsafe {
            (calls.generic.getrs)(
                handle, parameters, trans, n, nrhs, data_type, a, n, pivots, data_type, b, n, info,
            )
        })?;
        Ok(Status::Ok)
    }

    unsafe fn potrf(
        &mut self,
        workspace: &mut Workspace,
        triangle: Triangle,
        a: RawMatrix,
    ) -> Result<Status> {
        let [n, _, lda] = a.sizes();
        let data_type = a.data_type();
        let uplo = fill_mode(triangle);
        // SAFETY: the same.
        let at = unsafe {
            call!(self, workspace, potrf_size, potrf, (uplo, n, data_type, a.address, lda), data_type)
        }?;
        Ok(status_from_info(at, Status::NotPositiveDefinite { at }))
    }

    unsafe fn potrs(&mut self, triangle: Triangle, factor: RawMatrix, b: RawMatrix) -> Result<Status> {
        let CuSolver { calls, handle, parameters, .. } = *self;
        let [n, nrhs, _] = b.sizes();
        let data_type = b.data_type();
        let uplo = fill_mode(triangle);
        let [a, b] = [factor, b].map(|matrix| matrix.address);
        let info = self.info_address();
        // SAFETY: the same.
        self.finish(unsafe {
            (calls.generic.potrs)(handle, parameters, uplo, n, nrhs, data_type, a, n, data_type, b, n, info)
        })?;
        Ok(Status::Ok)
    }

    unsafe fn gesvd(
        &mut self,
        workspace: &mut Workspace,
        a: RawMatrix,
        [u, s, vh]: [RawMatrix; 3],
    ) -> Result<Status> {
        let [m, n, _] = a.sizes();
        let data_type = a.data_type();
        let real_type = s.data_type();
        // The job decides how many columns are written, so it follows from what there is room for.
        let job = match u.columns {
            0 => b'N',
            columns if columns == a.rows => b'A',
            _ => b'S',
        } as i8;
        let _alone = HOST_LAPACK.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the same.
        let info = unsafe {
            call! {
                self, workspace, gesvd_size, gesvd,
                (job, job, m, n, data_type, a.address, m, real_type, s.address, data_type, u.address, m, data_type, vh.address, n),
                data_type
            }
        }?;
        Ok(status_from_info(info, Status::NotConverged))
    }

    unsafe fn heevd(
        &mut self,
        workspace: &mut Workspace,
        triangle: Triangle,
        has_vectors: bool,
        a: RawMatrix,
        values: RawMatrix,
    ) -> Result<Status> {
        let [n, _, _] = a.sizes();
        let data_type = a.data_type();
        let real_type = values.data_type();
        let uplo = fill_mode(triangle);
        let job = c_int::from(has_vectors);
        let _alone = HOST_LAPACK.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the same.
        let info = unsafe {
            call!(
                self,
                workspace,
                syevd_size,
                syevd,
                (job, uplo, n, data_type, a.address, n, real_type, values.address),
                data_type
            )
        }?;
        Ok(status_from_info(info, Status::NotConverged))
    }
}
