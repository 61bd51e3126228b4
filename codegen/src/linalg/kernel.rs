//! One launch: a struct of `templates/linalg/`, whose type decides the kernel and whose members are its parameters.

use std::fmt;
use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;
use serde_json::json;

use crate::dtype::DType;
use crate::kernel::{
    Geometry, Launchable, Packed, Parameter, Parameters, Source, Spec, TypeLayout, WARP_SIZE, render,
};
use crate::op::OpError;

/// The threads of a block whose teams are a warp or less.
const SMALL_TEAMS_BLOCK: usize = 128;
/// If they would need more shared memory than this, their block is one warp.
const SMALL_TEAMS_BYTES: usize = 48 << 10;
/// Of a multiprocessor.
const REGISTER_FILE: usize = 64 << 10;
const MAX_RESIDENT_THREADS: usize = 1024;

/// A class template that has a `run`. Its arguments are the dtype, and then some constants.
#[derive(Debug)]
pub(super) struct Template {
    pub entry: &'static str,
    pub header: &'static str,
    pub name: &'static str,
    /// What stands before each constant in a SKU's name.
    pub constants: &'static [&'static str],
    pub layout: fn() -> TypeLayout,
}

/// The members of a [`Template`].
pub(super) trait Members: Parameter {
    const TEMPLATE: &'static Template;
}

/// Declares the [`Members`] of the class templates that have the same names.
macro_rules! kernels {
    ($(
        #[template(entry = $entry:literal, header = $header:literal, constants = $constants:expr)]
        struct $name:ident $members:tt
    )*) => {$(
        $crate::parameters! { struct $name $members }

        impl $crate::linalg::kernel::Members for $name {
            const TEMPLATE: &'static $crate::linalg::kernel::Template = &$crate::linalg::kernel::Template {
                entry: $entry,
                header: $header,
                name: stringify!($name),
                constants: &$constants,
                layout: <$name as $crate::kernel::Parameter>::type_layout,
            };
        }
    )*};
}
pub(super) use kernels;

/// A template's arguments, and the shape of its launch.
#[derive(Debug)]
pub(super) struct LaunchConfig {
    dtype: DType,
    constants: ArrayVec<usize, 5>,
    threads: usize,
    /// How many blocks must fit a multiprocessor's registers.
    resident: usize,
    blocks: usize,
    shared_bytes: usize,
}

/// A kernel with its operands.
#[derive(Debug)]
pub struct LinalgKernel {
    template: &'static Template,
    config: LaunchConfig,
    members: Packed<[u64; 128]>,
}

impl LaunchConfig {
    pub fn new(dtype: DType, constants: &[usize]) -> LaunchConfig {
        let constants = constants.iter().copied().collect();
        LaunchConfig { dtype, constants, threads: 1, resident: 1, blocks: 0, shared_bytes: 0 }
    }

    /// Runs `count` teams of `size` threads, each with some dynamic shared memory. See `Team` in team.cuh.
    pub fn teams(self, count: usize, size: usize, shared_bytes: usize) -> LaunchConfig {
        let threads = if SMALL_TEAMS_BLOCK / size * shared_bytes > SMALL_TEAMS_BYTES {
            WARP_SIZE
        } else {
            SMALL_TEAMS_BLOCK
        };
        let in_block = if size > WARP_SIZE { 1 } else { threads / size };
        self.blocks(count.div_ceil(in_block), size * in_block, shared_bytes * in_block)
    }

    pub fn blocks(self, blocks: usize, threads: usize, shared_bytes: usize) -> LaunchConfig {
        LaunchConfig { blocks, threads, shared_bytes, ..self }
    }

    /// Keeps the compiler to about this many registers a thread, so that more blocks run at once.
    pub fn registers(self, registers: usize) -> LaunchConfig {
        let resident = REGISTER_FILE / (self.threads * registers);
        LaunchConfig { resident: resident.clamp(1, MAX_RESIDENT_THREADS / self.threads), ..self }
    }

    #[inline]
    pub fn with<M: Members>(self, members: M) -> LinalgKernel {
        let mut kernel = self.without_operands::<M>();
        kernel.members.push(&members);
        kernel
    }

    /// A kernel that can be listed and compiled, but not launched.
    #[inline]
    pub fn without_operands<M: Members>(self) -> LinalgKernel {
        LinalgKernel { template: M::TEMPLATE, config: self, members: Packed::new() }
    }
}

impl Launchable for LinalgKernel {
    const AWAITS_PREVIOUS: bool = true;

    fn geometry(&self) -> Geometry {
        let LaunchConfig { blocks, threads, shared_bytes, .. } = self.config;
        Geometry { shared_bytes, ..Geometry::new([blocks, 1, 1], [threads, 1, 1]) }
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        self.members.put_into(parameters);
    }
}

impl Spec for LinalgKernel {
    const FAMILY: &'static str = "linalg";

    fn render(&self) -> Result<Source, OpError> {
        let Template { entry, header, name, layout, .. } = self.template;
        let constants: String =
            self.config.constants.iter().map(|constant| format!(", {constant}")).collect();
        let variables = json!({
            "entry": entry,
            "header": header,
            "kernel": format!("{name}<{}{constants}>", self.config.dtype),
            "assertions": layout().assertions("Kernel"),
            "threads": self.config.threads,
            "resident": self.config.resident,
        });
        Ok(Source::new(
            entry.to_string(),
            render(Self::FAMILY, kernsmith_templates::LINALG, &variables)?,
            vec![],
        ))
    }
}

impl Hash for LinalgKernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (
            self.template.entry,
            self.config.dtype,
            &self.config.constants,
            self.config.threads,
            self.config.resident,
        )
            .hash(state);
    }
}

impl fmt::Display for LinalgKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:", self.template.entry.replace('_', "-"), self.config.dtype)?;
        self.template
            .constants
            .iter()
            .zip(&self.config.constants)
            .try_for_each(|(label, value)| write!(f, "{label}{value}"))
    }
}
