//! The kernels of `templates/sparse/`, which work on the fronts of one level of a tree.

use std::ops::Range;

use super::kernel::{Kernel, Template, WARP_SIZE};
use super::{Application, Batch, shared_limit, wide};
use crate::dtype::DType;
use crate::kernel::Target;

static GATHER: Template =
    Template { entry: "sparse_values", header: "sparse/values", name: "GatherValues", constants: &["t"] };
static FACTOR: Template =
    Template { entry: "sparse_factor", header: "sparse/factor", name: "FactorFronts", constants: &["w"] };
static REFLECT: Template =
    Template { entry: "sparse_reflect", header: "sparse/reflect", name: "ReflectFronts", constants: &["w"] };
static SUBSTITUTE: Template = Template {
    entry: "sparse_substitute",
    header: "sparse/substitute",
    name: "Substitute",
    constants: &["w", ".h"],
};
static RESIDUAL: Template =
    Template { entry: "sparse_residual", header: "sparse/residual", name: "Residual", constants: &["t"] };

/// The columns of a front that one block takes.
pub const STRIP: usize = 16;

/// How many threads a front's rows are worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Height {
    Tall,
    Middling,
    Short,
}

impl Height {
    /// Of a front with at most this many rows. A strip mostly works on under half of them.
    pub fn of(rows: usize) -> Height {
        match rows {
            ..=96 => Height::Short,
            97..=768 => Height::Middling,
            _ => Height::Tall,
        }
    }
}

/// The addresses of the tables, and the arrays of the factors, in the order of `Tree` and `Factors` in tree.cuh.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Factors {
    pub tree: [u64; 6],
    pub arrays: [Batch; 6],
}

/// Fronts of one level that share a launch.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Group {
    pub height: Height,
    pub fronts: Range<usize>,
    /// Their strips' places among the tasks.
    pub tasks: Range<usize>,
}

/// The members of `FactorFronts` that are the same for every group.
#[allow(missing_docs)]
pub struct Factoring {
    pub values: Batch,
    pub scales: Batch,
    pub longest: u64,
    pub work: Batch,
    pub counts: Batch,
    pub places: Batch,
    pub progress: Batch,
    pub ranks: u64,
    pub tasks: u64,
    pub tolerance: f64,
    pub conjugates: bool,
}

/// The threads and shared memory of a block.
struct Block {
    warps: usize,
    shared_bytes: usize,
}

impl Block {
    fn new(height: Height, dtype: DType, target: Target) -> Block {
        /// The most static shared memory of any of these kernels.
        const STATIC_BYTES: usize = 6 << 10;
        let is_complex = wide(dtype) == DType::C64;
        let with = |warps: usize| {
            // `Shared` of larfb.cuh and of panel.cuh, which take turns.
            let rows = if is_complex { 32 } else { 64 } * warps;
            let reflecting = (rows + STRIP + STRIP * warps) * STRIP * wide(dtype).size();
            let factoring = ((WARP_SIZE + 2) * warps + 2) * STRIP * dtype.size();
            Block { warps, shared_bytes: reflecting.max(factoring) }
        };
        let mut block = with(match height {
            Height::Short => 1,
            Height::Middling => 4,
            Height::Tall if is_complex => 8,
            Height::Tall => 16,
        });
        while block.shared_bytes + STATIC_BYTES > shared_limit(target) {
            block = with(block.warps / 2);
        }
        block
    }

    fn kernel(&self, template: &'static Template, dtype: DType, blocks: usize) -> Kernel {
        Kernel::new(template, dtype, &[self.warps])
            .blocks(blocks, self.warps * WARP_SIZE, self.shared_bytes)
            .registers(16 * wide(dtype).size())
    }
}

impl Kernel {
    /// Adds members that are `Arrays` of tree.cuh.
    fn arrays(self, arrays: &[Batch]) -> Kernel {
        self.words(
            arrays.iter().flat_map(|each| [each.address, each.strides[0] as u64 * each.dtype.size() as u64]),
        )
    }

    fn factors(self, factors: &Factors) -> Kernel {
        self.words(factors.tree).arrays(&factors.arrays)
    }

    fn fronts(self, group: &Group) -> Kernel {
        self.halves(group.fronts.start as u32, group.fronts.end as u32)
    }
}

/// `tables` are the addresses of the columns' starts, the origins' starts and the origins.
pub fn gather_values([given, values, scales]: [Batch; 3], tables: [u64; 3], longest: u64) -> Kernel {
    const THREADS: usize = 128;
    const LANES: usize = 4;
    Kernel::new(&GATHER, values.dtype, &[LANES])
        .blocks(values.items * scales.rows.div_ceil(THREADS / LANES), THREADS, 0)
        .batches(&[given, values, scales])
        .words(tables)
        .words([longest])
}

/// `tickets` is the address of a zero that no other launch uses.
pub fn factor_fronts(
    factors: &Factors,
    with: &Factoring,
    group: &Group,
    tickets: u64,
    target: Target,
) -> Kernel {
    let (dtype, tasks) = (with.values.dtype, with.tasks + (group.tasks.start * size_of::<i32>()) as u64);
    Block::new(group.height, dtype, target)
        .kernel(&FACTOR, dtype, group.tasks.len() * with.values.items)
        .factors(factors)
        .batches(&[with.values, with.scales])
        .words([with.longest])
        .arrays(&[with.work, with.counts, with.places, with.progress])
        .words([with.ranks, tickets, tasks, with.tolerance.to_bits(), with.conjugates.into()])
}

/// Multiplies the rows of `c` that these fronts have by their reflectors.
pub fn reflect_fronts(
    factors: &Factors,
    group: &Group,
    [c, gathered]: [Batch; 2],
    application: Application,
    target: Target,
) -> Kernel {
    Block::new(group.height, c.dtype, target)
        .kernel(&REFLECT, c.dtype, group.fronts.len() * c.items * c.columns.div_ceil(STRIP))
        .factors(factors)
        .fronts(group)
        .batches(&[c, gathered])
        .halves(application.adjoint, application.conjugate)
}

/// Solves for the pivots of these fronts with R, or with its adjoint if there is room for what is `carried` up.
pub fn substitute(factors: &Factors, group: &Group, [b, x]: [Batch; 2], carried: Option<Batch>) -> Kernel {
    let warps = if group.height == Height::Short { 1 } else { 8 };
    Kernel::new(&SUBSTITUTE, x.dtype, &[warps, carried.is_some().into()])
        .blocks(group.fronts.len() * x.items * x.columns, warps * WARP_SIZE, 0)
        .factors(factors)
        .fronts(group)
        .batches(&[b, x, carried.unwrap_or(x)])
}

/// The batches and arrays are in the order of `Residual`, and `tables` are the addresses of the rows' starts and the terms.
pub fn residual(batches @ [_, _, x, ..]: [Batch; 5], arrays: [Batch; 4], tables: [u64; 2]) -> Kernel {
    const THREADS: usize = 512;
    Kernel::new(&RESIDUAL, x.dtype, &[THREADS])
        .blocks(x.items * x.columns.max(1), THREADS, 0)
        .batches(&batches)
        .arrays(&arrays)
        .words(tables)
}
