//! NumPy's validation sets: inputs that are hard for maths libraries, with their results.

use std::fs;

use kernsmith::{DType, Op};

use super::oracle::format::Format;
use super::oracle::tolerance::{documented_ulps, ulps_between};
use super::oracle::{Number, call, download, upload_codes};
use crate::support::{device_for, test_data};

const FUNCTIONS: &str = "arccos arcsin arctan cos cosh exp exp2 log log1p log2 sin tanh";

/// Some results in these sets are themselves 1 ulp from the correctly rounded ones.
const INEXACT_SETS: [(&str, DType); 2] = [("log", DType::F32), ("exp", DType::F64)];

/// The bits of each input and of its result.
fn cases(table: &str, dtype: DType) -> (Vec<u128>, Vec<u128>) {
    let prefix = format!("np.float{},", 8 * dtype.size());
    let case = |line: &str| {
        let bits = |field: &str| u128::from_str_radix(field.trim().trim_start_matches("0x"), 16).unwrap();
        let mut fields = line.strip_prefix(&prefix)?.split(',').map(bits);
        fields.next().zip(fields.next())
    };
    table.lines().filter_map(case).unzip()
}

#[test]
#[ignore = "needs KERNSMITH_TEST_DATA"]
fn numpy_validation_sets_are_within_the_documented_bounds() {
    let mut failures = vec![];
    for function in FUNCTIONS.split(' ') {
        let path = test_data().join(format!("umath/umath-validation-set-{function}.csv"));
        let table = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        for dtype in [DType::F32, DType::F64] {
            let (inputs, outputs) = cases(&table, dtype);
            assert!(!inputs.is_empty(), "{function} has no {dtype} cases");
            let results =
                call(&Op::parse(function).unwrap(), &[upload_codes(device_for(dtype), dtype, &inputs)]);
            let is_flushed = |code: u128| {
                Number::from_code(dtype, code).flushed(dtype).is_true()
                    != Number::from_code(dtype, code).is_true()
            };
            let errors = download(&results[0]).into_iter().zip(inputs.iter().zip(outputs)).map(
                |(got, (&input, want))| {
                    let error = ulps_between(dtype, got.parts().re, Format::of(dtype).decode(want as u64));
                    if is_flushed(input) || is_flushed(want) { 0 } else { error }
                },
            );
            let (worst, input) = errors.zip(&inputs).max().unwrap();
            let bound = documented_ulps(&function.replace("arc", "a"), dtype)
                + i128::from(INEXACT_SETS.contains(&(function, dtype)));
            let report = format!(
                "{function} {dtype}: {worst} ulp at {input:#x}, of {bound} allowed; {} cases",
                inputs.len()
            );
            println!("{report}");
            if worst > bound {
                failures.push(report);
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
