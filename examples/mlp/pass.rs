//! A layer's pass over some tokens. It neither allocates nor waits, so it can be captured in a graph.

use kernsmith::gemm::{Format, Job, Linear, Matrix, Quantized, reachable};
use kernsmith::{Arg, DType, Float, Launch, Layout, Result, Sku, Target, Tensor, bf16, kernel};

use super::layer::{Layer, input_format};

kernel! {
    unsafe fn sort_choices<const THREADS: u32>(
        choices: &[u32], offsets: &mut [u32], tokens: &mut [u32], rows: &mut [u32], count: u32, each: u32,
    ) = "routing.cuh";
}

kernel! {
    unsafe fn combine<T: Float>(outputs: &[T], rows: &[u32], weights: &[f32], y: &mut [T], width: u32, each: u32)
        = "routing.cuh";
}

const THREADS: u32 = 256;

/// What a router chose: `[tokens, each]` experts, and their weights.
pub struct Choices {
    pub experts: Tensor<u32>,
    pub weights: Tensor<f32>,
}

/// The memory of a pass.
pub struct Pass<'a> {
    layer: &'a Layer,
    /// The tokens, and how many experts each has.
    shape: [usize; 2],
    x: Option<Quantized>,
    hidden: Activations,
    routes: Option<Routes>,
    workspace: Tensor<u8>,
}

enum Activations {
    Plain(Tensor<bf16>),
    Quantized(Box<Quantized>),
}

/// The choices, sorted by expert, and the output for each.
struct Routes {
    offsets: Tensor<u32>,
    tokens: Tensor<u32>,
    rows: Tensor<u32>,
    outputs: Tensor<bf16>,
}

impl<'a> Pass<'a> {
    /// A dense layer has 1 for `each`.
    pub fn new(layer: &'a Layer, tokens: usize, each: usize) -> Result<Pass<'a>> {
        let device = layer.down.weight.values.device();
        let [width, hidden] = layer.widths();
        let rows = tokens * each;
        let quantized =
            |linear, shape| input_format(linear).map(|format| Quantized::zeros(device, format, shape));
        let routes = |experts: usize| -> Result<Routes> {
            let [offsets, tokens, places] = [experts + 1, rows, rows].map(|count| device.zeros([count]));
            Ok(Routes {
                offsets: offsets?,
                tokens: tokens?,
                rows: places?,
                outputs: device.zeros([rows, width])?,
            })
        };
        let mut workspace = 0;
        for job in described_jobs(layer, tokens, each)? {
            workspace = job.plan_for(device.target())?.workspace_size().max(workspace);
        }
        Ok(Pass {
            layer,
            shape: [tokens, each],
            x: quantized(&layer.gate_up, [tokens, width]).transpose()?,
            hidden: match quantized(&layer.down, [rows, hidden]) {
                Some(hidden) => Activations::Quantized(Box::new(hidden?)),
                None => Activations::Plain(device.zeros([rows, hidden])?),
            },
            routes: layer.experts().map(routes).transpose()?,
            workspace: device.zeros([workspace])?,
        })
    }

    /// A dense layer ignores `choices`.
    pub fn run(&mut self, x: &Tensor<bf16>, choices: &Choices, y: &mut Tensor<bf16>) -> Result<()> {
        let Pass { layer, shape: [tokens, each], x: quantized, hidden, routes, workspace } = self;
        let [width, _] = layer.widths();
        let count = *tokens * *each;
        assert_eq!([x.shape(), y.shape()], [[*tokens, width]; 2]);
        if let Some(quantized) = quantized {
            layer.quantize(x.into(), quantized.into()).workspace(&mut *workspace).run()?;
        }
        let x = quantized.as_ref().map_or(x.into(), Matrix::from);
        let Some(Routes { offsets, tokens: row_tokens, rows, outputs }) = routes else {
            layer.gate_up(x, None, hidden.matrix()).workspace(&mut *workspace).run()?;
            return layer.down(hidden.matrix(), None, y.into()).workspace(workspace).run();
        };

        assert_eq!([choices.experts.shape(), choices.weights.shape()], [[*tokens, *each]; 2]);
        let launch = Launch::new(offsets.shape()[0] - 1, THREADS as usize);
        let each = *each as u32;
        // SAFETY: there is a block for each expert, and the lists have `count` entries, which a GEMM keeps under 2^27.
        unsafe {
            sort_choices::<THREADS>(
                launch,
                &choices.experts,
                &mut *offsets,
                &mut *row_tokens,
                &mut *rows,
                count as u32,
                each,
            )
        }?;
        let routes = [(&*offsets).into(), (&*row_tokens).into()];
        layer.gate_up(x, Some(routes), hidden.matrix()).workspace(&mut *workspace).run()?;
        layer.down(hidden.matrix(), Some((&*offsets).into()), outputs.into()).workspace(workspace).run()?;
        // SAFETY: there is a block for each token, and sorting gave each choice one of the rows of `outputs`.
        unsafe {
            combine(
                Launch::new(*tokens, THREADS as usize),
                &*outputs,
                &*rows,
                &choices.weights,
                y,
                width as u32,
                each,
            )
        }
    }
}

impl Activations {
    fn matrix(&mut self) -> Matrix<'_> {
        match self {
            Activations::Plain(tensor) => tensor.into(),
            Activations::Quantized(matrix) => matrix.as_mut().into(),
        }
    }
}

/// Every kernel that passes over up to `most` tokens need, to bundle or to warm up.
pub fn kernels(layer: &Layer, target: Target, most: usize, each: usize) -> Result<Vec<Sku>> {
    let mut skus = vec![];
    for step in 0..described_jobs(layer, 1, each)?.len() {
        skus.extend(reachable(target, [1..=most], |sizes| {
            Ok(described_jobs(layer, sizes[0], each)?.remove(step))
        })?);
    }
    if layer.experts().is_some() {
        skus.extend([sort_choices::sku::<THREADS>(target)?, combine::sku::<bf16>(target)?]);
    }
    Ok(skus)
}

/// A pass's jobs, on activations that do not exist.
fn described_jobs(layer: &Layer, tokens: usize, each: usize) -> Result<Vec<Job<'_>>> {
    let [width, hidden] = layer.widths();
    let rows = tokens * each;
    let plain = "bf16".parse::<Format>()?;
    let input = |linear: &Linear, shape| Matrix::described(input_format(linear).unwrap_or(plain), shape);
    let x = || input(&layer.gate_up, [tokens, width]);
    let hidden = || input(&layer.down, [rows, hidden]);
    let tensor =
        |dtype, shape: &[usize]| Layout::contiguous(shape).map(|layout| Arg::described(dtype, layout));
    let offsets = || layer.experts().map(|experts| tensor(DType::U32, &[experts + 1])).transpose();
    let routes = offsets()?.zip(Some(tensor(DType::U32, &[rows])?)).map(Into::into);

    let mut jobs = vec![
        layer.gate_up(x()?, routes, hidden()?),
        layer.down(hidden()?, offsets()?, Matrix::described(plain, [rows, width])?),
    ];
    if input_format(&layer.gate_up).is_some() {
        jobs.push(layer.quantize(tensor(DType::BF16, &[tokens, width])?, x()?));
    }
    Ok(jobs)
}
