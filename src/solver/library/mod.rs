//! The libraries that take large matrices, behind LAPACK's routines.

mod cusolver;
mod cusolver_calls;
mod host;
mod packed;

use std::marker::PhantomData;

use kernsmith_runtime::memory::uninitialized;

use crate::linalg::{Status, Transpose, Triangle};
use crate::{DType, Device, Result, Target, Tensor, ViewMut};

/// One packed column-major matrix on the worker's stream. A vector is one column.
#[derive(Clone, Copy)]
pub(super) struct RawMatrix<'a> {
    dtype: DType,
    address: u64,
    rows: usize,
    columns: usize,
    memory: PhantomData<&'a ()>,
}

impl RawMatrix<'_> {
    /// # Safety
    /// The elements must be there for the lifetime, and borrowed exclusively if a routine is to write them.
    pub unsafe fn new(dtype: DType, address: u64, [rows, columns]: [usize; 2]) -> Self {
        RawMatrix { dtype, address, rows, columns, memory: PhantomData }
    }
}

/// Scratch memory that grows and is reused.
pub(super) struct Workspace(Tensor<u8>);

impl Workspace {
    pub fn new(device: &Device) -> Result<Workspace> {
        device.zeros([0]).map(Workspace)
    }

    /// At least this many bytes, which hold anything.
    pub fn reserve(&mut self, bytes: usize) -> Result<ViewMut<'_, u8>> {
        if bytes > self.0.shape()[0] {
            // The old memory goes first, as there may not be room for both.
            let device = self.0.device().clone();
            *self = Workspace::new(&device)?;
            // SAFETY: routines read only what they have written there.
            self.0 = unsafe { uninitialized(&device, DType::U8, &[bytes])? };
        }
        Ok(self.0.view_mut())
    }
}

/// Each routine has ended when it returns. Matrices are not empty, except where it says so.
///
/// # Safety
/// The operands of each must have the dtypes and shapes that LAPACK's routine of that name needs, and those that it
/// writes must be borrowed exclusively. Pivots are `i64`s that `getrf` made.
pub(super) trait Lapack: Send {
    unsafe fn geqrf(&mut self, workspace: &mut Workspace, a: RawMatrix, tau: RawMatrix) -> Result<Status>;

    /// `q` starts with the reflectors in its first columns.
    unsafe fn orgqr(&mut self, workspace: &mut Workspace, q: RawMatrix, tau: RawMatrix) -> Result<Status>;

    /// Multiplies `c`, which may have no columns, by Q's adjoint from the left.
    unsafe fn ormqr(
        &mut self,
        workspace: &mut Workspace,
        factors: RawMatrix,
        tau: RawMatrix,
        c: RawMatrix,
    ) -> Result<Status>;

    unsafe fn getrf(&mut self, workspace: &mut Workspace, a: RawMatrix, pivots: RawMatrix) -> Result<Status>;

    unsafe fn getrs(
        &mut self,
        transpose: Transpose,
        factors: RawMatrix,
        pivots: RawMatrix,
        b: RawMatrix,
    ) -> Result<Status>;

    /// The other triangle is zeros, and stays so.
    unsafe fn potrf(&mut self, workspace: &mut Workspace, triangle: Triangle, a: RawMatrix)
    -> Result<Status>;

    unsafe fn potrs(&mut self, triangle: Triangle, factor: RawMatrix, b: RawMatrix) -> Result<Status>;

    /// `a` is not wide, and is destroyed. `u` is thin or full, or else it and `vh` are empty.
    unsafe fn gesvd(
        &mut self,
        workspace: &mut Workspace,
        a: RawMatrix,
        u_s_and_vh: [RawMatrix; 3],
    ) -> Result<Status>;

    /// The vectors overwrite `a`, whose other triangle is zeros.
    unsafe fn heevd(
        &mut self,
        workspace: &mut Workspace,
        triangle: Triangle,
        has_vectors: bool,
        a: RawMatrix,
        values: RawMatrix,
    ) -> Result<Status>;
}

/// Succeeds if the target's library can be loaded.
pub(super) fn probe(target: Target) -> Result<()> {
    match target {
        Target::HOST => Ok(()),
        Target::WEBGPU => {
            Err(crate::Error::unsupported("a `Solver` on WebGPU does only least squares, by our own kernels"))
        }
        _ => cusolver_calls::Calls::get().map(drop),
    }
}

pub(super) fn open(device: &Device) -> Result<Box<dyn Lapack>> {
    Ok(match device.stream() {
        Some(stream) => Box::new(cusolver::CuSolver::open(device, stream)?),
        None => Box::new(host::Faer),
    })
}
