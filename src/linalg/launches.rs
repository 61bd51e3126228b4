//! The algorithms, as the launches that they are made of. Operands have been checked.

use kernsmith_codegen::linalg::{
    self, Application, Batch, Decomposition, Jacobi, MAX_BLOCK_SIZE, Outputs, Part, Tile, panel_width,
};

use crate::sequence::{Memory, Sequence};
use crate::{DType, Result, Target};

pub(super) struct Launches<'a> {
    pub sequence: Sequence<'a>,
    /// The widest type that a launch so far computes in.
    pub math: DType,
    pub target: Target,
    block_size: Option<usize>,
    /// The address and the bytes of the last T, whose room the next can take.
    t_room: (u64, usize),
}

impl<'a> Launches<'a> {
    pub fn new(
        sequence: Sequence<'a>,
        target: Target,
        dtype: DType,
        block_size: Option<usize>,
    ) -> Launches<'a> {
        Launches { sequence, math: dtype, target, block_size, t_room: (0, 0) }
    }

    /// Takes panels off the left, and updates what is right of them, until the rest fits in registers.
    pub fn factor(&mut self, mut a: Batch, mut tau: Batch) -> Result<()> {
        while !a.is_empty() {
            let may_finish = self.block_size.is_none_or(|size| tau.rows <= size);
            if let Some(tile) = Tile::holding(a.dtype, a.rows, a.columns).filter(|_| may_finish) {
                return self.sequence.launch(&tile.factor(a, tau));
            }
            // Rounded up, so that several panels share a kernel.
            let rows = a.rows.next_power_of_two();
            let width =
                panel_width(a.dtype, rows).min(self.block_size.unwrap_or(MAX_BLOCK_SIZE)).min(tau.rows);
            let (panel, panel_tau) = (a.until(a.rows, width), tau.until(width, 1));
            self.sequence.launch(&match Tile::holding(a.dtype, rows, width) {
                Some(tile) => tile.factor(panel, panel_tau),
                None => linalg::factor_in_memory(panel, panel_tau),
            })?;
            self.reflect(panel, panel_tau, a.from(0, width), Application::ADJOINT)?;
            (a, tau) = (a.from(width, width), tau.from(width, 0));
        }
        Ok(())
    }

    /// Multiplies `c` from the left by the reflectors in the columns of `v`.
    pub fn reflect(&mut self, v: Batch, tau: Batch, c: Batch, application: Application) -> Result<()> {
        self.multiply(v, tau, c, application, false)
    }

    pub fn form_q(&mut self, v: Batch, tau: Batch, q: Batch) -> Result<()> {
        self.sequence.launch(&linalg::extract(Part::V, v.until(0, 0), q))?;
        // A later reflector leaves these columns of the identity as they are.
        self.multiply(v.until(v.rows, q.columns), tau.until(q.columns, 1), q, Application::PLAIN, true)
    }

    fn multiply(
        &mut self,
        v: Batch,
        tau: Batch,
        c: Batch,
        application: Application,
        is_identity: bool,
    ) -> Result<()> {
        if v.is_empty() || c.is_empty() {
            return Ok(());
        }
        if let Some(tile) = Tile::reflecting(v, c, self.target).filter(|_| self.block_size.is_none()) {
            return self.sequence.launch(&tile.reflect(v, tau, c, application));
        }
        let is_shared = v.strides[0] == 0 && tau.strides[0] == 0;
        let (items, size) = (if is_shared { 1 } else { c.items }, self.block_size.unwrap_or(MAX_BLOCK_SIZE));
        let t = Batch::packed(v.dtype, [items, size.min(v.columns), v.columns], |bytes| {
            if bytes > self.t_room.1 {
                self.t_room = (self.sequence.allocate(bytes), bytes);
            }
            self.t_room.0
        })?;
        self.build_t(Batch { items, ..v }, tau, t)?;
        self.apply_blocks([v, if is_shared { t.repeated(c.items) } else { t }, c], application, is_identity)
    }

    pub fn build_t(&mut self, v: Batch, tau: Batch, t: Batch) -> Result<()> {
        if t.is_empty() {
            return Ok(());
        }
        self.math = linalg::wide(self.math);
        self.sequence.launch(&linalg::build_t(v, tau, t))
    }

    pub fn apply_blocks(
        &mut self,
        [v, t, c]: [Batch; 3],
        application: Application,
        is_identity: bool,
    ) -> Result<()> {
        if t.is_empty() || c.is_empty() {
            return Ok(());
        }
        self.math = linalg::wide(self.math);
        self.sequence.launch(&linalg::apply_blocks([v, t, c], application, is_identity, self.target))
    }

    /// A plain QR does the bulk of the work. Only its small triangle is pivoted, to find the rank.
    pub fn least_squares(
        &mut self,
        [a, b]: [Batch; 2],
        tolerance: Option<f64>,
        is_reduced: bool,
        outputs: Outputs,
    ) -> Result<()> {
        let items = a.items;
        if items == 0 {
            return Ok(());
        }
        self.clear(outputs.status)?;
        let is_shared = items > 1 && a.strides[0] == 0;
        let distinct = if is_shared { a.repeated(1) } else { a };
        let [r, c] = match is_reduced {
            true => [self.copy(distinct.until(a.columns, a.columns))?, self.copy(b)?],
            false => self.triangularize(distinct, b)?,
        };
        let decomposition = Decomposition::new(r, |bytes| self.sequence.allocate(bytes))?;
        self.sequence.launch(&linalg::reveal_rank(decomposition, a.rows, tolerance))?;
        let y = Decomposition::part(a.columns, a.dtype, [items, a.columns, b.columns], |bytes| {
            self.sequence.allocate(bytes)
        })?;
        let decomposition = if is_shared { decomposition.repeated(items) } else { decomposition };
        self.sequence.launch(&linalg::solve_least_squares(decomposition, c, y, outputs))
    }

    /// Returns matrices that have R in their upper triangles, and Q^H b.
    fn triangularize(&mut self, a: Batch, b: Batch) -> Result<[Batch; 2]> {
        let count = a.rows.min(a.columns);
        let together = Tile::holding(a.dtype, a.rows, a.columns + b.columns);
        if let Some(tile) = together.filter(|_| a.items == b.items && a.rows > 0) {
            let mut part = |rows, columns| {
                Decomposition::part(a.columns, a.dtype, [a.items, rows, columns], |bytes| {
                    self.sequence.allocate(bytes)
                })
            };
            let outputs = [part(count, a.columns)?, part(b.rows, b.columns)?];
            self.sequence.launch(&tile.factor_and_reflect([a, b], outputs, a.until(0, 0)))?;
            return Ok(outputs);
        }
        let ([factors, tau], c) = (self.factor_copy(a)?, self.copy(b)?);
        // Under one A, all right-hand sides are the columns of one matrix.
        let columns = if a.items == 1 { Batch { items: 1, columns: c.items * c.columns, ..c } } else { c };
        self.reflect(factors.until(a.rows, count), tau, columns, Application::ADJOINT)?;
        Ok([factors.until(count, a.columns), c])
    }

    /// Jacobi's method on a square matrix, or on the R of a tall one. `u` may have no columns, and `vh` then has none.
    pub fn svd(&mut self, jacobi: Jacobi, a: Batch, [u, values, vh, status]: [Batch; 4]) -> Result<()> {
        let order = a.columns;
        let tall = (a.rows > order).then(|| self.factor_copy(a)).transpose()?;
        let square = tall.map_or(a, |[factors, _]| factors.until(order, order));
        let w = self.scratch(u.until(order, order))?;
        self.sequence.launch(&jacobi.svd(square, tall.is_some(), [w, vh, values, status]))?;

        let tau = self.scratch(w.until(w.columns, 1))?;
        self.factor(w, tau)?;
        self.sequence.launch(&linalg::extract(Part::Signs, w, u))?;
        self.multiply(w, tau, u.until(order, order), Application::PLAIN, true)?;
        tall.map_or(Ok(()), |[factors, tau]| self.reflect(factors, tau, u, Application::PLAIN))
    }

    /// Returns the packed factors and tau, in the workspace.
    fn factor_copy(&mut self, a: Batch) -> Result<[Batch; 2]> {
        let (factors, tau) =
            (self.copy(a)?, self.scratch(Batch { rows: a.rows.min(a.columns), columns: 1, ..a })?);
        self.factor(factors, tau)?;
        Ok([factors, tau])
    }

    fn copy(&mut self, from: Batch) -> Result<Batch> {
        let to = self.scratch(from)?;
        self.sequence.copy(&memory(from)?, &memory(to)?)?;
        Ok(to)
    }

    pub fn clear(&mut self, batch: Batch) -> Result<()> {
        self.sequence.clear(&memory(batch)?)
    }

    fn scratch(&mut self, like: Batch) -> Result<Batch> {
        Ok(Batch::packed(like.dtype, [like.items, like.rows, like.columns], |bytes| {
            self.sequence.allocate(bytes)
        })?)
    }
}

fn memory(batch: Batch) -> Result<Memory> {
    let (address, layout) = batch.layout()?;
    Ok((batch.dtype, address, layout))
}
