//! Expressions as text: their grammar, their limits and their errors.

use fastrand::Rng;
use kernsmith::{Arg, DType, Error, Float, Layout, Op, OpError, Result, Target, op};

use super::oracle::*;
use crate::support::{compiler, cpp_device, device};

/// Evaluates with the i64 variables a = 7, b = -3 and c = 2, and any others 1.
fn evaluate(op: &Op) -> Vec<Number> {
    let value = |name| {
        [("a", 7), ("b", -3), ("c", 2)].iter().find(|known| known.0 == name).map_or(1, |known| known.1)
    };
    let operands: Vec<_> =
        op.parameters().map(|name| upload(device(), DType::I64, &[Int(value(name))])).collect();
    call(op, &operands).iter().map(|result| download(result)[0]).collect()
}

fn check_together(cases: &[(&str, Number)]) {
    let op = Op::parse(&cases.iter().map(|case| case.0).collect::<Vec<_>>().join(", ")).unwrap();
    for (got, &(text, want)) in evaluate(&op).into_iter().zip(cases) {
        assert_same(got, want, text);
    }
}

/// Parses, types and renders, with no device.
fn render(text: &str, dtype: DType) -> Result<String> {
    let op = Op::parse(text)?;
    let operands: Vec<Arg> =
        op.parameters().map(|_| Arg::described(dtype, Layout::contiguous([5]).unwrap())).collect();
    Ok(op.plan(operands)?.sku().source().to_owned())
}

#[track_caller]
fn refusal(text: &str, dtype: DType) -> OpError {
    match render(text, dtype) {
        Err(Error::Op(error)) => error,
        other => panic!("{text:.60} gave {other:?}"),
    }
}

#[test]
fn operators_have_pythons_precedence_and_meaning() {
    check_together(&[
        ("a + b * c", Int(1)),
        ("a - b - c", Int(8)),
        ("a // b", Int(-3)),
        ("a % b", Int(-2)),
        ("a / c", Real(3.5)),
        ("a // c * c", Int(6)),
        ("-c ** c", Int(-4)),
        ("c ** 3 ** c", Int(512)),
        ("c ** -b * 3", Int(24)),
        ("-a // c", Int(-4)),
        ("~a + +c", Int(-6)),
        ("1 << c + 1", Int(8)),
        ("a >> 1 & c", Int(2)),
        ("a | c ^ a & 1", Int(7)),
        ("a ^ c & 1", Int(7)),
        ("a & 1 == 1", Int(1)),
        ("not a < b", Int(1)),
        ("a > 0 or b > 0 and c < 0", Int(1)),
        ("not a > 0 and b > 0", Int(0)),
        ("a if b > 0 else b if c > 0 else c", Int(-3)),
        ("1 + a if False else c + 1", Int(3)),
        ("clip(a, b, c,)", Int(2)),
        ("where(b, a, 0.5)", Real(7.0)),
    ]);
}

#[test]
fn numbers_are_written_and_combined_as_in_python() {
    check_together(&[
        ("a + 0x1e+0b11 + 0o7 + 1_000", Int(1047)),
        ("a * 1e-1 + .5 + 5.", Real(7.0 * 0.1 + 0.5 + 5.0)),
        ("a + 2j", complex(7.0, 2.0)),
        ("a * -inf", Real(f64::NEG_INFINITY)),
        ("a * nan", Real(f64::NAN)),
        ("c * pi", Real(std::f64::consts::TAU)),
        ("a + -9223372036854775808", Int(7 - (1 << 63))),
        ("u64(a) + 18446744073709551615", Int(6)),
        ("c * 2 ** -3", Real(0.25)),
        ("f64(c) * 10 ** 20", Real(2e20)),
        ("bf16(c) * (1 << 70)", Real((1u128 << 71) as f64)),
        ("a + (2 ** 63 - 8)", Int(i64::MAX.into())),
        ("a + -7 // 2 + -7 % 2 + 7 % -2 + (-9 >> 200) + (6 & 3 | 8 ^ 1)", Int(13)),
        ("a + -~-~-~-~(2**125 - 1 + 2**125) % ~-~(2**125 - 1 + 2**125) % 10", Int(14)),
        ("i8(a) < 300", Int(1)),
        ("u8(a) > -1", Int(1)),
        ("f16(a) + 2048 - 2048", Real(7.0)),
        ("f16(f16(a) + 2048) - 2048", Real(8.0)),
    ]);
}

