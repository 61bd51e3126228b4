//! Mistakes in a call.

use kernsmith::attention::attention;
use kernsmith::{Arg, DType, Layout, Op, Target, bf16, catalog, f16};

use crate::support::{assert_says, cpp_device};

#[test]
fn each_mistake_is_named() {
    let device = cpp_device();
    let zeros = |shape: &[usize]| device.zeros::<bf16>(shape).unwrap();
    let (q, cache) = (zeros(&[2, 4, 3, 64]), zeros(&[2, 2, 5, 64]));
    let call = || attention(&q, &cache, &cache);
    let with_cache = |shape: &[usize]| attention(&q, &zeros(shape), &zeros(shape)).run();
    let with_op = |op: Op| call().score(op, []).run();

    assert_says(with_cache(&[2, 5, 64]), "4 axes");
    assert_says(with_cache(&[1, 2, 5, 64]), "must be [2, 2, 5, 64]");
    assert_says(with_cache(&[2, 3, 5, 64]), "must divide the 4");
    assert_says(attention(&q, &cache, &zeros(&[2, 2, 6, 64])).run(), "`v`");
    for size in [0, 40, 272] {
        let odd = zeros(&[1, 1, 1, size]);
        assert_says(attention(&odd, &odd, &odd).run(), "a multiple of 16 up to 256");
    }
    let (singles, halves) =
        (device.zeros::<f32>(q.shape()).unwrap(), device.zeros::<f16>(q.shape()).unwrap());
    assert_says(attention(&singles, &singles, &singles).run(), "bf16 or f16");
    assert_says(attention(&q, &halves, &halves).run(), "or FP8");
    assert_says(call().lengths(&zeros(&[2])).run(), "integers");
    assert_says(call().lengths(&device.zeros::<i32>([3]).unwrap()).run(), "[2]");
    assert_says(call().pages(&device.zeros::<i32>([3, 1]).unwrap()).run(), "must be [2, 1]");
    assert_says(call().window(0).run(), "at least one key");
    assert_says(call().scale(f32::NAN).run(), "finite");
    assert_says(call().scale(1.0).scale(2.0).run(), "twice");
    assert_says(with_op(catalog::tanh::op()), "named `score`");
    assert_says(with_op(Op::parse("softmax(score)").unwrap()), "elementwise");
    assert_says(with_op(Op::parse("score > 0").unwrap()), "must give f32");
    assert_says(with_op(Op::parse("score + bias").unwrap()), "`bias`");
    assert_says(call().to(&mut zeros(q.shape())).plan_for(Target::WEBGPU), "WebGPU");
}

#[test]
fn a_context_past_the_limit_is_refused() {
    let q = cpp_device().zeros::<bf16>([1, 1, 1, 64]).unwrap();
    let cache = || Arg::described(DType::BF16, Layout::contiguous([1, 1, 1 << 30, 64]).unwrap());
    let mut out = cpp_device().zeros::<bf16>(q.shape()).unwrap();
    assert_says(attention(&q, cache(), cache()).to(&mut out).plan(), "may have 536870912 keys");
}
