//! What a request asks for, and who does it.

use std::sync::Arc;

use kernsmith_codegen::linalg::{ItemKind, Jacobi, MAX_ORDER};

use super::library;
use super::lstsq::Weights;
use crate::linalg::form_of_b;
use crate::{DType, OpError, Result, Target};

/// One block of threads factors each panel of a generated QR. With more elements than this, and so few batch entries
/// that the GPU would idle, cuSOLVER is faster.
const LARGE_QR_ON_GPU: usize = 1 << 20;
const SMALL_BATCH: usize = 8;
/// Least squares cuts a tall matrix's rows into leaves, which keep the GPU busy. That beats cuSOLVER for up to this many
/// columns, with at least this many rows for each.
const TSQR_COLUMNS: usize = 320;
const TSQR_ROWS_PER_COLUMN: usize = 256;
/// The host runs a block's threads in turn, so there it is soon faster not to.
const LARGE_QR_ON_HOST: usize = 1 << 13;

/// Each batch entry costs the host a status, and nothing else bounds the number of those that have no elements.
const MAX_EMPTY_ITEMS: usize = 1 << 20;

/// Who does a request's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// The kernels of [`linalg`](crate::linalg), on the whole batch at once.
    Generated,
    /// cuSOLVER on a GPU, or faer on the host, a matrix at a time.
    Library,
}

/// A request with its shapes checked and its route chosen.
#[derive(Clone, Debug)]
pub struct Plan(Route);

impl Plan {
    /// Who will do the work.
    pub fn route(&self) -> Route {
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Qr,
    Lstsq,
    Lu,
    LuSolve,
    Cholesky,
    CholeskySolve,
    Svd { has_vectors: bool },
    Eigh,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Qr => "qr",
            Kind::Lstsq => "lstsq",
            Kind::Lu => "lu",
            Kind::LuSolve => "lu_solve",
            Kind::Cholesky => "cholesky",
            Kind::CholeskySolve => "cholesky_solve",
            Kind::Svd { .. } => "svd",
            Kind::Eigh => "eigh",
        }
    }
}

/// A request's sizes, checked.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    kind: Kind,
    dtype: DType,
    /// The answers' batch axis, if they have one.
    pub batch: Option<usize>,
    /// Batch entries, rows and columns.
    pub a: [usize; 3],
    pub b: [usize; 3],
    /// Whether a batch entry of `b` is a matrix rather than a vector.
    pub b_is_matrix: bool,
    /// For the rank, if not the default.
    pub tolerance: Option<f64>,
    pub damping: Option<f64>,
    pub weights: Option<Arc<dyn Weights>>,
}

impl Problem {
    pub fn new(
        kind: Kind,
        dtype: DType,
        a_shape: &[usize],
        b_shape: Option<&[usize]>,
    ) -> Result<Problem, OpError> {
        let refuse = |operand, shape: &[usize], rule: &str| {
            OpError::bad_operand(kind.name(), operand, format!("must {rule}, and its shape is {shape:?}"))
        };
        let (mut batch, a) = match *a_shape {
            [rows, columns] => (None, [1, rows, columns]),
            [items, rows, columns] => (Some(items), [items, rows, columns]),
            _ => return Err(refuse("a", a_shape, "be a matrix or a batch of them")),
        };
        let [a_items, a_rows, a_columns] = a;
        if a_rows != a_columns && !matches!(kind, Kind::Qr | Kind::Lstsq | Kind::Lu | Kind::Svd { .. }) {
            return Err(refuse("a", a_shape, "be square"));
        }
        let mut b = [a_items, a_rows, 0];
        let mut b_is_matrix = false;
        if let Some(shape) = b_shape {
            b_is_matrix = form_of_b(a_shape.len() == 3, shape) == ItemKind::Matrix;
            b = match (shape, b_is_matrix) {
                (&[rows], _) => [1, rows, 1],
                (&[items, rows], false) => [items, rows, 1],
                (&[rows, nrhs], true) => [1, rows, nrhs],
                (&[items, rows, nrhs], _) => [items, rows, nrhs],
                _ => return Err(refuse("b", shape, "be a vector, a matrix or a batch of them")),
            };
            let [b_items, b_rows, _] = b;
            if b_rows != a_rows {
                return Err(refuse("b", shape, &format!("have {a_rows} rows, as `a` has")));
            }
            if a_items != b_items && a_items != 1 && b_items != 1 {
                return Err(refuse("b", shape, &format!("have a batch of {a_items} or 1")));
            }
            if batch.is_some() || shape.len() == 3 {
                batch = Some(if a_items == 1 { b_items } else { a_items });
            }
        }
        let is_backed = |sizes: [usize; 3]| Some(sizes[0]) == batch && !sizes.contains(&0);
        if batch.is_some_and(|items| items > MAX_EMPTY_ITEMS) && !is_backed(a) && !is_backed(b) {
            return Err(OpError::misuse(
                kind.name(),
                format!("a batch has at most {MAX_EMPTY_ITEMS} empty items"),
            ));
        }
        Ok(Problem { kind, dtype, batch, a, b, b_is_matrix, tolerance: None, damping: None, weights: None })
    }

