//! The tiles of direct.cuh.

use std::fmt;

use serde_json::{Value, json};

use super::hopper::STRIP_ROWS;
use super::portable::{self, SHARED_LIMIT};
use super::weights::{self, Operand};
use super::{Arithmetic, Product};
use crate::dtype::DType;
use crate::kernel::{Address, Geometry, WARP_SIZE};
use crate::parameters;

/// What a warp takes of a row at a step.
const LINE_BYTES: usize = 128;
const MAX_STAGES: usize = 4;
/// The columns that pad a row of sums.
const PADDING: usize = 8;
const WIDEST_STRIP: usize = 32;
/// A higher one leaves no registers to decode an operand with.
const HIGHEST_DECODING_TILE: usize = 64;

/// A tile's rows, its columns of the product, and its warps along M, N and K. The last two are for outputs whose
/// blocks are wide.
const SHAPES: [([usize; 2], [usize; 3]); 8] = [
    ([128, 128], [2, 4, 1]),
    ([128, 64], [2, 2, 1]),
    ([64, 64], [2, 2, 1]),
    ([32, 64], [1, 2, 2]),
    ([32, 32], [1, 1, 4]),
    ([16, 32], [1, 1, 4]),
    ([64, 128], [1, 4, 1]),
    ([16, 256], [1, 4, 1]),
];
/// To fetch a row or a column of a tile takes as long as to make this many of its sums.
const FETCHING_COST: usize = 8;

parameters! {
    /// Of direct.cuh.
    pub(super) struct Problem<Rows> { a: Operand, b: Operand, rows: Rows, n: u32, k: u32, is_unusual: Address }
}

impl<Rows> Problem<Rows> {
    pub fn new(product: &Product, rows: Rows) -> Problem<Rows> {
        let portable::Problem { a, b, rows, n, k } = portable::Problem::new(product, rows);
        Problem { a, b, rows, n, k, is_unusual: product.unusual.map_or(Address::NULL, Address) }
    }
}

/// What a block makes, and how its warps share that out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DirectTile {
    tile_m: usize,
    /// Both sides of a gated product together.
    columns: usize,
    warps: [usize; 3],
    pub(super) sum: DType,
    /// Whether it may count on all of that GPU's shared memory.
    for_hopper: bool,
}

impl DirectTile {
    /// Only a kernel that is `for_hopper` can count on f64 being as fast as f32.
    pub(super) fn choose(product: &Product, for_hopper: bool) -> DirectTile {
        let sum = match product.arithmetic {
            Arithmetic::I8 => DType::I32,
            Arithmetic::F64 => DType::F64,
            _ if for_hopper => DType::F64,
            _ => DType::F32,
        };
        let [.., widest] =
            SHAPES.map(|([tile_m, columns], warps)| DirectTile { tile_m, columns, warps, sum, for_hopper });
        widest.candidates(product).min_by_key(|tile| tile.time(product)).unwrap_or(widest)
    }

    /// All that fit the output's blocks, and sum as this does.
    pub(super) fn candidates(self, product: &Product) -> impl Iterator<Item = DirectTile> {
        let tiles = SHAPES.map(|([tile_m, columns], warps)| DirectTile { tile_m, columns, warps, ..self });
        let decodes = product.formats().iter().any(|format| format.code.dtype() != product.math());
        let fits = move |tile: &DirectTile| {
            (!decodes || tile.tile_m <= HIGHEST_DECODING_TILE)
                && (tile.for_hopper || tile.shared_bytes() <= SHARED_LIMIT)
        };
        tiles
            .into_iter()
            .filter(fits)
            .filter(|tile| tile.tile_n(product).is_multiple_of(product.least_columns()))
    }

    /// In proportion to the time of the busiest multiprocessor.
    fn time(&self, product: &Product) -> usize {
        let slabs = product.planned_items() * product.planned_rows().div_ceil(self.tile_m);
        let waves = (slabs * self.tiles_across(product)).div_ceil(product.resident_clusters(1));
        waves.saturating_mul(self.tile_m * self.columns + FETCHING_COST * (self.tile_m + self.columns))
    }

    fn warp_count(&self) -> usize {
        self.warps.iter().product()
    }

    fn tile_n(&self, product: &Product) -> usize {
        self.columns / product.sides()
    }

    fn tiles_across(&self, product: &Product) -> usize {
        product.d.shape[2].div_ceil(self.tile_n(product))
    }

    pub(super) fn slab_height(&self) -> usize {
        self.tile_m
    }

    /// The size of `Stage`.
    fn stage_bytes(&self) -> usize {
        let [_, _, slices] = self.warps;
        (self.tile_m + self.columns) * slices * LINE_BYTES
    }

    fn stages(&self) -> usize {
        (SHARED_LIMIT / self.stage_bytes()).min(MAX_STAGES)
    }

    fn shared_bytes(&self) -> usize {
        let [_, _, slices] = self.warps;
        let exchange = slices * self.tile_m * (self.columns + PADDING) * self.sum.size();
        exchange.max(self.stages() * self.stage_bytes())
    }

    /// The columns that the epilogue takes at once: so few that every warp has some, if the output's blocks allow.
    fn strip_columns(&self, product: &Product) -> usize {
        let tile_n = self.tile_n(product);
        let each_warp = self.tile_m / STRIP_ROWS * tile_n / self.warp_count();
        each_warp.min(tile_n).min(WIDEST_STRIP).max(product.least_columns())
    }

    pub(super) fn geometry(&self, product: &Product) -> Geometry {
        let tiles = product.slabs(self.tile_m) * self.tiles_across(product);
        Geometry {
            shared_bytes: self.shared_bytes(),
            ..Geometry::new([tiles, 1, 1], [self.warp_count() * WARP_SIZE, 1, 1])
        }
    }

    pub(super) fn variables(&self, product: &Product) -> Value {
        let [a, b] = product.formats().map(weights::operand_declaration);
        let DirectTile { tile_m, warps: [m, n, k], sum, .. } = self;
        let tile_n = self.tile_n(product);
        json!({
            "kernel": "Direct",
            "instruction": null,
            "config": [
                format!("using A = {a}"),
                format!("using B = {b}"),
                format!("using Element = {}", product.math()),
                format!("using Sum = {sum}"),
                format!("static constexpr int TILE_M = {tile_m}, TILE_N = {tile_n}, STAGES = {}", self.stages()),
                format!("static constexpr int WARPS_M = {m}, WARPS_N = {n}, WARPS_K = {k}"),
                format!("static constexpr int STRIP_COLUMNS = {}", self.strip_columns(product)),
                format!("static constexpr int SHARED_BYTES = {}", self.shared_bytes()),
            ],
        })
    }
}

impl fmt::Display for DirectTile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DirectTile { tile_m, columns, warps: [m, n, k], sum, .. } = self;
        write!(f, "direct.{tile_m}x{columns}.w{m}x{n}x{k}.{sum}")
    }
}
