//! The algorithms, as the launches that they are made of. Operands have been checked.

use kernsmith_codegen::linalg::{self, Application, Batch, Jacobi, MAX_BLOCK_SIZE, Part, Tile, panel_width};
use kernsmith_codegen::wgsl;

use crate::family::Recorder;
use crate::steps::{self, Memory};
use crate::{DType, Result, Target};

pub(super) struct Launches<'a, 'r> {
    pub recorder: &'a mut Recorder<'r>,
    /// The widest type that a launch so far computes in.
    pub math: DType,
    pub target: Target,
    block_size: Option<usize>,
    /// The address and the bytes of the last T, whose room the next can take.
    t_room: (u64, usize),
}

impl<'a, 'r> Launches<'a, 'r> {
    pub fn new(recorder: &'a mut Recorder<'r>, dtype: DType, block_size: Option<usize>) -> Self {
        let target = recorder.limits().target;
        Launches { recorder, math: dtype, target, block_size, t_room: (0, 0) }
    }

    /// Takes panels off the left, and updates what is right of them, until the rest fits in registers.
    pub fn factor(&mut self, mut a: Batch, mut tau: Batch) -> Result<()> {
        if self.target == Target::WEBGPU {
            return wgsl::linalg::factor(self.recorder, a, tau);
        }
        while !a.is_empty() {
            let may_finish = self.block_size.is_none_or(|size| tau.rows <= size);
            if let Some(tile) = Tile::holding(a.dtype, a.rows, a.columns).filter(|_| may_finish) {
                return self.recorder.launch(&tile.factor(a, tau));
            }
            // Rounded up, so that several panels share a kernel.
            let rows = a.rows.next_power_of_two();
            let width =
                panel_width(a.dtype, rows).min(self.block_size.unwrap_or(MAX_BLOCK_SIZE)).min(tau.rows);
            let panel = a.submatrix(.., ..width);
            let panel_tau = tau.submatrix(..width, ..1);
            self.recorder.launch(&match Tile::holding(a.dtype, rows, width) {
                Some(tile) => tile.factor(panel, panel_tau),
                None => linalg::factor_in_memory(panel, panel_tau),
            })?;
            self.reflect(panel, panel_tau, a.submatrix(.., width..), Application::ADJOINT)?;
            a = a.submatrix(width.., width..);
            tau = tau.submatrix(width.., ..);
        }
        Ok(())
    }

    /// Multiplies `c` from the left by the reflectors in the columns of `v`.
    pub fn reflect(&mut self, v: Batch, tau: Batch, c: Batch, application: Application) -> Result<()> {
        self.multiply(v, tau, c, application, false)
    }

    pub fn extract(&mut self, part: Part, packed: Batch, out: Batch) -> Result<()> {
        match self.target {
            Target::WEBGPU => wgsl::linalg::extract(self.recorder, part, packed, out),
            _ => self.recorder.launch(&linalg::extract(part, packed, out)),
        }
    }

    pub fn form_q(&mut self, v: Batch, tau: Batch, q: Batch) -> Result<()> {
        self.extract(Part::V, v.submatrix(..0, ..0), q)?;
        // A later reflector leaves these columns of the identity as they are.
        self.multiply(
            v.submatrix(.., ..q.columns),
            tau.submatrix(..q.columns, ..1),
            q,
            Application::PLAIN,
            true,
        )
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
        if self.target == Target::WEBGPU {
            return wgsl::linalg::reflect(self.recorder, v, tau, c, application.adjoint);
        }
        if let Some(tile) = Tile::reflecting(v, c, self.target).filter(|_| self.block_size.is_none()) {
            return self.recorder.launch(&tile.reflect(v, tau, c, application));
        }
        let is_shared = v.strides[0] == 0 && tau.strides[0] == 0;
        let (items, size) = (if is_shared { 1 } else { c.items }, self.block_size.unwrap_or(MAX_BLOCK_SIZE));
        let t = Batch::packed(v.dtype, [items, size.min(v.columns), v.columns], |bytes| {
            if bytes > self.t_room.1 {
                self.t_room = (self.recorder.allocate(bytes), bytes);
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
        self.recorder.launch(&linalg::build_t(v, tau, t))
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
        self.recorder.launch(&linalg::apply_blocks([v, t, c], application, is_identity, self.target))
    }

    /// Jacobi's method on a square matrix, or on the R of a tall one. `u` may have no columns, and `vh` then has none.
    pub fn svd(&mut self, jacobi: Jacobi, a: Batch, [u, values, vh, status]: [Batch; 4]) -> Result<()> {
        let order = a.columns;
        let tall = (a.rows > order).then(|| self.factor_copy(a)).transpose()?;
        let square = tall.map_or(a, |[factors, _]| factors.submatrix(..order, ..order));
        let w = self.scratch(u.submatrix(..order, ..order))?;
        self.recorder.launch(&jacobi.svd(square, tall.is_some(), [w, vh, values, status]))?;

        let tau = self.scratch(w.submatrix(..w.columns, ..1))?;
        self.factor(w, tau)?;
        self.recorder.launch(&linalg::extract(Part::Signs, w, u))?;
        self.multiply(w, tau, u.submatrix(..order, ..order), Application::PLAIN, true)?;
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
        steps::copy_elements(self.recorder, &memory(from)?, &memory(to)?)?;
        Ok(to)
    }

    pub fn clear(&mut self, batch: Batch) -> Result<()> {
        steps::clear(self.recorder, &memory(batch)?)
    }

    pub fn scratch(&mut self, like: Batch) -> Result<Batch> {
        Ok(Batch::packed(like.dtype, [like.items, like.rows, like.columns], |bytes| {
            self.recorder.allocate(bytes)
        })?)
    }
}

fn memory(batch: Batch) -> Result<Memory> {
    let (address, layout) = batch.layout()?;
    Ok(Memory { dtype: batch.dtype, address, layout })
}
