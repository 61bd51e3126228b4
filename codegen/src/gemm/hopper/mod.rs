//! The tiles of hopper.cuh, and what each needs of a launch. The figures come from measurements on an H100.

mod choice;
mod cost;

use std::fmt;

use serde_json::{Value, json};

use super::instance::Argument;
use super::members::{Axis, Scales};
use super::routing::Gathering;
use super::sizes::{Known, Sizes};
use super::{Arithmetic, Code, Constants, Format, Gating, Matrix, Product, Scaling};
use crate::dtype::DType;
use crate::kernel::{Address, Geometry, TensorMap};
use crate::parameters;

pub(super) const SHARED_LIMIT: usize = 227 << 10;
/// The bytes of K in a stage, which is also the widest box that can be swizzled.
const STAGE_BYTES: usize = 128;
const MAX_STAGES: usize = 8;
/// The rows of a warp's accumulators, and so of a box of the output.
pub(super) const STRIP_ROWS: usize = 16;
/// What `Shared` has for a warp's boxes if there are none.
const NO_BOXES_BYTES: usize = 4;
/// The rows that one wgmma makes.
pub(super) const WGMMA_M: usize = 64;
/// The warpgroup that feeds the others.
const PRODUCER_THREADS: usize = 128;
/// The columns that wgmma makes, and takes the scales of, together.
const COLUMN_GROUP: usize = 8;
/// No strip and no block of scales is wider.
const WIDEST_UNIT: usize = 128;
/// Both sides of a box of an operand that is turned.
const TURNED_SIDE: usize = STAGE_BYTES / size_of::<u16>();
/// An epilogue in `f64` has the registers for no wider strip.
const WIDEST_DOUBLE_STRIP: usize = 32;

parameters! {
    /// Of hopper.cuh.
    pub(super) struct Problem<Rows> {
        a: TensorMap,
        short_a: TensorMap,
        b: TensorMap,
        d: TensorMap,
        a_scales: Scales,
        b_scales: Scales,
        rows: Rows,
        a_items: u32,
        b_items: u32,
        n: u32,
        rounds: u32,
        tiles_across: Axis,
        gathering: Gathering,
        is_unusual: Address,
    }
}

/// What a block makes at once, and how it is fed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    tile_m: usize,
    /// In columns of the output. Each side of a gated product has as many.
    tile_n: usize,
    cluster: Cluster,
    stages: usize,
    constants: Constants,
}

/// The blocks along M and N whose tiles are neighbours, and share their loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Cluster {
    m: usize,
    n: usize,
}

impl Cluster {
    const SINGLE: Cluster = Cluster { m: 1, n: 1 };
    const SHARING_A: Cluster = Cluster { m: 1, n: 2 };
    const SHARING_B: Cluster = Cluster { m: 2, n: 1 };

    fn blocks(self) -> usize {
        self.m * self.n
    }
}

/// The shared memory through which the TMA stores the output.
#[derive(Clone, Copy, Default)]
pub(super) struct Staging {
    /// The width of a box.
    box_bytes: usize,
    /// The boxes that each warp has.
    slots: usize,
}

/// The greatest power of two, up to `limit`, that divides `size`.
pub(super) fn even_part(size: usize, limit: usize) -> usize {
    (1 << size.trailing_zeros()).min(limit)
}

fn is_stepped(product: &Product) -> bool {
    product.formats().iter().any(|format| format.scaling.is_stepped())
}

/// Whether each stage's product starts from zero, and is then added to an `f32` total.
fn promotes(product: &Product) -> bool {
    product.wgmma_codes()[0].is_fp8() || is_stepped(product)
}

/// The stages that a tile goes through.
fn rounds(product: &Product) -> usize {
    (product.a.shape[2] * product.wgmma_codes()[0].bits() / 8).div_ceil(STAGE_BYTES)
}

/// Each operand that a tile of the right size could read as it lies, though it runs along its columns.
fn turnable(product: &Product) -> [Option<Matrix>; 2] {
    // A group's first row may be at any byte.
    [product.a.turned().filter(|_| product.groups.is_none()), product.b.turned()]
}

/// The rows of an item that a tile is chosen for.
fn planned_rows(product: &Product) -> usize {
    let least = if turnable(product)[0].is_some() { TURNED_SIDE } else { 0 };
    product.planned_rows().max(least)
}

impl Tile {
    /// Each operand that it reads so, with its columns as rows.
    pub(super) fn turned(&self, product: &Product) -> [Option<Matrix>; 2] {
        let [a, b] = turnable(product);
        [
            a.filter(|_| self.tile_m.is_multiple_of(TURNED_SIDE)),
            b.filter(|_| self.tile_n.is_multiple_of(TURNED_SIDE)),
        ]
    }

    /// A stage more gains more than room for a second box of the output.
    fn with_stages(self, product: &Product) -> Tile {
        let boxes = self.boxes(product).map_or(0, |box_bytes| self.warps() * STRIP_ROWS * box_bytes);
        let room = SHARED_LIMIT - NO_BOXES_BYTES * self.warps() - boxes;
        Tile { stages: (room / self.stage_bytes(product)).min(MAX_STAGES), ..self }
    }

