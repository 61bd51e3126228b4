//! Every operator and method, three ways: in a kernel, through `scalar`, and as the standard library has it.

use std::collections::BTreeSet;

use kernsmith::{Complex32, Complex64, DType, Element, Sku, op};
use kernsmith_codegen::ir::Intrinsic;

use super::oracle::format::Format;
use super::oracle::*;
use crate::support::device_for;

/// The expressions of one op, with what each gives for a row of operands through `scalar` and in plain Rust.
struct Group {
    op: kernsmith::Op,
    dtypes: [DType; 4],
    expressions: &'static [&'static str],
    scalar: fn(&[Number]) -> Vec<Number>,
    standard: fn(&[Number]) -> Vec<Number>,
    /// Relative, in epsilons. With none, the bits must agree.
    slack: Option<f64>,
}

/// Each entry is `result type: expression`, then `=> plain Rust` where the same tokens will not do.
macro_rules! group {
    ($T:ident, $slack:expr, |$a:ident, $b:ident, $c:ident, $n:ident| $($name:ident: $type:ty = $body:expr $(=> $plain:expr)?;)*) => {{
        #[op]
        #[allow(unused_variables)]
        fn all($a: $T, $b: $T, $c: $T, $n: u32) -> ($($type),*) {
            ($($body),*)
        }
        #[allow(unused_variables)]
        fn standard(row: &[Number]) -> Vec<Number> {
            let ($a, $b, $c, $n) = ($T::of(row[0]), $T::of(row[1]), $T::of(row[2]), u32::of(row[3]));
            vec![$(<$type>::number(group!(@first $($plain,)? $body))),*]
        }
        fn scalar(row: &[Number]) -> Vec<Number> {
            let ($($name),*) = all::scalar($T::of(row[0]), $T::of(row[1]), $T::of(row[2]), u32::of(row[3]));
            vec![$($name.number()),*]
        }
        let dtypes = [$T::DTYPE, $T::DTYPE, $T::DTYPE, DType::U32];
        Group { op: all::op(), dtypes, expressions: &[$(stringify!($body)),*], scalar, standard, slack: $slack }
    }};
    (@first $first:expr $(, $rest:expr)?) => { $first };
}

macro_rules! integer_groups {
    ($($T:ident $Bits:ident),*) => {vec![$(
        group!($T, None, |a, b, c, n|
            add: $T = a.wrapping_add(b);
            sub: $T = a.wrapping_sub(b);
            mul: $T = a.wrapping_mul(b);
            div: $T = a / b => if b == 0 { 0 } else { a.wrapping_div(b) };
            rem: $T = a % b => a.checked_rem(b).unwrap_or(0);
            neg: $T = a.wrapping_neg();
            abs: $T = a.abs() => i128::from(a).unsigned_abs() as $T;
            signum: $T = a.signum() => i128::from(a).signum() as $T;
            div_euclid: $T = a.div_euclid(b) => if b == 0 { 0 } else { a.wrapping_div_euclid(b) };
            rem_euclid: $T = a.rem_euclid(b) => a.checked_rem_euclid(b).unwrap_or(0);
            div_ceil: $T = a.div_ceil(b) =>
                (-i128::from(a) * i128::from(b).signum()).checked_div_euclid(i128::from(b).abs()).map_or(0, |q| -q) as $T;
            saturating_add: $T = a.saturating_add(b);
            saturating_sub: $T = a.saturating_sub(b);
            saturating_mul: $T = a.saturating_mul(b);
            pow: $T = a.wrapping_pow(n);
            min: $T = a.min(b);
            max: $T = a.max(b);
            clamp: $T = a.clamp(b.min(c), b.max(c));
            abs_diff: $Bits = a.abs_diff(b);
            negative: bool = a.is_negative() => i128::from(a).is_negative();
            positive: bool = a.is_positive() => a > 0;
            power_of_two: bool = a.is_power_of_two() => u64::try_from(i128::from(a)).is_ok_and(u64::is_power_of_two);
            ilog2: u32 = a.ilog2() => a.checked_ilog2().unwrap_or(0);
        ),
        group!($T, None, |a, b, c, n|
            bits: $T = (a & b | c) ^ !a;
            shl: $T = a << n => a.unbounded_shl(n);
            shr: $T = a >> n => a.unbounded_shr(n);
            wrapping_shl: $T = a.wrapping_shl(n);
            wrapping_shr: $T = a.wrapping_shr(n);
            rotate_left: $T = a.rotate_left(n);
            rotate_right: $T = a.rotate_right(n);
            swap_bytes: $T = a.swap_bytes();
            reverse_bits: $T = a.reverse_bits();
            count_ones: u32 = a.count_ones();
            count_zeros: u32 = a.count_zeros();
            leading_zeros: u32 = a.leading_zeros();
            trailing_zeros: u32 = a.trailing_zeros();
            order: u8 = (a < b) as u8 + 2 * (a <= b) as u8 + 4 * (a > b) as u8 + 8 * (a >= b) as u8;
            equality: bool = (a == b) ^ (a != c);
        ),
    )*]};
}

