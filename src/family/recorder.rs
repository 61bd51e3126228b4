//! What a family describes its launches to.

use kernsmith_codegen::kernel::{
    Geometry, Launchable, MAX_PARAMETER_BYTES, MAX_PARAMETERS, Parameters, Spec,
};
use kernsmith_codegen::memo::Memo;
use kernsmith_codegen::wgsl::{Encoder, Shader};
use kernsmith_runtime::launch::{self, Loaded};
use kernsmith_runtime::memory::Turn;

use super::address::{self, ALIGNMENT, WORKSPACE};
use super::tape::{Launch, Tape, in_workspace};
use super::workspace::{self, Args};
use crate::{Arg, DType, Device, Error, Layout, Limits, Result, Sku, Target};

/// Takes down a call's launches and the parts of its workspace.
///
/// That one description lists a plan's kernels, sizes its workspace, loads every kernel before the first is
/// launched, and gives a plan the launches that it binds to later operands.
pub struct Recorder<'r> {
    sink: Sink<'r>,
    limits: Limits,
    /// The bytes of the workspace that have been given out.
    used: usize,
    may_overlap: bool,
}

enum Sink<'r> {
    List { skus: &'r mut SkuSet, is_plan: bool },
    Load(Loading<'r>),
}

/// Most calls are one launch. So the last stays where it was written, and only earlier ones go to the heap.
struct Loading<'r> {
    device: &'r Device,
    earlier: Tape,
    last: Option<(&'r Loaded, Geometry)>,
    parameters: &'r mut Parameters,
    /// If there is a list, the kernels that would need compiling go on it, and have no launch.
    missing: Option<Vec<Sku>>,
}

impl<'r> Recorder<'r> {
    /// What the kernels are being chosen for.
    #[inline]
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Whether the kernels must be shaders.
    #[inline]
    pub(crate) fn is_for_webgpu(&self) -> bool {
        self.limits.target == Target::WEBGPU
    }

    /// The address of some bytes of the workspace, which is a multiple of 256. They hold anything.
    pub fn allocate(&mut self, bytes: usize) -> u64 {
        let start = self.used.checked_next_multiple_of(ALIGNMENT as usize).unwrap_or(usize::MAX);
        self.used = start.saturating_add(bytes);
        let workspace = if let Sink::Load(_) = self.sink { address::stand_in(WORKSPACE, 0) } else { 0 };
        workspace.wrapping_add(start as u64)
    }

    /// A contiguous operand in the workspace, to record further launches with. Its elements hold anything.
    pub fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Result<Arg<'static>> {
        let layout = Layout::contiguous(shape)?;
        Ok(Arg::described(dtype, layout).stand_in(self.allocate(layout.len() * dtype.size())))
    }

    /// Adds a launch. One with an empty grid is left out.
    #[inline]
    pub fn launch<K: Launchable>(&mut self, kernel: &K) -> Result<()> {
        let mut geometry = kernel.geometry();
        if geometry.grid.contains(&0) {
            return Ok(());
        }
        geometry.overlaps_previous = K::AWAITS_PREVIOUS && self.may_overlap;
        self.may_overlap = true;
        match &mut self.sink {
            Sink::List { skus, .. } => skus.add(kernel, self.limits.target),
            Sink::Load(loading) => loading.add(kernel, geometry),
        }
    }

    /// Says whether the next kernel, if it [awaits the previous one](Launchable::AWAITS_PREVIOUS), may start before that
    /// has ended. By default it may, unless it is the first of its call.
    pub fn allow_overlap(&mut self, is_allowed: bool) {
        self.may_overlap = is_allowed;
    }

    /// Names a kernel in a plan, although there is nothing for it to do.
    pub fn list(&mut self, kernel: &impl Spec) -> Result<()> {
        match &mut self.sink {
            Sink::List { skus, is_plan: true } => skus.add(kernel, self.limits.target),
            _ => Ok(()),
        }
    }

    /// Whether the job is about to run on a device that has bundles.
    pub fn has_bundles(&self) -> bool {
        self.device().is_some_and(launch::has_bundles)
    }

    /// Whether the job is about to run on a device that need not compile this kernel, as it is loaded or bundled.
    /// A device's first answer for a kernel stands.
    pub fn is_at_hand(&self, kernel: &impl Spec) -> Result<bool> {
        self.device().map_or(Ok(false), |device| launch::is_at_hand(device, kernel))
    }

    /// The bytes of workspace that the launches so far need.
    pub fn workspace_size(&self) -> usize {
        workspace::size_for(self.used)
    }

    /// Only adds the kernels to `skus`.
    pub(crate) fn listing(skus: &'r mut SkuSet, limits: Limits, is_plan: bool) -> Recorder<'r> {
        Recorder { sink: Sink::List { skus, is_plan }, limits, used: 0, may_overlap: false }
    }

    /// Loads the kernels, and keeps the launches. The `parameters` are scratch, and too large to move.
    #[inline]
    pub(super) fn loading(device: &'r Device, parameters: &'r mut Parameters) -> Recorder<'r> {
        let loading = Loading { device, earlier: Tape::default(), last: None, parameters, missing: None };
        Recorder { sink: Sink::Load(loading), limits: device.limits(), used: 0, may_overlap: false }
    }

    /// The same, but it compiles nothing.
    pub(super) fn at_hand(device: &'r Device, parameters: &'r mut Parameters) -> Recorder<'r> {
        let mut recorder = Recorder::loading(device, parameters);
        if let Sink::Load(loading) = &mut recorder.sink {
            loading.missing = Some(vec![]);
        }
        recorder
    }

    /// The kernels that it has left out. It must not be run if there are any.
    pub(super) fn take_missing(&mut self) -> Vec<Sku> {
        if let Sink::Load(loading) = &mut self.sink {
            loading.missing.take().unwrap_or_default()
        } else {
            vec![]
        }
    }

    #[inline]
    pub(super) fn device(&self) -> Option<&'r Device> {
        if let Sink::Load(loading) = &self.sink { Some(loading.device) } else { None }
    }

    /// How many launches it has kept.
    #[cfg(feature = "gemm")]
    pub(crate) fn launches(&self) -> usize {
        let Sink::Load(loading) = &self.sink else { return 0 };
        loading.earlier.launches.len() + usize::from(loading.last.is_some())
    }

    /// Makes the launches that it has kept.
    ///
    /// # Safety
    /// They must be free of undefined behaviour on `args` and a workspace.
    #[inline]
    pub(super) unsafe fn run(&mut self, args: Args) -> Result<()> {
        let size = self.workspace_size();
        let Sink::Load(loading) = &mut self.sink else { return Ok(()) };
        // SAFETY: the caller vouches for it.
        args.with_workspace(loading.device, size, |args, workspace| unsafe {
            loading.launch(args, workspace)
        })
    }
}

