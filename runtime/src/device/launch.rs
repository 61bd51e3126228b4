//! The one way in which any family's kernel is launched.

use std::sync::Arc;

use kernsmith_codegen::kernel::{Geometry, Launchable, Limits, Parameters, Sku, Spec};
use kernsmith_codegen::wgsl::{Encoder, Shader};

use super::graph;
use crate::backend::Opaque;
use crate::memory::{Arg, Turn};
use crate::{Device, Error, Result};

// CUDA's limits. The host keeps them too, so that a launch that passes there is valid on a GPU.
const MAX_THREADS: usize = 1024;
const MAX_BLOCK: [usize; 3] = [1024, 1024, 64];
const MAX_GRID: [usize; 3] = [i32::MAX as usize, 65535, 65535];

/// A kernel that is ready to be launched on the devices of one context.
#[derive(Clone)]
pub struct Loaded(pub(super) Arc<Opaque>);

/// Finds a kernel in the memory cache, or else compiles and loads it.
#[inline]
pub fn load<'a>(device: &'a Device, spec: &impl Spec) -> Result<&'a Loaded> {
    device.kernel(spec)
}

/// Does [`load`] if that needs no compiling, and otherwise gives the kernel's SKU.
pub fn load_at_hand<'a>(device: &'a Device, spec: &impl Spec) -> Result<Result<&'a Loaded, &'a Sku>> {
    device.kernel_at_hand(spec)
}

/// Devices with the same number have the same [`Loaded`] kernels.
#[inline]
pub fn context_id(device: &Device) -> u64 {
    device.context().id
}

/// Launches a kernel, or adds it to the graph that this thread is capturing.
///
/// # Safety
/// The kernel must have been loaded in the device's context, and `geometry` must have passed [`check`]. `parameters`
/// must match the kernel's. The kernel must be free of undefined behaviour in this geometry, touch no memory but that
/// of `args`, and write only to those that are writable. All `args` must share memory with `device`. If it trusts
/// what an earlier launch wrote, a [`Turn`] must cover both.
#[inline]
pub unsafe fn launch(
    device: &Device,
    kernel: &Loaded,
    geometry: &Geometry,
    parameters: &mut Parameters,
    args: &[Arg],
) -> Result<()> {
    if !parameters.tensor_maps().is_empty() {
        device.backend().encode_tensor_maps(parameters)?;
    }
    device.tie_alarms(parameters)?;
    if graph::is_recording() {
        return graph::record_launch(device, &kernel.0, geometry, parameters, args);
    }
    let _turn = Turn::for_args(args);
    // SAFETY: the caller vouches for the kernel, its parameters and its memory.
    unsafe { device.backend().launch(&*kernel.0, geometry, parameters, args) }
}

/// Launches each kernel as it comes, for a call that needs no workspace.
pub(crate) struct Dispatcher<'a> {
    device: &'a Device,
    args: &'a [Arg<'a>],
}

impl<'a> Dispatcher<'a> {
    /// # Safety
    /// Whatever it is given must meet the conditions of [`launch`] on these arguments.
    pub unsafe fn new(device: &'a Device, args: &'a [Arg<'a>]) -> Dispatcher<'a> {
        Dispatcher { device, args }
    }

    pub fn launch(&self, kernel: &impl Launchable) -> Result<()> {
        let geometry = kernel.geometry();
        check(&geometry)?;
        let mut parameters = Parameters::default();
        kernel.put_parameters(&mut parameters);
        parameters.finish();
        // SAFETY: whoever made it has vouched for the kernel.
        unsafe { launch(self.device, load(self.device, kernel)?, &geometry, &mut parameters, self.args) }
    }
}

impl Encoder for Dispatcher<'_> {
    type Error = Error;

    fn limits(&self) -> Limits {
        self.device.limits()
    }

    /// No buffer is there, so a launch that used it would be refused.
    fn allocate(&mut self, _: usize) -> u64 {
        0
    }

    fn dispatch(&mut self, shader: &Shader) -> Result<()> {
        self.launch(shader)
    }
}

/// Whether the device was given any bundle.
#[inline]
pub fn has_bundles(device: &Device) -> bool {
    !device.context().config().bundles.is_empty()
}

/// Whether a kernel needs no compiling, as it is loaded or in one of the device's bundles.
///
/// The first answer stands, so that a choice that rests on it gives the same bits every time.
pub fn is_at_hand<S: Spec>(device: &Device, spec: &S) -> Result<bool> {
    let context = device.context();
    let found = context.at_hand.get_or_try(&spec.key(), || {
        let sku = Sku::new(spec, device.target())?;
        Ok(context.has(&sku) || context.config().bundles.iter().any(|bundle| bundle.find(&sku).is_some()))
    });
    found.copied()
}

/// Refuses a launch's shape that CUDA would.
#[inline]
pub fn check(geometry: &Geometry) -> Result<()> {
    let Geometry { grid, block, cluster, .. } = geometry;
    let within = |dims: &[usize; 3], limits: [usize; 3]| {
        dims.iter().zip(limits).all(|(size, limit)| (1..=limit).contains(size))
    };
    if !within(block, MAX_BLOCK) || block.iter().product::<usize>() > MAX_THREADS {
        refuse(format_args!(
            "a block has 1 to {MAX_THREADS} threads, within {MAX_BLOCK:?}, and {block:?} does not"
        ))
    } else if !within(grid, MAX_GRID) {
        refuse(format_args!("the grid {grid:?} is over the limit of {MAX_GRID:?}"))
    } else if *cluster != [1; 3]
        && grid.iter().zip(cluster).any(|(grid, &cluster)| grid.checked_rem(cluster) != Some(0))
    {
        refuse(format_args!("the grid {grid:?} is not a whole number of clusters of {cluster:?}"))
    } else {
        Ok(())
    }
}

#[cold]
fn refuse(reason: std::fmt::Arguments) -> Result<()> {
    Err(Error::unsupported(reason.to_string()))
}
