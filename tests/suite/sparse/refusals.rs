use kernsmith::linalg::Transpose;
use kernsmith::sparse::{Analysis, Options, Ordering, Pattern};
use kernsmith::{Arg, DType, Error, Layout, OpError, Result};

use super::matrix::Sparse;
use crate::support::cpp_device;

#[track_caller]
fn refused<T>(outcome: Result<T>, words: &str) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(message.contains(words), "{message}");
}

#[track_caller]
fn position<T>(outcome: Result<T>) -> (&'static str, usize) {
    match outcome.err() {
        Some(Error::Op(OpError::BadIndex { list, position, .. })) => (list, position),
        other => panic!("{other:?}"),
    }
}

#[test]
fn bad_indices_and_pointers_are_named_with_their_positions() {
    assert_eq!(position(Pattern::triplets([2, 3], &[0, 2], &[0, 0])), ("rows", 1));
    assert_eq!(position(Pattern::triplets([2, 3], &[0, 1, 1], &[0, 2, -1])), ("columns", 2));
    assert_eq!(position(Pattern::csr([2, 3], &[0, 1, 2], &[u64::MAX, 0])), ("columns", 0));
    for (pointers, at) in
        [([1, 1, 1, 2], 0), ([0, 2, 1, 2], 2), ([0, 3, 3, 3], 1), ([0, 1, 1, 1], 3), ([0, -1, 1, 2], 1)]
    {
        assert_eq!(position(Pattern::csc([2, 3], &pointers, &[0, 1])), ("pointers", at), "{pointers:?}");
    }
    assert_eq!(position(Pattern::csc([2, 0], &[0], &[0])), ("pointers", 0));
    refused(
        Pattern::triplets([2, 3], &[7], &[0]),
        "`rows` has 7 at position 0, where it must be at least 0 and under 2",
    );
    refused(Pattern::csr([2, 3], &[0, 2], &[0, 1]), "`pointers` must have 3 elements");
    refused(Pattern::triplets([2, 3], &[0, 1], &[0]), "`columns` must have 2 elements");
    refused(Pattern::csc([1, usize::MAX], &[0], &[]), "over the limit of 2^28");

    let pattern = Sparse::grid(3, 1).pattern();
    let given = |order: &[usize]| {
        Analysis::new(cpp_device(), &pattern, &Options::new().ordering(Ordering::Given(order.to_vec())))
    };
    assert_eq!(
        [position(given(&[0, 3, 1])), position(given(&[2, 1, 2]))],
        [("ordering", 1), ("ordering", 2)]
    );
    refused(given(&[0, 1]), "`ordering` must have 3 elements");
}

#[test]
fn operands_must_suit_the_pattern_and_the_factors() {
    let analysis = Analysis::new(cpp_device(), &Sparse::grid(3, 1).pattern(), &Options::new()).unwrap();
    let zeros = |shape: &[usize]| cpp_device().zeros::<f64>(shape).unwrap();
    refused(analysis.factor(&zeros(&[6])).run(), "`values` must have the pattern's 7 entries");
    refused(analysis.factor(&zeros(&[1, 1, 7])).run(), "must be a vector or a batch");
    refused(analysis.factor(&cpp_device().zeros::<i32>([7]).unwrap()).run(), "does not take i32");
    refused(analysis.factor(1.0).run(), "not a plain number");
    refused(analysis.factor(Arg::described(DType::F64, Layout::contiguous([7]).unwrap())).run(), "no memory");
    for bad in [-1e-3, 1.0, f64::NAN] {
        refused(analysis.factor(&zeros(&[7])).tolerance(bad).run(), "the tolerance must be");
    }
    refused(analysis.factor(&zeros(&[7])).tolerance(0.1).tolerance(0.2).run(), "`tolerance` is given twice");
    let values = zeros(&[2, 7]);
    let factor = || analysis.factor(&values);
    refused(factor().weights(&zeros(&[2])).run(), "one for each of the 3 rows");
    refused(factor().weights(&zeros(&[3, 3])).run(), "a batch of 2");
    refused(factor().weights(&cpp_device().zeros::<f32>([3]).unwrap()).run(), "needs f64 for `weights`");
    refused(factor().weights(&zeros(&[3])).weights(&zeros(&[3])).run(), "`weights` is given twice");
    refused(factor().damping(1.0).damping(1.0).run(), "`damping` is given twice");
    refused(factor().damping(-1.0).run(), "finite and at least 0");

    let qr = analysis.factor(&zeros(&[2, 7])).run().unwrap();
    refused(qr.solve(&zeros(&[4])), "`b` must have 3 rows");
    refused(qr.solve(&zeros(&[3, 3])), "`b` must have a batch of 2");
    refused(qr.solve(&cpp_device().zeros::<f32>([3]).unwrap()), "needs f64 for `b`");
    refused(qr.apply_q(Transpose::No, &zeros(&[2, 3])), "`c` is written");
    refused(qr.apply_q(Transpose::No, &mut zeros(&[3])), "`c` must have a batch of 2");
    refused(qr.r::<f64>(2), "no item 2");
    refused(qr.r::<f32>(0), "needs f64");
}

#[test]
fn a_problem_that_cannot_fit_is_refused_whole() {
    // One full column that comes first makes R a full triangle, of 2 TB.
    let n = 700_000;
    let rows = Vec::from_iter((0..n).chain(0..n));
    let columns = Vec::from_iter((0..n).chain(std::iter::repeat_n(0, n)));
    let pattern = Pattern::triplets([n, n], &rows, &columns).unwrap();
    let analysis =
        Analysis::new(cpp_device(), &pattern, &Options::new().ordering(Ordering::Natural)).unwrap();
    let needed = analysis.memory(DType::F64, 1);
    assert!(needed > 4 * n * n);
    let values = cpp_device().zeros::<f64>([1]).unwrap();
    let repeated = values.view().with_layout(Layout::new([2 * n], [0], 0).unwrap()).unwrap();
    assert!(
        matches!(analysis.factor(repeated).run(), Err(Error::OutOfMemory { bytes, .. }) if bytes == needed)
    );
    assert_eq!(analysis.memory(DType::C64, usize::MAX), usize::MAX);
}
