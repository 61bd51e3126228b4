//! cuSOLVER's dense routines.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::cusolver_calls::{self as api, Calls, Code, Handle, check};
use super::{Item, Library, Workspace};
use crate::linalg::{Status, Transpose, Triangle};
use crate::{DType, Device, Error, Result, Tensor};

pub(super) struct CuSolver {
    calls: &'static Calls,
    handle: Handle,
    parameters: Handle,
    info: Tensor<i32>,
    on_host: Vec<u128>,
}

// SAFETY: cuSOLVER's handles may move between threads.
unsafe impl Send for CuSolver {}

impl Item<'_> {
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
    fn narrow_sizes(&self) -> Result<[c_int; 2]> {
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
    ($self:ident, $room:ident, $query:ident, $routine:ident, ($($shared:expr),* $(; $only:expr)?), $compute:expr) => {{
        let CuSolver { calls: Calls { generic, .. }, handle, parameters, .. } = *$self;
        let mut device_bytes = 0;
        let mut host_bytes = 0;
        check((generic.$query)(handle, parameters, $($shared,)* $compute, &mut device_bytes, &mut host_bytes))?;
        let device = $room.reserve(device_bytes)?.buffer_address();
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
    ($self:ident, $room:ident, $dtype:expr, $query:ident, $routine:ident, ($($argument:expr),*)) => {{
        let typed = $self.calls.typed($dtype);
        let mut count = 0;
        check((typed.$query)($self.handle, $($argument,)* &mut count))?;
        let work = $room.reserve(count as usize * $dtype.size())?.buffer_address();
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

fn verdict(info: usize, failure: Status) -> Status {
    if info == 0 { Status::Ok } else { failure }
}

impl Library for CuSolver {
    unsafe fn geqrf(&mut self, room: &mut Workspace, a: Item, tau: Item) -> Result<Status> {
        let [m, n, lda] = a.sizes();
        let kind = a.data_type();
        // SAFETY: the caller vouches for the operands.
        unsafe {
            call!(self, room, geqrf_size, geqrf, (m, n, kind, a.address, lda, kind, tau.address), kind)
        }?;
        Ok(Status::Ok)
    }

    unsafe fn orgqr(&mut self, room: &mut Workspace, q: Item, tau: Item) -> Result<Status> {
        let [m, n] = q.narrow_sizes()?;
        let [k, _] = tau.narrow_sizes()?;
        // SAFETY: the same.
        unsafe { call_typed!(self, room, q.dtype, orgqr_size, orgqr, (m, n, k, q.address, m, tau.address)) }?;
        Ok(Status::Ok)
    }

    unsafe fn ormqr(&mut self, room: &mut Workspace, factors: Item, tau: Item, c: Item) -> Result<Status> {
        let [m, n] = c.narrow_sizes()?;
        let [k, _] = tau.narrow_sizes()?;
        factors.narrow_sizes()?;
        let adjoint = operation(Transpose::Conjugate, c.dtype);
        if n > 0 {
            // SAFETY: the same.
            unsafe {
                call_typed! {
                    self, room, c.dtype, ormqr_size, ormqr,
                    (api::SIDE_LEFT, adjoint, m, n, k, factors.address, m, tau.address, c.address, m)
                }
            }?;
        }
        Ok(Status::Ok)
    }

    unsafe fn getrf(&mut self, room: &mut Workspace, a: Item, pivots: Item) -> Result<Status> {
        let [m, n, lda] = a.sizes();
        let kind = a.data_type();
        // SAFETY: the same.
        let at = unsafe {
            call!(self, room, getrf_size, getrf, (m, n, kind, a.address, lda; pivots.address), kind)
        }?;
        Ok(verdict(at, Status::Singular { at }))
    }

    unsafe fn getrs(&mut self, transpose: Transpose, factors: Item, pivots: Item, b: Item) -> Result<Status> {
        let CuSolver { calls, handle, parameters, .. } = *self;
        let [n, sides, _] = b.sizes();
        let kind = b.data_type();
        let form = operation(transpose, b.dtype);
        let [a, pivots, b] = [factors, pivots, b].map(|item| item.address);
        let info = self.info_address();
        // SAFETY: the same.
        self.finish(unsafe {
            (calls.generic.getrs)(handle, parameters, form, n, sides, kind, a, n, pivots, kind, b, n, info)
        })?;
        Ok(Status::Ok)
    }

    unsafe fn potrf(&mut self, room: &mut Workspace, triangle: Triangle, a: Item) -> Result<Status> {
        let [n, _, lda] = a.sizes();
        let kind = a.data_type();
        let mode = fill_mode(triangle);
        // SAFETY: the same.
        let at = unsafe { call!(self, room, potrf_size, potrf, (mode, n, kind, a.address, lda), kind) }?;
        Ok(verdict(at, Status::NotPositiveDefinite { at }))
    }

    unsafe fn potrs(&mut self, triangle: Triangle, factor: Item, b: Item) -> Result<Status> {
        let CuSolver { calls, handle, parameters, .. } = *self;
        let [n, sides, _] = b.sizes();
        let kind = b.data_type();
        let mode = fill_mode(triangle);
        let [a, b] = [factor, b].map(|item| item.address);
        let info = self.info_address();
        // SAFETY: the same.
        self.finish(unsafe {
            (calls.generic.potrs)(handle, parameters, mode, n, sides, kind, a, n, kind, b, n, info)
        })?;
        Ok(Status::Ok)
    }

    unsafe fn gesvd(&mut self, room: &mut Workspace, a: Item, [u, s, vh]: [Item; 3]) -> Result<Status> {
        let [m, n, _] = a.sizes();
        let kind = a.data_type();
        let real = s.data_type();
        // The job decides how many columns are written, so it follows from what there is room for.
        let job = match u.columns {
            0 => b'N',
            columns if columns == a.rows => b'A',
            _ => b'S',
        } as i8;
        // SAFETY: the same.
        let unsettled = unsafe {
            call! {
                self, room, gesvd_size, gesvd,
                (job, job, m, n, kind, a.address, m, real, s.address, kind, u.address, m, kind, vh.address, n),
                kind
            }
        }?;
        Ok(verdict(unsettled, Status::NotConverged))
    }

    unsafe fn heevd(
        &mut self,
        room: &mut Workspace,
        triangle: Triangle,
        has_vectors: bool,
        a: Item,
        values: Item,
    ) -> Result<Status> {
        let [n, _, _] = a.sizes();
        let kind = a.data_type();
        let real = values.data_type();
        let mode = fill_mode(triangle);
        let job = c_int::from(has_vectors);
        // SAFETY: the same.
        let unsettled = unsafe {
            call!(
                self,
                room,
                syevd_size,
                syevd,
                (job, mode, n, kind, a.address, n, real, values.address),
                kind
            )
        }?;
        Ok(verdict(unsettled, Status::NotConverged))
    }
}
