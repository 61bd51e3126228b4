//! What the worker owns, and the steps that its tasks share.

use std::sync::Arc;

use super::Route;
use super::array::{Array, Storage};
use super::library::{self, Lapack, Workspace};
use super::matrices::Matrices;
use crate::linalg::{Job, Status, Triangle, intake};
use crate::{Arg, DType, Device, Element, Error, Layout, Result, Tensor, View, catalog};

pub(super) struct Workbench {
    /// On a stream that only the worker queues work on.
    pub device: Device,
    /// Of the request in hand.
    pub route: Route,
    workspace: Workspace,
    library: Option<Box<dyn Lapack>>,
}

/// A request's array on the device, as `[batch, rows, columns]`.
pub(super) struct DeviceBatch {
    tensor: Arc<Tensor>,
    layout: Layout,
}

impl DeviceBatch {
    pub fn view(&self) -> Result<View<'_>> {
        self.tensor.view().with_layout(self.layout)
    }

    /// Matrices of one column, as `[batch, rows]`.
    pub fn vectors(&self) -> Result<View<'_>> {
        let layout =
            Layout::new(&self.layout.shape()[..2], &self.layout.strides()[..2], self.layout.offset())?;
        self.tensor.view().with_layout(layout)
    }

    pub fn shape(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.layout.shape()[axis])
    }

    pub fn dtype(&self) -> DType {
        self.tensor.dtype()
    }

    pub fn transposed(self) -> Result<DeviceBatch> {
        Ok(DeviceBatch { layout: self.layout.permute([0, 2, 1])?, ..self })
    }
}

impl Workbench {
    pub fn new(device: &Device) -> Result<Workbench> {
        let device = device.on_new_stream()?;
        Ok(Workbench { workspace: Workspace::new(&device)?, device, route: Route::Generated, library: None })
    }

    /// Brings an array to the device, with the axes of size 1 that it lacks.
    pub fn input<T: Element>(
        &self,
        array: Array<T>,
        shape: [usize; 3],
        is_vector: bool,
    ) -> Result<DeviceBatch> {
        let mut strides = array.layout()?.strides().to_vec();
        strides.extend(is_vector.then_some(0));
        let missing_axes = vec![0; shape.len() - strides.len()];
        let layout = Layout::new(shape, [missing_axes, strides].concat(), 0)?;
        let tensor = match array.storage {
            Storage::Host(elements) => self.device.upload(&elements, [elements.len()])?.into_dyn().into(),
            Storage::Device(tensor) => tensor,
        };
        Ok(DeviceBatch { tensor, layout })
    }

    pub fn zeros(&self, dtype: DType, shape: [usize; 3]) -> Result<Matrices> {
        Matrices::zeros(&self.device, dtype, shape)
    }

    /// Runs a job in the workspace, which grows if it must.
    pub fn run(&mut self, job: Job) -> Result<()> {
        let needed = job.workspace_size_on(&self.device)?;
        job.workspace(self.workspace.reserve(needed)?).run()
    }

    /// Runs a job that writes a status for each batch entry, and waits for those.
    pub fn run_with_status(
        &mut self,
        items: usize,
        run: impl FnOnce(&mut Workbench, &mut Tensor<i32>) -> Result<()>,
    ) -> Result<Vec<Status>> {
        let mut codes = self.device.zeros([items])?;
        run(self, &mut codes)?;
        Status::download(&codes)
    }

    /// Calls the library for each batch entry whose status is good so far, and takes its verdict.
    pub fn for_each_good(
        &mut self,
        statuses: &mut [Status],
        mut call: impl FnMut(&mut dyn Lapack, &mut Workspace, usize) -> Result<Status>,
    ) -> Result<()> {
        let library = match &mut self.library {
            Some(library) => library,
            none => none.insert(library::open(&self.device)?),
        };
        for (item, status) in statuses.iter_mut().enumerate().filter(|(_, status)| **status == Status::Ok) {
            *status = call(&mut **library, &mut self.workspace, item)?;
        }
        Ok(())
    }

    /// Does [`Workbench::copy`], but in the input's own memory if that suits and nobody shares it.
    pub fn take(
        &mut self,
        input: DeviceBatch,
        triangle: Option<Triangle>,
    ) -> Result<(Matrices, Tensor<f64>)> {
        let shape = input.shape();
        let DeviceBatch { tensor, layout } = input;
        let suits = layout.permute([0, 2, 1])?.is_contiguous() && tensor.is_movable();
        let unshared = if suits { Arc::try_unwrap(tensor) } else { Err(tensor) };
        match unshared {
            Ok(own) => {
                let mut own = Matrices::adopt(&self.device, own, shape)?;
                let max_abs = self.intake(own.view_mut()?.into(), None, shape[0], triangle, 1.0)?;
                Ok((own, max_abs))
            }
            Err(shared) => self.copy(shared.view().with_layout(layout)?, shape[0], triangle),
        }
    }

    /// A copy of `items` matrices or of one triangle of them, and each one's greatest magnitude.
    pub fn copy(
        &mut self,
        from: View,
        items: usize,
        triangle: Option<Triangle>,
    ) -> Result<(Matrices, Tensor<f64>)> {
        let shape = [items, from.shape()[1], from.shape()[2]];
        // SAFETY: the job writes every element, or fails and they are dropped.
        let mut to = unsafe { Matrices::uninitialized(&self.device, from.dtype(), shape)? };
        let max_abs = self.intake(from.into(), Some(to.view_mut()?.into()), items, triangle, 1.0)?;
        Ok((to, max_abs))
    }

    /// Flags the batch entries that are not finite, unless they have a worse status.
    pub fn check_finite(&mut self, matrices: &mut Matrices, statuses: &mut [Status]) -> Result<()> {
        let max_abs = self.intake(matrices.view_mut()?.into(), None, statuses.len(), None, 1.0)?;
        for (status, max) in statuses.iter_mut().zip(max_abs.to_vec()?) {
            if !max.is_finite()
                && !matches!(status, Status::NotConverged | Status::NotPositiveDefinite { .. })
            {
                *status = Status::NotFinite;
            }
        }
        Ok(())
    }

    /// Multiplies each batch entry by its own factor.
    pub fn scale(&mut self, matrices: &mut Matrices, factors: &[f64]) -> Result<()> {
        for (item, &factor) in factors.iter().enumerate().filter(|(_, factor)| **factor != 1.0) {
            self.intake(matrices.view_mut()?.slice(0, item..=item)?.into(), None, 1, None, factor)?;
        }
        Ok(())
    }

    fn intake(
        &mut self,
        a: Arg,
        copy: Option<Arg>,
        items: usize,
        triangle: Option<Triangle>,
        scale: f64,
    ) -> Result<Tensor<f64>> {
        let mut max_abs = self.device.zeros::<f64>([items])?;
        intake([a, (&mut max_abs).into()], copy, triangle, scale).run()?;
        Ok(max_abs)
    }

    pub fn cast(&self, from: View, dtype: DType) -> Result<Matrices> {
        let shape = from.shape().try_into().map_err(|_| Error::unsupported("only matrices are cast"))?;
        let mut to = self.zeros(dtype, shape)?;
        catalog::cast::op().run(&mut [from.into(), to.view_mut()?.into()])?;
        Ok(to)
    }
}
