//! Which tile a product gets, by a model of its time on an H100.

use super::{COLUMN_GROUP, Tile, WIDEST_UNIT, is_stepped, promotes, rounds};
use crate::gemm::{Product, Scaling};

/// From this many rounds on, the power that a cluster saves is worth keeping its blocks in step.
const LONG_ROUNDS: usize = 64;
/// Of a thread's 232 registers, those that accumulators and scales may take without spills.
const BUSY_REGISTERS: usize = 200;
/// How many of the best tiles by the model the tuner times.
const RIVALS: usize = 8;
/// Up to this many rows B is most of the traffic, and a tile of all the rows reads it once.
const FEW_ROWS: usize = 128;
/// From this N on, a ragged tile is chosen as if for `WIDE_N`, and below it for `NARROW_N`.
const LEAST_WIDE_N: usize = 8192;
const NARROW_N: usize = 4096;
const WIDE_N: usize = 1 << 16;

impl Tile {
    pub(in crate::gemm) fn choose(product: &Product) -> Tile {
        let n = product.d.shape[2];
        let rows = product.planned_rows();
        let clusters_pay = rows > FEW_ROWS && !is_stepped(product) && rounds(product) >= LONG_ROUNDS;
        let best = Tile::offered(product)
            .filter(|tile| (clusters_pay || tile.cluster == [1, 1]) && tile.reads_few_rows_once(rows))
            .min_by_key(|tile| tile.cost(product, n));
        let best = best.unwrap_or(Tile::shape(product, 64, 128, [1, 1]));
        // A cluster of all the rows reads B once too. That gains more than the model knows where gated tiles must be wide.
        let may_pair = product.groups.is_none() && product.gating.is_some() && rows == 256;
        let paired = Tile { height: 128, cluster: [2, 1], ..best };
        let pays = may_pair
            && best.width == 128
            && Tile::shapes(product).any(|tile| tile == paired)
            && 4 * paired.cost(product, n) < 5 * best.cost(product, n);
        if pays { paired } else { best }.with_stages(product)
    }

    pub(in crate::gemm) fn candidates(product: &Product) -> impl Iterator<Item = Tile> {
        let mut shapes: Vec<Tile> = Tile::offered(product).collect();
        shapes.sort_by_key(|tile| tile.cost(product, product.d.shape[2]));
        let best = Tile::choose(product);
        let deeper = Tile { stages: best.stages + 1, ..best };
        let others = [Tile { stages: (best.stages / 2).max(3), ..best }, deeper];
        let others = others.into_iter().filter(|tile| tile.room(product).is_some());
        shapes.into_iter().take(RIVALS).map(|tile| tile.with_stages(product)).chain(others)
    }

    fn shape(product: &Product, height: usize, width: usize, cluster: [usize; 2]) -> Tile {
        Tile { height, width, cluster, stages: 0, constants: product.constants }
    }

    fn reads_few_rows_once(&self, rows: usize) -> bool {
        rows > FEW_ROWS || self.height == rows
    }

    /// The tiles to choose from. Where N is an argument, each has one kernel, for the N that it suits. A single
    /// ragged tile has kernels for every other N.
    fn offered(product: &Product) -> impl Iterator<Item = Tile> {
        let n = product.d.shape[2];
        let suits = move |tile: &Tile| product.constants.n || n.is_multiple_of(tile.column_unit());
        let is_ragged = !product.constants.n && !n.is_multiple_of(WIDEST_UNIT);
        let ragged = is_ragged.then(|| Tile::ragged(product)).flatten();
        Tile::shapes(product).filter(suits).chain(ragged.filter(|tile| !suits(tile)))
    }

    /// The best tile for a typical N, so that only two ever have ragged kernels.
    fn ragged(product: &Product) -> Option<Tile> {
        let typical = if product.d.shape[2] < LEAST_WIDE_N { NARROW_N } else { WIDE_N };
        let rows = product.planned_rows();
        Tile::shapes(product)
            .filter(|tile| tile.cluster == [1, 1] && tile.reads_few_rows_once(rows))
            .min_by_key(|tile| tile.cost(product, typical))
    }

