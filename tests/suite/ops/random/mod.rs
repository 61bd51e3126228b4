//! Random op bodies. rustc compiles each twice, as an op and as a plain function, and the two must agree.

mod generator;

use std::path::Path;

use kernsmith::{DType, Op, op};

use super::oracle::*;
use crate::support::device;

const DTYPES: [DType; 5] = [DType::I32, DType::U8, DType::I64, DType::F32, DType::F64];

type Variables = (i32, u8, i64, f32, f64);
type Function = fn(i32, u8, i64, f32, f64) -> Variables;

struct Case {
    op: Op,
    scalar: Function,
    plain: Function,
}

macro_rules! cases {
    ($(|$a:ident, $b:ident, $c:ident, $x:ident, $y:ident| { $($body:tt)* })*) => {vec![$({
        #[op]
        fn random(mut $a: i32, mut $b: u8, mut $c: i64, mut $x: f32, mut $y: f64) -> (i32, u8, i64, f32, f64) {
            $($body)*
        }
        fn plain(mut $a: i32, mut $b: u8, mut $c: i64, mut $x: f32, mut $y: f64) -> Variables {
            $($body)*
        }
        Case { op: random::op(), scalar: random::scalar, plain }
    }),*]};
}

#[allow(unused, clippy::all)]
fn cases() -> Vec<Case> {
    include!("bodies.in")
}

fn apply(function: Function, row: &[Number]) -> [Number; 5] {
    let (a, b, c, x, y) = function(
        Plain::of(row[0]),
        Plain::of(row[1]),
        Plain::of(row[2]),
        Plain::of(row[3]),
        Plain::of(row[4]),
    );
    [a.number(), b.number(), c.number(), x.number(), y.number()]
}

#[test]
fn random_bodies_mean_what_they_do_in_plain_rust() {
    let (rows, operands) = samples::on(device(), &DTYPES, 400);
    let cases = cases();
    for (number, case) in cases.iter().enumerate() {
        let results: Vec<_> = call(&case.op, &operands).iter().map(download).collect();
        for (position, row) in rows.iter().enumerate() {
            let plain = apply(case.plain, row);
            let scalar = apply(case.scalar, row);
            for result in 0..DTYPES.len() {
                let context = format_args!("result {result} of body {number} for {row:?}");
                let [found, expected] =
                    [results[result][position], plain[result]].map(|own| own.flushed(DTYPES[result]));
                assert_same(found, expected, context);
                assert_same(scalar[result], plain[result], format_args!("scalar {context}"));
            }
        }
    }
    let sku = |case: &Case| case.op.plan(arguments(&operands)).unwrap().sku().clone();
    assert_cubins(&cases.iter().take(4).map(sku).collect::<Vec<_>>());
}

#[test]
fn the_bodies_are_the_generators() {
    let generated = generator::bodies();
    if generated != include_str!("bodies.in") {
        let fresh = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bodies.in");
        std::fs::write(&fresh, generated).unwrap();
        panic!("the generator has changed; replace bodies.in with {}", fresh.display());
    }
}