impl Encoder for Recorder<'_> {
    type Error = Error;

    fn limits(&self) -> Limits {
        self.limits
    }

    fn allocate(&mut self, bytes: usize) -> u64 {
        Recorder::allocate(self, bytes)
    }

    fn dispatch(&mut self, shader: &Shader) -> Result<()> {
        if shader.is_empty() { self.list(shader) } else { self.launch(shader) }
    }
}

impl Loading<'_> {
    #[inline]
    fn add(&mut self, kernel: &impl Launchable, geometry: Geometry) -> Result<()> {
        launch::check(&geometry)?;
        self.save_last();
        self.parameters.clear();
        kernel.put_parameters(self.parameters);
        if !self.parameters.finish() {
            return Err(too_many_parameters());
        }
        let loaded = match &mut self.missing {
            None => Some(launch::load(self.device, kernel)?),
            Some(missing) => {
                launch::load_at_hand(self.device, kernel)?.map_err(|sku| missing.push(sku.clone())).ok()
            }
        };
        self.last = loaded.map(|loaded| (loaded, geometry));
        Ok(())
    }

    #[inline]
    fn save_last(&mut self) {
        if let Some((kernel, geometry)) = self.last.take() {
            let parameters = self.parameters.save();
            let numbers = self.parameters.numbers().to_vec();
            self.earlier.launches.push(Launch { kernel: kernel.clone(), geometry, parameters, numbers });
        }
    }

    /// # Safety
    /// As for [`Tape::launch`].
    #[inline]
    unsafe fn launch(&mut self, args: &[Arg], workspace: u64) -> Result<()> {
        let Some((kernel, geometry)) = self.last.take() else { return Ok(()) };
        let count = self.earlier.launches.len();
        let _turn = (count > 0).then(|| Turn::for_args(args));
        if count > 0 {
            // SAFETY: the caller vouches for it.
            unsafe { self.earlier.launch(0..count, self.device, args, workspace)? };
        }
        if workspace != 0 {
            self.parameters.relocate(in_workspace(workspace));
        }
        // SAFETY: the same.
        unsafe { launch::launch(self.device, kernel, &geometry, self.parameters, args) }
    }
}

#[cold]
fn too_many_parameters() -> Error {
    Error::unsupported(format!(
        "a kernel may have {MAX_PARAMETERS} parameters of {MAX_PARAMETER_BYTES} bytes in all, with 4 tensor maps \
         and 16 tables or alarms among them"
    ))
}

/// Has `describe` record some launches, and makes them.
///
/// # Safety
/// They must be free of undefined behaviour on `args` and a workspace, which must all share the device's memory.
#[inline]
pub(crate) unsafe fn record_and_run(
    device: &Device,
    args: Args,
    describe: impl FnOnce(&[Arg], &mut Recorder) -> Result<()>,
) -> Result<()> {
    let mut parameters = Parameters::default();
    let mut recorder = Recorder::loading(device, &mut parameters);
    describe(args.operands(), &mut recorder)?;
    // SAFETY: the caller vouches for it.
    unsafe { recorder.run(args) }
}

/// Has `describe` record some launches, and keeps them.
pub(crate) fn record_tape(
    device: &Device,
    describe: impl FnOnce(&mut Recorder) -> Result<()>,
) -> Result<Tape> {
    let mut parameters = Parameters::default();
    let mut recorder = Recorder::loading(device, &mut parameters);
    describe(&mut recorder)?;
    let workspace_size = recorder.workspace_size();
    let Sink::Load(mut loading) = recorder.sink else { return Ok(Tape::default()) };
    loading.save_last();
    Ok(Tape { workspace_size, ..loading.earlier })
}

/// SKUs, each rendered once.
#[derive(Default)]
pub(crate) struct SkuSet {
    seen: Memo<()>,
    pub skus: Vec<Sku>,
}

impl SkuSet {
    pub fn add(&mut self, spec: &impl Spec, target: Target) -> Result<()> {
        let render = || Sku::new(spec, target).map(|sku| self.skus.push(sku));
        self.seen.get_or_try(&(spec.key(), target), render)?;
        Ok(())
    }
}
