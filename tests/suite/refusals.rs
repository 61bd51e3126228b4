//! Bad shapes, views and memory get typed errors, and nothing is written.

use kernsmith::catalog::{add, copy};
use kernsmith::{Arg, DType, Device, Error, Layout, LayoutError, OpError, Result, Tensor, ViewMut, reduce};

use crate::support::device;

macro_rules! assert_refused {
    ($result:expr, $error:pat) => {
        match $result.map(drop).map_err(Error::from) {
            Err($error) => {}
            other => panic!("{} gave {other:?}", stringify!($result)),
        }
    };
}

fn counting(length: usize) -> Tensor<f32> {
    device().upload(&(0..length).map(|n| n as f32).collect::<Vec<_>>(), [length]).unwrap()
}

#[test]
fn shapes_that_do_not_fit_are_named() {
    let three = counting(3);
    let four = counting(4);
    let mut out = counting(4);
    let error = add::into(&three, &four, &mut out).unwrap_err();
    assert_eq!(error.to_string(), "the shapes [3] and [4] do not broadcast");
    assert_refused!(
        add::into(&four, &four, out.view_mut().slice(0, ..1).unwrap()),
        Error::Layout(LayoutError::WrongShape { .. })
    );
    assert_refused!(
        add::assign(&mut out, four.view().reshape([4, 1]).unwrap()),
        Error::Layout(LayoutError::WrongShape { .. })
    );
    assert_refused!(device().upload(&[1, 2, 3], [2, 2]), Error::Layout(LayoutError::WrongLength { .. }));
    assert_refused!(
        device().upload_bytes(&[0; 7], DType::F32, [1]),
        Error::Layout(LayoutError::PartialElement { bytes: 7, .. })
    );
    assert_refused!(device().zeros::<f32>([1; 9]), Error::Layout(LayoutError::RankTooHigh { rank: 9, .. }));
    assert_eq!(out.to_vec().unwrap(), [0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn a_view_stays_within_its_buffer() {
    let x = counting(12);
    let view = |shape: [usize; 2], strides: [isize; 2], offset| {
        x.view().with_layout(Layout::new(shape, strides, offset)?)
    };
    assert!(view([3, 4], [-4, 1], 8).is_ok());
    assert_refused!(
        view([3, 4], [4, 1], 1),
        Error::Layout(LayoutError::PastEnd { needed: 13, available: 12, .. })
    );
    assert_refused!(view([3, 4], [-4, 1], 7), Error::Layout(LayoutError::BeforeStart { elements: 1, .. }));
    assert_refused!(view([3, 3], [isize::MAX, isize::MIN], 0), Error::Layout(LayoutError::TooLarge { .. }));
    assert_refused!(view([usize::MAX, 2], [0, 0], 0), Error::Layout(LayoutError::TooLarge { .. }));
    assert_refused!(view([1, 1], [1, 1], usize::MAX), Error::Layout(LayoutError::TooLarge { .. }));
    assert_refused!(x.view().slice(0, 5..13), Error::Layout(LayoutError::BadSlice { .. }));
    assert_refused!(x.view().slice(1, ..), Error::Layout(LayoutError::NoSuchAxis { .. }));
    assert_refused!(x.view().step(0, 0), Error::Layout(LayoutError::ZeroStep));
    assert_refused!(
        x.view().reshape([3, 4]).unwrap().transpose(0, 1).unwrap().reshape([12]),
        Error::Layout(LayoutError::NotContiguous)
    );
    assert_refused!(
        view([3, 4], [4, 1], 0).unwrap().permute([1, 1]),
        Error::Layout(LayoutError::RepeatedAxis { .. })
    );
}

#[test]
fn strides_that_are_never_followed_may_be_anything() {
    let x = counting(4);
    let single = x.view().with_layout(Layout::new([1, 4], [isize::MIN, 1], 0).unwrap()).unwrap();
    assert_eq!(copy(single.step(0, isize::MIN).unwrap()).unwrap().to_vec().unwrap(), [0.0, 1.0, 2.0, 3.0]);
    let empty =
        x.view().with_layout(Layout::new([5, 0], [isize::MAX, isize::MIN], usize::MAX).unwrap()).unwrap();
    assert_eq!(copy(empty.step(0, -2).unwrap()).unwrap().shape(), [3, 0]);
    assert_eq!(reduce::sum(empty).over([1]).run().unwrap().to_vec().unwrap(), [0.0; 5]);
}

#[test]
fn an_output_may_not_overlap_itself() {
    let mut x = counting(9);
    for strides in [[1, 1], [0, 1], [2, 1], [-2, 1]] {
        let layout = Layout::new([3, 3], strides, if strides[0] < 0 { 4 } else { 0 }).unwrap();
        assert_refused!(x.view_mut().with_layout(layout), Error::Layout(LayoutError::SelfOverlap { .. }));
    }
}

/// `out = input + 100` within one buffer of 16, through raw views.
fn add_within(input: Layout, out: Layout) -> (Result<()>, Vec<f32>) {
    let mut x = counting(16);
    let address = x.view_mut().buffer_address();
    let view = |layout| -> ViewMut<f32> {
        // SAFETY: `x` outlives the launch, and is only read after it on the same stream.
        unsafe { device().view_raw_mut(address, DType::F32, 16) }
            .unwrap()
            .typed()
            .unwrap()
            .with_layout(layout)
            .unwrap()
    };
    (add::into(&view(input), 100.0, view(out)), x.to_vec().unwrap())
}

#[test]
fn an_output_may_be_exactly_an_input_or_apart_from_it() {
    let flat = Layout::contiguous([16]).unwrap();
    let square = Layout::contiguous([4, 4]).unwrap();
    let even = flat.step(0, 2).unwrap();
    let odd = flat.slice(0, 1..).unwrap().step(0, 2).unwrap();
    let allowed = [
        (flat, flat, [100.0, 101.0, 102.0, 103.0]),
        (even, odd, [0.0, 100.0, 2.0, 102.0]),
        (square.slice(1, 2..).unwrap(), square.slice(1, ..2).unwrap(), [102.0, 103.0, 2.0, 3.0]),
    ];
    for (input, out, start) in allowed {
        let (result, after) = add_within(input, out);
        assert_eq!((result.ok(), &after[..4]), (Some(()), &start[..]));
    }

    let refused = [
        (flat.slice(0, 1..).unwrap(), flat.slice(0, ..15).unwrap()),
        (flat.step(0, -1).unwrap(), flat),
        (square.permute([1, 0]).unwrap(), square),
        (square.slice(0, ..1).unwrap(), square),
    ];
    for (input, out) in refused {
        let (result, after) = add_within(input, out);
        assert_refused!(result, Error::Layout(LayoutError::Overlap { .. }));
        assert_eq!(after, counting(16).to_vec().unwrap());
    }
}

#[test]
fn arguments_typed_at_run_time_are_checked() {
    let x = counting(4);
    let mut out = counting(4);
    let op = add::op();
    let mut whole = device().zeros::<i32>([4]).unwrap();
    assert_refused!(op.run([(&x).into(), (&x).into()]), Error::Op(OpError::Arity { .. }));
    assert_refused!(op.run([(&x).into(), (&x).into(), (&out).into()]), Error::Op(OpError::Misuse { .. }));
    assert_refused!(
        op.run([(&x).into(), (&x).into(), (&mut whole).into()]),
        Error::Op(OpError::MismatchedDType { .. })
    );
    assert_refused!(op.call([1.0f32.into(), 2.0f32.into()]), Error::Op(OpError::Misuse { .. }));
    let imaginary = Arg::described(DType::F32, Layout::contiguous([4]).unwrap());
    assert_refused!(op.run([(&x).into(), imaginary, (&mut out).into()]), Error::Op(OpError::Misuse { .. }));
    assert_refused!(x.view().into_dyn().typed::<i32>(), Error::Op(OpError::MismatchedDType { .. }));

    let plan = add::plan(&x, &x).unwrap();
    let other = counting(1);
    assert_refused!(
        plan.run([(&other).into(), (&other).into(), out.view_mut().slice(0, ..1).unwrap().into()]),
        Error::Layout(_)
    );
    assert_refused!(
        plan.run([1.into(), 2.into(), (&mut whole).into()]),
        Error::Op(OpError::MismatchedDType { .. })
    );
    assert_eq!(out.to_vec().unwrap(), [0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn running_out_of_memory_can_be_retried() {
    let x = counting(4);
    let vast = Layout::new([1 << 46], [0], 0).unwrap();
    assert_refused!(copy(x.view().with_layout(vast).unwrap()), Error::OutOfMemory { .. });
    assert_refused!(device().zeros::<u8>([1 << 50]), Error::OutOfMemory { .. });
    assert_eq!(add(&x, 1.0).unwrap().to_vec().unwrap(), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_little_more_than_a_gpu_has_is_out_of_memory_for_nobody_else() {
    let Some(stream) = device().stream() else { return assert!(crate::support::is_webgpu()) };
    let total = stream.context().total_mem().unwrap();
    std::thread::scope(|scope| {
        let greedy =
            scope.spawn(|| assert_refused!(device().zeros::<u8>([total + 1]), Error::OutOfMemory { .. }));
        while !greedy.is_finished() {
            device().zeros::<u8>([64 << 20]).and_then(|_| device().synchronize()).unwrap();
        }
    });
    assert_eq!(add(&counting(1), 1.0).unwrap().to_vec().unwrap(), [1.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn operands_on_different_devices_are_refused() {
    let on_gpu = counting(4);
    let on_host = Device::host().zeros::<f32>([4]).unwrap();
    assert_refused!(add(&on_gpu, &on_host), Error::DifferentDevices { .. });
    assert_refused!(device().view_slice(&[1.0f32]), Error::DifferentDevices { .. });
    let Some(stream) = device().stream() else { return assert!(crate::support::is_webgpu()) };
    let slice = stream.alloc_zeros::<f32>(4).unwrap();
    assert_refused!(Device::host().view(&slice), Error::DifferentDevices { .. });
}

#[test]
fn reductions_check_their_axes_outputs_and_workspaces() {
    let x = counting(1 << 20);
    let mut out = counting(1).reshape([]).unwrap();
    let empty = device().zeros::<f32>([3, 0]).unwrap();
    assert_refused!(reduce::sum(&x).over([1]).run(), Error::Layout(LayoutError::NoSuchAxis { .. }));
    assert_refused!(reduce::sum(&x).over([0; 20]).run(), Error::Layout(LayoutError::RepeatedAxis { .. }));
    assert_refused!(
        reduce::sum(&x).keep_dims().to(&mut out).run(),
        Error::Layout(LayoutError::WrongShape { .. })
    );
    assert_refused!(reduce::max(&empty).over([1]).run(), Error::Layout(LayoutError::EmptyReduction { .. }));
    assert_refused!(reduce::argmin(&empty).run(), Error::Layout(LayoutError::EmptyReduction { .. }));
    assert_refused!(reduce::any(&x).run(), Error::Op(OpError::MismatchedDType { .. }));
    assert_refused!(reduce::fold(&x, copy::op(), 0).run(), Error::Op(OpError::Arity { .. }));

    let needed = reduce::sum(&x).plan().unwrap().workspace_size();
    let mut workspace = device().zeros::<u8>([needed + 1]).unwrap();
    for unfit in [0..needed - 1, 1..needed + 1] {
        let sum = reduce::sum(&x).to(&mut out).workspace(workspace.view_mut().slice(0, unfit).unwrap());
        assert_refused!(sum.run(), Error::Workspace { .. });
    }
    assert_eq!(out.to_vec().unwrap(), [0.0]);
}

#[test]
fn a_reduction_is_refused_under_its_own_name() {
    let empty = counting(0);
    let complex = device().zeros::<kernsmith::Complex32>([3]).unwrap();
    assert_eq!(reduce::max(&empty).run().unwrap_err().to_string(), "max of no elements has no value");
    assert_eq!(reduce::any(&empty).run().unwrap_err().to_string(), "any needs bool for `input`, not f32");
    assert!(reduce::min(&complex).run().unwrap_err().to_string().starts_with("min does not take c32"));
}
