//! A call of several launches that share a workspace.
//!
//! A family describes its launches once, to a [`Sequence`]. The same description lists a plan's kernels, sizes
//! its workspace, loads every kernel before the first is launched, and launches them.

use kernsmith_codegen::elementwise::Elementwise;
use kernsmith_codegen::kernel::{Geometry, Launchable, Parameters, Spec};
use kernsmith_codegen::layout::{Operand, Place};
use kernsmith_codegen::op::signature::Role;
use kernsmith_runtime::launch;
use kernsmith_runtime::memory::{Turn, WORKSPACE_ALIGNMENT};

use crate::catalog::{copy, fill};
use crate::planning::SkuSet;
use crate::{Arg, DType, Device, Layout, Result, Target};

/// Each part of a workspace starts at a multiple of this, so that rows start on cache lines.
const ALIGNMENT: usize = 256;

/// Elements in memory: their dtype, their buffer's address, and their layout in it.
pub(crate) type Memory = (DType, u64, Layout);

enum Purpose<'a> {
    List(&'a mut SkuSet, Target),
    Load(&'a Device),
    Launch { device: &'a Device, args: &'a [Arg<'a>], _turn: Turn<'a> },
}

pub(crate) struct Sequence<'a> {
    purpose: Purpose<'a>,
    workspace: u64,
    used: usize,
    has_launched: bool,
}

impl<'a> Sequence<'a> {
    fn new(purpose: Purpose<'a>, workspace: u64) -> Sequence<'a> {
        Sequence {
            purpose,
            workspace: workspace.next_multiple_of(ALIGNMENT as u64),
            used: 0,
            has_launched: false,
        }
    }

    /// Adds the kernels to `skus`.
    pub fn listing(skus: &'a mut SkuSet, target: Target) -> Sequence<'a> {
        Sequence::new(Purpose::List(skus, target), 0)
    }

    /// Compiles and loads the kernels.
    pub fn loading(device: &'a Device) -> Sequence<'a> {
        Sequence::new(Purpose::Load(device), 0)
    }

    /// # Safety
    /// Each kernel that it is given must be free of undefined behaviour, and touch only `args` and what
    /// [`Sequence::allocate`] gave. The workspace must be among `args`, and as large as loading found.
    pub unsafe fn launching(device: &'a Device, args: &'a [Arg<'a>], workspace: u64) -> Sequence<'a> {
        Sequence::new(Purpose::Launch { device, args, _turn: Turn::for_args(args) }, workspace)
    }

    #[cfg(feature = "gemm")]
    pub fn multiprocessors(&self) -> usize {
        if let Purpose::Launch { device, .. } = self.purpose { launch::multiprocessors(device) } else { 1 }
    }

    /// Keeps the next kernel from starting before the last has ended, on multiprocessors that it left free.
    #[cfg(feature = "gemm")]
    pub fn separate(&mut self) {
        self.has_launched = false;
    }

    /// Lets the next kernel start before what is on the stream has ended, even if that belongs to another call.
    #[cfg(feature = "gemm")]
    pub fn overlap(&mut self) {
        self.has_launched = true;
    }

    /// The address of some bytes of the workspace. They hold anything.
    pub fn allocate(&mut self, bytes: usize) -> u64 {
        let start = self.used.next_multiple_of(ALIGNMENT);
        self.used = start + bytes;
        self.workspace + start as u64
    }

    pub fn workspace_size(&self) -> usize {
        if self.used == 0 { 0 } else { self.used + ALIGNMENT - WORKSPACE_ALIGNMENT }
    }

    /// Lists or loads a kernel, or else has `start` launch it and says whether one went before.
    fn add<S: Spec>(
        &mut self,
        spec: &S,
        start: impl FnOnce(&Device, &[Arg], bool) -> Result<()>,
    ) -> Result<()> {
        match &mut self.purpose {
            Purpose::List(skus, target) => skus.add(spec, *target),
            Purpose::Load(device) => launch::prepare(device, spec),
            Purpose::Launch { device, args, .. } => {
                start(device, args, std::mem::replace(&mut self.has_launched, true))
            }
        }
    }

    pub fn launch(&mut self, kernel: &impl Launchable) -> Result<()> {
        if kernel.geometry().grid.contains(&0) {
            return Ok(());
        }
        // SAFETY: whoever made a launching sequence vouched for its kernels.
        self.add(kernel, |device, args, follows| unsafe {
            launch::launch_bound(device, kernel, follows, args)
        })
    }

    fn launch_plain(
        &mut self,
        spec: &impl Spec,
        bind: impl FnOnce(&mut Parameters) -> Geometry,
    ) -> Result<()> {
        self.add(spec, |device, args, _| {
            let mut parameters = Parameters::default();
            let geometry = bind(&mut parameters);
            // SAFETY: the same.
            unsafe { launch::launch(device, spec, &geometry, &mut parameters, args) }
        })
    }

    fn elementwise(&mut self, op: crate::Op, from: Operand, to: &Memory) -> Result<()> {
        let (program, operands) = (op.0.program(&[to.0], &[])?, [from, operand(to, Role::Write)]);
        Elementwise::with(program, &operands, to.2.shape(), |planned| match planned.count() {
            0 => Ok(()),
            _ => planned
                .with_kernel(|kernel| self.launch_plain(kernel, |parameters| planned.launch(parameters))),
        })
    }

    pub fn copy(&mut self, from: &Memory, to: &Memory) -> Result<()> {
        self.elementwise(copy::op(), operand(from, Role::Read), to)
    }

    pub fn clear(&mut self, memory: &Memory) -> Result<()> {
        let zero = Operand { name: "zero", dtype: memory.0, role: Role::Read, place: Place::Value(&[0; 16]) };
        self.elementwise(fill::op(), zero, memory)
    }

    /// Sums `f32`s along one axis, which has size 1 in `to`.
    #[cfg(feature = "gemm")]
    pub fn sum(&mut self, from: &Memory, axis: usize, to: &Memory) -> Result<()> {
        use kernsmith_codegen::reduce::{Reducer, Reduction};

        let (add, operands) =
            (crate::catalog::add::op(), [operand(from, Role::Read), operand(to, Role::Write)]);
        let reducer =
            Reducer { map: None, combine: add.0.program(&[DType::F32; 2], &[])?, identity: &[[0; 16]] };
        let sum = Reduction::new(reducer, &operands, from.2.shape(), 1 << axis);
        sum.with_kernel(|kernel| self.launch_plain(kernel, |parameters| sum.launch(1, parameters)))
    }
}

fn operand((dtype, address, layout): &Memory, role: Role) -> Operand<'_> {
    Operand { name: "memory", dtype: *dtype, role, place: Place::Memory { address: *address, layout } }
}
