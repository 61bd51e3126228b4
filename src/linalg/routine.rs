//! Each routine's operands, and what their shapes must be.

use kernsmith_codegen::layout::Operand;
use kernsmith_codegen::linalg::ItemKind::{Matrix, Scalar, Vector};
use kernsmith_codegen::linalg::{Application, Batch, MAX_BLOCK_SIZE, Operands, Part};
use kernsmith_codegen::op::signature::Role::{Read, Write};
use kernsmith_codegen::wgsl;
use smallvec::SmallVec;

use super::launches::Launches;
use super::lstsq::Lstsq;
use super::options::{Side, Transpose};
use super::signature::{NamedRoles, Signature, check_length};
use super::small::Small;
use crate::{Arg, DType, Error, OpError, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Routine {
    Larfg,
    Larf(Side, Transpose),
    Larft,
    Larfb(Side, Transpose),
    Extract(Part),
    Geqrf,
    Ormqr(Side, Transpose),
    Orgqr,
    Lstsq(Lstsq),
    Small(Small),
    #[cfg(feature = "solver")]
    Intake {
        triangle: Option<super::Triangle>,
        scale: f64,
        in_place: bool,
    },
}

impl Routine {
    fn signature(self) -> Signature {
        match self {
            Routine::Larfg => ("larfg", &[("x", Write), ("tau", Write)]),
            Routine::Larf(..) => ("larf", &[("v", Read), ("tau", Read), ("c", Write)]),
            Routine::Larft => ("larft", &[("factors", Read), ("tau", Read), ("t", Write)]),
            Routine::Larfb(..) => ("larfb", &[("factors", Read), ("t", Read), ("c", Write)]),
            Routine::Extract(Part::V) => ("extract_v", &[("factors", Read), ("v", Write)]),
            Routine::Extract(_) => ("extract_r", &[("factors", Read), ("r", Write)]),
            Routine::Geqrf => ("geqrf", &[("a", Write), ("tau", Write)]),
            Routine::Ormqr(..) => ("ormqr", &[("factors", Read), ("tau", Read), ("c", Write)]),
            Routine::Orgqr => ("orgqr", &[("factors", Read), ("tau", Read), ("q", Write)]),
            Routine::Small(small) => small.signature(),
            #[cfg(feature = "solver")]
            Routine::Intake { in_place: true, .. } => ("solver", &[("a", Write), ("sizes", Write)]),
            #[cfg(feature = "solver")]
            Routine::Intake { .. } => ("solver", &[("a", Read), ("sizes", Write), ("copy", Write)]),
            // Its operands depend on its options.
            Routine::Lstsq(_) => ("lstsq", &[]),
        }
    }

    pub fn name(self) -> &'static str {
        self.signature().0
    }

    pub fn operands(self) -> NamedRoles {
        match self {
            Routine::Lstsq(lstsq) => lstsq.operands(),
            _ => self.signature().1.into(),
        }
    }

    pub fn has_block_size(self) -> bool {
        matches!(self, Routine::Geqrf | Routine::Ormqr(..) | Routine::Orgqr)
    }

    /// Refuses what WebGPU has no shaders for.
    pub fn check_for_webgpu(self, dtype: DType) -> Result<()> {
        use Routine::*;
        if !matches!(self, Larfg | Larf(..) | Extract(_) | Geqrf | Ormqr(..) | Orgqr | Lstsq(_)) {
            return Err(Error::unsupported(format!("{} does not run on WebGPU", self.name())));
        }
        Ok(wgsl::linalg::check_dtype(dtype)?)
    }

    /// Names the arguments, of which the last may be missing.
    pub fn bind<'a>(self, args: &'a [Arg]) -> SmallVec<[Operand<'a>; 8]> {
        let named = self.operands().into_iter().zip(args);
        named.map(|((name, role), arg)| arg.operand(name, role)).collect()
    }

    /// Checks the operands, and gives `launches` the work.
    pub fn describe(self, call: &Operands, launches: &mut Launches) -> Result<()> {
        match self {
            Routine::Larfg => {
                let [x, tau] = call.batches([Vector, Scalar])?;
                if x.rows == 0 { launches.clear(tau) } else { launches.factor(x, tau) }
            }
            Routine::Larf(side, transpose) => {
                let [v, tau, c] = call.batches([Vector, Scalar, Matrix])?;
                let (c, application) = from_the_left(call, side, transpose, v, c)?;
                launches.reflect(v, tau, c, application)
            }
            Routine::Larft => {
                let [factors, tau, t] = call.batches([Matrix, Vector, Matrix])?;
                let v = reflectors(call, 1, factors, tau.rows)?;
                call.require(2, t.columns == tau.rows, || {
                    format!("have {} columns, one for each tau", tau.rows)
                })?;
                check_block_size(call, 2, t)?;
                launches.build_t(v, tau, t)
            }
            Routine::Larfb(side, transpose) => {
                let [factors, t, c] = call.batches([Matrix, Matrix, Matrix])?;
                let v = reflectors(call, 1, factors, t.columns)?;
                check_block_size(call, 1, t)?;
                let (c, application) = from_the_left(call, side, transpose, v, c)?;
                launches.apply_blocks([v, t, c], application, false)
            }
            Routine::Extract(part) => {
                let [factors, out] = call.batches([Matrix, Matrix])?;
                let Batch { rows, columns, .. } = factors;
                let most = factors.rows.min(factors.columns);
                match part {
                    Part::V => call.require(1, out.rows == rows && out.columns <= most, || {
                        format!("have {rows} rows and at most {most} columns")
                    }),
                    _ => call.require(1, out.rows <= rows && out.columns == columns, || {
                        format!("have at most {rows} rows, and {columns} columns")
                    }),
                }?;
                launches.extract(part, factors, out)
            }
            Routine::Geqrf => {
                let [a, tau] = call.batches([Matrix, Vector])?;
                check_length(call, 1, tau, a)?;
                launches.factor(a, tau)
            }
            Routine::Ormqr(side, transpose) => {
                let [factors, tau, c] = call.batches([Matrix, Vector, Matrix])?;
                let v = reflectors(call, 1, factors, tau.rows)?;
                let (c, application) = from_the_left(call, side, transpose, v, c)?;
                launches.reflect(v, tau, c, application)
            }
            Routine::Orgqr => {
                let [factors, tau, q] = call.batches([Matrix, Vector, Matrix])?;
                let v = reflectors(call, 1, factors, tau.rows)?;
                call.require(2, q.rows == v.rows && q.columns <= v.rows, || {
                    format!("have {} rows, and at most as many columns", v.rows)
                })?;
                launches.form_q(v, tau, q)
            }
            Routine::Lstsq(lstsq) => lstsq.describe(call, launches),
            Routine::Small(small) => small.describe(call, launches),
            #[cfg(feature = "solver")]
            Routine::Intake { triangle, scale, in_place } => {
                let matrix = (call.dtype()?, Matrix);
                let size = (DType::F64, Scalar);
                let batches = match in_place {
                    true => call.typed_batches([matrix, size]).map(|[a, sizes]| [a, a, sizes])?,
                    false => {
                        call.typed_batches([matrix, size, matrix]).map(|[a, sizes, copy]| [a, copy, sizes])?
                    }
                };
                launches.recorder.launch(&kernsmith_codegen::linalg::intake(batches, triangle, scale))
            }
        }
    }
}

/// The first `count` columns of `factors`, as the operand at `position` asks.
fn reflectors(call: &Operands, position: usize, factors: Batch, count: usize) -> Result<Batch> {
    let most = factors.rows.min(factors.columns);
    call.require(position, count <= most, || format!("be for at most the {most} reflectors of `factors`"))?;
    Ok(factors.submatrix(.., ..count))
}

fn check_block_size(call: &Operands, position: usize, t: Batch) -> Result<(), OpError> {
    let fits = t.rows <= MAX_BLOCK_SIZE && (t.rows > 0 || t.columns == 0);
    call.require(position, fits, || {
        format!("have 1 to {MAX_BLOCK_SIZE} rows, one for each reflector of a block")
    })
}

/// A product on the right is the transpose of one on the left.
fn from_the_left(
    call: &Operands,
    side: Side,
    transpose: Transpose,
    v: Batch,
    c: Batch,
) -> Result<(Batch, Application)> {
    let (c, application, lines) = match side {
        Side::Left => (c, transpose.application(), "rows"),
        Side::Right => (c.transposed(), transpose.application().transposed(), "columns"),
    };
    call.require(2, c.rows == v.rows, || format!("have {} {lines}, the length of the reflectors", v.rows))?;
    Ok((c, application))
}
