//! The one way in which any family's kernel is launched.

use kernsmith_codegen::kernel::{Geometry, Launchable, Parameters, Sku, Spec};

use super::graph;
use super::kernels::Kernel;
use crate::host::Extent;
use crate::memory::{Arg, Turn};
use crate::{Device, Error, Result};

// CUDA's limits. The host keeps them too, so that a launch that passes there is valid on a GPU.
const MAX_THREADS: usize = 1024;
const MAX_BLOCK: [usize; 3] = [1024, 1024, 64];
const MAX_GRID: [usize; 3] = [i32::MAX as usize, 65535, 65535];

/// Launches the kernel that `spec` describes, compiling it if it must. An empty grid does nothing.
///
/// # Safety
/// `parameters` must match the kernel's. The kernel must be free of undefined behaviour in this geometry,
/// touch no memory but that of `args`, and write only to those that are writable. All `args` must share
/// memory with `device`. If it trusts what an earlier launch wrote, a [`Turn`] must cover both.
#[inline]
pub unsafe fn launch(
    device: &Device,
    spec: &impl Spec,
    geometry: &Geometry,
    parameters: &mut Parameters,
    args: &[Arg],
) -> Result<()> {
    if geometry.grid.contains(&0) {
        return Ok(());
    }
    check(geometry)?;
    if !parameters.finish() {
        return Err(Error::unsupported("a kernel's parameters are over the limits"));
    }
    if let Some(gpu) = device.gpu() {
        gpu.encode_tensor_maps(parameters)?;
    }
    device.tie_alarm(parameters)?;
    let kernel = device.kernel(spec)?;
    if graph::is_recording() {
        return graph::record_launch(device, kernel, geometry, parameters, args);
    }
    let _turn = Turn::for_args(args);
    match (&**kernel, device.gpu()) {
        // SAFETY: the caller vouches for the kernel, its parameters and its memory.
        (Kernel::Cuda(function), Some(gpu)) => gpu.in_order(args, || unsafe {
            gpu.enqueue(gpu.stream().cu_stream(), function, geometry, parameters)
        }),
        // SAFETY: the same.
        (Kernel::Host(library), _) => unsafe { library.launch(geometry, parameters, Extent::of_each(args)) },
        (Kernel::Cuda(_), None) => unreachable!("a device loads kernels of its own kind"),
    }
}

/// Launches a kernel that knows its operands. If `overlaps_previous`, it may start before the last one ends.
///
/// # Safety
/// As for [`launch`].
pub unsafe fn launch_bound(
    device: &Device,
    kernel: &impl Launchable,
    overlaps_previous: bool,
    args: &[Arg],
) -> Result<()> {
    let mut parameters = Parameters::default();
    kernel.put_parameters(&mut parameters);
    // SAFETY: the caller vouches for the kernel and its memory.
    unsafe {
        launch(device, kernel, &Geometry { overlaps_previous, ..kernel.geometry() }, &mut parameters, args)
    }
}

/// How many blocks a persistent kernel should have.
pub fn multiprocessors(device: &Device) -> usize {
    device.gpu().map_or(1, |gpu| gpu.multiprocessors())
}

/// Compiles and loads a kernel without launching it, so that a call of several launches fails before its first.
#[inline]
pub fn prepare(device: &Device, spec: &impl Spec) -> Result<()> {
    device.kernel(spec).map(drop)
}

/// Whether the device was given any bundle.
#[inline]
pub fn has_bundles(device: &Device) -> bool {
    !device.kernels().compiler.config().bundles.is_empty()
}

/// Whether one of the device's bundles has a kernel. Only the first asking renders it.
pub fn is_bundled<S: Spec>(device: &Device, spec: &S) -> Result<bool> {
    let kernels = device.kernels();
    let found = kernels.bundled.get_or_try(&(S::FAMILY, spec), || {
        let sku = Sku::new(spec, device.target())?;
        Ok(kernels.compiler.config().bundles.iter().any(|bundle| bundle.find(&sku).is_some()))
    });
    found.copied()
}

#[inline]
fn check(geometry: &Geometry) -> Result<()> {
    let Geometry { grid, block, cluster, .. } = geometry;
    let within = |dims: &[usize; 3], limits: [usize; 3]| {
        dims.iter().zip(limits).all(|(size, limit)| (1..=limit).contains(size))
    };
    let broken = if !within(block, MAX_BLOCK) || block.iter().product::<usize>() > MAX_THREADS {
        format!("a block has 1 to {MAX_THREADS} threads, within {MAX_BLOCK:?}, and {block:?} does not")
    } else if !within(grid, MAX_GRID) {
        format!("the grid {grid:?} is over the limit of {MAX_GRID:?}")
    } else if *cluster != [1; 3]
        && grid.iter().zip(cluster).any(|(grid, &cluster)| grid.checked_rem(cluster) != Some(0))
    {
        format!("the grid {grid:?} is not a whole number of clusters of {cluster:?}")
    } else {
        return Ok(());
    };
    Err(Error::unsupported(broken))
}

pub(crate) fn check_shared_bytes(bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "{bytes} bytes of dynamic shared memory are over this kernel's limit of {limit}"
    )))
}