    /// The N that it suits are multiples of this. Strips and blocks of scales then lie alike in every tile.
    fn column_unit(&self) -> usize {
        even_part(self.tile_n, WIDEST_UNIT)
    }

    /// The rounds in a turn of the main loop. Low tiles wait for memory, and gain more from short code.
    fn unroll(&self, product: &Product) -> usize {
        if promotes(product) && self.tile_m > WGMMA_M { 4 } else { 1 }
    }

    /// Of a size that is an argument, it keeps only what changes the kernel's code.
    pub(super) fn sizes(&self, product: &Product) -> Sizes {
        let n = product.d.shape[2];
        let groups_matter =
            product.gating == Some(Gating::Halves) || product.b.format.scaling == Scaling::Vec128;
        let columns = match n {
            _ if self.constants.n => Known::Constant(n),
            _ if n.is_multiple_of(self.column_unit()) => Known::MultipleOf(self.column_unit()),
            _ if n.is_multiple_of(COLUMN_GROUP) && groups_matter => Known::MultipleOf(COLUMN_GROUP),
            _ => Known::MultipleOf(1),
        };
        let unroll = self.unroll(product);
        let rounds = match rounds(product) {
            count if self.constants.k => Known::Constant(count),
            count if count.is_multiple_of(unroll) => Known::MultipleOf(unroll),
            _ => Known::MultipleOf(1),
        };
        Sizes { columns, rounds }
    }

    fn clusters_across(&self, columns: usize) -> usize {
        columns.div_ceil(self.tile_n * self.cluster.n)
    }

    /// The rows that a cluster makes at once.
    pub(super) fn slab_height(&self) -> usize {
        self.tile_m * self.cluster.m
    }

    fn warps(&self) -> usize {
        if self.tile_m > WGMMA_M { 8 } else { 4 }
    }

    /// A stage's part of `Shared`.
    fn stage_bytes(&self, product: &Product) -> usize {
        let operand = |format: Format, rows: usize| {
            let scales = if format.scaling == Scaling::Vec128 { rows + 4 } else { 4 };
            rows * STAGE_BYTES + scales * size_of::<f32>()
        };
        let [a, b] = product.formats();
        let barriers = 2 * size_of::<u64>();
        operand(a, self.tile_m) + product.sides() * operand(b, self.tile_n) + barriers
    }

    /// The shared memory that the stages leave.
    fn room(&self, product: &Product) -> Option<usize> {
        SHARED_LIMIT.checked_sub(self.stages * self.stage_bytes(product) + NO_BOXES_BYTES * self.warps())
    }

    fn output_bytes(&self, product: &Product) -> usize {
        self.tile_n * product.d.format.code.bits() / 8
    }

    /// The columns that the epilogue takes at once. It has the registers for only so many.
    fn strip_columns(&self, product: &Product) -> usize {
        let block = product.d.format.scaling.block().unwrap_or(1);
        let (least, most) = if product.epilogue.touches_matrices() { (16, block.max(64)) } else { (32, 128) };
        let (least, most) =
            if product.value() == DType::F64 { (COLUMN_GROUP, WIDEST_DOUBLE_STRIP) } else { (least, most) };
        Some(even_part(self.tile_n, most)).filter(|&columns| columns >= least).unwrap_or(self.tile_n)
    }

    /// The width in bytes of the boxes in which the output would leave. Low tiles have too little to gain.
    fn boxes(&self, product: &Product) -> Option<usize> {
        Some(even_part(self.strip_columns(product) * product.d.format.code.bits() / 8, STAGE_BYTES))
            .filter(|&bytes| self.tile_m >= 128 && bytes >= 32)
    }

    /// If the TMA stores the output.
    pub(super) fn staging(&self, product: &Product) -> Option<Staging> {
        let is_storable = product.d.is_aligned() && product.d.row_bytes().is_multiple_of(16);
        let box_bytes = self.boxes(product).filter(|_| is_storable)?;
        let room = self.room(product)?.min(self.tile_m * self.output_bytes(product));
        let slots = room / (self.warps() * STRIP_ROWS * box_bytes);
        (slots > 0).then_some(Staging { box_bytes, slots })
    }

    fn shared_bytes(&self, product: &Product) -> usize {
        let boxes = self
            .staging(product)
            .map_or(NO_BOXES_BYTES, |staging| staging.slots * STRIP_ROWS * staging.box_bytes);
        self.stages * self.stage_bytes(product) + self.warps() * boxes
    }

    pub(super) fn geometry(&self, product: &Product) -> Geometry {
        let cluster_size = self.cluster.blocks();
        let wanted = product.slabs(self.slab_height()) * self.clusters_across(product.d.shape[2]);
        let clusters = wanted.min(product.resident_clusters(cluster_size));
        let threads = 32 * self.warps() + PRODUCER_THREADS;
        Geometry {
            cluster: [cluster_size, 1, 1],
            // Blocks that start early must not crowd onto the multiprocessors that are free first.
            shared_bytes: self.shared_bytes(product).max(SHARED_LIMIT.div_ceil(2)),
            ..Geometry::new([clusters * cluster_size, 1, 1], [threads, 1, 1])
        }
    }

