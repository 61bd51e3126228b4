//! Ops on candle's tensors, against candle's own. They run on CUDA where candle has it.

use anyhow::Result;
use candle_core::{D, DType, Device, Module, Tensor, Var};
use kernsmith::gemm::Format;
use kernsmith::{Float, Op, Row, catalog, op};
use kernsmith_candle::{self as fused, ApplyOp, QuantizedLinear, apply};

fn variables<const COUNT: usize>(shapes: [&[usize]; COUNT]) -> Result<[Var; COUNT]> {
    let device = Device::cuda_if_available(0)?;
    let mut rng = fastrand::Rng::with_seed(1);
    Ok(shapes.map(|shape| {
        let values = Vec::from_iter((0..shape.iter().product()).map(|_| rng.f32() * 2.0 - 1.0));
        Var::from_vec(values, shape, &device).unwrap()
    }))
}

#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor, tolerance: f32) -> Result<()> {
    assert_eq!((found.dims(), found.dtype()), (expected.dims(), expected.dtype()));
    let error = (found - expected)?.to_dtype(DType::F32)?.abs()?.max_all()?.to_scalar::<f32>()?;
    assert!(error <= tolerance, "{found}, not {expected}");
    Ok(())
}

/// The two must agree, and so must the gradients of a function of them.
#[track_caller]
fn assert_alike(ours: &Tensor, plain: &Tensor, variables: &[&Var]) -> Result<()> {
    assert_near(ours, plain, 1e-5)?;
    let [of_ours, of_plain] = [ours, plain].map(|y| y.affine(1.0, 0.3)?.sin()?.sum_all()?.backward());
    let [of_ours, of_plain] = [of_ours?, of_plain?];
    variables
        .iter()
        .try_for_each(|own| assert_near(of_ours.get(own).unwrap(), of_plain.get(own).unwrap(), 1e-4))
}

#[test]
fn any_layout_and_plain_numbers() -> Result<()> {
    let [a, b] = variables([&[5, 3], &[9]])?;
    let [turned, part] = [a.t()?, b.narrow(0, 2, 5)?];
    let ours = turned.apply_op(&Op::parse("silu(a) * b * scale")?, (&part, 0.5))?;
    assert_alike(&ours, &(turned.silu()?.broadcast_mul(&part)? * 0.5)?, &[&a, &b])?;

    let halves = a.to_dtype(DType::F16)?;
    assert_eq!(halves.apply_op(&Op::parse("a * scale")?, (0.5,))?.dtype(), DType::F16);
    let mask = a.apply_op(&catalog::less::op(), (0,))?;
    let picked = mask.apply_op(&catalog::select::op(), (&a, 0.0))?;
    assert_alike(&picked, &a.lt(0f32)?.where_cond(&a, &a.zeros_like()?)?, &[&a])
}

#[test]
fn many_inputs_and_several_results() -> Result<()> {
    let all = variables([&[2, 3], &[3], &[2, 1], &[2, 3], &[], &[3]])?;
    let [a, b, c, d, e, f] = &all;
    let results =
        apply(&Op::parse("a * b + c * d + e * f, a > 0, sum(a * g, axis=1)")?, (a, b, c, d, e, f, a))?;
    let first = (a.broadcast_mul(b)? + c.broadcast_mul(d)?)?.broadcast_add(&e.broadcast_mul(f)?)?;
    let both = |first: &Tensor, last: &Tensor| first.sum(1)? * last;
    assert_alike(&both(&results[0], &results[2])?, &both(&first, &a.sqr()?.sum(1)?)?, &all.each_ref())?;
    assert_alike(&results[2], &a.sqr()?.sum(1)?, &[a])?;
    assert_near(&results[1], &a.gt(0f32)?, 0.0)
}

#[test]
fn an_updated_parameter_is_a_result() -> Result<()> {
    #[op]
    fn add_norm<T: Float>(x: Row<T>, residual: &mut Row<T>) -> Row<T> {
        *residual += x;
        *residual / (*residual * *residual).sum().sqrt()
    }

    let [x, residual] = variables([&[2, 4], &[2, 4]])?;
    let before = residual.copy()?;
    let results = apply(&add_norm::op(), (&x, &residual))?;
    assert_near(&residual, &before, 0.0)?;
    let sum = (x.as_tensor() + residual.as_tensor())?;
    let unit = sum.broadcast_div(&sum.sqr()?.sum_keepdim(1)?.sqrt()?)?;
    assert_alike(&(&results[0] * &results[1])?, &(sum * unit)?, &[&x, &residual])
}

