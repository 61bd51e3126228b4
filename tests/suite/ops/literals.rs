//! Plain numbers in expressions, where they meet a dtype that cannot hold them.

use kernsmith::DType::{self, E4M3, F16, F32, I8, I64, U8, U64};
use kernsmith::{Error, Op, OpError};

use super::oracle::*;
use crate::support::device;

/// Evaluates the cases as one kernel. The operands go to the variables in order of first appearance.
fn check(operands: &[(DType, Number)], cases: &[(&str, Number)]) {
    let op = Op::parse(&cases.iter().map(|case| case.0).collect::<Vec<_>>().join(", ")).unwrap();
    let tensors: Vec<_> = operands.iter().map(|&(dtype, value)| upload(device(), dtype, &[value])).collect();
    for (result, &(text, want)) in call(&op, &tensors).iter().zip(cases) {
        assert_same(download(result)[0], want, text);
    }
}

const TRUE: Number = Int(1);
const FALSE: Number = Int(0);

#[test]
fn integers_compare_exactly_with_any_plain_integer() {
    check(
        &[(I64, Int(i64::MAX.into())), (U64, Int(u64::MAX.into()))],
        &[
            ("a < 2**63", TRUE),
            ("a == 2**63", FALSE),
            ("2**63 > a", TRUE),
            ("a >= 2**63 - 1", TRUE),
            ("-a - 1 > -2**63 - 1", TRUE),
            ("b < 2**64", TRUE),
            ("b != 2**64", TRUE),
            ("b <= -1", FALSE),
            ("2**64 + 1 > 2**64", TRUE),
            ("(a > 0) < 2**70", TRUE),
        ],
    );
}

#[test]
fn signed_integers_compare_exactly_with_u64() {
    let near = 1_700_000_000_000_000_000;
    let unsigned = [0, 1, near, near + 1, i64::MAX.into(), 1 << 63, u64::MAX.into()];
    let signed = [i64::MIN.into(), -1, 0, 1, near, i64::MAX.into()];
    let (a, b): (Vec<i128>, Vec<i128>) = unsigned.iter().flat_map(|&a| signed.map(|b| (a, b))).unzip();
    let operands = [(U64, &a), (I64, &b)]
        .map(|(dtype, column)| upload(device(), dtype, &column.iter().copied().map(Int).collect::<Vec<_>>()));

    let op = Op::parse("a < b, a <= b, a == b, a != b, a >= b, a > b, b < a, b == a, i8(b) >= a").unwrap();
    let results: Vec<_> = call(&op, &operands).iter().map(download).collect();
    for (row, (a, b)) in a.into_iter().zip(b).enumerate() {
        let right = [a < b, a <= b, a == b, a != b, a >= b, a > b, b < a, b == a, i128::from(b as i8) >= a];
        let found: Vec<bool> = results.iter().map(|result| result[row].is_true()).collect();
        assert_eq!(found, right, "{a} and {b}");
    }
    assert_cubins(op.plan(arguments(&operands)).unwrap().skus());
}

#[test]
fn nested_comparisons_with_u64_write_each_operand_once() {
    let text = format!("{}a{}", "i8(".repeat(60), " < u64(1))".repeat(60));
    check(&[(I8, Int(-1))], &[(&text, FALSE)]);
}

#[test]
fn a_bound_outside_the_dtype_bounds_nothing() {
    check(
        &[(U8, Int(250))],
        &[
            ("clip(a, -1, 300)", Int(250)),
            ("clip(a, -1, 100)", Int(100)),
            ("minimum(a, 2**70)", Int(250)),
            ("maximum(-5, a)", Int(250)),
        ],
    );
    let byte = [upload(device(), U8, &[Int(250)])];
    for text in ["clip(a, 300, 400)", "clip(a, -2, -1)", "maximum(a, 300)", "minimum(a, -1)"] {
        let outcome = Op::parse(text).unwrap().call(arguments(&byte));
        assert!(matches!(outcome, Err(Error::Op(OpError::OutOfRange { .. }))), "{text}");
    }
}

#[test]
fn integers_that_a_kernel_works_out_neither_wrap_nor_truncate() {
    check(
        &[(U8, Int(4))],
        &[("a + pow(2, 10)", Int(1028)), ("a < abs(-256)", TRUE), ("a ** -1", Real(0.25))],
    );
}

#[test]
fn in_arithmetic_a_number_is_not_rounded_to_a_narrow_float() {
    check(
        &[(F16, Real(0.0))],
        &[
            ("f32(1 / sqrt(x + 1e-8))", Real(10_000.0)),
            ("f32(1 / sqrt(maximum(x, 1e-8)))", Real(10_000.0)),
            ("f32(x + 2.0 ** -30)", Real(1.0 / f64::from(1 << 30))),
            ("f32(x + sqrt(2))", Real(2f32.sqrt().into())),
            ("(x + 100000) / 100", Real(1000.0)),
            ("f32(x + f16(1e-8))", Real(0.0)),
        ],
    );
    check(&[(E4M3, Real(0.25))], &[("x * 1024", Real(256.0))]);
}

#[test]
fn a_stored_float_equals_the_number_that_it_was_rounded_from() {
    check(
        &[(F16, Real(0.1))],
        &[
            ("x == 0.1", TRUE),
            ("x == 1 / 10", TRUE),
            ("-abs(x) == -0.1", TRUE),
            ("clip(x, 0.2, 0.3) == 0.2", TRUE),
            ("clip(x * 9, 0, 0.1) <= 0.1", TRUE),
            ("x * 0 + 0.1 > 0.1", FALSE),
        ],
    );
}

#[test]
fn a_number_outside_a_floats_range_compares_as_itself() {
    check(&[(E4M3, Real(448.0))], &[("x < 1000", TRUE), ("x == 1000", FALSE), ("x == inf", FALSE)]);
    check(&[(F16, Real(0.0))], &[("x < 1e-8", TRUE), ("x == 1e-60", FALSE)]);
    check(&[(F32, Real(f64::INFINITY))], &[("x > 1e39", TRUE), ("1 / x < 1e-60", TRUE)]);
}
