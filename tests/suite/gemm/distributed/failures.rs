use std::sync::Barrier;
use std::time::Duration;

use kernsmith::gemm::distributed::{Communicator, Form, Options};
use kernsmith::gemm::{Format, Quantized, matmul, quantize};
use kernsmith::{DType, Error, Result};

use super::on_ranks;
use crate::support::cpp_device;

pub fn multiply(
    ranks: &mut Communicator,
    form: Form,
    format: Format,
    [m, out_rows]: [usize; 2],
) -> Result<()> {
    let a = Quantized::zeros(cpp_device(), format, [m, 32])?;
    let b = Quantized::zeros(cpp_device(), format, [4, 32])?;
    ranks.run(form, matmul(&a, &b).to(&mut cpp_device().zeros::<f32>([out_rows, 4])?))
}

pub fn usual(ranks: &mut Communicator) -> Result<()> {
    multiply(ranks, Form::AllReduce, Format::FP8_ROW, [6, 6])
}

#[test]
fn ranks_that_disagree_all_get_an_error_and_can_go_on() {
    let odd_ones = [
        (Form::AllReduce, Format::FP8_ROW, [7, 7], "fp8-row [7, 32]"),
        (Form::AllReduce, Format::FP8, [6, 6], "of fp8 [6, 32]"),
        (Form::ReduceScatter, Format::FP8_ROW, [6, 2], "ReduceScatter"),
        // These cannot even start.
        (Form::AllReduce, Format::FP8_ROW, [6, 5], "`out` holds [5, 4]"),
        (Form::ReduceScatter, Format::FP8_ROW, [7, 2], "3 ranks cannot share"),
        (Form::AllGather, Format::FP8_BLOCK128, [6, 18], "would cut a block"),
    ];
    on_ranks(3, &Options::new(), |mut ranks| {
        for (number, (form, format, rows, words)) in odd_ones.into_iter().enumerate() {
            let is_odd = ranks.rank() == number % 3;
            let error = if is_odd { multiply(&mut ranks, form, format, rows) } else { usual(&mut ranks) }
                .unwrap_err();
            assert_eq!(matches!(error, Error::Disagreement { .. }), !is_odd || number < 3, "{error}");
            assert!(error.to_string().contains(words), "{error}");
            usual(&mut ranks).unwrap();
        }
    });
}

#[test]
fn a_peer_that_is_gone_or_silent_is_an_error_for_good() {
    for is_gone in [true, false] {
        let ended = Barrier::new(2);
        on_ranks(2, &Options::new().timeout(Duration::from_millis(100)), |mut ranks| {
            if ranks.rank() == 0 {
                let errors = [usual(&mut ranks), usual(&mut ranks)].map(|outcome| outcome.err());
                ended.wait();
                assert!(
                    errors.iter().all(|error| matches!(error, Some(Error::Unreachable { .. }))),
                    "{errors:?}"
                );
            } else {
                let _kept = (!is_gone).then_some(ranks);
                ended.wait();
            }
        });
    }
}

#[test]
fn bad_options_and_jobs_are_refused() {
    let message =
        |size, options: Options| Communicator::threads(cpp_device(), size, &options).unwrap_err().to_string();
    assert!(message(0, Options::new()).contains("none is 0 of 0"));
    assert!(message(2, Options::new().chunks(0)).contains("one chunk"));
    assert!(message(2, Options::new().spared_multiprocessors(0)).contains("power of two"));
    assert!(message(2, Options::new().partial_sums(DType::F16)).contains("f32 or bf16"));

    let mut alone = Communicator::threads(cpp_device(), 1, &Options::new()).unwrap().remove(0);
    let mut batch = Quantized::zeros(cpp_device(), Format::FP8, [2, 4, 4]).unwrap();
    let floats = cpp_device().zeros::<f32>([2, 4, 4]);
    let mut floats = floats.unwrap();
    let error = alone.run(Form::AllGather, quantize(&floats).to(&mut batch)).unwrap_err();
    assert!(error.to_string().contains("must be a `matmul`"), "{error}");
    let error = alone.run(Form::AllGather, matmul(&batch, &batch).to(&mut floats)).unwrap_err();
    assert!(error.to_string().contains("no batch axis"), "{error}");
}
