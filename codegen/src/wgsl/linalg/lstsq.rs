//! Dense least squares. A plain QR does the bulk of the work, and only its triangle is pivoted.

use kernsmith_templates::wgsl;

use super::arrays::{Arrays, NONE};
use super::qr::{factor, reflect};
use crate::dtype::DType;
use crate::linalg::Batch;
use crate::linalg::lstsq::{Outputs, RankRule};
use crate::wgsl::Encoder;
use crate::wgsl::interface::Usage;
use crate::wgsl::shader::THREADS;

const FILES: &[&str] = &[wgsl::BALANCE, wgsl::PIVOT, wgsl::SOLVE];
/// `COLUMN_THREADS` of pivot.wgsl share each.
const COLUMNS_OF_GROUP: usize = THREADS / 16;
/// The rank, the status and the bar of pivot.wgsl.
const FINDINGS: usize = 3;
/// Stands for the logarithm of a tolerance of 0.
const LEAST_LOG_TOLERANCE: f64 = -1e4;

/// A batch of problems, checked. Each operand has all the items, and there is at least one.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct LeastSquares {
    pub a: Batch,
    pub b: Batch,
    pub weights: Option<Batch>,
    /// Zero for none.
    pub damping: f64,
    /// With those of the damping.
    pub rows: usize,
    /// How many there are to factor: one if all the items share it.
    pub matrices: usize,
    pub rule: RankRule,
}

fn room(encoder: &mut impl Encoder, dtype: DType, [items, rows, columns]: [usize; 3]) -> Batch {
    let stride = rows.saturating_mul(columns);
    let address = encoder.allocate(stride.saturating_mul(items).saturating_mul(dtype.size()));
    Batch { dtype, address, items, rows, columns, strides: [stride as i64, 1, rows as i64] }
}

impl LeastSquares {
    /// Weights, damps and balances A or b. Gives that, and each column's exponent.
    fn balance<E: Encoder>(
        &self,
        encoder: &mut E,
        given: Batch,
        damping: f64,
    ) -> Result<[Batch; 2], E::Error> {
        let out = room(encoder, DType::F32, [given.items, self.rows, given.columns]);
        let exponents = room(encoder, DType::I32, [given.items, given.columns, 1]);
        let exponent = if damping > 0.0 { damping.log2().floor().max(f64::MIN_EXP.into()) } else { 0.0 };
        Arrays::new(FILES)
            .read([("given", given)])
            .read([("weights", self.weights.unwrap_or(NONE))])
            .written([("out", out), ("exponents", exponents)])
            .float("damping", damping / exponent.exp2())
            .integer("damping_exponent", exponent as i32)
            .run(encoder, "balance", given.items * given.columns)?;
        Ok([out, exponents])
    }

    fn with_rule(&self, arrays: Arrays) -> Arrays {
        let RankRule { tolerance, is_chosen } = self.rule;
        arrays
            .float("log_tolerance", tolerance.log2().max(LEAST_LOG_TOLERANCE))
            .integer("is_chosen", is_chosen as i32)
    }
}

/// Solves them. pivot.wgsl and solve.wgsl explain the arrays.
pub fn least_squares<E: Encoder>(
    encoder: &mut E,
    problem: LeastSquares,
    outputs: Outputs,
) -> Result<(), E::Error> {
    let LeastSquares { a, b, matrices, .. } = problem;
    let items = a.items;
    let n = a.columns;
    let kept = problem.rows.min(n);
    let for_all = |batch: Batch| if matrices == items { batch } else { batch.repeated(items) };

    let [packed, exponents] = problem.balance(encoder, Batch { items: matrices, ..a }, problem.damping)?;
    let [c, b_exponents] = problem.balance(encoder, b, 0.0)?;
    let mut floats = |rows, columns| room(encoder, DType::F32, [matrices, rows, columns]);
    let [tau, r, taus, sizes, z, z_tau] =
        [floats(kept, 1), floats(kept, n), floats(kept, 1), floats(n, 2), floats(n, kept), floats(kept, 1)];
    let [order, z_rows, z_exponents, findings] =
        [n, n, kept, FINDINGS].map(|rows| room(encoder, DType::I32, [matrices, rows, 1]));
    factor(encoder, packed, tau)?;
    reflect(encoder, for_all(packed.submatrix(.., ..kept)), for_all(tau), c, true)?;

    let pivoted = [
        ("r", r),
        ("taus", taus),
        ("sizes", sizes),
        ("order", order),
        ("exponents", exponents),
        ("findings", findings),
        ("z", z),
        ("z_rows", z_rows),
        ("z_exponents", z_exponents),
    ];
    let mut pivoting = problem.with_rule(Arrays::new(FILES).written(pivoted).read([("packed", packed)]));
    pivoting.set("step", 0).run(encoder, "start_pivoting", matrices * n.div_ceil(COLUMNS_OF_GROUP).max(1))?;
    for step in 0..kept {
        pivoting.set("step", step).run(encoder, "choose_pivot", matrices)?;
        pivoting.run(encoder, "eliminate", matrices * (n - step - 1).div_ceil(COLUMNS_OF_GROUP))?;
    }
    reflect(encoder, for_all(r.submatrix(.., ..kept)), for_all(taus), c.submatrix(..kept, ..), true)?;
    pivoting.run(encoder, "sort_units", matrices)?;
    pivoting.run(encoder, "transpose_row", matrices * kept)?;
    factor(encoder, z, z_tau)?;

    // The condition's estimate needs a column of each.
    let [y, w] = [(); 2].map(|()| room(encoder, DType::F32, [items, n, b.columns.max(1)]));
    let units = room(encoder, DType::I32, [items, b.columns, 1]);
    let own = [("c", c), ("b_exponents", b_exponents), ("y", y), ("w", w), ("units", units)];
    let workspace = [&pivoted.map(|(name, batch)| (name, for_all(batch)))[..], &own].concat();
    let solving = problem.with_rule(Arrays::new(FILES).window(Usage::Written, &workspace));
    solving.run(encoder, "solve_triangles", items * b.columns)?;
    reflect(encoder, for_all(z), for_all(z_tau), w.submatrix(.., ..b.columns), false)?;
    solving
        .clone()
        .read([("given", a)])
        .read([("b", b)])
        .read([("weights", problem.weights.unwrap_or(NONE))])
        .written([("x", outputs.x)])
        .written([("residual", outputs.residual)])
        .run(encoder, "answer", items * b.columns)?;
    solving
        .written([("rank", outputs.rank)])
        .written([("status", outputs.status)])
        .written([("condition", outputs.condition.unwrap_or(NONE))])
        .run(encoder, "conclude", items)
}
