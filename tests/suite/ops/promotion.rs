//! The dtypes of expressions. A column is the dtype of `a`, and `-` is an error.

use kernsmith::{Arg, DType, Error, Layout, Op};

/// What NumPy 2.4.6 gives.
const NUMPY: &str = "
                  bool i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
a + bool(1)       bool i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
a + i8(1)         i8   i8   i16  i16  i32  i32  i64  i64  f64  f16  f32  f64  c32  c64
a + u8(1)         u8   i16  u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
a + i16(1)        i16  i16  i16  i16  i32  i32  i64  i64  f64  f32  f32  f64  c32  c64
a + u16(1)        u16  i32  u16  i32  u16  i32  u32  i64  u64  f32  f32  f64  c32  c64
a + i32(1)        i32  i32  i32  i32  i32  i32  i64  i64  f64  f64  f64  f64  c64  c64
a + u32(1)        u32  i64  u32  i64  u32  i64  u32  i64  u64  f64  f64  f64  c64  c64
a + i64(1)        i64  i64  i64  i64  i64  i64  i64  i64  f64  f64  f64  f64  c64  c64
a + u64(1)        u64  f64  u64  f64  u64  f64  u64  f64  u64  f64  f64  f64  c64  c64
a + f16(1)        f16  f16  f16  f32  f32  f64  f64  f64  f64  f16  f32  f64  c32  c64
a + f32(1)        f32  f32  f32  f32  f32  f64  f64  f64  f64  f32  f32  f64  c32  c64
a + f64(1)        f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  c64  c64
a + c32(1)        c32  c32  c32  c32  c32  c64  c64  c64  c64  c32  c32  c64  c32  c64
a + c64(1)        c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c64
a + 1             i64  i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
a + 1.0           f64  f64  f64  f64  f64  f64  f64  f64  f64  f16  f32  f64  c32  c64
a + 1j            c64  c64  c64  c64  c64  c64  c64  c64  c64  c32  c32  c64  c32  c64
a + True          bool i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
a / a             f64  f64  f64  f64  f64  f64  f64  f64  f64  f16  f32  f64  c32  c64
a / 2             f64  f64  f64  f64  f64  f64  f64  f64  f64  f16  f32  f64  c32  c64
a // a            i8   i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  -    -
a % a             i8   i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  -    -
a ** a            i8   i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
a ** 2            i8   i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
a ** 0.5          f64  f64  f64  f64  f64  f64  f64  f64  f64  f16  f32  f64  c32  c64
a * a             bool i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
a - a             -    i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
-a                -    i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
~a                bool i8   u8   i16  u16  i32  u32  i64  u64  -    -    -    -    -
a << a            i8   i8   u8   i16  u16  i32  u32  i64  u64  -    -    -    -    -
a & a             bool i8   u8   i16  u16  i32  u32  i64  u64  -    -    -    -    -
abs(a)            bool i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  f32  f64
sqrt(a)           f16  f16  f16  f32  f32  f64  f64  f64  f64  f16  f32  f64  c32  c64
floor(a)          bool i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  -    -
square(a)         i8   i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
conj(a)           i8   i8   u8   i16  u16  i32  u32  i64  u64  f16  f32  f64  c32  c64
hypot(a, a)       f16  f16  f16  f32  f32  f64  f64  f64  f64  f16  f32  f64  -    -
signbit(a)        bool bool bool bool bool bool bool bool bool bool bool bool -    -
where(a, a, 0.5)  f64  f64  f64  f64  f64  f64  f64  f64  f64  f16  f32  f64  c32  c64
a == a            bool bool bool bool bool bool bool bool bool bool bool bool bool bool
";

/// The dtypes that NumPy lacks, and the departures from it that docs/numerics.md lists.
const OURS: &str = "
                  bool i8   u16  i32  e4m3 e5m2 f16  bf16 f32  c32
a + e4m3(1)       e4m3 f16  f32  f64  e4m3 f16  f16  bf16 f32  c32
a + e5m2(1)       e5m2 f16  f32  f64  f16  e5m2 f16  bf16 f32  c32
a + bf16(1)       bf16 bf16 f32  f64  bf16 bf16 f32  bf16 f32  c32
a * 0.5           f64  f64  f64  f64  e4m3 e5m2 f16  bf16 f32  c32
a * 1j            c64  c64  c64  c64  c32  c32  c32  c32  c32  c32
a * sqrt(2)       f64  f64  f64  f64  e4m3 e5m2 f16  bf16 f32  c32
a < a             bool bool bool bool bool bool bool bool bool -
div(a, a)         i8   i8   u16  i32  e4m3 e5m2 f16  bf16 f32  c32
rint(a)           i8   i8   u16  i32  e4m3 e5m2 f16  bf16 f32  -
sign(a)           -    i8   u16  i32  e4m3 e5m2 f16  bf16 f32  -
real(a)           i8   i8   u16  i32  e4m3 e5m2 f16  bf16 f32  f32
maximum(a, 1)     i64  i8   u16  i32  e4m3 e5m2 f16  bf16 f32  -
reciprocal(a)     f16  f16  f32  f64  e4m3 e5m2 f16  bf16 f32  c32
";

/// The width of the column of expressions.
const MARGIN: usize = 18;

fn result_dtype(op: &Op, dtype: DType) -> &'static str {
    match op.plan([Arg::described(dtype, Layout::contiguous([2]).unwrap())]) {
        Ok(plan) => plan.result_dtypes()[0].name(),
        Err(Error::Op(_)) => "-",
        Err(other) => panic!("{op} of {dtype}: {other}"),
    }
}

fn check(table: &str) {
    let mut rows = table.lines().skip(1).map(|row| row.split_at(MARGIN));
    let dtypes: Vec<DType> =
        rows.next().unwrap().1.split_whitespace().map(|name| name.parse().unwrap()).collect();
    for (text, right) in rows {
        let op = Op::parse(text).unwrap();
        let found: Vec<&str> = dtypes.iter().map(|&dtype| result_dtype(&op, dtype)).collect();
        assert_eq!(found, right.split_whitespace().collect::<Vec<_>>(), "{text}");
    }
}

#[test]
fn expressions_promote_as_numpy_2_does() {
    check(NUMPY);
}

#[test]
fn bf16_and_fp8_promote_as_documented() {
    check(OURS);
}

#[test]
fn described_outputs_follow_each_change_of_op_dtype_and_shape() {
    let outputs = |text, dtype, shape: &[usize]| {
        let args = [Arg::described(dtype, Layout::contiguous(shape).unwrap())];
        Op::parse(text).unwrap().describe_outputs(&args).unwrap().to_vec()
    };
    assert_eq!(outputs("-a", DType::F32, &[3]), [(DType::F32, vec![3])]);
    assert_eq!(outputs("-a", DType::F32, &[3]), [(DType::F32, vec![3])]);
    assert_eq!(outputs("-a", DType::F32, &[4]), [(DType::F32, vec![4])]);
    assert_eq!(outputs("-a", DType::I8, &[4]), [(DType::I8, vec![4])]);
    assert_eq!(outputs("a < 0", DType::I8, &[4]), [(DType::Bool, vec![4])]);
}