    /// Whether a tile is one of the few that serve an N that is an argument, so that all N share two dozen kernels.
    /// They are those that the model picks most for the widths of language models. `columns` counts both sides of a gate.
    fn is_on_menu(rows: usize, height: usize, columns: usize) -> bool {
        match (rows, height) {
            (..=FEW_ROWS, _) => !matches!(columns, 160 | 208 | 240),
            (256, 64) => matches!(columns, 40 | 64 | 80 | 96 | 112 | 128),
            (256, 128) => matches!(columns, 80 | 96 | 112 | 128 | 144 | 160 | 176 | 192 | 224 | 256),
            (..=1024, 64) => matches!(columns, 48 | 80 | 96 | 128 | 144),
            (..=1024, 128) => matches!(columns, 80 | 96 | 128 | 144 | 176 | 192 | 256),
            (..=1024, _) => matches!(columns, 112 | 128),
            (_, 64) => matches!(columns, 48 | 128),
            (_, 128) => matches!(columns, 96 | 128 | 144 | 160 | 176 | 192 | 224 | 240 | 256),
            _ => matches!(columns, 96 | 112 | 128),
        }
    }

    /// Every tile that fits the registers and the output's blocks, and is on the menu if it must be, before it has stages.
    fn shapes(product: &Product) -> impl Iterator<Item = Tile> {
        let rows = product.planned_rows();
        let block = product.least_columns();
        let sides = product.sides();
        let promotes = promotes(product);
        let by_column = product.b.format.scaling == Scaling::Vec128;
        // The unrolled loop loads A's block scales some rounds ahead.
        let ahead = if product.a.format.scaling == Scaling::Block128 { 8 } else { 0 };
        // The widest blocks leave few tiles as it is.
        let takes_any = product.constants.n || block == WIDEST_UNIT;
        let heights =
            [16, 32, 64, 128, 256].into_iter().filter(move |&height| (rows.min(64)..=rows).contains(&height));
        let widths = (COLUMN_GROUP..=256)
            .step_by(COLUMN_GROUP)
            .filter(move |width| width.is_multiple_of(block.max(if *width > 64 { 16 } else { 8 })));
        let tiles = heights.flat_map(move |height| widths.clone().map(move |width| (height, width)));
        tiles
            .filter(move |&(height, width)| takes_any || Tile::is_on_menu(rows, height, sides * width))
            .filter(move |&(height, width)| {
                let totals = height.div_ceil(128) * sides * width / 2;
                totals <= 128
                    && totals + usize::from(promotes) * width / 2 + usize::from(by_column) * width / 4
                        <= BUSY_REGISTERS - ahead
            })
            .flat_map(|(height, width)| {
                [[1, 1], [1, 2], [2, 1]].map(|cluster| Tile::shape(product, height, width, cluster))
            })
            .filter(|tile| (tile.width / tile.cluster[0]).is_multiple_of(COLUMN_GROUP))
    }

    /// About the clocks that the whole product would take, if its output had `n` columns.
    fn cost(&self, product: &Product, n: usize) -> usize {
        let Tile { height, cluster: [down, across], .. } = *self;
        let width = product.sides() * self.width;
        let clusters = product.planned_items()
            * product.planned_rows().div_ceil(height * down)
            * self.clusters_across(n);
        let waves = clusters.div_ceil(product.resident_clusters(product.multiprocessors, down * across));
        // A narrow wgmma waits for shared memory.
        let tensor_cores = product.sides() * height.max(64) * self.width.max(80) / 32;
        let feeding =
            (9 * (height + width) + 5 * (height / across + width / down)) / 20 + 20 + 10 * down * across;
        // Every thread reads a quarter of the columns' scales, however low the tile is.
        let scales = if product.b.format.scaling == Scaling::Vec128 { 2 * width } else { 0 };
        waves.saturating_mul(rounds(product) * (tensor_cores + feeding + scales) + tensor_cores)
    }
}
