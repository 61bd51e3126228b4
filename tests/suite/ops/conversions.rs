//! Casts between all dtypes, and every code of the narrow floats.

use kernsmith::DType::{self, BF16, E4M3, E5M2, F16, F32, F64, I32};
use kernsmith::catalog::{self, cast};
use kernsmith::{Device, Float, Op, Real as Bound, Scalar, Sku, bf16, e4m3, e5m2, f16, op};

use super::oracle::format::Format;
use super::oracle::*;
use crate::support::{checked, device};

const NARROW: [DType; 4] = [E4M3, E5M2, F16, BF16];

fn all_codes(dtype: DType) -> Vec<u128> {
    (0..1 << (8 * dtype.size())).collect()
}

/// One kernel casts to all of `targets`.
fn check_kernel(device: &Device, from: DType, numbers: &[Number], targets: &[DType]) -> Sku {
    let op = Op::parse(&targets.iter().map(|to| format!("{to}(x)")).collect::<Vec<_>>().join(", ")).unwrap();
    let operand = [upload(device, from, numbers)];
    for (result, &to) in call(&op, &operand).iter().zip(targets) {
        assert_eq!(result.dtype(), to);
        for (number, got) in numbers.iter().zip(download(result)) {
            assert_same(got, number.cast(to), format_args!("{from} {number:?} to {to}"));
        }
    }
    op.plan(arguments(&operand)).unwrap().sku().clone()
}

fn check_plain<From: Plain, To: Plain>(numbers: &[Number]) {
    for &number in numbers {
        let plain = From::of(number);
        let want = number.cast(To::DTYPE);
        let context = format_args!("plain {} {number:?} to {}", From::DTYPE, To::DTYPE);
        assert_same(cast::scalar::<From, To>(plain).number(), want, context);
        let dynamic = Scalar::from(plain).cast(To::DTYPE);
        assert_eq!(dynamic.dtype(), To::DTYPE);
        assert_same(Number::from_code(To::DTYPE, u128::from_le_bytes(*dynamic.bytes())), want, context);
    }
}

/// Special and random values, and those around the ends of each integer type.
fn awkward(dtype: DType) -> Vec<Number> {
    let powers =
        [7, 8, 15, 16, 24, 31, 32, 53, 63, 64].into_iter().flat_map(|bits| [1i128 << bits, -1 << bits]);
    let near =
        |n: i128| [Int(n - 1), Int(n), Int(n + 1), Real(n as f64 - 0.5), Real(n as f64 * (1.0 - 6e-8))];
    let parts =
        [complex(0.0, f64::NAN), complex(-0.0, 1e-300), complex(1e300, -1e300), Real(465.0), Real(600.0)];
    let numbers =
        samples::columns(&[dtype], 200).remove(0).into_iter().chain(powers.flat_map(near)).chain(parts);
    numbers.map(|number| number.cast(dtype)).collect()
}

#[test]
fn kernels_cast_between_all_dtypes() {
    let check = |&from: &DType| check_kernel(device(), from, &awkward(from), DType::ALL);
    assert_cubins(&DType::ALL.iter().map(check).collect::<Vec<_>>());
}

#[test]
fn plain_numbers_cast_between_all_dtypes() {
    fn from<From: Plain>() {
        let numbers = awkward(From::DTYPE);
        for_every_type!(check_plain<From>(&numbers));
    }
    for_every_type!(from());
}

#[test]
fn the_cast_op_is_clean_on_the_checked_device_and_compiles_to_a_cubin() {
    let op = cast::op().with_types([F64, E5M2]).unwrap();
    let numbers = awkward(F64);
    let operand = [upload(checked(), F64, &numbers)];
    for (number, got) in numbers.iter().zip(download(&call(&op, &operand)[0])) {
        assert_same(got, number.cast(E5M2), format_args!("{number:?}"));
    }
    assert_cubins(op.plan(arguments(&operand)).unwrap().skus());
}

#[test]
fn every_narrow_code_widens_and_changes_format() {
    fn check<T: Plain>() {
        let numbers: Vec<_> =
            all_codes(T::DTYPE).into_iter().map(|code| Number::from_code(T::DTYPE, code)).collect();
        check_kernel(device(), T::DTYPE, &numbers, &[E4M3, E5M2, F16, BF16, F32, F64, I32]);
        check_plain::<T, f64>(&numbers);
        check_plain::<T, T>(&numbers);
    }
    check::<e4m3>();
    check::<e5m2>();
    check::<f16>();
    check::<bf16>();
}

