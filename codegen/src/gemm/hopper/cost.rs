//! A model of the time that a product takes with a tile, in clocks of an H100. Its figures are fitted to measurements.
//!
//! ```text
//! clocks = waves * (rounds * (multiplying + feeding + scaling + promoting) + epilogue)
//! ```
//!
//! A wave is the tiles that run at once, and a round is one stage of K.

use super::{Tile, WGMMA_M, is_stepped, promotes, rounds};
use crate::gemm::{Product, Scaling};

/// The outputs that a multiprocessor's tensor cores take through a round in a clock.
const OUTPUTS_PER_CLOCK: usize = 32;
/// A narrower wgmma waits for shared memory, and takes as long as this.
const LEAST_BUSY_WGMMA_N: usize = 80;

/// The next two are clocks for this many rows of A or B in a stage.
const ROWS_COSTED: usize = 20;
/// For rows that arrive in a block's shared memory.
const RECEIVING_CLOCKS: usize = 9;
/// More for those that it fetches itself, and does not get from its cluster.
const FETCHING_CLOCKS: usize = 5;
/// For each round, and more for each block of the cluster that its barriers wait for.
const ROUND_CLOCKS: usize = 20;
const BARRIER_CLOCKS: usize = 10;
/// For each column that has a scale of its own in each round.
const SCALE_CLOCKS: usize = 2;
/// For each column whose partial sums are added to its totals.
const PROMOTING_CLOCKS: usize = 2;
/// For each round that looks up the scales of blocks.
const STEPPING_CLOCKS: usize = 40;

impl Tile {
    /// About the clocks that the whole product would take, if its output had `n` columns.
    pub(super) fn clocks(&self, product: &Product, n: usize) -> usize {
        let multiplying = self.multiplying_clocks(product);
        let round = multiplying
            + self.feeding_clocks(product)
            + self.scaling_clocks(product)
            + self.promoting_clocks(product);
        // Both are in proportion to the accumulators.
        let epilogue = multiplying;
        self.waves(product, n).saturating_mul(rounds(product) * round + epilogue)
    }

    pub(super) fn waves(&self, product: &Product, n: usize) -> usize {
        let rows = if self.constants.m { product.closely_planned_rows() } else { product.planned_rows() };
        let slabs = product.planned_items() * rows.div_ceil(self.slab_height());
        let clusters = slabs * self.clusters_across(n);
        clusters.div_ceil(product.resident_clusters(self.cluster.blocks()))
    }

    fn multiplying_clocks(&self, product: &Product) -> usize {
        let outputs = product.sides() * self.tile_m.max(WGMMA_M) * self.tile_n.max(LEAST_BUSY_WGMMA_N);
        outputs / OUTPUTS_PER_CLOCK
    }

    fn feeding_clocks(&self, product: &Product) -> usize {
        let a_rows = self.tile_m;
        let b_rows = product.sides() * self.tile_n;
        let received = a_rows + b_rows;
        let fetched = a_rows / self.cluster.n + b_rows / self.cluster.m;
        let loading = (RECEIVING_CLOCKS * received + FETCHING_CLOCKS * fetched) / ROWS_COSTED;
        loading + ROUND_CLOCKS + BARRIER_CLOCKS * self.cluster.blocks()
    }

    /// Two warpgroups hide each other's promotions, and a lone one leaves the tensor cores idle meanwhile.
    fn promoting_clocks(&self, product: &Product) -> usize {
        let is_exposed = promotes(product) && self.tile_m == WGMMA_M && product.planned_rows() > WGMMA_M;
        if is_exposed { PROMOTING_CLOCKS * product.sides() * self.tile_n } else { 0 }
    }

    /// Every thread reads a quarter of the columns' scales, however low the tile is.
    fn scaling_clocks(&self, product: &Product) -> usize {
        let has_column_scales = product.b.format.scaling == Scaling::Vec128;
        let of_columns = if has_column_scales { SCALE_CLOCKS * product.sides() * self.tile_n } else { 0 };
        of_columns + if is_stepped(product) { STEPPING_CLOCKS } else { 0 }
    }
}