    fn tensor_maps(&self, product: &Product) -> [TensorMap; 4] {
        let map = |matrix: &Matrix, turned: Option<Matrix>, rows: usize, blocks: usize| match turned {
            Some(turned) => turned.tensor_map(STAGE_BYTES, TURNED_SIDE / blocks),
            None => TensorMap {
                rounds_to_tf32: product.arithmetic == Arithmetic::Tf32,
                ..matrix.tensor_map(STAGE_BYTES, rows / blocks)
            },
        };
        let [turned_a, turned_b] = self.turned(product);
        let b = map(&product.b, turned_b, self.tile_n, self.cluster.m);
        let a = map(&product.a, turned_a, self.tile_m, self.cluster.n);
        let rest = product.a.shape[1] % self.tile_m;
        let short_a = if rest == 0 || turned_a.is_some() {
            a
        } else {
            TensorMap { box_sizes: [STAGE_BYTES as u32, rest as u32], ..a }
        };
        [
            a,
            short_a,
            b,
            self.staging(product).map_or(a, |staging| product.d.tensor_map(staging.box_bytes, STRIP_ROWS)),
        ]
    }

    pub(super) fn problem<Rows>(&self, product: &Product, rows: Rows) -> Problem<Rows> {
        let [a, short_a, b, d] = self.tensor_maps(product);
        let n = product.d.shape[2];
        Problem {
            a,
            short_a,
            b,
            d,
            a_scales: Scales::of(&product.a),
            b_scales: Scales::of(&product.b),
            rows,
            a_items: product.a.distinct_items() as u32,
            b_items: product.b.distinct_items() as u32,
            n: n as u32,
            rounds: rounds(product) as u32,
            tiles_across: Axis::new(self.clusters_across(n)),
            gathering: product.gathering_in_kernel().unwrap_or_default(),
            is_unusual: product.unusual.map_or(Address::NULL, Address),
        }
    }

    pub(super) fn variables(&self, product: &Product) -> Value {
        let Tile { tile_m, tile_n, cluster, stages, .. } = *self;
        let Sizes { columns, rounds } = self.sizes(product);
        let bits = product.a.format.code.bits();
        let [a, b] = product.wgmma_codes().map(|code| match code {
            Code::F32 => "tf32",
            Code::I8 => "s8",
            _ => code.name(),
        });
        let [a_turned, b_turned] = self.turned(product).map(|turned| turned.is_some());
        let is_integer = product.arithmetic == Arithmetic::I8;
        // Floats are told that both signs are positive, and 16-bit ones whether they are turned.
        let immediates = match bits {
            _ if is_integer => String::new(),
            16 => format!(", 1, 1, {}, {}", u8::from(a_turned), u8::from(b_turned)),
            _ => ", 1, 1".to_owned(),
        };
        let (sum, sum_in_ptx, constraint) =
            if is_integer { ("i32", "s32", "r") } else { ("f32", "f32", "f") };
        let [a_scaling, b_scaling] = product.formats().map(|format| Argument::Scaling(format.scaling));
        let Staging { box_bytes, slots } = self.staging(product).unwrap_or_default();
        json!({
            "kernel": "Hopper",
            "instruction": format!("wgmma.mma_async.sync.aligned.m64n{tile_n}k{}.{sum_in_ptx}.{a}.{b}", 256 / bits),
            "accumulators": tile_n / 2,
            "immediates": immediates,
            "constraint": constraint,
            "config": [
                format!("using Output = {}", product.d.format.code.name()),
                format!("using Sum = {sum}"),
                format!("static constexpr bool A_TURNED = {a_turned}, B_TURNED = {b_turned}"),
                format!("static constexpr bool IS_SPLIT = {}, GATHERS = {}", product.unusual.is_some(), product.gathering_in_kernel().is_some()),
                format!("static constexpr Scaling A_SCALING = {a_scaling}, B_SCALING = {b_scaling}"),
                format!("static constexpr int N_UNIT = {}, ROUNDS_UNIT = {}", columns.unit(), rounds.unit()),
                format!("static constexpr bool CONSTANT_N = {}", columns.is_constant()),
                format!("static constexpr bool CONSTANT_ROUNDS = {}", rounds.is_constant()),
                format!("static constexpr int CODE_BYTES = {}, UNROLL = {}", bits / 8, self.unroll(product)),
                format!("static constexpr int TILE_M = {tile_m}, TILE_N = {tile_n}, STAGES = {stages}"),
                format!("static constexpr int CLUSTER_M = {}, CLUSTER_N = {}", cluster.m, cluster.n),
                format!("static constexpr int BOX_BYTES = {box_bytes}, SLOTS = {slots}"),
                format!("static constexpr int STRIP_COLUMNS = {}", self.strip_columns(product)),
                format!("static constexpr int SHARED_BYTES = {}", self.shared_bytes(product)),
            ],
        })
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tile { tile_m, tile_n, cluster, stages, .. } = self;
        write!(f, "wgmma.{tile_m}x{tile_n}.c{}x{}.s{stages}", cluster.m, cluster.n)
    }
}