#[op]
fn through_bits<T: Float>(x: T, bits: T::Bits) -> (T::Bits, T, T, bool) {
    (x.to_bits(), T::from_bits(bits), x.copysign(-1.0), x.is_sign_negative())
}

fn check_bits_survive<T: Float + Plain>(codes: &[u128])
where
    <T as Bound>::Bits: Plain,
{
    let sign = u128::from(Format::of(T::DTYPE).sign_bit());
    let operands =
        [T::DTYPE, <T::Bits as kernsmith::Element>::DTYPE].map(|dtype| upload_codes(device(), dtype, codes));
    assert!(download_codes(&call(&catalog::copy::op(), &operands[..1])[0]) == codes, "copy of {}", T::DTYPE);
    let results: Vec<_> = call(&through_bits::op(), &operands).iter().map(download_codes).collect();
    for (row, &code) in codes.iter().enumerate() {
        let x = T::from_code(code);
        let want = [code, code, code | sign, code / sign];
        assert_eq!([0, 1, 2, 3].map(|result| results[result][row]), want, "{}", T::DTYPE);
        let (bits, rebuilt, negative, is_negative) = through_bits::scalar(x, Plain::from_code(code));
        assert_eq!(
            [bits.code(), rebuilt.code(), negative.code(), is_negative.code()],
            want,
            "plain {}",
            T::DTYPE
        );
        assert_eq!(catalog::copy::scalar(x).code(), code);
    }
}

#[test]
fn every_bit_of_a_nan_survives_copies_and_bit_operations() {
    check_bits_survive::<e4m3>(&all_codes(E4M3));
    check_bits_survive::<e5m2>(&all_codes(E5M2));
    check_bits_survive::<f16>(&all_codes(F16));
    check_bits_survive::<bf16>(&all_codes(BF16));
    check_bits_survive::<f32>(&[0x7f80_0001, 0xff80_0001, 0x7fc1_2345, 0xffff_ffff, 1]);
    check_bits_survive::<f64>(&[0x7ff0 << 48 | 1, 0xfff0 << 48 | 1, 0x7ff8 << 48 | 0x12345, 1]);
}

/// Each point halfway between two values of `to`, and its two neighbours among the values of `from`.
fn ties(from: DType, to: DType) -> Vec<Number> {
    let format = Format::of(to);
    // f32 has too many, so take a spread.
    let codes = (0..=format.last_code()).step_by(if to == F32 { 100_003 } else { 1 });
    let ties = codes.map(|code| (format.unbounded(code) + format.unbounded(code + 1)) / 2.0);
    let around = |(position, tie): (usize, f64)| {
        // Two ties in a row round in opposite directions, so the sign changes every other one.
        let sign: i8 = if position & 2 == 0 { 1 } else { -1 };
        [-1, 0, 1].map(|step: i64| match limits(from) {
            Some(_) => Int(i128::from(sign) * (tie.min(1e30) as i128 + i128::from(step))).cast(from),
            None => {
                let wide = Format::of(from);
                Real(f64::from(sign) * wide.decode(wide.encode(tie).saturating_add_signed(step)))
            }
        })
    };
    let reachable = |tie: &f64| limits(from).is_none_or(|(_, most)| (1.0..=most as f64).contains(tie));
    ties.filter(reachable).enumerate().flat_map(around).collect()
}

#[test]
fn every_tie_and_its_neighbours_round_once() {
    fn check<From: Plain>() {
        fn towards<From: Plain, To: Plain>() -> Vec<Number> {
            let numbers = ties(From::DTYPE, To::DTYPE);
            check_plain::<From, To>(&numbers);
            numbers
        }
        let narrow = [
            towards::<From, e4m3>(),
            towards::<From, e5m2>(),
            towards::<From, f16>(),
            towards::<From, bf16>(),
        ];
        for numbers in narrow.into_iter().chain([towards::<From, f32>()]) {
            check_kernel(device(), From::DTYPE, &numbers, &[&NARROW[..], &[F32]].concat());
        }
    }
    check::<f32>();
    check::<f64>();
    check::<i32>();
    check::<u32>();
    check::<i64>();
    check::<u64>();
}

#[test]
fn fp8_saturates_and_only_e5m2_keeps_infinity() {
    let inf = f32::INFINITY;
    let x = device().upload(&[465.0, -600.0, 1e9, inf, -inf], [5]).unwrap();
    assert_eq!(download(&cast::<_, e4m3>(&x).unwrap()), [448.0, -448.0, 448.0, 448.0, -448.0].map(Real));
    assert_eq!(
        download(&cast::<_, e5m2>(&x).unwrap()),
        [448.0, -640.0, 57344.0, inf, -inf].map(|x| Real(x.into()))
    );
}
