//! The derivative of each operator and method. Ties and kinks are as in PyTorch.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use super::symbol::Symbol;
use crate::dtype::DType;
use crate::ir::Intrinsic::{self, *};
use crate::ir::graph::Action;

/// How a result changes with one operand: by `change * factor / divisor` where the `gate` holds, and else not at all.
///
/// A real result of a complex operand changes by the real part of that.
#[derive(Clone, Copy, Default)]
pub(super) struct Partial<'g> {
    factor: Option<Symbol<'g>>,
    divisor: Option<Symbol<'g>>,
    gate: Option<Symbol<'g>>,
    is_conjugation: bool,
}

fn one<'g>() -> Partial<'g> {
    Partial::default()
}

fn times(factor: Symbol) -> Partial {
    Partial { factor: Some(factor), ..one() }
}

fn over(divisor: Symbol) -> Partial {
    one().over(divisor)
}

impl<'g> Partial<'g> {
    fn over(self, divisor: Symbol<'g>) -> Partial<'g> {
        Partial { divisor: Some(divisor), ..self }
    }

    fn only_if(self, gate: Symbol<'g>) -> Partial<'g> {
        Partial { gate: Some(gate), ..self }
    }

    /// Whether it may stop a change altogether.
    pub fn is_gated(self) -> bool {
        self.gate.is_some()
    }

    /// The map that takes the result's gradient to the operand's.
    pub fn adjoint(self) -> Partial<'g> {
        Partial {
            factor: self.factor.map(Symbol::conjugate),
            divisor: self.divisor.map(Symbol::conjugate),
            ..self
        }
    }

    /// What a change becomes, in this dtype. If it `may_be_masked`, a zero stands for no change, which stays none.
    pub fn apply(self, change: Symbol<'g>, may_be_masked: bool, to: DType) -> Symbol<'g> {
        let Partial { factor, divisor, gate, is_conjugation } = self;
        let complex = [factor, divisor].into_iter().flatten().find(|term| term.is_complex());
        let dtype = complex.unwrap_or(change).dtype();

        let mut value = if is_conjugation { change.conjugate() } else { change.cast(dtype) };
        value = factor.map_or(value, |factor| value * factor.cast(dtype));
        value = divisor.map_or(value, |divisor| value / divisor.cast(dtype));
        if may_be_masked && factor.or(divisor).is_some() {
            value = value.vanishing_with(&[change]);
        }
        gate.map_or(value, |gate| value.only_if(gate)).cast(to)
    }
}

/// That of a step's result `y` by the input at `position`. There is none where the result is constant in steps.
pub(super) fn partial<'g>(
    action: Action,
    inputs: &[Symbol<'g>],
    y: Symbol<'g>,
    position: usize,
) -> Option<Partial<'g>> {
    match (action, inputs) {
        // Rounding to a narrower float passes a gradient on as it is.
        (Action::Cast(_), _) => Some(one()),
        (Action::Select, &[condition, ..]) => {
            Some(one().only_if(if position == 1 { condition } else { !condition }))
        }
        (Action::Intrinsic(intrinsic, _), &[x]) => of_one(intrinsic, x, y),
        (Action::Intrinsic(intrinsic, _), &[a, b]) => of_two(intrinsic, [a, b], y, position),
        (Action::Intrinsic(MulAdd, _), &[a, b, _]) => Some([times(b), times(a), one()][position]),
        (Action::Intrinsic(Clamp, _), &[x, low, high]) => Some(one().only_if(match position {
            0 => low.is_at_most(x) & x.is_at_most(high),
            1 => x.is_under(low) & low.is_under(high),
            _ => high.is_under(x) | high.is_under(low),
        })),
        _ => None,
    }
}

fn of_one<'g>(intrinsic: Intrinsic, x: Symbol<'g>, y: Symbol<'g>) -> Option<Partial<'g>> {
    let is_nonzero = || !x.equals(0.0);
    let minus_i = || x.units().get(1).map(|&i| -i);
    let one_less_square = || (1.0 - x) * (1.0 + x);
    let gaussian = || FRAC_2_SQRT_PI * (-(x * x)).apply(Exp);
    Some(match intrinsic {
        Re | Fract => one(),
        Neg => times(x.constant(-1.0)),
        Conj => Partial { is_conjugation: true, ..one() },
        Im => times(minus_i()?),
        Arg => times(minus_i()?).over(x).only_if(is_nonzero()),
        Norm if x.is_complex() => times(x.conjugate()).over(y).only_if(is_nonzero()),
        Abs | Norm => times(x.apply(Signum)).only_if(is_nonzero()),
        NormSqr => times(2.0 * x.conjugate()),
        Recip => times(-(y * y)),
        Sqrt => over(2.0 * y),
        Rsqrt => times(-0.5 * y * y * y),
        Cbrt => over(3.0 * y * y),
        Exp => times(y),
        Exp2 => times(y * LN_2),
        ExpM1 => times(x.apply(Exp)),
        Ln => over(x),
        Log2 => over(x * LN_2),
        Log10 => over(x * LN_10),
        Ln1p => over(1.0 + x),
        Sin => times(x.apply(Cos)),
        Cos => times(-x.apply(Sin)),
        Tan => times(1.0 + y * y),
        Asin => over(one_less_square().apply(Sqrt)),
        Acos => over(-one_less_square().apply(Sqrt)),
        Atan => over(1.0 + x * x),
        Sinh => times(x.apply(Cosh)),
        Cosh => times(x.apply(Sinh)),
        Tanh => times(1.0 - y * y),
        Asinh => over(x.with(Hypot, 1.0)),
        Acosh => {
            let x = if x.is_complex() { x } else { x.apply(Abs) };
            over((x - 1.0).apply(Sqrt) * (x + 1.0).apply(Sqrt))
        }
        Atanh => over(one_less_square()),
        Erf => times(gaussian()),
        Erfc => times(-gaussian()),
        ToDegrees => times(x.constant(1f64.to_degrees())),
        ToRadians => times(x.constant(1f64.to_radians())),
        _ => return None,
    })
}

fn of_two<'g>(
    intrinsic: Intrinsic,
    [a, b]: [Symbol<'g>; 2],
    y: Symbol<'g>,
    position: usize,
) -> Option<Partial<'g>> {
    let own = [a, b][position];
    let other = [b, a][position];
    Some(match (intrinsic, position) {
        (Add, _) | (Sub | Rem | RemEuclid | FromParts, 0) => one(),
        (Sub, _) => times(b.constant(-1.0)),
        (Mul, _) => times(other),
        (Div, 0) => over(b),
        (Div, _) => times(-y).over(b),
        (Rem | RemEuclid, _) => times(((y - a) / b).apply(Round)),
        (FromParts, _) => times(y.units()[1]),
        (Min | Max, _) => times(a.constant(0.5).or_else(a.equals(b), 1.0)).only_if(own.equals(y)),
        (Power, 0) => times(b * a.with(Power, b - 1.0)).only_if(!b.equals(0.0)),
        (Power, _) => times(y * a.apply(Ln)).only_if(!a.equals(0.0) | b.parts()[0].is_under(0.0)),
        (Powi, _) => times(b.cast(a.dtype()) * a.with(Powi, b - 1.0)).only_if(!b.equals(0.0)),
        (Log, 0) => over(a * b.apply(Ln)),
        (Log, _) => times(-y).over(b * b.apply(Ln)),
        (Atan2, _) => {
            let radius = a.with(Hypot, b);
            times([b, -a][position] / radius).over(radius).only_if(!radius.equals(0.0))
        }
        (Hypot, _) => times(own / y).only_if(!y.equals(0.0)),
        (Copysign, 0) => times(a.apply(Signum) * y.apply(Signum)).only_if(!a.equals(0.0)),
        (Nextafter, 0) => one().only_if(!a.equals(b)),
        _ => return None,
    })
}

/// The row-major position of a table's entry, as a `u64`. For a bad index it is the number of entries.
pub(super) fn entry_position<'g>(table: Symbol<'g>, indices: &[Symbol<'g>]) -> Symbol<'g> {
    let mut position = indices[0].cast(DType::U64).constant(0.0);
    let mut count = position.constant(1.0);
    let mut is_good = table.boolean(true);
    for (axis, index) in indices.iter().enumerate() {
        let size = table.step(Action::Size(axis), &[table], &[DType::U64])[0];
        let index = index.cast(DType::U64);
        position = position * size + index;
        count = count * size;
        is_good = is_good & index.is_under(size);
    }
    position.or_else(is_good, count)
}
