//! The tiles of mixed.cuh, and what each needs of a launch.

mod choice;

use std::fmt;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::hopper::{SHARED_LIMIT, STRIP_ROWS, WGMMA_M, even_part};
use super::members::Axis;
use super::weights::{self, Operand};
use super::{Code, Offset, Product, Scaling};
use crate::kernel::{Geometry, TensorMap, WARP_SIZE};
use crate::parameters;

const WARPGROUP_THREADS: usize = 4 * WARP_SIZE;
/// The widest box that can be swizzled, and what a stage is aligned to for that.
const BOX_BYTES: usize = 128;
const STAGE_ALIGNMENT: usize = 1024;
const STAGES: RangeInclusive<usize> = 3..=8;
const BARRIER_BYTES: usize = 2 * size_of::<u64>();
/// The columns of a word of factors in both kinds of super-block, and what counts as a group where there is none.
const SUPER_BLOCK_WORD_K: usize = 32;
const UNSCALED_GROUP: usize = 128;
/// The weight rows that pad a row of sums.
const PADDING: usize = 4;
/// The widest and the narrowest copy that a helper can start.
const WIDEST_COPY: usize = 16;
const NARROWEST_COPY: usize = 4;

parameters! {
    /// Of mixed.cuh.
    pub(super) struct Problem<Rows> {
        a: TensorMap,
        codes: TensorMap,
        b: Operand,
        rows: Rows,
        a_items: u32,
        b_items: u32,
        box_rows: u32,
        n: u32,
        whole_tiles: u32,
        tiles_across: Axis,
    }
}

/// What a block makes at once, and how its work is shared out. mixed.cuh explains the members.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MixedTile {
    tile_m: usize,
    /// Both sides of a gated product together.
    weight_rows: usize,
    slices: usize,
    round_k: usize,
    cluster: usize,
    /// Whether a cluster shares only a tile of the last wave.
    has_whole_waves: bool,
    stages: usize,
    /// What a helper copies at once, if it copies anything.
    copy_bytes: usize,
    /// The groups whose scales it loads at once.
    groups_together: usize,
}

impl MixedTile {
    /// The same tile with as many stages as fit, if it can make the product at all.
    fn fitted(mut self, product: &Product) -> Option<MixedTile> {
        let copied = self.copied_bytes(product);
        self.copy_bytes = even_part(copied.max(1), product.b.row_alignment().min(WIDEST_COPY));
        self.groups_together = self.groups_together(product);
        self.stages = (SHARED_LIMIT / (self.stage_bytes(product) + BARRIER_BYTES)).min(*STAGES.end());
        let has_whole_blocks =
            product.b.format.code.custom().is_none_or(|blocks| self.round_k.is_multiple_of(blocks.length()));
        // Four warpgroups leave too few registers for an author's op, so only the widest tile has them.
        let starves_op = product.b.format.code.custom().is_some() && self.slices > 1 && self.warpgroups() > 2;
        let fits = has_whole_blocks
            && !starves_op
            && (copied == 0 || self.copy_bytes >= NARROWEST_COPY)
            && self.tile_n(product).is_multiple_of(product.least_columns())
            && STAGES.contains(&self.stages)
            && self.stages >= self.tile_m.div_ceil(self.chunk_m(product)?)
            && self.cluster <= self.rounds(product)
            && (self.cluster == 1 || product.groups.is_none());
        fits.then_some(self)
    }

    fn tile_n(&self, product: &Product) -> usize {
        self.weight_rows / product.sides()
    }

    fn rounds(&self, product: &Product) -> usize {
        product.a.shape[2].div_ceil(self.round_k)
    }

    fn warpgroups(&self) -> usize {
        self.weight_rows / WGMMA_M * self.slices
    }

    pub(super) fn slab_height(&self) -> usize {
        self.tile_m
    }

    /// The bytes of a round that the TMA brings of each weight row.
    fn code_bytes(&self, product: &Product) -> usize {
        match product.b.format.code {
            Code::Custom(_) => 0,
            code => self.round_k * (code.bits() - code.high_bits()) / 8,
        }
    }

