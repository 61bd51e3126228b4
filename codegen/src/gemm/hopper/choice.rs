//! Which tile a product gets, of those that suit it, by the model of its time.

use super::{
    COLUMN_GROUP, Cluster, TURNED_SIDE, Tile, WIDEST_UNIT, is_stepped, planned_rows, promotes, rounds,
    turnable,
};
use crate::gemm::{Arithmetic, Product, Scaling};

/// From this many rounds on, the power that a cluster saves is worth keeping its blocks in step.
const LONG_ROUNDS: usize = 64;
/// Of a thread's 232 registers, those that accumulators and scales may take without spills.
const BUSY_REGISTERS: usize = 200;
/// The most that accumulators may take.
const TOTAL_REGISTERS: usize = 128;
/// What the unrolled loop needs to load A's 128x128 scales some rounds ahead.
const LOOKAHEAD_REGISTERS: usize = 8;
/// How many of the best tiles by the model the tuner times.
const RIVALS: usize = 8;
/// Up to this many rows B is most of the traffic, and a tile of all the rows reads it once.
const FEW_ROWS: usize = 128;
/// From this N on, a ragged tile is chosen as if for `WIDE_N`, and below it for `NARROW_N`.
const LEAST_WIDE_N: usize = 8192;
const NARROW_N: usize = 4096;
const WIDE_N: usize = 1 << 16;
/// Both sides of the one tile that has the stages for two sets of parts.
const SPLIT_SIDE: usize = 128;

impl Tile {
    pub(in crate::gemm) fn choose(product: &Product) -> Tile {
        let n = product.d.shape[2];
        let rows = planned_rows(product);
        let clusters_pay = rows > FEW_ROWS && !is_stepped(product) && rounds(product) >= LONG_ROUNDS;
        let best = Tile::offered(product)
            .filter(|tile| {
                // FP8 is over before power matters, with a wave or two or with one slab of the highest tile.
                let is_brief = promotes(product) && (rows <= 2 * FEW_ROWS || tile.waves(product, n) <= 2);
                (clusters_pay && !is_brief || tile.cluster == Cluster::SINGLE)
                    && tile.reads_few_rows_once(rows)
            })
            .min_by_key(|tile| tile.clocks(product, n));
        let best = best.unwrap_or(Tile::shape(product, 64, 128));
        // A cluster of all the rows reads B once too. That gains more than the model knows where gated tiles must be wide.
        let may_pair = product.groups.is_none() && product.gating.is_some() && rows == 256;
        let paired = Tile { tile_m: 128, cluster: Cluster::SHARING_B, ..best };
        let pays = may_pair
            && best.tile_n == 128
            && Tile::shapes(product).any(|tile| tile == paired)
            && 4 * paired.clocks(product, n) < 5 * best.clocks(product, n);
        if pays { paired } else { best }.with_stages(product)
    }

    /// The tile for a product of parts, if the output's blocks allow it.
    pub(in crate::gemm) fn for_parts(product: &Product) -> Option<Tile> {
        let tile = Tile {
            cluster: Cluster::SHARING_A,
            ..Tile::shape(product, SPLIT_SIDE, SPLIT_SIDE / product.sides())
        };
        tile.tile_n.is_multiple_of(product.least_columns()).then(|| tile.with_stages(product))
    }

    pub(in crate::gemm) fn candidates(product: &Product) -> impl Iterator<Item = Tile> {
        let mut shapes: Vec<Tile> = Tile::offered(product).collect();
        shapes.sort_by_key(|tile| tile.clocks(product, product.d.shape[2]));
        let best = Tile::choose(product);
        let deeper = Tile { stages: best.stages + 1, ..best };
        let others = [Tile { stages: (best.stages / 2).max(3), ..best }, deeper];
        let others = others.into_iter().filter(|tile| tile.room(product).is_some());
        shapes.into_iter().take(RIVALS).map(|tile| tile.with_stages(product)).chain(others)
    }

    fn shape(product: &Product, tile_m: usize, tile_n: usize) -> Tile {
        Tile { tile_m, tile_n, cluster: Cluster::SINGLE, stages: 0, constants: product.constants }
    }

    fn reads_few_rows_once(&self, rows: usize) -> bool {
        rows > FEW_ROWS || self.tile_m == rows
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
        let rows = planned_rows(product);
        Tile::shapes(product)
            .filter(|tile| tile.cluster == Cluster::SINGLE && tile.reads_few_rows_once(rows))
            .min_by_key(|tile| tile.clocks(product, typical))
    }

    /// Whether a tile is one of the few that serve an N that is an argument, so that all N share two dozen kernels.
    /// They are those that the model picks most for the widths of language models. `columns` counts both sides of a gate.
    fn is_on_menu(rows: usize, tile_m: usize, columns: usize) -> bool {
        match (rows, tile_m) {
            (..=FEW_ROWS, _) => !matches!(columns, 160 | 208 | 240),
            (256, 64) => matches!(columns, 40 | 64 | 80 | 96 | 112 | 128),
            (256, 128) => matches!(columns, 64 | 80 | 96 | 112 | 128 | 144 | 160 | 176 | 192 | 224 | 256),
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
        let rows = planned_rows(product);
        let block = product.least_columns();
        let sides = product.sides();
        let fits_registers = Tile::register_test(product);
        let is_turned = turnable(product)[1].is_some();
        // The widest blocks leave few tiles as it is, and so does a B that is turned.
        let takes_any = product.constants.n || block == WIDEST_UNIT || is_turned;
        let block = if is_turned { block.max(TURNED_SIDE) } else { block };
        // wgmma has fewer widths for integers.
        let finest = if product.arithmetic == Arithmetic::I8 { 32 } else { 64 };
        let heights =
            [16, 32, 64, 128, 256].into_iter().filter(move |tile_m| (rows.min(64)..=rows).contains(tile_m));
        let widths = (COLUMN_GROUP..=256)
            .step_by(COLUMN_GROUP)
            .filter(move |&tile_n| tile_n.is_multiple_of(block.max(if tile_n > finest { 16 } else { 8 })));
        let clusters = [Cluster::SINGLE, Cluster::SHARING_A, Cluster::SHARING_B];
        heights
            .flat_map(move |tile_m| widths.clone().map(move |tile_n| Tile::shape(product, tile_m, tile_n)))
            .filter(move |tile| takes_any || Tile::is_on_menu(rows, tile.tile_m, sides * tile.tile_n))
            .filter(fits_registers)
            .flat_map(move |tile| clusters.map(|cluster| Tile { cluster, ..tile }))
            .filter(|tile| (tile.tile_n / tile.cluster.m).is_multiple_of(COLUMN_GROUP))
    }

    /// Says of a tile whether a thread has the registers for its share.
    fn register_test(product: &Product) -> impl Fn(&Tile) -> bool + use<> {
        let sides = product.sides();
        let promotes = promotes(product);
        let has_column_scales = product.b.format.scaling == Scaling::Vec128;
        let lookahead = if product.a.format.scaling == Scaling::Block128 { LOOKAHEAD_REGISTERS } else { 0 };
        move |tile| {
            let one_wgmma = tile.tile_n / 2;
            // Two warpgroups share the rows.
            let totals = tile.tile_m.div_ceil(128) * sides * one_wgmma;
            let partial_sums = if promotes { one_wgmma } else { 0 };
            let column_scales = if has_column_scales { tile.tile_n / 4 } else { 0 };
            totals <= TOTAL_REGISTERS && totals + partial_sums + column_scales + lookahead <= BUSY_REGISTERS
        }
    }
}
