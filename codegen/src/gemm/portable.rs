//! The tiles of portable.cuh. The figures come from measurements on an H100.

use std::fmt;

use serde_json::{Value, json};

use super::hopper::{self, even_part};
use super::weights::{self, Operand};
use super::{Format, Product};
use crate::kernel::Geometry;
use crate::parameters;

/// What a block may have on a consumer card. Two such fit on a multiprocessor of Hopper.
pub(super) const SHARED_LIMIT: usize = 99 << 10;
const WARPS: usize = 8;
/// A block's totals must fit in its shared memory.
const MOST_TOTALS: usize = 128 * 128;
/// How many of the best tiles by the model the tuner times.
const RIVALS: usize = 6;
/// The codes of a row that a warp takes at once.
const STEP_K: usize = 64;
const MAX_STAGES: usize = 6;
/// With fewer than this, warps do not share K out.
const LEAST_STAGES: usize = 3;

// The model of a product's time, whose unit is a tenth of a clock.
/// In each step: to decode a column of B, to multiply it by a row of A, and to fetch a byte of each code of a row.
const DECODING_TIME: usize = 22;
const MULTIPLYING_TIME: usize = 1;
const FETCHING_TIME: usize = 6;
/// To start a block and to finish it, alone or by adding its totals to those of its cluster.
const BLOCK_TIME: usize = 20_000;
const CLUSTERED_BLOCK_TIME: usize = 80_000;

parameters! {
    /// Of portable.cuh.
    pub(super) struct Problem<Rows> { pub a: Operand, pub b: Operand, pub rows: Rows, pub n: u32, pub k: u32 }
}

impl<Rows> Problem<Rows> {
    pub fn new(product: &Product, rows: Rows) -> Problem<Rows> {
        Problem {
            a: Operand::of(&product.a),
            b: Operand::of(&product.b),
            rows,
            n: product.d.shape[2] as u32,
            k: product.a.shape[2] as u32,
        }
    }
}

/// How a block is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocking {
    /// In rows and columns of the output.
    tile_m: usize,
    tile_n: usize,
    /// The blocks that share K out.
    cluster: usize,
    warps: Warps,
    stages: usize,
}

/// A block's warps along each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Warps {
    m: usize,
    n: usize,
    k: usize,
}

impl Warps {
    fn count(self) -> usize {
        self.m * self.n * self.k
    }
}

impl Blocking {
    /// It has clusters, or more than [`SHARED_LIMIT`], only if it is `for_hopper` alone.
    pub(super) fn choose(product: &Product, for_hopper: bool) -> Blocking {
        let best = Blocking::shapes(product, for_hopper).min_by_key(|shape| shape.time(product));
        best.unwrap_or(Blocking::shape(16, 128)).divided(product, for_hopper)
    }

    /// Its rivals need Hopper only if it does.
    pub(super) fn candidates(self, product: &Product) -> impl Iterator<Item = Blocking> {
        let for_hopper = self.cluster > 1 || self.shared_bytes(product) > SHARED_LIMIT;
        let mut shapes: Vec<Blocking> = Blocking::shapes(product, for_hopper).collect();
        shapes.sort_by_key(|shape| shape.time(product));
        shapes.into_iter().take(RIVALS).map(move |shape| shape.divided(product, for_hopper))
    }

    fn shape(tile_m: usize, tile_n: usize) -> Blocking {
        Blocking { tile_m, tile_n, cluster: 1, warps: Warps { m: 1, n: 1, k: 1 }, stages: 1 }
    }

    /// Every tile that fits the output's blocks, before it has warps and stages.
    fn shapes(product: &Product, for_hopper: bool) -> impl Iterator<Item = Blocking> {
        let rows = product.planned_rows();
        let sides = product.sides();
        let block = product.least_columns();
        let tiles = [128, 64, 32, 16]
            .into_iter()
            .flat_map(|tile_m| [128, 64, 48, 32, 16].map(|tile_n| Blocking::shape(tile_m, tile_n)));
        let fits = move |&Blocking { tile_m, tile_n, .. }: &Blocking| {
            tile_m <= rows
                && tile_m * sides * tile_n <= MOST_TOTALS
                && tile_n.is_multiple_of(block)
                && (tile_n.is_power_of_two() || tile_m <= 32)
        };
        let largest_cluster = if for_hopper { 2 } else { 1 };
        tiles
            .filter(fits)
            .flat_map(move |tile| (1..=largest_cluster).map(move |cluster| Blocking { cluster, ..tile }))
    }

    fn planned_blocks(&self, product: &Product) -> usize {
        let slabs = product.planned_items() * product.planned_rows().div_ceil(self.tile_m);
        slabs * product.d.shape[2].div_ceil(self.tile_n) * self.cluster
    }

