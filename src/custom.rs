//! Launching what `kernel!` declares.

use arrayvec::ArrayVec;
use kernsmith_codegen::custom::{Kernel, Passing};
use kernsmith_codegen::kernel::{Geometry, MAX_PARAMETERS, Parameters};
use kernsmith_codegen::layout::{Operand, Place, check_disjoint};
use kernsmith_codegen::op::signature::Role;

use crate::planning::launch_device;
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
pub unsafe fn launch(kernel: &Kernel, launch: Launch, args: &[Arg]) -> Result<()> {
    let (op, mut parameters) = (kernel.template.name, Parameters::default());
    let mut operands = ArrayVec::<Operand, MAX_PARAMETERS>::new();
    for (&(name, _, passing), arg) in kernel.template.parameters.iter().zip(args) {
        let (dtype, place) = (arg.dtype(), arg.place());
        parameters.next();
        match place {
            Place::Value(bytes) if passing == Passing::Value => parameters.put_bytes(&bytes[..dtype.size()]),
            Place::Memory { address, layout } if layout.is_contiguous() => {
                parameters.put_address(address + (layout.offset() * dtype.size()) as u64);
            }
            _ => {
                let reason = format!(
                    "`{name}` becomes a pointer, so it must be contiguous memory; pass strides beside it"
                );
                return Err(OpError::misuse(op, reason).into());
            }
        }
        operands.push(Operand {
            name,
            dtype,
            place,
            role: if passing == Passing::Write { Role::Update } else { Role::Read },
        });
    }
    check_disjoint(&operands, true)?;
    // SAFETY: the caller vouches for the kernel, and the C++ compiler holds its parameters to these.
    unsafe {
        kernsmith_runtime::launch::launch(launch_device(op, args)?, kernel, &launch.0, &mut parameters, args)
    }
}