    /// Those that a helper copies.
    fn copied_bytes(&self, product: &Product) -> usize {
        match product.b.format.code {
            Code::Custom(blocks) => self.round_k / blocks.length() * blocks.bytes(),
            code => self.round_k * code.high_bits() / 8,
        }
    }

    /// The words of factors that a round has for each weight row.
    fn factor_words(&self, product: &Product) -> usize {
        let slice_k = self.round_k / self.slices;
        let word_k = match product.b.format.scaling {
            _ if product.b.format.code.custom().is_some() => return 0,
            Scaling::Groups(grouping) if grouping.offset() != Offset::None => grouping.size(),
            Scaling::SuperBlocks | Scaling::SignedSuperBlocks => SUPER_BLOCK_WORD_K,
            scaling => 2 * scaling.block().unwrap_or(UNSCALED_GROUP),
        };
        self.round_k / even_part(word_k, slice_k)
    }

    /// How many groups' scales a helper loads at once.
    fn groups_together(&self, product: &Product) -> usize {
        let scaling @ Scaling::Groups(grouping) = product.b.format.scaling else { return 1 };
        if !grouping.size().is_power_of_two() {
            return 1;
        }
        let group_bytes = scaling.count(1, 1) * scaling.dtype().size();
        let most = (WIDEST_COPY / group_bytes).min(self.round_k.div_ceil(grouping.size()));
        even_part(product.b.shape[2].div_ceil(grouping.size()), most)
    }

    /// The size of `Stage`.
    fn stage_bytes(&self, product: &Product) -> usize {
        let a = self.tile_m * self.round_k * size_of::<u16>();
        let copied = match self.copied_bytes(product) {
            0 => 0,
            bytes => ((bytes / self.copy_bytes) | 1) * self.copy_bytes,
        };
        let has_zero_points = matches!(product.b.format.scaling, Scaling::Groups(grouping) if grouping.offset() == Offset::ZeroPoint);
        let factors =
            self.factor_words(product) * if has_zero_points { size_of::<u64>() } else { size_of::<u32>() };
        let b = self.weight_rows * (self.code_bytes(product) + factors + copied) + usize::from(copied == 0);
        (a + b).next_multiple_of(STAGE_ALIGNMENT)
    }

    /// The most rows of A whose sums fit a stage.
    fn chunk_m(&self, product: &Product) -> Option<usize> {
        let row_bytes = self.slices * (self.weight_rows + PADDING) * size_of::<f32>();
        let rows = self.stage_bytes(product) / row_bytes;
        (rows >= STRIP_ROWS).then(|| self.tile_m.min(rows / STRIP_ROWS * STRIP_ROWS))
    }

    /// The columns that the epilogue takes at once: so few that every warp has some, if the output's blocks allow.
    fn strip_columns(&self, product: &Product) -> usize {
        let tile_n = self.tile_n(product);
        let each_warp = self.tile_m / STRIP_ROWS * tile_n / (self.cluster * 4 * self.warpgroups());
        each_warp.next_power_of_two().clamp(8, tile_n.min(64)).max(product.least_columns())
    }

    /// Whether four lanes can trade their pairs for an octet each.
    pub(super) fn has_wide_strips(&self, product: &Product) -> bool {
        self.strip_columns(product) >= 32
    }

    fn tiles_across(&self, product: &Product) -> usize {
        product.d.shape[2].div_ceil(self.tile_n(product))
    }

    fn tiles(&self, product: &Product) -> usize {
        product.slabs(self.tile_m) * self.tiles_across(product)
    }

    /// How many of so many tiles a block makes alone. Clusters share the rest.
    fn whole_tiles(&self, product: &Product, tiles: usize) -> usize {
        if self.cluster > 1 && !self.has_whole_waves {
            return 0;
        }
        let clusters = product.resident_clusters(self.cluster);
        let last_wave = tiles % (clusters * self.cluster);
        if self.cluster > 1 && last_wave <= clusters { tiles - last_wave } else { tiles }
    }

