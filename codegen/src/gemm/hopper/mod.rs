//! The tiles of hopper.cuh, and what each needs of a launch. The figures come from measurements on an H100.

mod choice;

use std::fmt;

use serde_json::{Value, json};

use super::instance::Argument;
use super::members::Scales;
use super::sizes::{Known, Sizes};
use super::{Code, Constants, Format, Gating, Matrix, Product, Scaling};
use crate::kernel::{Geometry, TensorMap};
use crate::layout::Index;
use crate::parameters;

pub(super) const SHARED_LIMIT: usize = 227 << 10;
/// The bytes of K in a stage, which is also the widest box that can be swizzled.
const STAGE_BYTES: usize = 128;
const MAX_STAGES: usize = 8;
/// The columns that wgmma makes, and takes the scales of, together.
const COLUMN_GROUP: usize = 8;
/// No strip and no block of scales is wider.
const WIDEST_UNIT: usize = 128;

parameters! {
    /// Of hopper.cuh.
    pub(super) struct Problem<Rows> {
        a: TensorMap,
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
    }

    /// `Axis<u32>` of layout/space.cuh.
    struct Axis { size: u32, multiplier: u32, shift: u32 }
}

/// What a block makes at once, and how it is fed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    height: usize,
    /// In columns of the output. Each side of a gated product has as many.
    width: usize,
    /// Blocks along M and N.
    cluster: [usize; 2],
    stages: usize,
    constants: Constants,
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
    product.wgmma_codes()[0].bits() == 8 || is_stepped(product)
}

/// The stages that a tile goes through.
fn rounds(product: &Product) -> usize {
    (product.a.shape[2] * product.wgmma_codes()[0].bits() / 8).div_ceil(STAGE_BYTES)
}

impl Tile {
    /// A stage more gains more than room for a second box of the output.
    fn with_stages(self, product: &Product) -> Tile {
        let staging = self.boxes(product).map_or(0, |bytes| self.warps() * 16 * bytes);
        Tile {
            stages: ((SHARED_LIMIT - 4 * self.warps() - staging) / self.stage_bytes(product)).min(MAX_STAGES),
            ..self
        }
    }

    /// The N that it suits are multiples of this. Strips and blocks of scales then lie alike in every tile.
    fn column_unit(&self) -> usize {
        even_part(self.width, WIDEST_UNIT)
    }

    /// The rounds in a turn of the main loop. Low tiles wait for memory, and gain more from short code.
    fn unroll(&self, product: &Product) -> usize {
        if promotes(product) && self.height > 64 { 4 } else { 1 }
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
        columns.div_ceil(self.width * self.cluster[1])
    }

    /// The rows that a cluster makes at once.
    pub(super) fn slab_height(&self) -> usize {
        self.height * self.cluster[0]
    }

    fn warps(&self) -> usize {
        if self.height > 64 { 8 } else { 4 }
    }

    /// A stage's part of `Shared`.
    fn stage_bytes(&self, product: &Product) -> usize {
        let operand = |format: Format, rows: usize| {
            let scales = if format.scaling == Scaling::Vec128 { rows + 4 } else { 4 };
            rows * STAGE_BYTES + scales * size_of::<f32>()
        };
        let ([a, b], barriers) = (product.formats(), 2 * size_of::<u64>());
        operand(a, self.height) + product.sides() * operand(b, self.width) + barriers
    }

    /// The shared memory that the stages leave.
    fn room(&self, product: &Product) -> Option<usize> {
        SHARED_LIMIT.checked_sub(self.stages * self.stage_bytes(product) + 4 * self.warps())
    }

    fn output_bytes(&self, product: &Product) -> usize {
        self.width * product.d.format.code.bits() / 8
    }

    /// The columns that the epilogue takes at once. It has the registers for only so many.
    fn strip_columns(&self, product: &Product) -> usize {
        let block = product.d.format.scaling.block().unwrap_or(1);
        let (least, most) = if product.epilogue.touches_matrices() { (16, block.max(64)) } else { (32, 128) };
        Some(even_part(self.width, most)).filter(|&columns| columns >= least).unwrap_or(self.width)
    }

    /// The width in bytes of the boxes in which the output would leave. Low tiles have too little to gain.
    fn boxes(&self, product: &Product) -> Option<usize> {
        Some(even_part(self.strip_columns(product) * product.d.format.code.bits() / 8, STAGE_BYTES))
            .filter(|&bytes| self.height >= 128 && bytes >= 32)
    }

    /// If the TMA stores the output, the width of its boxes in bytes and how many each warp has.
    pub(super) fn staging(&self, product: &Product) -> Option<(usize, usize)> {
        let bytes = self
            .boxes(product)
            .filter(|_| product.d.is_aligned() && product.d.row_bytes().is_multiple_of(16))?;
        let room = self.room(product)?.min(self.height * self.output_bytes(product));
        Some((bytes, room / (self.warps() * 16 * bytes))).filter(|&(_, slots)| slots > 0)
    }