    /// Checks the shape of some weights. A batch of them makes a batch of the answers.
    pub fn admit_weights(&mut self, shape: &[usize]) -> Result<(), OpError> {
        let refuse = |rule: String| {
            Err(OpError::bad_operand(
                self.kind.name(),
                "weights",
                format!("must {rule}, and its shape is {shape:?}"),
            ))
        };
        let [_, rows, _] = self.a;
        match *shape {
            [found] | [_, found] if found != rows => {
                return refuse(format!("have one for each of the {rows} rows"));
            }
            [_] => {}
            [items, 0] if items > MAX_EMPTY_ITEMS => {
                return refuse(format!("have at most {MAX_EMPTY_ITEMS} empty items"));
            }
            [items, _] if self.items() == 1 => self.batch = Some(items),
            [items, _] if items == 1 || items == self.items() => {}
            [_, _] => return refuse(format!("have a batch of {} or 1", self.items())),
            _ => return refuse("be a vector or a batch of them".to_owned()),
        }
        Ok(())
    }

    pub fn items(&self) -> usize {
        self.batch.unwrap_or(1)
    }

    /// Chooses the route, unless the caller has.
    pub fn plan(&self, wanted: Option<Route>, target: Target) -> Result<Plan> {
        let [items, rows, columns] = self.a;
        // A library would have nothing to do, and may not say so quietly.
        if self.items() == 0 || rows == 0 || columns == 0 {
            return Ok(Plan(Route::Generated));
        }
        let fits = match self.kind {
            Kind::Lstsq => true,
            _ if target == Target::WEBGPU => false,
            Kind::Qr => true,
            Kind::Svd { has_vectors } => {
                Jacobi::new(self.dtype, rows.min(columns), has_vectors, target).is_some()
            }
            Kind::Eigh => Jacobi::new(self.dtype, rows, false, target).is_some(),
            _ => rows.max(columns) <= MAX_ORDER,
        };
        let elements = rows.saturating_mul(columns);
        let suits_tsqr =
            self.kind == Kind::Lstsq && columns <= TSQR_COLUMNS && rows >= TSQR_ROWS_PER_COLUMN * columns;
        let is_large = match target {
            Target::HOST => elements > LARGE_QR_ON_HOST,
            _ => !suits_tsqr && elements > LARGE_QR_ON_GPU && items <= SMALL_BATCH,
        };
        let default_route = || {
            let needs_library = !fits || (is_large && library::probe(target).is_ok());
            if needs_library { Route::Library } else { Route::Generated }
        };
        match wanted.unwrap_or_else(default_route) {
            Route::Library => library::probe(target).map(|()| Plan(Route::Library)),
            Route::Generated if fits => Ok(Plan(Route::Generated)),
            Route::Generated => {
                let reason =
                    format!("no generated kernel takes {rows} x {columns} in {} on {target}", self.dtype);
                Err(OpError::misuse(self.kind.name(), reason).into())
            }
        }
    }
}
