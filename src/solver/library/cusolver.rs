//! cuSOLVER's dense routines. Its 64-bit calls take the dtype as a value; only those for Q have one for each.

use std::ffi::c_int;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::{Arc, OnceLock};

use cudarc::cusolver::sys::{self, cublasFillMode_t, cublasOperation_t, cudaDataType, cusolverStatus_t};
use cudarc::driver::CudaStream;

use super::{Item, Library, Workspace};
use crate::linalg::{Status, Transpose, Triangle};
use crate::{DType, Device, Error, Result, Tensor};

/// In the order in which cudarc tries them.
const NAMES: &[&str] = match cfg!(windows) {
    true => &["cusolver64_11.dll", "cusolver64_12.dll"],
    false => &["libcusolver.so", "libcusolver.so.12", "libcusolver.so.11"],
};
/// No release that has this lacks another call that is made here.
const NEWEST_CALL: &str = "cusolverDnXgesvd";

/// cudarc panics if it finds no library or no symbol, so they are looked for first.
pub(super) fn probe() -> Result<()> {
    static LOADED: OnceLock<Result<libloading::Library, Vec<String>>> = OnceLock::new();
    let missing = |tried: &Vec<String>| {
        let remedy = "Install it with CUDA or as `nvidia-cusolver` from pip, and put its folder on the library path. \
                      QR, least squares and matrices of up to 64 x 64 work without it.";
        Error::missing("cuSOLVER", tried.clone(), remedy)
    };
    LOADED.get_or_init(|| load(NAMES)).as_ref().map(drop).map_err(missing)
}

fn load(names: &[&str]) -> Result<libloading::Library, Vec<String>> {
    let mut tried = vec![];
    for name in names {
        // SAFETY: the symbol is never called.
        let is_whole =
            |library: &libloading::Library| unsafe { library.get::<extern "C" fn()>(NEWEST_CALL) }.is_ok();
        // SAFETY: loading it runs only NVIDIA's initialisers.
        match unsafe { libloading::Library::new(*name) } {
            Ok(library) if is_whole(&library) => return Ok(library),
            // cudarc would take this one, so a later one is of no use.
            Ok(_) => return Err([tried, vec![format!("{name}: it has no {NEWEST_CALL}")]].concat()),
            Err(_) => tried.push(format!("{name}: it cannot be loaded")),
        }
    }
    Err(tried)
}

fn check(status: cusolverStatus_t) -> Result<()> {
    status.result().map_err(|_| Error::library("cuSOLVER", format!("it returned {status:?}")))
}

pub(super) struct CuSolver {
    handle: sys::cusolverDnHandle_t,
    parameters: sys::cusolverDnParams_t,
    info: Tensor<i32>,
    on_host: Vec<u128>,
}

// SAFETY: cuSOLVER's handles may move between threads.
unsafe impl Send for CuSolver {}

