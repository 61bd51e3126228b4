//! Batches of several axes, operands that run along their columns, and the sums of an operand's rows.

use fastrand::Rng;
use kernsmith::gemm::{Format, Gating, Quantized, dequantize, matmul, quantize};
use kernsmith::{Arg, DType, Device, Layout, Result, Tensor, View, catalog, op};

use super::kernels::{HOPPER, tensor, unplanned};
use super::oracle::{assert_equal, error, kernels};
use super::reference::{batched_product, download, is_hopper, small_integers};
use crate::support::{assert_says, checked, compiler, cpp_device};

/// Its axes lie in a random order, and those of its batch may be reversed.
struct Shuffled {
    stored: Tensor,
    layout: Layout,
}

impl Shuffled {
    fn new(device: &Device, dtype: DType, shape: &[usize], random: &mut Rng) -> Shuffled {
        let mut order = Vec::from_iter(0..shape.len());
        random.shuffle(&mut order[..shape.len() - 1]);
        if random.u8(..3) == 0 {
            random.shuffle(&mut order);
        }
        let sizes = Vec::from_iter(order.iter().map(|&axis| shape[axis]));
        let back =
            Vec::from_iter((0..shape.len()).map(|axis| order.iter().position(|&at| at == axis).unwrap()));
        let layout = Layout::contiguous(&sizes).unwrap().permute(back).unwrap();
        let layout = if random.u8(..6) == 0 { layout.step(0, -1).unwrap() } else { layout };
        Shuffled { stored: small_integers(device, dtype, &sizes, random), layout }
    }

    fn view(&self) -> View<'_> {
        self.stored.view().with_layout(self.layout).unwrap()
    }
}

fn check_random_batches(device: &Device, cases: usize, [m, n, k]: [usize; 3]) -> Result<()> {
    let mut random = Rng::with_seed(1);
    for case in 0..cases {
        let (dtype, out_dtype) = [(DType::BF16, DType::F32), (DType::F64, DType::F64)][case % 4 / 3];
        let batch = Vec::from_iter((0..random.usize(2..=3)).map(|_| random.usize(2..=3)));
        let mut operand = |kept: &[bool], own: &[usize], dtype| {
            let sizes = batch.iter().zip(kept).map(|(&size, &is_kept)| if is_kept { size } else { 1 });
            Shuffled::new(device, dtype, &Vec::from_iter(sizes.chain(own.iter().copied())), &mut random)
        };
        let a = operand(&[true, case % 3 != 1, true], &[m, k], dtype);
        let b = operand(&[case % 2 == 0, true, case % 3 != 0], &[n, k], dtype);
        let c = operand(&[true, false, true], &[1, n], out_dtype);
        let mut out = operand(&[true; 3], &[m, n], out_dtype);

        let whole = [&batch[..], &[m, n]].concat();
        let terms = [
            batched_product(a.view(), b.view(), &batch),
            download(c.view().expand(&whole)?),
            download(out.view()),
        ];
        let want =
            Vec::from_iter((0..terms[0].len()).map(|at| terms[0][at] + 2.0 * terms[1][at] - terms[2][at]));
        let call = matmul(a.view(), b.view()).add(2.0, c.view()).accumulate(-1.0);
        call.to(out.stored.view_mut().with_layout(out.layout)?).run()?;
        assert_equal(&download(out.view()), &want, (case, a.layout, b.layout));
    }
    Ok(())
}

#[test]
fn random_batches_broadcast_as_in_numpy() -> Result<()> {
    // The host takes a second to compile each layout's copies.
    check_random_batches(cpp_device(), if is_hopper() { 16 } else { 8 }, [8, 16, 24])
}

#[test]
fn the_checked_host_finds_no_fault() -> Result<()> {
    check_random_batches(checked(), 3, [2, 3, 8])
}

#[test]
fn quantised_operands_keep_their_own_scales() -> Result<()> {
    let mut random = Rng::with_seed(2);
    let mut floats = |shape: &[usize]| {
        let value = |at: usize| (random.f32() - 0.5) * (1 + at / 1000) as f32;
        cpp_device().upload(&Vec::from_iter((0..shape.iter().product()).map(value)), shape).unwrap()
    };
    let pairs = [
        [Format::FP8, Format::FP8_ROW],
        [Format::FP8_VEC128, Format::FP8_BLOCK128],
        [Format::MXFP8, Format::NVFP4],
        [Format::FP8_ROW, Format::INT4],
    ];
    for formats in pairs {
        let a = quantize(&floats(&[2, 1, 3, 5, 256])).run(formats[0])?;
        let b = quantize(&floats(&[2, 1, 24, 256])).run(formats[1])?;
        let [x, w] = [&a, &b].map(|matrix| dequantize(matrix).run(DType::F32).unwrap());
        let want = batched_product(x.view(), w.view(), &[2, 2, 3]);
        for kernel in kernels(cpp_device()) {
            let y = kernel(matmul(&a, &b)).run(DType::F32)?;
            assert_eq!(y.shape(), [2, 2, 3, 5, 24]);
            assert!(error(&download(y.view()), &want) < 4e-3, "{formats:?}");
        }
        let fused = dequantize(&matmul(&a, &b).run_quantized(Format::MXFP8)?).run(DType::F32)?;
        assert!(error(&download(fused.view()), &want) < 0.04, "{formats:?}");
    }
    Ok(())
}