#[test]
fn own_ops_hide_functions_but_not_operators() {
    #[op]
    fn add<T: Float, const WEIGHT: i32>(left: T, right: T) -> T {
        left + WEIGHT as T * right
    }
    #[op]
    fn pair(x: f32) -> (f32, f32) {
        (x, x)
    }
    let own = [add::op::<10>(), pair::op()];
    assert_eq!(evaluate(&Op::parse_with("add(a, c) + relu(b)", &own).unwrap()), [Real(27.0)]);
    assert_eq!(Op::parse_with("add", &own).unwrap().parameters().collect::<Vec<_>>(), ["left", "right"]);
    assert!(matches!(Op::parse_with("pair(a)", &own), Err(Error::Op(OpError::Misuse { .. }))));
}

#[test]
fn a_catalog_op_with_stated_types_leaves_its_operator_alone() {
    let own = [kernsmith::catalog::add::op().with_types([DType::F64]).unwrap()];
    let evaluated = |text| evaluate(&Op::parse_with(text, &own).unwrap());
    assert_eq!(evaluated("add(a, c), a + c"), [Real(9.0), Int(9)]);
    assert_eq!(evaluated("a + c, add(a, c)"), [Int(9), Real(9.0)]);

    // The catalog would rebuild another kernel from a name with no digest.
    let operand = Arg::described(DType::F32, Layout::contiguous([5]).unwrap());
    let plan = Op::parse_with("f32(add(a, 0.1))", &own).unwrap().plan([operand]).unwrap();
    assert!(plan.sku().to_string().contains('#'), "{}", plan.sku());
}

#[test]
fn a_lone_call_shares_the_catalogs_kernel() {
    let sources = ["add", "x + y", " add( p,q ) "].map(|text| render(text, DType::F32).unwrap());
    assert!(sources[0] == sources[1] && sources[0] == sources[2]);
}

#[test]
fn syntax_errors_give_the_column_and_the_remedy() {
    let cases = [
        ("", 1, "found the end"),
        ("a +", 4, "found the end"),
        ("(a", 3, "expected `)`"),
        ("a b", 3, "expected an operator"),
        ("a < b < c", 7, "do not chain"),
        ("a if b", 7, "expected `else`"),
        ("np.exp(a)", 3, "write `exp(x)`"),
        ("é + 1.2.3", 5, "not a number"),
        ("a + 18446744073709551616", 5, "64 bits"),
        ("a * 9 ** 9 ** 9", 7, "write a float"),
        ("a + (1 << 500)", 8, "write a float"),
        ("a + 1 // 0", 7, "no value"),
    ];
    for (text, at, advice) in cases {
        let error = refusal(text, DType::F32);
        assert!(matches!(error, OpError::Syntax { column, .. } if column == at), "{text}: {error}");
        assert!(error.to_string().contains(advice), "{text}: {error}");
    }
}

#[test]
fn other_errors_are_typed() {
    assert!(
        matches!(refusal("frob(a)", DType::F32), OpError::UnknownFunction { name, .. } if name == "frob")
    );
    assert!(matches!(refusal("exp(a, b)", DType::F32), OpError::Arity { expected: 1, found: 2, .. }));
    assert!(matches!(refusal("f32()", DType::F32), OpError::Arity { expected: 1, found: 0, .. }));
    assert!(matches!(refusal("a << 1", DType::F32), OpError::UnsupportedDType { found: DType::F32, .. }));
    assert!(matches!(refusal("a + 300", DType::I8), OpError::OutOfRange { value: 300, .. }));
    assert!(matches!(refusal("a + 100 * 3", DType::I8), OpError::OutOfRange { value: 300, .. }));
    assert!(matches!(refusal("a + -1", DType::U8), OpError::OutOfRange { value: -1, .. }));
    assert!(matches!(refusal("cast(a)", DType::F32), OpError::Misuse { .. }));
    let sum_of = |count: usize| (0..count).map(|n| format!("v{n}")).collect::<Vec<_>>().join("+");
    assert_eq!(evaluate(&Op::parse(&sum_of(31)).unwrap()), [Int(31)]);
    assert!(matches!(refusal(&sum_of(32), DType::F32), OpError::TooManyOperands { limit: 32, .. }));
}

/// Ways to nest, as the text before and after `a` for each level, and the value at 128 levels.
const NESTINGS: [(&str, &str, i128); 8] = [
    ("(", ")", 7),
    ("-", "", 7),
    ("", "+1", 135),
    ("1+(", ")", 135),
    ("abs(", ")", 7),
    ("i64((", "))", 7),
    ("", "**1", 7),
    ("b if False else ", "", 7),
];

fn nested(before: &str, after: &str, depth: usize) -> String {
    format!("{}a{}", before.repeat(depth), after.repeat(depth))
}

fn on_a_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn depth_128_compiles_and_runs() {
    on_a_small_stack(|| {
        for (before, after, value) in NESTINGS {
            let op = Op::parse(&nested(before, after, 128)).unwrap();
            assert_eq!(evaluate(&op), [Int(value)], "{before}a{after}");
        }
        // Here every level has a cast as well as a call.
        let op = Op::parse(&nested("(", "<c)", 128)).unwrap();
        assert_eq!(evaluate(&op), [Int(1)]);
        assert_cubins(op.plan([7i64.into(), 2i64.into()]).unwrap().skus());
    });
}

