//! Launching what `kernel!` declares.

use std::fmt;
use std::hash::{Hash, Hasher};

use kernsmith_codegen::custom::{Kernel, Passing};

use crate::family::{
    Args, Geometry, Launchable, Operand, Operands, Parameters, Role, Source, Spec, check_apart,
    launch_device, record_and_run,
};
use crate::{Arg, OpError, Result};

/// The grid, block, dynamic shared memory and cluster of a [`kernel!`](crate::kernel)'s launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Launch(Geometry);

/// Sizes along x, y and z: a `usize`, or an array of two or three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent([usize; 3]);

impl From<usize> for Extent {
    fn from(x: usize) -> Extent {
        Extent([x, 1, 1])
    }
}

impl From<[usize; 2]> for Extent {
    fn from([x, y]: [usize; 2]) -> Extent {
        Extent([x, y, 1])
    }
}

impl From<[usize; 3]> for Extent {
    fn from(sizes: [usize; 3]) -> Extent {
        Extent(sizes)
    }
}

impl Launch {
    /// `grid` blocks of `block` threads. A grid with no blocks launches nothing.
    pub fn new(grid: impl Into<Extent>, block: impl Into<Extent>) -> Launch {
        Launch(Geometry::new(grid.into().0, block.into().0))
    }

    /// Gives each block this much dynamic shared memory, which it reaches by `ks::dynamic_shared<T>()`.
    pub fn shared_bytes(self, bytes: usize) -> Launch {
        Launch(Geometry { shared_bytes: bytes, ..self.0 })
    }

    /// Groups the blocks into clusters of this size. More than one block needs sm_90 or later.
    pub fn cluster(self, blocks: impl Into<Extent>) -> Launch {
        Launch(Geometry { cluster: blocks.into().0, ..self.0 })
    }
}

/// # Safety
/// The kernel must be free of undefined behaviour in this launch, and stay within its arguments.
pub unsafe fn launch(kernel: &Kernel, launch: Launch, args: &mut [Arg]) -> Result<()> {
    let call = kernel.template.name;
    let device = launch_device(call, args)?;
    // SAFETY: the caller vouches for the kernel, and the C++ compiler holds its parameters to these.
    unsafe {
        record_and_run(device, Args::without_workspace(args), |args, recorder| {
            let operands = check(kernel, args)?;
            recorder.launch(&Bound { kernel, geometry: launch.0, operands: &operands })
        })
    }
}

fn check<'a>(kernel: &Kernel, args: &'a [Arg]) -> Result<Operands<'a>> {
    let mut operands = Operands::new();
    for (&(name, _, passing), arg) in kernel.template.parameters.iter().zip(args) {
        if !arg.layout().map_or(passing == Passing::Value, |layout| layout.is_contiguous()) {
            let reason = format!(
                "`{name}` becomes a pointer, so it must be contiguous memory; pass strides beside it"
            );
            return Err(OpError::misuse(kernel.template.name, reason).into());
        }
        operands.push(arg.operand(name, if passing == Passing::Write { Role::Update } else { Role::Read }));
    }
    check_apart(args.iter().zip(operands.iter().copied()), true)?;
    Ok(operands)
}

/// A kernel with its operands.
struct Bound<'a> {
    kernel: &'a Kernel<'a>,
    geometry: Geometry,
    operands: &'a [Operand<'a>],
}

impl Launchable for Bound<'_> {
    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        self.operands.iter().for_each(|operand| operand.put_data(0, parameters));
    }
}

impl Spec for Bound<'_> {
    const FAMILY: &'static str = Kernel::FAMILY;

    fn render(&self) -> Result<Source, OpError> {
        self.kernel.render()
    }
}

impl Hash for Bound<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.hash(state);
    }
}

impl fmt::Display for Bound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernel.fmt(f)
    }
}