    fn shared_bytes(&self, product: &Product) -> usize {
        let staging = self.staging(product).map_or(4, |(bytes, slots)| 16 * bytes * slots);
        self.stages * self.stage_bytes(product) + self.warps() * staging
    }

    pub(super) fn geometry(&self, product: &Product, multiprocessors: usize) -> Geometry {
        let [down, across] = self.cluster;
        let clusters = product.slabs(self.slab_height()) * self.clusters_across(product.d.shape[2]);
        let blocks = clusters.min(product.resident_clusters(multiprocessors, down * across)) * down * across;
        Geometry {
            cluster: [down * across, 1, 1],
            // Blocks that start early must not crowd onto the multiprocessors that are free first.
            shared_bytes: self.shared_bytes(product).max(SHARED_LIMIT.div_ceil(2)),
            ..Geometry::new([blocks, 1, 1], [32 * self.warps() + 128, 1, 1])
        }
    }

    /// The items that a matrix has in memory.
    fn distinct_items(matrix: &Matrix) -> usize {
        if matrix.values.strides[0] == 0 { 1 } else { matrix.shape[0] }
    }

    fn tensor_maps(&self, product: &Product) -> [TensorMap; 3] {
        let map = |matrix: &Matrix, box_bytes: usize, box_rows: usize| {
            // The stride of an axis of size 1 is never followed, but it must be valid.
            let [item, row, _] = matrix.values.byte_strides().map(|stride| (stride as u64).max(16));
            let sizes =
                [matrix.row_bytes(), matrix.shape[1], Tile::distinct_items(matrix)].map(|size| size as u64);
            TensorMap {
                address: matrix.values.address,
                sizes,
                strides: [row, item],
                box_sizes: [box_bytes as u32, box_rows as u32],
            }
        };
        let a = map(&product.a, STAGE_BYTES, self.height / self.cluster[1]);
        let b = map(&product.b, STAGE_BYTES, self.width / self.cluster[0]);
        [a, b, self.staging(product).map_or(a, |(bytes, _)| map(&product.d, bytes, 16))]
    }

    pub(super) fn problem<Rows>(&self, product: &Product, rows: Rows) -> Problem<Rows> {
        let [a, b, d] = self.tensor_maps(product);
        let n = product.d.shape[2];
        let [size, multiplier, shift] =
            Index::I32.axis_fields(self.clusters_across(n)).map(|field| field as u32);
        Problem {
            a,
            b,
            d,
            a_scales: Scales::of(&product.a),
            b_scales: Scales::of(&product.b),
            rows,
            a_items: Tile::distinct_items(&product.a) as u32,
            b_items: Tile::distinct_items(&product.b) as u32,
            n: n as u32,
            rounds: rounds(product) as u32,
            tiles_across: Axis { size, multiplier, shift },
        }
    }

    pub(super) fn variables(&self, product: &Product) -> Value {
        let Tile { height, width, cluster: [down, across], stages, .. } = *self;
        let Sizes { columns, rounds } = self.sizes(product);
        let (bits, [a, b]) = (product.a.format.code.bits(), product.wgmma_codes().map(Code::name));
        let [a_scaling, b_scaling] = product.formats().map(|format| Argument::Scaling(format.scaling));
        let (box_bytes, slots) = self.staging(product).unwrap_or_default();
        json!({
            "kernel": "Hopper",
            "instruction": format!("wgmma.mma_async.sync.aligned.m64n{width}k{}.f32.{a}.{b}", 256 / bits),
            "accumulators": width / 2,
            // Both signs are positive, and 16-bit operands are not transposed.
            "immediates": if bits == 8 { "1, 1" } else { "1, 1, 0, 0" },
            "config": [
                format!("using Output = {}", product.d.format.code.name()),
                format!("static constexpr Scaling A_SCALING = {a_scaling}, B_SCALING = {b_scaling}"),
                format!("static constexpr int N_UNIT = {}, ROUNDS_UNIT = {}", columns.unit(), rounds.unit()),
                format!("static constexpr bool CONSTANT_N = {}", columns.is_constant()),
                format!("static constexpr bool CONSTANT_ROUNDS = {}", rounds.is_constant()),
                format!("static constexpr int CODE_BYTES = {}, UNROLL = {}", bits / 8, self.unroll(product)),
                format!("static constexpr int TILE_M = {height}, TILE_N = {width}, STAGES = {stages}"),
                format!("static constexpr int CLUSTER_M = {down}, CLUSTER_N = {across}"),
                format!("static constexpr int BOX_BYTES = {box_bytes}, SLOTS = {slots}"),
                format!("static constexpr int STRIP_COLUMNS = {}", self.strip_columns(product)),
                format!("static constexpr int SHARED_BYTES = {}", self.shared_bytes(product)),
            ],
        })
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tile { height, width, cluster: [down, across], stages, .. } = self;
        write!(f, "wgmma.{height}x{width}.c{down}x{across}.s{stages}")
    }
}