#[test]
fn heads_are_quantised_and_scaled_as_they_lie() -> Result<()> {
    let x = small_integers(cpp_device(), DType::F32, &[2, 4, 3, 32], &mut Rng::with_seed(7));
    let heads = x.view().transpose(1, 2)?;
    let quantized = quantize(heads).run(Format::MXFP8)?;
    let mut restored = cpp_device().zeros_of(DType::F32, x.shape())?;
    dequantize(&quantized).to(restored.view_mut().transpose(1, 2)?).run()?;
    assert_eq!(download(restored.view()), download(x.view()));
    assert_says(
        quantize(&x).to(&mut Quantized::zeros(cpp_device(), Format::MXFP8, [4, 2, 3, 32])?).run(),
        "[2, 4] is needed",
    );

    let by_head = cpp_device().upload(&[1f32, 2.0, 4.0], [3])?;
    let sums = batched_product(heads, heads, &[2, 3]).into_iter().enumerate();
    let want = Vec::from_iter(sums.map(|(at, sum)| sum * f64::from(1 << (at / 16 % 3))));
    assert_equal(&download(matmul(heads, heads).alpha(&by_head).run(DType::F32)?.view()), &want, "alpha");
    assert_says(
        matmul(heads, heads).alpha(&cpp_device().zeros::<f32>([3, 2])?).run(DType::F32),
        "broadcast to the batch",
    );
    Ok(())
}

#[op]
fn masked(score: f32, slopes: &[f32], head: u32, #[index(-2)] query: u64, #[index(-1)] key: u64) -> f32 {
    if key <= query { score + slopes[head] } else { 0.0 }
}

#[op]
fn by_head(score: f32, #[index(1)] head: u64) -> f32 {
    score + head as f32
}

#[test]
fn an_epilogues_operands_follow_the_batch() -> Result<()> {
    let mut random = Rng::with_seed(3);
    let [a, b, bias] = [&[2, 3, 4, 8][..], &[2, 1, 6, 8], &[3, 6]]
        .map(|shape| small_integers(cpp_device(), DType::F32, shape, &mut random));
    let slopes = cpp_device().upload(&[10f32, 20.0, 30.0], [3])?;
    let heads = cpp_device().upload(&[0u32, 1, 2], [3, 1, 1])?;
    let mut gradient = cpp_device().zeros::<f32>([2, 3, 6])?;
    let call = matmul(&a, &b).bias(&bias).apply(masked::op(), [(&slopes).into(), (&heads).into()]);
    let y = call.bias_gradient(&mut gradient).run(DType::F32)?;

    let of_bias = download(bias.view());
    let expected = |(at, sum): (usize, f64)| {
        let [head, query, key] = [at / 24 % 3, at / 6 % 4, at % 6];
        if key <= query { sum + of_bias[head * 6 + key] + 10.0 * (head + 1) as f64 } else { 0.0 }
    };
    let want =
        Vec::from_iter(batched_product(a.view(), b.view(), &[2, 3]).into_iter().enumerate().map(expected));
    assert_equal(&download(y.view()), &want, "scores");
    let sums = (0..36).map(|at| (0..4).map(|row| want[at / 6 * 24 + row * 6 + at % 6]).sum());
    assert_equal(&download(gradient.into_dyn().view()), &Vec::from_iter(sums), "gradient");

    assert_says(matmul(&a, &b).apply(by_head::op(), []).run(DType::F32), "one of several batch axes");
    assert_says(matmul(&a, b.view().reshape([1, 2, 6, 8])?).run(DType::F32), "do not broadcast");
    assert_says(
        matmul(&a, &b).to(&mut cpp_device().zeros::<f32>([6, 4, 6])?).run(),
        "must have the batch [2, 3]",
    );
    Ok(())
}

fn described(shape: &[usize], order: &[usize]) -> Arg<'static> {
    Arg::described(DType::BF16, Layout::contiguous(shape).unwrap().permute(order).unwrap())
}

#[test]
fn grouped_heads_and_a_weights_gradient_are_one_launch_with_no_copy() -> Result<()> {
    // The caches are [batch, tokens, heads, 1, width], and the queries [batch, tokens, heads, group, width].
    let cache = [4, 1000, 8, 1, 128];
    let jobs = [
        matmul(described(&[4, 3, 8, 4, 128], &[0, 2, 3, 1, 4]), described(&cache, &[0, 2, 3, 1, 4]))
            .to(tensor(DType::BF16, &[4, 8, 4, 3, 1000])),
        matmul(tensor(DType::BF16, &[4, 8, 4, 3, 1000]), described(&cache, &[0, 2, 3, 4, 1]))
            .to(tensor(DType::BF16, &[4, 8, 4, 3, 128])),
        matmul(described(&[777, 4096], &[1, 0]), described(&[777, 1024], &[1, 0]))
            .to(tensor(DType::F32, &[4096, 1024])),
    ];
    for job in jobs {
        assert_eq!(job.plan_for(HOPPER)?.workspace_size(), 0);
        let [sku] = &unplanned(job, HOPPER)[..] else { panic!("there are several launches") };
        assert_eq!(compiler().inspect(sku)?.stats().spill_bytes, 0, "{sku}");
    }
    Ok(())
}

