//! What ops and expressions are lowered to, and what each pass makes of that.

use kernsmith::__private::Definition;
use kernsmith::DType::{self, F16, F32, I32};
use kernsmith::{Float, catalog, op};
use kernsmith_codegen::ir::{Module, passes};
use kernsmith_codegen::op::Op;
use kernsmith_codegen::text;

fn lowered(definition: &'static Definition, dtypes: &[DType]) -> Module {
    Op::new(definition, &[], &[]).program(dtypes, &[]).unwrap().ir.clone()
}

fn lowered_text(expression: &str, dtypes: &[DType]) -> Module {
    let definitions =
        [catalog::add::__definition(), catalog::mul::__definition(), catalog::sin::__definition()];
    // `+` and `*` also look these up, for bools.
    let logical = [catalog::logical_or::__definition(), catalog::logical_and::__definition()];
    let ops: Vec<Op> = definitions.into_iter().chain(logical).map(|op| Op::new(op, &[], &[])).collect();
    text::parse(expression, &ops, &[]).unwrap().program(dtypes, &[]).unwrap().ir.clone()
}

#[track_caller]
fn assert_lists(module: &Module, expected: &str) {
    let lines = |text: &str| text.trim().lines().map(|line| line.trim().to_owned()).collect::<Vec<_>>();
    assert_eq!(lines(&module.to_string()), lines(expected), "{module}");
}

#[op]
fn mixed<T: Float>(x: T, y: f32) -> (f32, T) {
    (x.sqrt() as f32, (y as T + 1).nextafter(x))
}

#[op]
fn increment(count: &mut i32) -> i32 {
    *count += 1;
    *count
}

#[op]
fn search(mut n: i32) -> i32 {
    for i in (0..=n).rev() {
        if i > 9 {
            return n + increment(&mut n);
        }
    }
    if n < 0 { 0 } else { n }
}

#[op]
fn second<T: Float>(_x: T, y: T) -> T {
    y
}

#[test]
fn lowering_types_every_value_and_flattens_tuples() {
    assert_lists(
        &lowered(mixed::__definition(), &[F16, F32]),
        "fn mixed_op0(x_0: f16, y_1: f32) -> (f32, f16) {
            return (retype<f32>(f16::sqrt(x_0)), f16::nextafter(f16::add(cast<f16>(y_1), 1.0_f16), x_0))
        }",
    );
}

#[test]
fn lowering_keeps_control_flow_and_orders_side_effects() {
    assert_lists(
        &lowered(search::__definition(), &[I32]),
        "fn increment_op0(count_0: &mut i32) -> (i32) {
            let right_1: i32 = 1_i32
            count_0 = i32::add(count_0, right_1)
            return (count_0)
        }
        fn search_op1(n_0: i32) -> (i32) {
            let t1: i32 = 0_i32
            let t2: i32 = n_0
            for t3: i32 in (t1..=t2).rev() {
                let i_1: i32 = t3
                if i32::gt(i_1, 9_i32) {
                    let t5: i32 = n_0
                    let (t4: i32) = increment_op0(n_0)
                    return (i32::add(t5, t4))
                }
            }
            return (select(i32::lt(n_0, 0_i32), 0_i32, n_0))
        }",
    );
}

#[test]
fn an_expressions_promotions_are_explicit() {
    assert_lists(
        &lowered_text("a * 0.5 + b", &[F16, F32]),
        "fn add_op0(a_0: f32, b_1: f32) -> (f32) {
            return (f32::add(a_0, b_1))
        }
        fn mul_op1(a_0: f16, b_1: f16) -> (f16) {
            return (f16::mul(a_0, b_1))
        }
        fn a_0_5_b_op2(a_0: f16, b_1: f32) -> (f32) {
            return (add_op0(retype<f32>(mul_op1(a_0, retype<f16>(0.5_f32))), b_1))
        }",
    );
}

#[test]
fn widening_leaves_a_narrow_float_only_where_its_encoding_matters() {
    assert_lists(
        &passes::widen(lowered(mixed::__definition(), &[F16, F32])),
        "fn mixed_op0(x_0: f32, y_1: f32) -> (f32, f32) {
            return (f32::sqrt(x_0), f16::nextafter(f32::add(cast<f16>(y_1), 1.0_f32), x_0))
        }",
    );
}

#[test]
fn only_a_large_program_calls_its_costly_functions() {
    let inlined = |terms| passes::inlined(&lowered_text(&vec!["sin(x)"; terms].join("+"), &[F32]));
    // The functions are `add`, `sin` and the expression.
    assert_eq!(inlined(8), [true, true, true]);
    assert_eq!(inlined(32), [true, false, false]);
}

#[test]
fn facts_tell_a_kernel_how_to_move_its_operands() {
    assert_eq!(passes::copied_parameter(&lowered(second::__definition(), &[F16, F16])), Some(1));
    assert_eq!(passes::copied_parameter(&lowered_text("f32(x)", &[F16])), None);

    assert!(passes::sees_nan_bits(&lowered(catalog::copysign::__definition(), &[F16, F16])));
    assert!(!passes::sees_nan_bits(&lowered_text("sin(x)", &[F16])));
}