macro_rules! float_groups {
    ($($T:ident $Bits:ident),*) => {vec![$(
        group!($T, None, |a, b, c, n|
            arithmetic: $T = -(a + b) * (a - c) / b;
            rem: $T = a % b;
            abs: $T = a.abs();
            signum: $T = a.signum();
            recip: $T = a.recip();
            sqrt: $T = a.sqrt();
            floor: $T = a.floor();
            ceil: $T = a.ceil();
            trunc: $T = a.trunc();
            round: $T = a.round();
            even: $T = a.round_ties_even();
            fract: $T = a.fract();
            degrees: $T = a.to_degrees();
            radians: $T = a.to_radians();
            mul_add: $T = a.mul_add(b, c);
            rem_euclid: $T = a.rem_euclid(b);
            div_euclid: $T = a.div_euclid(b);
            copysign: $T = a.copysign(b);
            // The standard library leaves the order of the two zeros open, and adding 0 hides it.
            min: $T = a.min(b) + 0.0;
            max: $T = a.max(b) + 0.0;
            clamp: $T = a.clamp(-1.5, 2.0);
            next: $T = a.nextafter($T::INFINITY) => a.next_up();
            to_bits: $Bits = a.to_bits();
            from_bits: $T = $T::from_bits(n as $Bits);
            class: u8 = a.is_nan() as u8 + 2 * a.is_infinite() as u8 + 4 * a.is_finite() as u8;
            signs: bool = a.is_sign_negative() ^ b.is_sign_positive();
        ),
        group!($T, Some(8.0), |a, b, c, n|
            cbrt: $T = a.cbrt();
            rsqrt: $T = a.rsqrt() => a.sqrt().recip();
            exp: $T = a.exp();
            exp2: $T = a.exp2();
            exp_m1: $T = a.exp_m1();
            ln: $T = a.ln();
            log: $T = a.log(b);
            log2: $T = a.log2();
            log10: $T = a.log10();
            ln_1p: $T = a.ln_1p();
            sin: $T = a.sin();
            cos: $T = a.cos();
            tan: $T = a.tan();
            asin: $T = a.asin();
            acos: $T = a.acos();
            atan: $T = a.atan();
            atan2: $T = a.atan2(b);
            sinh: $T = a.sinh();
            cosh: $T = a.cosh();
            tanh: $T = a.tanh();
            // Its inverse hyperbolic functions overflow or lose digits, and it has no `erf`.
            asinh: $T = a.asinh() => libm::asinh(a as f64) as $T;
            acosh: $T = a.acosh() => if a < 1.0 { $T::NAN } else { libm::acosh(a as f64) as $T };
            atanh: $T = a.atanh() => libm::atanh(a as f64) as $T;
            erf: $T = a.erf() => libm::erf(a as f64) as $T;
            erfc: $T = a.erfc() => libm::erfc(a as f64) as $T;
            hypot: $T = a.hypot(b);
            powf: $T = a.powf(b);
            powi: $T = a.powi((n % 9) as i32 - 4);
        ),
    )*]};
}

macro_rules! complex_groups {
    ($($T:ident $Part:ident),*) => {vec![$(
        group!($T, Some(16.0), |a, b, c, n|
            arithmetic: $T = -(a + b) * (a - c).conj();
            div: $T = a / (b + 9.0);
            recip: $T = (a + 9.0).recip() => (a + 9.0).inv();
            swapped: $T = $T::new(a.im, a.re);
            norm: $Part = a.norm();
            norm_sqr: $Part = a.norm_sqr();
            arg: $Part = a.arg();
            sqrt: $T = a.sqrt();
            exp: $T = a.exp();
            ln: $T = (a + 9.0).ln();
            powi: $T = (a + 9.0).powi((n % 7) as i32 - 3);
            power: $T = (a + 9.0).powf(b / 8.0) => (a + 9.0).powc(b / 8.0);
        ),
    )*]};
}

impl Group {
    fn agree(&self, got: Number, want: Number, context: std::fmt::Arguments) {
        let is_near = self.slack.is_some_and(|slack| {
            let format = Format::of(self.dtypes[0]);
            let want = want.parts();
            let scale = format.epsilon() * want.norm() + format.decode(1);
            want.is_finite() && (got.parts() - want).norm() <= slack * scale
        });
        if !is_near {
            assert_same(got.flushed(self.dtypes[0]), want.flushed(self.dtypes[0]), context);
        }
    }

    fn check(&self) -> Sku {
        let (rows, operands) = samples::on(device_for(self.dtypes[0]), &self.dtypes, 300);
        let results: Vec<_> = call(&self.op, &operands).iter().map(download).collect();
        for (position, row) in rows.iter().enumerate() {
            let dtype = self.dtypes[0];
            let scalar = (self.scalar)(row);
            let standard = (self.standard)(row);
            for (entry, text) in self.expressions.iter().enumerate() {
                self.agree(
                    results[entry][position],
                    standard[entry],
                    format_args!("{text} of {dtype} {row:?}"),
                );
                self.agree(scalar[entry], standard[entry], format_args!("scalar {text} of {dtype} {row:?}"));
            }
        }
        self.op
            .plan(arguments(&operands).iter().map(|arg| arg.stand_in(0)).collect::<Vec<_>>())
            .unwrap()
            .sku()
            .clone()
    }
}

#[test]
fn every_intrinsic_agrees_with_the_standard_library() {
    let groups = [
        integer_groups!(i8 u8, u8 u8, i16 u16, i32 u32, u32 u32, i64 u64, u64 u64),
        float_groups!(f32 u32, f64 u64),
        complex_groups!(Complex32 f32, Complex64 f64),
    ];
    let skus: Vec<Sku> = groups.iter().flatten().map(Group::check).collect();
    assert_cubins(&skus);

    let is_called = |name: &str| {
        ["(", "<"].iter().any(|next| skus.iter().any(|sku| sku.source().contains(&format!("::{name}{next}"))))
    };
    let uncalled: BTreeSet<&str> =
        Intrinsic::ALL.iter().map(|intrinsic| intrinsic.name()).filter(|name| !is_called(name)).collect();
    assert_eq!(
        uncalled,
        ["eq", "ne", "lt", "le", "gt", "ge"].into(),
        "only comparisons are written as C++ operators"
    );
}
