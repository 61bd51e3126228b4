//! The tiles of portable.cuh. The figures come from measurements on an H100.

use std::fmt;

use serde_json::{Value, json};

use super::hopper::{self, even_part};
use super::instance::Argument;
use super::members::Scales;
use super::{Format, Matrix, Product};
use crate::kernel::{Address, Geometry};
use crate::parameters;

/// What a block may have on a consumer card. Two such fit on a multiprocessor of Hopper.
const SHARED_LIMIT: usize = 99 << 10;
const WARPS: usize = 8;
/// A block's totals must fit in its shared memory.
const MOST_TOTALS: usize = 128 * 128;
/// How many of the best tiles by the model the tuner times.
const RIVALS: usize = 6;

parameters! {
    /// Of portable.cuh.
    pub(super) struct Problem<Rows> { a: Operand, b: Operand, rows: Rows, n: u32, k: u32 }

    /// Of staged.cuh. Its strides count bytes.
    struct Operand { data: Address, item_stride: i64, row_stride: i64, scales: Scales }
}

impl<Rows> Problem<Rows> {
    pub fn new(product: &Product, rows: Rows) -> Problem<Rows> {
        let operand = |matrix: &Matrix| {
            let [item_stride, row_stride, _] = matrix.values.byte_strides();
            Operand {
                data: Address(matrix.values.address),
                item_stride,
                row_stride,
                scales: Scales::of(matrix),
            }
        };
        Problem {
            a: operand(&product.a),
            b: operand(&product.b),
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
    tile: [usize; 2],
    /// The blocks that share K out.
    cluster: usize,
    /// Along M, N and K.
    warps: [usize; 3],
    stages: usize,
}

impl Blocking {
    /// It has clusters, or more than [`SHARED_LIMIT`], only if it is `for_hopper` alone.
    pub(super) fn choose(product: &Product, for_hopper: bool) -> Blocking {
        let best = Blocking::shapes(product, for_hopper).min_by_key(|shape| shape.cost(product));
        best.unwrap_or(Blocking::shape([16, 128], 1)).divided(product, for_hopper)
    }

    /// Its rivals need Hopper only if it does.
    pub(super) fn candidates(self, product: &Product) -> impl Iterator<Item = Blocking> {
        let for_hopper = self.cluster > 1 || self.shared_bytes(product) > SHARED_LIMIT;
        let mut shapes: Vec<Blocking> = Blocking::shapes(product, for_hopper).collect();
        shapes.sort_by_key(|shape| shape.cost(product));
        shapes.into_iter().take(RIVALS).map(move |shape| shape.divided(product, for_hopper))
    }

    fn shape(tile: [usize; 2], cluster: usize) -> Blocking {
        Blocking { tile, cluster, warps: [1; 3], stages: 1 }
    }

    /// Every tile that fits the output's blocks, before it has warps and stages.
    fn shapes(product: &Product, for_hopper: bool) -> impl Iterator<Item = Blocking> {
        let (rows, sides, block) = (product.planned_rows(), product.sides(), product.least_columns());
        let tiles = [128, 64, 32, 16]
            .into_iter()
            .flat_map(|height| [128, 64, 48, 32, 16].map(|width| [height, width]));
        let fits = move |&[height, width]: &[usize; 2]| {
            let is_even = usize::is_power_of_two(width);
            height <= rows
                && height * sides * width <= MOST_TOTALS
                && width.is_multiple_of(block)
                && (is_even || height <= 32)
        };
        let clusters = &[1, 2][..if for_hopper { 2 } else { 1 }];
        tiles
            .filter(fits)
            .flat_map(|tile| clusters.iter().map(move |&cluster| Blocking::shape(tile, cluster)))
    }

    fn planned_blocks(&self, product: &Product) -> usize {
        let [height, width] = self.tile;
        product.planned_items()
            * product.planned_rows().div_ceil(height)
            * product.d.shape[2].div_ceil(width)
            * self.cluster
    }

    /// About the time that the whole product takes, in tenths of a clock.
    fn cost(&self, product: &Product) -> usize {
        let ([height, width], steps) = (self.tile, product.a.shape[2].div_ceil(64 * self.cluster));
        // Each column is decoded once and meets every row, and each row is fetched.
        let step =
            product.sides() * width * (22 + height) + 6 * height * product.a.format.code.bits().div_ceil(8);
        let ends = if self.cluster > 1 { 80_000 } else { 20_000 };
        self.planned_blocks(product)
            .div_ceil(product.multiprocessors.max(1))
            .saturating_mul(steps * step + ends)
    }

    /// A warp makes up to 64 by 32 of the product, or 32 by 64. Warps to spare take other steps of K as far as
    /// three stages of those fit, and then fewer columns or rows.
    fn divided(self, product: &Product, for_hopper: bool) -> Blocking {
        let is_alone = for_hopper && self.planned_blocks(product) <= product.multiprocessors;
        let limit = if is_alone { hopper::SHARED_LIMIT } else { SHARED_LIMIT };
        let (height, columns) = (self.tile[0], product.sides() * self.tile[1]);
        let (down, across) = (height.div_ceil(64), columns.div_ceil(if height > 32 { 32 } else { 64 }));
        let fits = |deep: usize| {
            let blocking = Blocking { warps: [down, across, deep], stages: 3, ..self };
            down * across * deep <= WARPS && blocking.shared_bytes(product) <= limit
        };
        let deep = [8, 4, 2].into_iter().find(|&deep| fits(deep)).unwrap_or(1);
        let across = even_part(columns / 16, WARPS / (down * deep)).max(across);
        let down = (WARPS / (across * deep)).clamp(down, height / 8);
        let blocking = Blocking { warps: [down, across, deep], ..self };
        Blocking { stages: (limit / blocking.stage_bytes(product)).min(6), ..blocking }
    }

    /// The columns that the epilogue takes at once: so few that every warp has some, if the output's blocks allow.
    fn strip_columns(&self, product: &Product) -> usize {
        let ([height, width], warps) = (self.tile, self.cluster * self.warps.iter().product::<usize>());
        even_part(width, (height / 16 * width / warps).next_power_of_two().min(64))
            .max(product.least_columns())
    }

    /// The size of `Stage`.
    fn stage_bytes(&self, product: &Product) -> usize {
        let staged = |format: Format, rows: usize| {
            let scales = if format.scaling.block().is_some() { self.warps[2] * rows } else { 1 };
            self.warps[2] * rows * 8 * format.code.bits() + (4 * scales).next_multiple_of(128)
        };
        let ([a, b], [height, width]) = (product.formats(), self.tile);
        staged(a, height) + product.sides() * staged(b, width)
    }

    pub(super) fn slab_height(&self) -> usize {
        self.tile[0]
    }

    fn shared_bytes(&self, product: &Product) -> usize {
        let [height, width] = self.tile;
        let exchange = self.warps[2] * height * (product.sides() * width + 4) * size_of::<f32>();
        exchange.max(self.stages * self.stage_bytes(product))
    }

    pub(super) fn geometry(&self, product: &Product) -> Geometry {
        let blocks = product.slabs(self.tile[0]) * product.d.shape[2].div_ceil(self.tile[1]);
        let threads = 32 * self.warps.iter().product::<usize>();
        Geometry {
            cluster: [self.cluster, 1, 1],
            shared_bytes: self.shared_bytes(product),
            ..Geometry::new([blocks * self.cluster, 1, 1], [threads, 1, 1])
        }
    }

    pub(super) fn variables(&self, product: &Product) -> Value {
        let [a, b] = product
            .formats()
            .map(|format| format!("Operand<{}, {}>", format.code.name(), Argument::Scaling(format.scaling)));
        let Blocking { tile: [height, width], warps: [down, across, deep], stages, cluster } = self;
        json!({
            "kernel": "Portable",
            "instruction": null,
            "config": [
                format!("using A = {a}"),
                format!("using B = {b}"),
                format!("using Math = {}", product.half().name()),
                format!("static constexpr int TILE_M = {height}, TILE_N = {width}, STAGES = {stages}, CLUSTER = {cluster}"),
                format!("static constexpr int WARPS_M = {down}, WARPS_N = {across}, WARPS_K = {deep}"),
                format!("static constexpr int STRIP_COLUMNS = {}", self.strip_columns(product)),
                format!("static constexpr int SHARED_BYTES = {}", self.shared_bytes(product)),
            ],
        })
    }
}

impl fmt::Display for Blocking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Blocking { tile: [height, width], warps: [down, across, deep], stages, cluster } = self;
        write!(f, "mma.{height}x{width}.w{down}x{across}x{deep}.c{cluster}.s{stages}")
    }
}