#[test]
fn a_long_expression_has_one_copy_of_each_costly_function_and_a_longer_is_refused() {
    fn sum(terms: std::ops::Range<usize>) -> String {
        let middle = terms.start.midpoint(terms.end);
        match terms.len() {
            1 => format!("sin(x*{middle})"),
            _ => format!("({}+{})", sum(terms.start..middle), sum(middle..terms.end)),
        }
    }
    let x = [upload(cpp_device(), DType::F32, &[Real(0.5); 1001])];
    let ptx_lines = |terms| {
        let plan = Op::parse(&sum(0..terms)).unwrap().plan(arguments(&x)).unwrap();
        compiler().inspect(&plan.sku().for_target(Target::sm(90))).unwrap().ptx().lines().count()
    };
    // Inlined, a sine is over 100 lines for each of five elements.
    let for_each_term = (ptx_lines(200) - ptx_lines(100)) / 100;
    assert!(for_each_term < 30, "{for_each_term}");
    assert!(!render("silu(a) * gelu(b) + sin(a) / cos(b)", DType::F16).unwrap().contains("KS_CALLED"));

    let found = download(&call(&Op::parse(&sum(0..1365)).unwrap(), &x)[0])[1000].parts().re;
    let right: f64 = (0..1365).map(|term| (0.5 * f64::from(term)).sin()).sum();
    assert!((found - right).abs() < 1e-3, "{found} against {right}");

    // That sum has 4094 operations.
    assert!(render(&format!("-f32({})", sum(0..1365)), DType::F32).is_ok());
    for text in [format!("-f32(-{})", sum(0..1365)), sum(0..3000)] {
        assert!(matches!(refusal(&text, DType::F32), OpError::TooManyOperations { limit: 4096, .. }));
    }
}

#[test]
fn deeper_or_longer_text_is_refused() {
    on_a_small_stack(|| {
        let others = [("not ", ""), ("2**-", ""), ("a or a and a|a^a&a<<a+a*-(", ")"), ("where(a,a,", ")")];
        for (before, after) in NESTINGS.map(|nesting| (nesting.0, nesting.1)).into_iter().chain(others) {
            for depth in [129, 65_535 / (before.len() + after.len())] {
                let error = refusal(&nested(before, after, depth), DType::I64);
                assert!(matches!(error, OpError::TooDeep { limit: 128, .. }), "{before}a{after}: {error}");
            }
        }
        let padded = |bytes: usize| format!("a{}", " ".repeat(bytes - 1));
        assert!(render(&padded(65_536), DType::F32).is_ok());
        assert!(matches!(refusal(&padded(65_537), DType::F32), OpError::TooLong { bytes: 65_537, .. }));
    });
}

#[test]
fn text_never_reaches_cpp_unparsed() {
    let cpp = [
        "a; abort()",
        "a /* b */",
        "a\n#include <x>",
        "asm(\"trap;\")",
        "a\\\n",
        "{{ a }}",
        "a[0]",
        "a ? b : c",
        "a\0",
    ];
    for text in cpp {
        assert!(matches!(refusal(text, DType::F32), OpError::Syntax { .. }), "{text}");
    }
    assert!(matches!(refusal("abort()", DType::F32), OpError::UnknownFunction { .. }));

    let names = format!(
        "a //\n c + __global__ + asm + threadIdx + KS_FN + result0 + t1 + _ + é + 大 + {}",
        "n".repeat(5000)
    );
    let op = Op::parse(&names).unwrap();
    assert_eq!(evaluate(&op), [Int(13)]);
    assert_cubins(op.plan(op.parameters().map(|_| 1i64.into()).collect::<Vec<Arg>>()).unwrap().skus());
}

#[test]
fn random_token_soup_is_an_op_or_a_typed_error() {
    let atoms: Vec<&str> =
        "a b 0 1 300 1.5 2j True nan 18446744073709551615 (a) exp(b) f16(a) u8(1) -1 ~b".split(' ').collect();
    let joints: Vec<&str> = "+ - * / // % ** << >> & | ^ < == and or if else , ( ) not".split(' ').collect();
    let mut rng = Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..1500 {
        let token = |position| rng.choice(if position % 2 == 0 { &atoms } else { &joints }).copied().unwrap();
        let text = (0..5).map(token).collect::<Vec<_>>().join(" ");
        match render(&text, *rng.choice(DType::ALL).unwrap()) {
            Ok(_) => accepted += 1,
            Err(error) => assert!(matches!(error, Error::Op(_)), "{text}: {error}"),
        }
    }
    assert!(accepted > 300, "only {accepted} were accepted");
}