    /// The stages and their barriers, and so much that no second block shares the multiprocessor.
    fn shared_bytes(&self, product: &Product) -> usize {
        (self.stages * self.stage_bytes(product) + STAGE_ALIGNMENT)
            .clamp(SHARED_LIMIT.div_ceil(2), SHARED_LIMIT)
    }

    pub(super) fn geometry(&self, product: &Product) -> Geometry {
        let tiles = self.tiles(product);
        let shares_all = self.cluster > 1 && !self.has_whole_waves;
        let clusters = if shares_all { tiles } else { tiles.min(product.resident_clusters(self.cluster)) };
        let threads = (self.warpgroups() + 1) * WARPGROUP_THREADS;
        Geometry {
            cluster: [self.cluster, 1, 1],
            shared_bytes: self.shared_bytes(product),
            ..Geometry::new([clusters * self.cluster, 1, 1], [threads, 1, 1])
        }
    }

    pub(super) fn problem<Rows>(&self, product: &Product, rows: Rows) -> Problem<Rows> {
        let box_rows = self.tile_m.min(product.a.shape[1]);
        let a = product.a.tensor_map(BOX_BYTES, box_rows);
        let codes = match self.code_bytes(product) {
            0 => a,
            bytes => product.b.tensor_map(bytes.min(BOX_BYTES), self.tile_n(product)),
        };
        Problem {
            a,
            codes,
            b: Operand::of(&product.b),
            rows,
            a_items: product.a.distinct_items() as u32,
            b_items: product.b.distinct_items() as u32,
            box_rows: box_rows as u32,
            n: product.d.shape[2] as u32,
            whole_tiles: self.whole_tiles(product, self.tiles(product)) as u32,
            tiles_across: Axis::new(self.tiles_across(product)),
        }
    }

    /// The registers of a thread that multiplies and of one that does not, if they trade any.
    fn registers(&self) -> [usize; 2] {
        match (self.warpgroups(), self.tile_m) {
            (2, 192..) => [216, 72],
            _ => [0, 0],
        }
    }

    pub(super) fn variables(&self, product: &Product) -> Value {
        let MixedTile { tile_m, slices, round_k, cluster, stages, copy_bytes, .. } = *self;
        let math = product.half().name();
        let tile_n = self.tile_n(product);
        let chunk_m = self.chunk_m(product).unwrap_or(STRIP_ROWS);
        let [registers, producer_registers] = self.registers();
        json!({
            "kernel": "Mixed",
            "instruction": format!("wgmma.mma_async.sync.aligned.m64n{tile_m}k16.f32.{math}.{math}"),
            "accumulators": tile_m / 2,
            "config": [
                format!("using B = {}", weights::declaration_loading(product.b.format, self.groups_together)),
                format!("using Math = {math}"),
                format!("static constexpr u32 TILE_M = {tile_m}, TILE_N = {tile_n}, ROUND_K = {round_k}, STAGES = {stages}"),
                format!("static constexpr u32 SLICES = {slices}, CLUSTER = {cluster}"),
                format!("static constexpr bool HAS_WHOLE_WAVES = {}", self.has_whole_waves),
                format!("static constexpr u32 COPY_BYTES = {copy_bytes}, CHUNK_M = {chunk_m}"),
                format!("static constexpr int REGISTERS = {registers}, PRODUCER_REGISTERS = {producer_registers}"),
                format!("static constexpr int STRIP_COLUMNS = {}", self.strip_columns(product)),
                format!("static constexpr int SHARED_BYTES = {}", self.shared_bytes(product)),
            ],
        })
    }
}

impl fmt::Display for MixedTile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let MixedTile {
            tile_m,
            weight_rows,
            slices,
            round_k,
            cluster,
            stages,
            copy_bytes,
            groups_together,
            ..
        } = self;
        let waves = if self.has_whole_waves { "w" } else { "" };
        write!(
            f,
            "mixed.{tile_m}x{weight_rows}x{round_k}.k{slices}.c{cluster}{waves}.s{stages}.v{copy_bytes}.g{groups_together}"
        )
    }
}