#[test]
fn the_ready_made_ones_are_candles() -> Result<()> {
    use candle_nn::{loss, ops};

    let [x, gain, bias] = variables([&[4, 6], &[6], &[6]])?;
    assert_alike(&fused::softmax(&x, 0)?, &ops::softmax(&x, 0)?, &[&x])?;
    assert_alike(&fused::log_softmax(&x, D::Minus1)?, &ops::log_softmax(&x, 1)?, &[&x])?;
    assert_alike(&fused::cumsum(&x, 1)?, &x.cumsum(1)?, &[&x])?;
    assert_alike(&fused::rms_norm(&x, &gain, 1e-5)?, &ops::rms_norm_slow(&x, &gain, 1e-5)?, &[&x, &gain])?;
    let plain = ops::layer_norm_slow(&x, &gain, &bias, 1e-5)?;
    assert_alike(&fused::layer_norm(&x, &gain, &bias, 1e-5)?, &plain, &[&x, &gain, &bias])?;

    let labels = Tensor::new(&[5i64, 0, 2, -100], x.device())?;
    let plain = loss::cross_entropy(&x.narrow(0, 0, 3)?, &labels.narrow(0, 0, 3)?)?;
    assert_alike(&fused::cross_entropy(&x, &labels)?, &plain, &[&x])?;

    let (sorted, order) = x.sort_last_dim(false)?;
    let (greatest, positions) = fused::top_k(&x, 2, 1)?;
    assert_alike(&greatest, &sorted.narrow(1, 0, 2)?, &[&x])?;
    assert_near(&positions, &order.narrow(1, 0, 2)?.to_dtype(DType::I64)?, 0.0)?;
    assert_near(&fused::argsort(&x, 1, false)?, &order.to_dtype(DType::I64)?, 0.0)?;
    assert_alike(&fused::sort(&x, 1, true)?.0, &x.sort_last_dim(true)?.0, &[&x])
}

#[test]
fn a_quantized_layer_passes_gradients_on() -> Result<()> {
    let [x, weight, bias] = variables([&[2, 3, 128], &[8, 128], &[8]])?;
    // Each group has its greatest code, so these weights lose nothing.
    let weight = ((weight.detach() * 9.0)?.round()?.clamp(-7f32, 7f32)? / 16.0)?;
    let ours = QuantizedLinear::new(&weight, Some(bias.as_tensor().clone()), Format::INT4)?;
    let plain = candle_nn::Linear::new(weight, Some(bias.as_tensor().clone()));
    assert_alike(&ours.forward(&x)?, &plain.forward(&x)?, &[&x, &bias])
}

#[test]
fn and_does_so_in_bf16() -> Result<()> {
    let [x, weight] = variables([&[2, 128], &[8, 128]])?;
    let layer = QuantizedLinear::new(&weight, None, Format::INT4)?;
    let narrow = layer.forward(&x.to_dtype(candle_core::DType::BF16)?)?;
    let [narrow, wide] = [narrow.sum_all()?.backward()?, layer.forward(&x)?.sum_all()?.backward()?];
    assert_near(narrow.get(&x).unwrap(), wide.get(&x).unwrap(), 5e-2)
}

#[test]
fn mistakes_are_errors() -> Result<()> {
    let [x, y] = variables([&[3], &[4]])?;
    let says = |outcome: candle_core::Result<Tensor>, words: &str| {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    };
    says(x.apply_op(&catalog::add::op(), (&y,)), "broadcast");
    says(x.apply_op(&catalog::add::op(), ()), "takes 2 arguments");
    says(x.apply_op(&Op::parse("x, x")?, ()), "2 results");
    says(x.apply_op(&Op::parse("c32(x)")?, ()), "candle has no c32");
    let labels = Tensor::zeros((3, 1), candle_core::DType::U32, x.device())?;
    says(fused::cross_entropy(&x.unsqueeze(1)?.broadcast_mul(&y)?, &labels), "a label for each row");
    says(fused::top_k(&x, 4, 0).map(|(values, _)| values), "k is 4");
    Ok(())
}

#[test]
fn attention_takes_a_mask_and_refuses_a_backward_pass() -> Result<()> {
    #[op]
    fn masked(score: f32, is_seen: bool, penalty: f32) -> f32 {
        if is_seen { score } else { score - penalty }
    }
    let [q, k, v] = variables([&[1, 5, 2, 32]; 3])?.map(|own| own.to_dtype(DType::BF16)?.transpose(1, 2));
    let [q, k, v] = [q?, k?, v?];
    let mask = Tensor::tril2(5, DType::U8, q.device())?;
    let score = Some((masked::op(), vec![(&mask).into(), 3.0.into()]));
    let ours = fused::attention(
        &q,
        &k,
        &v,
        &fused::AttentionOptions { scale: Some(0.5), score, ..Default::default() },
    )?;

    let [q, k, v] = [q, k, v].map(|own| own.to_dtype(DType::F32)?.contiguous());
    let scores = (q?.matmul(&k?.t()?)? * 0.5)?.broadcast_add(&(mask.to_dtype(DType::F32)? * 3.0)?)?;
    assert_near(
        &ours.to_dtype(DType::F32)?,
        &candle_nn::ops::softmax(&scores, D::Minus1)?.matmul(&v?)?,
        0.01,
    )?;
    assert!(ours.sum_all()?.backward().unwrap_err().to_string().contains("no backward pass"));
    Ok(())
}