#[test]
fn operands_are_read_in_either_order() -> Result<()> {
    let mut random = Rng::with_seed(4);
    let on_gpu = [[8, 96, 77], [200, 136, 1000], [2048, 2048, 4100], [4104, 3000, 72]];
    for &[m, n, k] in if is_hopper() { &on_gpu[..] } else { &on_gpu[..1] } {
        let [a, b] = [m, n].map(|rows| small_integers(cpp_device(), DType::F16, &[k, rows], &mut random));
        let turned = [&a, &b].map(|matrix| matrix.view().transpose(0, 1).unwrap());
        let plain = turned.map(|view| catalog::copy(view.typed::<kernsmith::f16>().unwrap()).unwrap());
        let mut want = vec![];
        for (a, b) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let [a, b] = [(a, 0), (b, 1)].map(|(is_turned, side)| {
                if is_turned == 1 { Arg::from(turned[side]) } else { (&plain[side]).into() }
            });
            let y = matmul(a, b).run(DType::F32)?.to_bytes()?;
            want = if want.is_empty() { y.clone() } else { want };
            assert!(y == want, "{m} x {n} x {k}");
        }
        for gating in [Gating::Halves, Gating::Interleaved] {
            let y = matmul(turned[0], turned[1]).gated(gating, catalog::sub::op(), []).run(DType::F32)?;
            let want = matmul(&plain[0], &plain[1]).gated(gating, catalog::sub::op(), []).run(DType::F32)?;
            assert!(y.to_bytes()? == want.to_bytes()?, "{gating:?} {m} x {n} x {k}");
        }
    }
    Ok(())
}

#[test]
fn a_layers_backward_pass_is_two_calls() -> Result<()> {
    let mut random = Rng::with_seed(5);
    let [tokens, inputs, outputs] = [75, 40, 24];
    for (dtype, out) in [(DType::BF16, DType::F32), (DType::F64, DType::F64), (DType::I8, DType::I32)] {
        let [x, w, dy] = [[tokens, inputs], [outputs, inputs], [tokens, outputs]]
            .map(|shape| small_integers(cpp_device(), dtype, &shape, &mut random));
        let [x, w, turned_dy] = [&x, &w, &dy].map(|matrix| matrix.view().transpose(0, 1).unwrap());
        let [mut db, mut sums_of_x] =
            [outputs, inputs].map(|length| cpp_device().zeros_of(out, [length]).unwrap());

        let dx = matmul(&dy, w).run(out)?;
        let dw = matmul(turned_dy, x)
            .alpha(2.0)
            .bias_gradient_a(&mut db)
            .bias_gradient_b(&mut sums_of_x)
            .run(out)?;
        assert_equal(&download(dx.view()), &batched_product(dy.view(), w, &[]), dtype);
        assert_equal(
            &download(dw.view()),
            &Vec::from_iter(batched_product(turned_dy, x, &[]).iter().map(|sum| 2.0 * sum)),
            dtype,
        );
        for (got, matrix) in [(&db, turned_dy), (&sums_of_x, x)] {
            assert_equal(
                &download(got.view()),
                &Vec::from_iter(download(matrix).chunks(tokens).map(|row| row.iter().sum())),
                dtype,
            );
        }
    }
    Ok(())
}

#[test]
fn the_sums_of_quantised_rows_are_of_their_values() -> Result<()> {
    let x = small_integers(cpp_device(), DType::F32, &[2, 3, 5, 256], &mut Rng::with_seed(6));
    for format in [Format::FP8, Format::FP8_VEC128, Format::MXFP4] {
        let a = quantize(&x).run(format)?;
        let want = download(dequantize(&a).run(DType::F32)?.view());
        let mut sums = cpp_device().zeros_of(DType::F32, [2, 3, 5])?;
        let mut out = cpp_device().zeros_of(DType::F32, [2, 3, 5, 5])?;
        let plan = matmul(&a, &a).bias_gradient_a(&mut sums).to(&mut out).plan()?;
        for _ in 0..2 {
            sums = cpp_device().zeros_of(DType::F32, [2, 3, 5])?;
            plan.run(matmul(&a, &a).bias_gradient_a(&mut sums).to(&mut out))?;
            assert!(
                error(&download(sums.view()), &Vec::from_iter(want.chunks(256).map(|row| row.iter().sum())))
                    < 1e-5,
                "{format}"
            );
        }
        assert_says(
            matmul(&a, &a).bias_gradient_b(&mut cpp_device().zeros::<f32>([5])?).run(DType::F32),
            "must have the shape [2, 3, 5]",
        );
    }
    Ok(())
}