impl Item<'_> {
    fn pointer<T>(&self) -> *mut T {
        without_provenance_mut(self.address as usize)
    }

    fn data_type(&self) -> cudaDataType {
        match self.dtype {
            DType::F32 => cudaDataType::CUDA_R_32F,
            DType::C32 => cudaDataType::CUDA_C_32F,
            DType::C64 => cudaDataType::CUDA_C_64F,
            _ => cudaDataType::CUDA_R_64F,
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

fn fill_mode(triangle: Triangle) -> cublasFillMode_t {
    match triangle {
        Triangle::Lower => cublasFillMode_t::CUBLAS_FILL_MODE_LOWER,
        Triangle::Upper => cublasFillMode_t::CUBLAS_FILL_MODE_UPPER,
    }
}

fn operation(transpose: Transpose, dtype: DType) -> cublasOperation_t {
    match transpose {
        Transpose::No => cublasOperation_t::CUBLAS_OP_N,
        Transpose::Conjugate if dtype != dtype.real_part() => cublasOperation_t::CUBLAS_OP_C,
        _ => cublasOperation_t::CUBLAS_OP_T,
    }
}

/// Asks a 64-bit routine for its two workspaces, and calls it with them and `info`. Arguments after a semicolon
/// are only for the call, and come before the last.
macro_rules! call {
    ($self:ident, $room:ident, $query:ident, $routine:ident, ($($shared:expr),* $(; $only:expr)?), $compute:expr) => {{
        let (handle, parameters, mut on_device, mut on_host) = ($self.handle, $self.parameters, 0, 0);
        check(sys::$query(handle, parameters, $($shared,)* $compute, &mut on_device, &mut on_host))?;
        let device = without_provenance_mut($room.reserve(on_device)?.buffer_address() as usize);
        $self.on_host.resize($self.on_host.len().max(on_host.div_ceil(size_of::<u128>())), 0);
        let (host, info) = ($self.on_host.as_mut_ptr().cast(), $self.info_pointer());
        $self.finish(sys::$routine(handle, parameters, $($shared,)* $($only,)? $compute, device, on_device, host, on_host, info))
    }};
}

/// The same for routines that count their workspace in elements, and have a name for each dtype.
macro_rules! call_typed {
    ($self:ident, $room:ident, $dtype:expr, {$($case:pat => $query:ident, $routine:ident;)*}, $arguments:tt) => {
        match $dtype {
            $($case => call_typed!(@ $self, $room, $dtype, $query, $routine, $arguments),)*
        }
    };
    (@ $self:ident, $room:ident, $dtype:expr, $query:ident, $routine:ident, ($($argument:expr),*)) => {{
        let mut count = 0;
        check(sys::$query($self.handle, $($argument,)* &mut count))?;
        let work = without_provenance_mut($room.reserve(count as usize * $dtype.size())?.buffer_address() as usize);
        $self.finish(sys::$routine($self.handle, $($argument,)* work, count, $self.info_pointer()))
    }};
}

impl CuSolver {
    pub fn open(device: &Device, stream: &Arc<CudaStream>) -> Result<CuSolver> {
        probe()?;
        // Allocating makes the context current on this thread, which never enters another.
        let mut solver = CuSolver {
            handle: null_mut(),
            parameters: null_mut(),
            info: device.zeros([1])?,
            on_host: vec![],
        };
        // SAFETY: the pointers are to its own fields, and `info` keeps the stream alive.
        unsafe {
            check(sys::cusolverDnCreate(&mut solver.handle))?;
            check(sys::cusolverDnCreateParams(&mut solver.parameters))?;
            check(sys::cusolverDnSetStream(solver.handle, stream.cu_stream().cast()))?;
        }
        Ok(solver)
    }

    fn info_pointer(&self) -> *mut c_int {
        without_provenance_mut(self.info.view().buffer_address() as usize)
    }

    /// Waits for the routine, also if it failed halfway, and returns its `info`.
    fn finish(&self, status: cusolverStatus_t) -> Result<usize> {
        let info = self.info.to_vec()?[0];
        check(status)?;
        usize::try_from(info)
            .map_err(|_| Error::library("cuSOLVER", format!("it refused argument {}", -info)))
    }
}

impl Drop for CuSolver {
    /// cudarc's own handle panics here if the device is lost.
    fn drop(&mut self) {
        // SAFETY: each is destroyed once, if it was made.
        unsafe {
            _ = (!self.parameters.is_null()).then(|| sys::cusolverDnDestroyParams(self.parameters));
            _ = (!self.handle.is_null()).then(|| sys::cusolverDnDestroy(self.handle));
        }
    }
}

fn verdict(info: usize, failure: Status) -> Status {
    if info == 0 { Status::Ok } else { failure }
}

impl Library for CuSolver {
    unsafe fn geqrf(&mut self, room: &mut Workspace, a: Item, tau: Item) -> Result<Status> {
        let ([m, n, lda], kind) = (a.sizes(), a.data_type());
        // SAFETY: the caller vouches for the operands.
        unsafe {
            call!(
                self,
                room,
                cusolverDnXgeqrf_bufferSize,
                cusolverDnXgeqrf,
                (m, n, kind, a.pointer(), lda, kind, tau.pointer()),
                kind
            )
        }?;
        Ok(Status::Ok)
    }

    unsafe fn orgqr(&mut self, room: &mut Workspace, q: Item, tau: Item) -> Result<Status> {
        let ([m, n], [k, _]) = (q.narrow_sizes()?, tau.narrow_sizes()?);
        // SAFETY: the same.
        unsafe {
            call_typed!(self, room, q.dtype, {
                DType::F32 => cusolverDnSorgqr_bufferSize, cusolverDnSorgqr;
                DType::C32 => cusolverDnCungqr_bufferSize, cusolverDnCungqr;
                DType::C64 => cusolverDnZungqr_bufferSize, cusolverDnZungqr;
                _ => cusolverDnDorgqr_bufferSize, cusolverDnDorgqr;
            }, (m, n, k, q.pointer(), m, tau.pointer()))
        }?;
        Ok(Status::Ok)
    }

    unsafe fn ormqr(&mut self, room: &mut Workspace, factors: Item, tau: Item, c: Item) -> Result<Status> {
        let ([m, n], [k, _], _) = (c.narrow_sizes()?, tau.narrow_sizes()?, factors.narrow_sizes()?);
        let (left, adjoint) =
            (sys::cublasSideMode_t::CUBLAS_SIDE_LEFT, operation(Transpose::Conjugate, c.dtype));
        if n > 0 {
            // SAFETY: the same.
            unsafe {
                call_typed!(self, room, c.dtype, {
                    DType::F32 => cusolverDnSormqr_bufferSize, cusolverDnSormqr;
                    DType::C32 => cusolverDnCunmqr_bufferSize, cusolverDnCunmqr;
                    DType::C64 => cusolverDnZunmqr_bufferSize, cusolverDnZunmqr;
                    _ => cusolverDnDormqr_bufferSize, cusolverDnDormqr;
                }, (left, adjoint, m, n, k, factors.pointer(), m, tau.pointer(), c.pointer(), m))
            }?;
        }
        Ok(Status::Ok)
    }

    unsafe fn getrf(&mut self, room: &mut Workspace, a: Item, pivots: Item) -> Result<Status> {
        let ([m, n, lda], kind) = (a.sizes(), a.data_type());
        // SAFETY: the same.
        let at = unsafe {
            call!(self, room, cusolverDnXgetrf_bufferSize, cusolverDnXgetrf, (m, n, kind, a.pointer(), lda; pivots.pointer()), kind)
        }?;
        Ok(verdict(at, Status::Singular { at }))
    }

    unsafe fn getrs(&mut self, transpose: Transpose, factors: Item, pivots: Item, b: Item) -> Result<Status> {
        let ([n, sides, _], kind, form) = (b.sizes(), b.data_type(), operation(transpose, b.dtype));
        let (a, pivots, b, info) = (factors.pointer(), pivots.pointer(), b.pointer(), self.info_pointer());
        // SAFETY: the same.
        self.finish(unsafe {
            sys::cusolverDnXgetrs(
                self.handle,
                self.parameters,
                form,
                n,
                sides,
                kind,
                a,
                n,
                pivots,
                kind,
                b,
                n,
                info,
            )
        })?;
        Ok(Status::Ok)
    }

    unsafe fn potrf(&mut self, room: &mut Workspace, triangle: Triangle, a: Item) -> Result<Status> {
        let ([n, _, lda], kind, mode) = (a.sizes(), a.data_type(), fill_mode(triangle));
        // SAFETY: the same.
        let at = unsafe {
            call!(
                self,
                room,
                cusolverDnXpotrf_bufferSize,
                cusolverDnXpotrf,
                (mode, n, kind, a.pointer(), lda),
                kind
            )
        }?;
        Ok(verdict(at, Status::NotPositiveDefinite { at }))
    }

    unsafe fn potrs(&mut self, triangle: Triangle, factor: Item, b: Item) -> Result<Status> {
        let ([n, sides, _], kind, mode) = (b.sizes(), b.data_type(), fill_mode(triangle));
        let (a, b, info) = (factor.pointer(), b.pointer(), self.info_pointer());
        // SAFETY: the same.
        self.finish(unsafe {
            sys::cusolverDnXpotrs(self.handle, self.parameters, mode, n, sides, kind, a, n, kind, b, n, info)
        })?;
        Ok(Status::Ok)
    }

    unsafe fn gesvd(&mut self, room: &mut Workspace, a: Item, [u, s, vh]: [Item; 3]) -> Result<Status> {
        let ([m, n, _], kind) = (a.sizes(), a.data_type());
        // The job decides how many columns are written, so it follows from what there is room for.
        let job = match u.columns {
            0 => b'N',
            columns if columns == a.rows => b'A',
            _ => b'S',
        } as i8;
        // SAFETY: the same.
        let unsettled = unsafe {
            call!(
                self,
                room,
                cusolverDnXgesvd_bufferSize,
                cusolverDnXgesvd,
                (
                    job,
                    job,
                    m,
                    n,
                    kind,
                    a.pointer(),
                    m,
                    s.data_type(),
                    s.pointer(),
                    kind,
                    u.pointer(),
                    m,
                    kind,
                    vh.pointer(),
                    n
                ),
                kind
            )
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
        let ([n, _, _], kind, mode) = (a.sizes(), a.data_type(), fill_mode(triangle));
        let job = match has_vectors {
            true => sys::cusolverEigMode_t::CUSOLVER_EIG_MODE_VECTOR,
            false => sys::cusolverEigMode_t::CUSOLVER_EIG_MODE_NOVECTOR,
        };
        // SAFETY: the same.
        let unsettled = unsafe {
            call!(
                self,
                room,
                cusolverDnXsyevd_bufferSize,
                cusolverDnXsyevd,
                (job, mode, n, kind, a.pointer(), n, values.data_type(), values.pointer()),
                kind
            )
        }?;
        Ok(verdict(unsettled, Status::NotConverged))
    }
}

#[test]
fn a_library_that_is_absent_or_lacks_a_call_is_named() {
    assert_eq!(load(&["libabsent.so"]).unwrap_err(), ["libabsent.so: it cannot be loaded"]);
    if cfg!(target_os = "linux") {
        assert_eq!(
            load(&["libm.so.6", "libcusolver.so"]).unwrap_err(),
            ["libm.so.6: it has no cusolverDnXgesvd"]
        );
    }
}