    /// About the time that the whole product takes, in tenths of a clock.
    fn time(&self, product: &Product) -> usize {
        let columns = product.sides() * self.tile_n;
        let decoding = DECODING_TIME * columns;
        let multiplying = MULTIPLYING_TIME * columns * self.tile_m;
        let fetching = FETCHING_TIME * self.tile_m * product.a.format.code.bits().div_ceil(8);
        let steps = product.a.shape[2].div_ceil(STEP_K * self.cluster);
        let overhead = if self.cluster > 1 { CLUSTERED_BLOCK_TIME } else { BLOCK_TIME };
        let waves = self.planned_blocks(product).div_ceil(product.multiprocessors.max(1));
        waves.saturating_mul(steps * (decoding + multiplying + fetching) + overhead)
    }

    /// A warp makes up to 64 by 32 of the product, or 32 by 64. Warps to spare take other steps of K as far as
    /// three stages of those fit, and then fewer columns or rows.
    fn divided(self, product: &Product, for_hopper: bool) -> Blocking {
        let is_alone = for_hopper && self.planned_blocks(product) <= product.multiprocessors;
        let limit = if is_alone { hopper::SHARED_LIMIT } else { SHARED_LIMIT };
        let columns = product.sides() * self.tile_n;
        let warp_columns = if self.tile_m > 32 { 32 } else { 64 };
        let least = Warps { m: self.tile_m.div_ceil(64), n: columns.div_ceil(warp_columns), k: 1 };
        let fits = |&k: &usize| {
            let blocking = Blocking { warps: Warps { k, ..least }, stages: LEAST_STAGES, ..self };
            blocking.warps.count() <= WARPS && blocking.shared_bytes(product) <= limit
        };
        let k = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
        let n = even_part(columns / 16, WARPS / (least.m * k)).max(least.n);
        let m = (WARPS / (n * k)).clamp(least.m, self.tile_m / 8);
        let blocking = Blocking { warps: Warps { m, n, k }, ..self };
        Blocking { stages: (limit / blocking.stage_bytes(product)).min(MAX_STAGES), ..blocking }
    }

    /// The columns that the epilogue takes at once: so few that every warp has some, if the output's blocks allow.
    fn strip_columns(&self, product: &Product) -> usize {
        let each_warp = self.tile_m / 16 * self.tile_n / (self.cluster * self.warps.count());
        even_part(self.tile_n, each_warp.next_power_of_two().min(64)).max(product.least_columns())
    }

    /// The size of `Stage`.
    fn stage_bytes(&self, product: &Product) -> usize {
        let staged = |format: Format, rows: usize| {
            let format = if format.code.is_for_weights() { Format::plain(product.half()) } else { format };
            let code_bytes = self.warps.k * rows * STEP_K * format.code.bits() / 8;
            let scales = if format.scaling.block().is_some() { self.warps.k * rows } else { 1 };
            code_bytes + (scales * size_of::<u32>()).next_multiple_of(128)
        };
        staged(product.a.format, self.tile_m) + product.sides() * staged(product.b.format, self.tile_n)
    }

    pub(super) fn slab_height(&self) -> usize {
        self.tile_m
    }

    fn shared_bytes(&self, product: &Product) -> usize {
        let padded_columns = product.sides() * self.tile_n + 4;
        let exchange = self.warps.k * self.tile_m * padded_columns * size_of::<f32>();
        exchange.max(self.stages * self.stage_bytes(product))
    }

    pub(super) fn geometry(&self, product: &Product) -> Geometry {
        let tiles = product.slabs(self.tile_m) * product.d.shape[2].div_ceil(self.tile_n);
        Geometry {
            cluster: [self.cluster, 1, 1],
            shared_bytes: self.shared_bytes(product),
            ..Geometry::new([tiles * self.cluster, 1, 1], [32 * self.warps.count(), 1, 1])
        }
    }

    pub(super) fn variables(&self, product: &Product) -> Value {
        let [a, b] = product.formats().map(weights::operand_declaration);
        let Blocking { tile_m, tile_n, warps: Warps { m, n, k }, stages, cluster } = self;
        json!({
            "kernel": "Portable",
            "instruction": null,
            "config": [
                format!("using A = {a}"),
                format!("using B = {b}"),
                format!("using Math = {}", product.half().name()),
                format!("static constexpr int TILE_M = {tile_m}, TILE_N = {tile_n}, STAGES = {stages}, CLUSTER = {cluster}"),
                format!("static constexpr int WARPS_M = {m}, WARPS_N = {n}, WARPS_K = {k}"),
                format!("static constexpr int STRIP_COLUMNS = {}", self.strip_columns(product)),
                format!("static constexpr int SHARED_BYTES = {}", self.shared_bytes(product)),
            ],
        })
    }
}

impl fmt::Display for Blocking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Blocking { tile_m, tile_n, warps: Warps { m, n, k }, stages, cluster } = self;
        write!(f, "mma.{tile_m}x{tile_n}.w{m}x{n}x{k}.c{cluster}.s{stages}")
    }
}
