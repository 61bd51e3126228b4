//! Dense QR in LAPACK's packed form.

use kernsmith_templates::wgsl;

use super::arrays::Arrays;
use super::{STEPS_AT_ONCE, threads_for};
use crate::linalg::sparse::{Height, STRIP};
use crate::linalg::{Batch, Part};
use crate::wgsl::Encoder;
use crate::wgsl::shader::{THREADS, check_count};

const FILES: &[&str] = &[wgsl::PANEL, wgsl::QR];

fn arrays(rows: usize, encoder: &impl Encoder) -> Arrays {
    let mut arrays = Arrays::new(FILES);
    arrays.threads = threads_for(Height::of(rows), encoder.limits());
    arrays
}

/// Room for a triangle of each panel of this many reflectors, which lie side by side.
fn triangles(encoder: &mut impl Encoder, like: Batch, items: usize, reflectors: usize) -> Batch {
    let stride = STRIP * reflectors;
    let address = encoder.allocate(items.saturating_mul(stride * like.dtype.size()));
    Batch {
        address,
        items,
        rows: STRIP,
        columns: reflectors,
        strides: [stride as i64, 1, STRIP as i64],
        ..like
    }
}

/// Factors `a` in place, with a dispatch for each panel.
pub fn factor<E: Encoder>(encoder: &mut E, a: Batch, tau: Batch) -> Result<(), E::Error> {
    if a.is_empty() {
        return Ok(());
    }
    let t = triangles(encoder, a, a.items, tau.rows);
    let mut arrays =
        arrays(a.rows, encoder).written([("a", a), ("v", a)]).written([("t", t)]).written([("tau", tau)]);
    let strips = a.columns.div_ceil(STRIP);
    (0..strips.min(tau.rows.div_ceil(STRIP) + 1)).try_for_each(|step| {
        arrays.set("step", step).run(encoder, "factor_strips", (strips - step) * a.items)
    })
}

/// Multiplies `c` from the left by the reflectors in the columns of `v`, or by their transpose.
pub fn reflect<E: Encoder>(
    encoder: &mut E,
    v: Batch,
    tau: Batch,
    c: Batch,
    is_transposed: bool,
) -> Result<(), E::Error> {
    if v.is_empty() || c.is_empty() {
        return Ok(());
    }
    let is_shared = v.strides[0] == 0 && tau.strides[0] == 0;
    let t = triangles(encoder, v, if is_shared { 1 } else { c.items }, v.columns);
    let panels = v.columns.div_ceil(STRIP);
    // The shader never reads `a`, but its functions name it.
    let building =
        arrays(v.rows, encoder).read([("v", v), ("a", v)]).read([("tau", tau)]).written([("t", t)]);
    building.run(encoder, "build_triangles", panels * t.items)?;

    let t = if is_shared { t.repeated(c.items) } else { t };
    let mut arrays = arrays(v.rows, encoder).read([("v", v)]).read([("t", t)]).written([("a", c)]);
    arrays.set("is_adjoint", is_transposed.into()).set("steps", STEPS_AT_ONCE);
    let groups = c.columns.div_ceil(STRIP) * c.items;
    (0..panels)
        .step_by(STEPS_AT_ONCE)
        .try_for_each(|step| arrays.set("step", step).run(encoder, "reflect_steps", groups))
}

/// Writes V or R to `out`. Past the columns of `packed`, V is the identity.
pub fn extract<E: Encoder>(encoder: &mut E, part: Part, packed: Batch, out: Batch) -> Result<(), E::Error> {
    let count = out.items * out.rows * out.columns;
    check_count(count)?;
    let mut arrays = Arrays::new(FILES).read([("packed", packed)]).written([("out", out)]);
    arrays.set("is_r", (part == Part::R).into()).run(encoder, "extract", count.div_ceil(THREADS))
}
