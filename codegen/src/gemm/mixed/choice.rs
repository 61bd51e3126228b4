//! Which products get the mixed-input kernel, and with which tile.

use super::MixedTile;
use crate::gemm::Product;
use crate::gemm::hopper::{STRIP_ROWS, WGMMA_M};

/// Up to this many rows, the portable kernel decodes both sides in less time than a launch that expands A takes.
const FEW_QUANTIZED_ROWS: usize = 64;
const CANDIDATES: usize = 4;
/// The highest tile that suits a product's rows is this many times the lowest.
const HEIGHT_RANGE: usize = 4;
const HIGHEST_TILE: usize = 256;
/// Tiles up to this height come in every size of cluster.
const FEW_ROWS: usize = 32;
/// The blocks of a cluster, and whether they make whole tiles before the last wave. Only pairs reach every multiprocessor.
const CLUSTERS: [(usize, bool); 5] = [(1, false), (2, false), (4, false), (8, false), (2, true)];

/// A tile's rows of A, weight rows, round and slices, and the picoseconds that a block takes for each weight.
/// Those were measured with 4-bit weights on an H100. Of two that take the same time, the first is chosen.
const SHAPES: [([usize; 4], f64); 25] = [
    ([16, 128, 512, 2], 29.0),
    ([16, 128, 256, 2], 30.0),
    ([16, 64, 512, 4], 30.0),
    ([16, 256, 128, 1], 34.0),
    ([32, 128, 256, 2], 33.0),
    ([32, 64, 512, 4], 34.0),
    ([32, 256, 128, 1], 37.0),
    ([48, 128, 256, 1], 36.0),
    ([48, 64, 256, 2], 38.0),
    ([64, 128, 256, 1], 39.0),
    ([64, 64, 256, 2], 42.0),
    ([64, 256, 128, 1], 44.0),
    ([96, 128, 256, 1], 44.0),
    ([96, 64, 128, 2], 49.0),
    ([128, 128, 128, 1], 52.0),
    ([128, 64, 128, 2], 58.0),
    ([128, 256, 64, 1], 60.0),
    ([160, 128, 128, 1], 58.0),
    ([160, 64, 128, 2], 66.0),
    ([192, 128, 128, 1], 65.0),
    ([192, 64, 128, 2], 72.0),
    ([224, 128, 128, 1], 74.0),
    ([256, 128, 128, 1], 83.0),
    ([256, 128, 64, 1], 90.0),
    ([256, 64, 128, 2], 100.0),
];
/// Picoseconds: to start and finish a tile, more for each of its rows, and more if a cluster adds it up.
const TILE_COST: f64 = 1.0e6;
const ROW_COST: f64 = 1.0e4;
const CLUSTER_COST: f64 = 3.5e6;
/// Clusters of four or more leave up to this share of the multiprocessors idle, as each must fit in one GPC.
const UNREACHED_SHARE: f64 = 0.1;

impl MixedTile {
    pub(in crate::gemm) fn choose(product: &Product) -> Option<MixedTile> {
        let [a, b] = product.formats();
        let decodes_b = product.wgmma_codes()[1] != b.code;
        let is_stepped = a.scaling.is_stepped() || b.scaling.is_stepped();
        let expands_few =
            a.code.bits() < 16 && !b.code.is_for_weights() && product.planned_rows() <= FEW_QUANTIZED_ROWS;
        if !decodes_b || is_stepped || expands_few || product.a.shape[2] == 0 {
            return None;
        }
        MixedTile::candidates(product).next()
    }

    /// The few that the model finds quickest, in that order.
    pub(in crate::gemm) fn candidates(product: &Product) -> impl Iterator<Item = MixedTile> {
        let mut timed = vec![];
        for ([tile_m, weight_rows, round_k, slices], weight_cost) in SHAPES {
            for (cluster, has_whole_waves) in CLUSTERS {
                let shape = MixedTile { tile_m, weight_rows, round_k, slices, ..MixedTile::default() };
                let tile = MixedTile { cluster, has_whole_waves, ..shape };
                let fitted = tile.is_offered(product).then(|| tile.fitted(product)).flatten();
                timed.extend(fitted.map(|tile| (tile, tile.time(product, weight_cost))));
            }
        }
        timed.sort_by(|(_, a), (_, b)| a.total_cmp(b));
        timed.into_iter().take(CANDIDATES).map(|(tile, _)| tile)
    }

    /// Whether it is one of the few that are tried for a product's rows, so that all N share two dozen kernels.
    fn is_offered(&self, product: &Product) -> bool {
        let MixedTile { tile_m, cluster, .. } = *self;
        let rows = product.finely_planned_rows();
        let lowest = product.planned_rows().min(HIGHEST_TILE) / HEIGHT_RANGE;
        let is_near = (lowest..=product.planned_rows()).contains(&tile_m);
        let is_high = 2 * tile_m >= rows.min(HIGHEST_TILE);
        let is_filled = rows.next_multiple_of(tile_m) - rows <= STRIP_ROWS;
        let suits_rows =
            is_near && (tile_m.is_power_of_two() && tile_m < HIGHEST_TILE || is_high && is_filled);
        let is_large = self.weight_rows > WGMMA_M && 2 * tile_m > rows.min(HIGHEST_TILE);
        let suits_cluster = match (cluster, self.has_whole_waves) {
            (1, _) => true,
            (_, true) => is_large,
            // With more slabs, the form with whole waves serves in its place.
            (2, false) => !is_large || rows <= 2 * tile_m,
            // Above these, a lower tile fills the GPU as well as a larger cluster would.
            _ => tile_m <= lowest.max(FEW_ROWS) && tile_m.is_power_of_two(),
        };
        suits_rows && suits_cluster
    }

    fn time(&self, product: &Product, weight_cost: f64) -> f64 {
        let slabs =
            product.planned_items().saturating_mul(product.finely_planned_rows().div_ceil(self.tile_m));
        let tiles = slabs.saturating_mul(self.tiles_across(product));
        let whole = self.whole_tiles(product, tiles);
        let tile_time = |blocks: usize| {
            let weights = self.weight_rows * self.round_k * self.rounds(product).div_ceil(blocks);
            weights as f64 * weight_cost + TILE_COST + self.tile_m as f64 * ROW_COST
        };
        let clusters = product.resident_clusters(self.cluster);
        let whole_waves = whole.div_ceil(clusters * self.cluster) as f64;
        let reached = if self.cluster > 2 { 1.0 - UNREACHED_SHARE } else { 1.0 };
        let shared_waves = ((tiles - whole) as f64 / (clusters as f64 * reached).floor().max(1.0)).ceil();
        whole_waves * tile_time(1) + shared_waves * (tile_time(self.cluster) + CLUSTER_COST)
    }
}
